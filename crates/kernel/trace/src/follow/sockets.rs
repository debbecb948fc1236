//! Sockets: their addresses, who connects to whom, and stand-ins for the peers that a trace lacks.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Ipv6Addr};

use rustc_hash::FxHashMap;

use super::descriptors::Slot;
use super::paths::START;
use super::{Importer, Notes, Process};
use crate::cut::FIRST_STEPS;
use crate::fit::{FIRST_PORT, Mark, STAND_IN_PATH};
use crate::graph::{Hole, NodeId, ObjectId, PlaceId, StepId, VariableId};
use crate::memory::MAX_BUFFER;
use crate::{LeftOut, Traced};

const MAX_ADDRESS: u64 = 128;
/// How many messages of a batch are looked at.
const MAX_BATCH: u64 = 64;
const MMSGHDR_BYTES: u64 = 64;

#[derive(Clone, Copy, Default)]
pub struct Socket {
    /// The arguments of `socket`, without flags.
    pub family: u64,
    kind: u64,
    pub protocol: u64,
    bound: Option<PlaceId>,
    /// Its peer, if that is a stand-in.
    stand_in: Option<VariableId>,
}

impl Socket {
    fn has_connections(self) -> bool {
        matches!(self.kind as i32, libc::SOCK_STREAM | libc::SOCK_SEQPACKET)
    }

    fn is_inet(self) -> bool {
        matches!(self.family as i32, libc::AF_INET | libc::AF_INET6)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Name {
    Port(u64),
    File(NodeId),
    Abstract(Vec<u8>),
}

/// An address at which sockets meet.
#[derive(Default)]
struct Place {
    /// As a program has it.
    address: Vec<u8>,
    node: Option<(NodeId, ObjectId)>,
    /// The socket that was bound to it last.
    holder: Option<VariableId>,
    /// The `connect`s that no `accept` has taken yet, each with its socket.
    waiting: VecDeque<(StepId, VariableId)>,
}

#[derive(Default)]
pub struct Sockets {
    by_origin: FxHashMap<VariableId, Socket>,
    names: FxHashMap<Name, PlaceId>,
    places: Vec<Place>,
    /// The descriptors that are on their way through each connection.
    passed: FxHashMap<ObjectId, VecDeque<Slot>>,
    /// What the requests of each netlink protocol change.
    pub settings: FxHashMap<u64, ObjectId>,
}

/// The address of each `msghdr` of a call.
fn headers(call: &Traced) -> Vec<u64> {
    let count = match &*call.name {
        "sendmsg" | "recvmsg" => 1,
        "sendmmsg" | "recvmmsg" => call.args[2].min(MAX_BATCH),
        _ => 0,
    };
    Vec::from_iter((0..count).map(|index| call.args[1].wrapping_add(index * MMSGHDR_BYTES)))
}

/// The numbers in a header's `SCM_RIGHTS` messages.
fn passed_numbers(call: &Traced, header: u64) -> Vec<u32> {
    let memory = &call.memory;
    let mut control = memory.within(memory.word(header, 4), memory.word(header, 5));
    let mut numbers = Vec::new();
    while let Some(length) = control.first_chunk().map(|it| usize::from_le_bytes(*it))
        && let Some(data) = control.get(16..length)
    {
        if control[8..16] == [1, 0, 0, 0, 1, 0, 0, 0] {
            numbers.extend(data.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)));
        }
        control = control
            .get(length.next_multiple_of(8)..)
            .unwrap_or_default();
    }
    numbers
}

/// A guest has none of the traced machine's addresses, and no route to its peers.
fn move_to_loopback(address: &mut [u8]) {
    match (address.first().map(|it| i32::from(*it)), address.len()) {
        (Some(libc::AF_INET), 8..) => {
            let ip = Ipv4Addr::new(address[4], address[5], address[6], address[7]);
            if !(ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || ip.is_broadcast())
            {
                address[4..8].copy_from_slice(&Ipv4Addr::LOCALHOST.octets());
            }
            address[8..].fill(0);
        }
        (Some(libc::AF_INET6), 24..) => {
            let ip = Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|at| address[8 + at]));
            let moved = match ip.to_ipv4_mapped() {
                Some(inner) if !inner.is_unspecified() => Ipv4Addr::LOCALHOST.to_ipv6_mapped(),
                None if !(ip.is_unspecified() || ip.is_multicast()) => Ipv6Addr::LOCALHOST,
                _ => ip,
            };
            address[8..24].copy_from_slice(&moved.octets());
        }
        _ => {}
    }
}

