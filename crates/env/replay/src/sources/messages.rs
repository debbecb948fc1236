//! The messages that one call moved.

use calltable::{Call, Flow};

use super::address::Address;
use super::descriptors::{Open, Shared, Table, open};
use super::{Direction, Message, SourceKind, Step};
use crate::recording::{Event, Library, Piece, Role};

/// The roles of one direction's pieces.
struct Roles {
    payload: Role,
    address: Role,
    control: Role,
    boundary: Role,
}

impl Direction {
    fn roles(self) -> Roles {
        let [payload, address, control, boundary] = match self {
            Self::In => [
                Role::Received,
                Role::ReceivedAddress,
                Role::ReceivedControl,
                Role::ReceivedBoundary,
            ],
            Self::Out => [
                Role::Sent,
                Role::SentAddress,
                Role::SentControl,
                Role::SentBoundary,
            ],
        };
        Roles {
            payload,
            address,
            control,
            boundary,
        }
    }
}

fn with_role(pieces: &[Piece], role: Role) -> impl Iterator<Item = &Piece> {
    pieces.iter().filter(move |piece| piece.role == role)
}

impl Table {
    /// Follows a successful call that neither made nor closed a descriptor of its own.
    pub(super) fn moved<'a>(
        &mut self,
        call: &Call,
        event: &'a Event,
        shared: &mut Shared,
        steps: &mut Vec<Step<'a>>,
    ) {
        let args = &event.head.args;
        match call.flow {
            Flow::In => self.transferred(call, event, Direction::In, shared, steps),
            Flow::Out => self.transferred(call, event, Direction::Out, shared, steps),
            Flow::Copy { from, to, .. } if event.head.result > 0 => {
                for (arg, direction) in [(from, Direction::In), (to, Direction::Out)] {
                    let open = self.get(args[usize::from(arg)]);
                    let pieces = with_role(&event.pieces, Role::Copied).collect();
                    steps.push(Step::Message(
                        self.message(event, &open, direction, pieces, None),
                    ));
                }
            }
            _ if call.name() == "mmap" && args[3] as i32 & libc::MAP_ANONYMOUS == 0 => {
                self.mapped(event, steps)
            }
            _ if call.name() == "shutdown" && args[1] as i32 != libc::SHUT_RD => {
                self.ended(event, Direction::Out, steps);
            }
            _ => {}
        }
    }

    fn message<'a>(
        &mut self,
        event: &'a Event,
        open: &Open,
        direction: Direction,
        pieces: Vec<&'a Piece>,
        peer: Option<Address>,
    ) -> Message<'a> {
        let open = open.borrow();
        let mut source = open.source.clone();
        let socket = open.socket.as_ref();
        // Each datagram has a peer of its own.
        let peer = peer.filter(|_| socket.is_some_and(|socket| !socket.stream));
        if let Some(name) = peer.as_ref().and_then(|peer| socket?.name(Some(peer))) {
            source.name = name;
        }
        self.messages += 1;
        Message {
            process: self.process,
            number: self.messages,
            source,
            direction,
            event,
            length: pieces.iter().map(|piece| piece.bytes.len() as u64).sum(),
            peeked: false,
            pieces,
            group: &event.pieces,
            event_index: self.events - 1,
            link: socket.and_then(|socket| socket.link(peer.as_ref())),
        }
    }

    fn ended(&mut self, event: &Event, direction: Direction, steps: &mut Vec<Step>) {
        if let Some(link) = self.get(event.head.args[0]).borrow().connection() {
            steps.push(Step::Ended {
                link,
                direction,
                time: event.head.time,
            });
        }
    }

    fn transferred<'a>(
        &mut self,
        call: &Call,
        event: &'a Event,
        direction: Direction,
        shared: &mut Shared,
        steps: &mut Vec<Step<'a>>,
    ) {
        let (args, roles) = (&event.head.args, direction.roles());
        let open = self.get(args[0]);
        let datagrams = open
            .borrow()
            .socket
            .as_ref()
            .is_some_and(|socket| !socket.stream);
        let flags = match call.name() {
            "recvmsg" => args[2],
            "recvfrom" | "recvmmsg" => args[3],
            _ => 0,
        };
        let peeked = flags as i32 & libc::MSG_PEEK != 0;
        let count = if call.name().ends_with("mmsg") {
            event.head.result as usize
        } else {
            1
        };
        for group in event
            .pieces
            .split(|piece| piece.role == roles.boundary)
            .take(count)
        {
            let pieces: Vec<_> = with_role(group, roles.payload).collect();
            if !pieces.is_empty() || datagrams {
                let peer =
                    with_role(group, roles.address).find_map(|piece| Address::parse(&piece.bytes));
                let message = self.message(event, &open, direction, pieces, peer);
                steps.push(Step::Message(Message {
                    peeked,
                    group,
                    ..message
                }));
            } else if direction == Direction::In
                && event.head.result == 0
                && (args[2] != 0 || call.name() == "recvmsg")
            {
                self.ended(event, direction, steps);
            }
            for control in with_role(group, roles.control) {
                calltable::passed_descriptors(&control.bytes, &mut |descriptor| {
                    self.passed(descriptor as u32, &open, direction, shared);
                });
            }
        }
    }

    fn passed(
        &mut self,
        descriptor: u32,
        through: &Open,
        direction: Direction,
        shared: &mut Shared,
    ) {
        let through = through.borrow();
        let second = through.socket.as_ref().is_some_and(|socket| socket.second);
        let to_second = second == (direction == Direction::In);
        let flight = shared
            .flights
            .entry((through.channel(), to_second))
            .or_default();
        match direction {
            Direction::Out if flight.early > 0 => flight.early -= 1,
            Direction::Out => flight.sent.push_back(self.get(descriptor.into())),
            Direction::In => {
                let sent = flight.sent.pop_front();
                flight.early += u64::from(sent.is_none());
                let arrived = sent
                    .unwrap_or_else(|| open(shared.numbered("passed"), SourceKind::Other, None));
                self.open.insert(descriptor, arrived);
            }
        }
    }

    fn mapped<'a>(&mut self, event: &'a Event, steps: &mut Vec<Step<'a>>) {
        let open = self.get(event.head.args[4]);
        let library = event.piece(Role::Library).and_then(Library::from_bytes);
        if library.is_some() {
            open.borrow_mut().source.kind = SourceKind::Library;
        }
        let pieces: Vec<_> = with_role(&event.pieces, Role::Content).collect();
        if library.is_some() || !pieces.is_empty() {
            let message = self.message(event, &open, Direction::In, pieces, None);
            let length = library.map_or(message.length, |library| library.length);
            steps.push(Step::Message(Message { length, ..message }));
        }
    }
}