impl Importer<'_> {
    pub(super) fn socket(&self, process: &Process, number: u64) -> Option<(VariableId, Socket)> {
        let origin = self.graph.variables[process.variable(number)?].origin;
        Some((origin, *self.sockets.by_origin.get(&origin)?))
    }

    pub(super) fn rewrite_socket_call(
        &mut self,
        process: &mut Process,
        call: &mut Traced,
        notes: &mut Notes,
    ) {
        let Some((origin, socket)) = self.socket(process, call.args[0]) else {
            return;
        };
        if socket.family == libc::AF_NETLINK as u64 {
            return self.rewrite_request(socket, call, notes);
        }
        match &*call.name {
            "bind" | "connect" | "sendto" => {
                let at = if call.name == "sendto" { 4 } else { 1 };
                let given = [call.args[at], call.args[at + 1]];
                [call.args[at], call.args[at + 1]] =
                    self.rewrite_address(process, socket, call, notes, given);
            }
            "sendmsg" | "sendmmsg" => {
                for header in headers(call) {
                    let given = [0, 1].map(|index| call.memory.word(header, index));
                    let new = self.rewrite_address(process, socket, call, notes, given);
                    if new != given {
                        call.memory
                            .put(header, new.map(u64::to_le_bytes).as_flattened());
                    }
                }
            }
            // The kernel would choose a port, which no other call of a program could know.
            "listen" if socket.is_inet() && socket.bound.is_none() => {
                let mut address = vec![
                    0;
                    if socket.family as i32 == libc::AF_INET {
                        16
                    } else {
                        28
                    }
                ];
                address[0] = socket.family as u8;
                let bind = Traced::new("bind", &[call.args[0], 0, address.len() as u64], 0);
                self.add_call(process, bind.pointing(1, &address), Notes::added());
            }
            "accept" | "accept4" if call.result >= 0 => self.pair_accept(origin, socket, notes),
            "getsockname" if call.result == 0 && socket.is_inet() => {
                let port = call.memory.number(call.args[1].wrapping_add(2), 2);
                (self.sockets.names).extend(socket.bound.map(|place| (Name::Port(port), place)));
            }
            "read" | "readv" | "recvfrom" | "recvmsg" if call.result > 0 => {
                if let Some(peer) = socket.stand_in {
                    let length = MAX_BUFFER.min(call.result as u64);
                    let write = Traced::new("write", &[0, 0, length], length as i64);
                    self.call_as_peer(Some(peer), write.pointing(1, &[0]), None);
                }
            }
            _ => {}
        }
        if call.name == "recvmsg" || call.name == "recvmmsg" {
            self.receive_descriptors(process, call, origin);
        }
    }

    /// Takes an address and its length, and gives those that the program is to have.
    fn rewrite_address(
        &mut self,
        process: &Process,
        socket: Socket,
        call: &mut Traced,
        notes: &mut Notes,
        [at, length]: [u64; 2],
    ) -> [u64; 2] {
        let length = u64::from(length as u32);
        let mut address = call.memory.within(at, length.min(MAX_ADDRESS)).to_vec();
        if address.len() < 3 {
            return [at, length];
        }
        address.resize(length.min(MAX_ADDRESS) as usize, 0);
        let (binds, mut node) = (call.name == "bind", None);
        let family = i32::from(u16::from_le_bytes([address[0], address[1]]));
        let is_inet = matches!(family, libc::AF_INET | libc::AF_INET6) && length >= 8;
        let name = match family {
            _ if notes.is_added && notes.place.is_some() => None,
            _ if is_inet => {
                move_to_loopback(&mut address);
                let port = call.memory.number(at.wrapping_add(2), 2);
                if port == 0 && !binds {
                    return [call.memory.add(&address), length];
                }
                address[2..4].copy_from_slice(&FIRST_PORT.to_be_bytes());
                (port != 0).then_some(Name::Port(port))
            }
            libc::AF_UNIX if address[2] == 0 => Some(Name::Abstract(address.clone())),
            libc::AF_UNIX => {
                let path = address[2..].split(|it| *it == 0).next().unwrap_or_default();
                let found = self.socket_node(process, path);
                address = [&address[..2], STAND_IN_PATH, b"\0"].concat();
                node = Some(found);
                Some(Name::File(found.0))
            }
            _ => return [at, length],
        };
        let Sockets { names, places, .. } = &mut self.sockets;
        let given = notes.place.filter(|_| notes.is_added);
        let place = given.or(name.as_ref().and_then(|it| names.get(it).copied()));
        let place = place.unwrap_or_else(|| {
            names.extend(name.map(|name| (name, places.len())));
            places.push(Place::default());
            places.len() - 1
        });
        if given.is_none() && (binds || places[place].holder.is_none()) {
            (places[place].address, places[place].node) = (address.clone(), node);
        }
        let at = call.memory.add(&address);
        if let Some((node, object)) = places[place].node {
            let hole = Hole::Path {
                node,
                base: START,
                existed: binds && call.errno() == libc::EADDRINUSE,
                is_sized: false,
            };
            notes.marks.push(Mark::Path(at + 2, hole));
            notes.changed.extend(binds.then_some(object));
        } else if is_inet {
            notes.marks.push(Mark::Port(at + 2, place));
        }
        notes.place = Some(place);
        self.meet_holder(socket, call, notes, place);
        [at, address.len() as u64]
    }

    /// Makes the call depend on the socket that is bound to its address.
    fn meet_holder(&mut self, socket: Socket, call: &Traced, notes: &mut Notes, place: PlaceId) {
        let binds = call.name == "bind";
        let holder = self.sockets.places[place].holder;
        let is_held = holder.is_some_and(|it| self.graph.variables[it].holders > 0);
        if !is_held && !binds && call.has_worked() && !notes.is_added {
            let listener = self.add_peer(socket, "bind", place);
            if socket.has_connections() {
                self.call_as_peer(listener, Traced::new("listen", &[0, 4], 0), None);
            }
        } else if !is_held {
            return;
        }
        let holder = self.sockets.places[place].holder;
        let Some(object) = holder.and_then(|it| self.graph.variables[it].object) else {
            return;
        };
        if socket.has_connections() && !binds {
            let history = &self.graph.objects[object].history;
            notes.needs.extend(history.iter().take(FIRST_STEPS));
            notes.consulted.push(object);
        } else {
            notes.changed.push(object);
        }
    }

    fn pair_accept(&mut self, listener: VariableId, socket: Socket, notes: &mut Notes) {
        notes.like = Some(listener);
        let Some(place) = socket.bound else {
            return;
        };
        if self.sockets.places[place].waiting.is_empty() {
            self.add_peer(socket, "connect", place);
        }
        if let Some((connect, client)) = self.sockets.places[place].waiting.pop_front() {
            notes.needs.push(connect);
            notes.opened = self.graph.variables[client].object;
            notes.peer = Some(client);
        }
    }

    /// Adds a socket of the same kind, which binds or connects to the place.
    fn add_peer(&mut self, like: Socket, name: &str, place: PlaceId) -> Option<VariableId> {
        let socket = Traced::new("socket", &[like.family, like.kind, like.protocol], 0);
        let peer = self.call_as_peer(None, socket, None);
        let address = &self.sockets.places[place].address;
        let call = Traced::new(name, &[0, 0, address.len() as u64], 0).pointing(1, address);
        self.call_as_peer(peer, call, Some(place));
        peer
    }

    /// Adds a call of a process that has only `socket`, as descriptor 0, and never closes it.
    /// Returns what that descriptor is afterwards.
    fn call_as_peer(
        &mut self,
        socket: Option<VariableId>,
        call: Traced,
        place: Option<PlaceId>,
    ) -> Option<VariableId> {
        let mut peer = Process::default();
        if let Some(socket) = socket {
            self.install(&mut peer, 0, Slot::Open(socket));
        }
        let notes = Notes {
            place,
            ..Notes::added()
        };
        self.add_call(&mut peer, call, notes);
        peer.variable(0)
    }

    pub(super) fn follow_socket(
        &mut self,
        process: &mut Process,
        call: &Traced,
        notes: &Notes,
        step: StepId,
    ) {
        if !call.has_worked() {
            return;
        }
        let made = Socket {
            family: call.args[0],
            kind: call.args[1] & 0xf,
            protocol: call.args[2],
            ..Socket::default()
        };
        let mut note = |number: u64, socket| {
            (self.sockets.by_origin).extend(process.variable(number).map(|it| (it, socket)));
        };
        match &*call.name {
            "socket" => return note(call.result as u64, made),
            "socketpair" => {
                let ends = [0, 4].map(|at| call.memory.number(call.args[3].wrapping_add(at), 4));
                return ends.into_iter().for_each(|end| note(end, made));
            }
            _ => {}
        }
        if let Some(listener) = notes.like.filter(|_| call.name.starts_with("accept")) {
            return self.follow_accept(process, call, notes, listener);
        }
        let Some((origin, socket)) = self.socket(process, call.args[0]) else {
            return;
        };
        match (&*call.name, notes.place) {
            ("bind", Some(id)) => {
                let place = &mut self.sockets.places[id];
                place.holder = Some(origin);
                place.waiting.clear();
                let bound = Some(id);
                (self.sockets.by_origin).insert(origin, Socket { bound, ..socket });
            }
            ("connect", Some(id)) if socket.has_connections() => {
                let place = &mut self.sockets.places[id];
                place.waiting.push_back((step, origin));
                let holder = place.holder;
                if let Some(listener) = holder.filter(|it| self.is_stand_in(*it)) {
                    let accept = Traced::new("accept4", &[], 0);
                    let stand_in = self.call_as_peer(Some(listener), accept, None);
                    (self.sockets.by_origin).insert(origin, Socket { stand_in, ..socket });
                }
            }
            ("sendmsg" | "sendmmsg", _) => self.send_descriptors(process, call, origin),
            _ => {}
        }
    }

    fn is_stand_in(&self, socket: VariableId) -> bool {
        !self.graph.steps[self.graph.variables[socket].maker].is_traced
    }

    fn follow_accept(
        &mut self,
        process: &Process,
        call: &Traced,
        notes: &Notes,
        listener: VariableId,
    ) {
        let stand_in = notes.peer.filter(|it| self.is_stand_in(*it));
        if let Some(accepted) = process.variable(call.result as u64)
            && let Some(&socket) = self.sockets.by_origin.get(&listener)
        {
            (self.sockets.by_origin).insert(accepted, Socket { stand_in, ..socket });
        }
    }

    /// A program has one table, so the receiver simply goes on with the sender's descriptor.
    fn send_descriptors(&mut self, process: &Process, call: &Traced, socket: VariableId) {
        let Some(object) = self.graph.variables[socket].object else {
            return;
        };
        for number in headers(call)
            .iter()
            .flat_map(|it| passed_numbers(call, *it))
        {
            let slot = process.descriptors.get(&number).copied();
            let slot = slot.unwrap_or(Slot::Lost(LeftOut::Inherited));
            self.sockets
                .passed
                .entry(object)
                .or_default()
                .push_back(slot);
        }
    }

    fn receive_descriptors(&mut self, process: &mut Process, call: &Traced, socket: VariableId) {
        let Some(object) = self.graph.variables[socket]
            .object
            .filter(|_| call.result >= 0)
        else {
            return;
        };
        for number in headers(call)
            .iter()
            .flat_map(|it| passed_numbers(call, *it))
        {
            let passed = self.sockets.passed.get_mut(&object);
            let is_open = |slot: &Slot| match slot {
                Slot::Open(variable) => self.graph.variables[*variable].holders > 0,
                Slot::Lost(_) => true,
            };
            // One that its sender has closed by now is closed in the program too.
            let slot = passed.and_then(VecDeque::pop_front).filter(is_open);
            let slot = slot.unwrap_or(Slot::Lost(LeftOut::Dependent));
            self.install(process, number, slot);
        }
    }
}
