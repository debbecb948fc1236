//! What each of a process's descriptors refers to.
//!
//! Close-on-exec is not followed: a descriptor that has gone moves no message, and is replaced
//! when its number is next given out.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::{Range, RangeInclusive};
use std::rc::{Rc, Weak};

use calltable::{Arg, Call, Descriptors, Flow};
use patch::Descriptor;

use super::address::{Address, join, text};
use super::launch::Launches;
use super::{Direction, Link, Source, SourceKind, Step, kinds};
use crate::recording::{Event, Kind, Role};

/// Where `sockaddr_nl` holds the groups to join.
const NETLINK_GROUPS: Range<usize> = 8..12;

/// What the kernel calls an open file: copies of a descriptor share it.
pub(super) type Open = Rc<RefCell<Opened>>;

pub(super) struct Opened {
    pub source: Source,
    pub socket: Option<Socket>,
    /// The other end of a pipe or of a pair of sockets.
    twin: Weak<RefCell<Opened>>,
}

#[derive(Clone)]
pub(super) struct Socket {
    descriptor: Descriptor,
    /// How its names start: `tcp`, `udp`, `unix` and so on.
    scheme: String,
    pub stream: bool,
    local: Option<Address>,
    peer: Option<Address>,
    /// Whether the program chose its port or path.
    bound: bool,
    /// The accepting end of a connection, or the second of a pair.
    pub second: bool,
}

impl Socket {
    fn new(args: &[u64; 6]) -> Self {
        let (family, kind, protocol) = (args[0] as i32, args[1] as i32 & 0xf, args[2] as i32);
        let descriptor = kinds::of_socket(family, kind, protocol);
        let scheme = match (family, descriptor) {
            (_, Descriptor::Tcp) => "tcp".into(),
            (_, Descriptor::Udp) => "udp".into(),
            (libc::AF_INET | libc::AF_INET6, ..) => format!("ip-{protocol}"),
            (libc::AF_UNIX, ..) => "unix".into(),
            (libc::AF_NETLINK, ..) => format!("netlink-{protocol}"),
            _ => format!("family-{family}"),
        };
        Self {
            descriptor,
            scheme,
            stream: kind == libc::SOCK_STREAM,
            local: None,
            peer: None,
            bound: false,
            second: false,
        }
    }

    /// The name of what passes between this socket and a peer.
    pub fn name(&self, peer: Option<&Address>) -> Option<Rc<str>> {
        let scheme = &self.scheme;
        let name = match (
            peer,
            self.local.as_ref().filter(|_| self.bound || peer.is_none()),
        ) {
            (Some(peer), Some(local)) => format!("{scheme}:{peer}@{local}"),
            (Some(end), None) | (None, Some(end)) => format!("{scheme}:{end}"),
            (None, None) => return None,
        };
        Some(name.into())
    }

    pub fn link(&self, peer: Option<&Address>) -> Option<Link> {
        let [local, peer] = [self.local.as_ref(), peer.or(self.peer.as_ref())].map(|end| {
            let unknown = SocketAddr::new(Ipv4Addr::UNSPECIFIED.into(), 0);
            end.and_then(Address::internet).unwrap_or(unknown)
        });
        matches!(&*self.scheme, "tcp" | "udp").then_some(Link {
            local,
            peer,
            stream: self.stream,
            accepted: self.second,
        })
    }
}

impl Opened {
    /// The same at both ends of a Unix socket.
    pub fn channel(&self) -> String {
        match &self.socket {
            Some(
                Socket {
                    second: true,
                    local: Some(address),
                    ..
                }
                | Socket {
                    peer: Some(address),
                    ..
                },
            ) => address.to_string(),
            _ => self.source.name.to_string(),
        }
    }

    pub fn connection(&self) -> Option<Link> {
        self.socket.as_ref()?.link(None).filter(|link| link.stream)
    }
}

/// Descriptors on their way through a socket, in one direction.
#[derive(Default)]
pub(super) struct Flight {
    pub sent: VecDeque<Open>,
    /// How many were seen to arrive before they were seen to leave.
    pub early: u64,
}

/// What the processes of a recording have in common.
#[derive(Default)]
pub(super) struct Shared {
    counts: HashMap<String, u64>,
    /// By channel, and by whether they go to its second end.
    pub flights: HashMap<(String, bool), Flight>,
    pub launches: Launches,
}

impl Shared {
    fn count(&mut self, what: &str) -> u64 {
        let count = self.counts.entry(what.to_owned()).or_default();
        *count += 1;
        *count
    }

    /// `pipe:1`, then `pipe:2`.
    pub fn numbered(&mut self, what: &str) -> String {
        format!("{what}:{}", self.count(what))
    }
}

pub(super) fn open(name: impl Into<Rc<str>>, kind: SourceKind, socket: Option<Socket>) -> Open {
    let name: Rc<str> = name.into();
    let descriptor = match (&socket, kind) {
        (Some(socket), _) => socket.descriptor,
        (None, SourceKind::File) => kinds::of_path(&name),
        (None, SourceKind::Pipe) => Descriptor::Pipe,
        (None, _) => Descriptor::Unknown,
    };
    Rc::new(RefCell::new(Opened {
        source: Source {
            name,
            kind,
            descriptor,
        },
        socket,
        twin: Weak::new(),
    }))
}

fn open_as(name: impl Into<Rc<str>>, kind: SourceKind, descriptor: Descriptor) -> Open {
    let open = open(name, kind, None);
    open.borrow_mut().source.descriptor = descriptor;
    open
}

fn inherit(number: u32, descriptor: Descriptor) -> Open {
    let name = match ["stdin", "stdout", "stderr"].get(number as usize) {
        Some(name) => (*name).to_owned(),
        None => format!("descriptor:{number}"),
    };
    let descriptor = match (number, descriptor) {
        (0, Descriptor::File) => Descriptor::Redirected,
        _ => descriptor,
    };
    open_as(name, SourceKind::Inherited, descriptor)
}

pub(super) struct Table {
    pub process: u32,
    pub events: u64,
    pub messages: u64,
    pub open: BTreeMap<u32, Open>,
    /// The working folder, from the one in which the recording began.
    folder: String,
    /// The ends of the pairs that this process has made since it last executed a program.
    own_ends: BTreeMap<u32, Weak<RefCell<Opened>>>,
}

impl Table {
    pub fn new(process: u32, inherited: &BTreeMap<u32, Descriptor>) -> Self {
        let standard = (0..3).map(|number| (number, Descriptor::Unknown));
        let all = standard.chain(inherited.clone());
        Self {
            process,
            events: 0,
            messages: 0,
            open: all
                .map(|(number, it)| (number, inherit(number, it)))
                .collect(),
            own_ends: BTreeMap::new(),
            folder: String::new(),
        }
    }

    pub fn fork(&self, process: u32) -> Self {
        Self {
            process,
            events: 0,
            messages: 0,
            open: self.open.clone(),
            own_ends: BTreeMap::new(),
            folder: self.folder.clone(),
        }
    }

    pub fn get(&mut self, descriptor: u64) -> Open {
        let descriptor = descriptor as u32;
        let name = || format!("descriptor:{descriptor}");
        let inherited = || open(name(), SourceKind::Inherited, None);
        self.open
            .entry(descriptor)
            .or_insert_with(inherited)
            .clone()
    }

    pub fn close(&mut self, range: RangeInclusive<u32>, time: u64, steps: &mut Vec<Step>) {
        if range.is_empty() {
            return;
        }
        self.own_ends
            .extract_if(range.clone(), |_, _| true)
            .for_each(drop);
        for (_, open) in self.open.extract_if(range, |_, _| true) {
            if let Some(link) = Rc::into_inner(open).and_then(|last| last.into_inner().connection())
            {
                steps.push(Step::Ended {
                    link,
                    direction: Direction::Out,
                    time,
                });
            }
        }
    }

    /// Takes the process's next event into account.
    pub fn follow<'a>(&mut self, event: &'a Event, shared: &mut Shared, steps: &mut Vec<Step<'a>>) {
        let head = &event.head;
        self.events += 1;
        shared.launches.follow(self.process, &self.folder, event);
        if head.is(Kind::Start) {
            self.own_ends.clear();
        }
        let Some(call) = calltable::lookup(head.number).filter(|_| head.is(Kind::Call)) else {
            return;
        };
        let [first, second, ..] = head.args;
        let effect = calltable::descriptors(head.number, &head.args);
        let connecting = call.name() == "connect"
            && [libc::EINPROGRESS, libc::EINTR]
                .map(|error| -i64::from(error))
                .contains(&head.result);
        if head.result < 0 && !connecting && effect != Descriptors::Closes {
            return;
        }
        let made = match effect {
            Descriptors::Opens => self.opened(call, event, shared),
            Descriptors::Accepts => self.accepted(event, shared),
            Descriptors::Duplicates => self.get(first),
            Descriptors::OpensPair => return self.paired(call, event, shared),
            Descriptors::Closes => {
                return self.close(first as u32..=first as u32, head.time, steps);
            }
            Descriptors::ClosesRange => {
                return self.close(first as u32..=second as u32, head.time, steps);
            }
            Descriptors::None => {
                match call.name() {
                    "chdir" => self.folder = self.path(call, event),
                    "fchdir" => self.folder = self.get(first).borrow().source.name.to_string(),
                    name @ ("bind" | "listen" | "connect" | "getsockname") => {
                        self.addressed(name, event)
                    }
                    "lseek" => self.sought(first),
                    "setsockopt" => self.configured(event),
                    name @ ("fstat" | "newfstatat" | "statx") => self.examined(name, event),
                    _ => {
                        let earlier = steps.len();
                        self.moved(call, event, shared, steps);
                        if call.flow == Flow::Out && self.holds_other_end(first) {
                            mark_loop(&mut steps[earlier..]);
                        }
                    }
                }
                return;
            }
        };
        let descriptor = head.result as u32;
        self.close(descriptor..=descriptor, head.time, steps);
        self.open.insert(descriptor, made);
    }

    /// Learns from a file's status what its descriptor refers to.
    fn examined(&mut self, call: &str, event: &Event) {
        let names_path = event.piece(Role::Path).is_some_and(|path| !path.is_empty());
        let written = event.piece(Role::Written).filter(|_| !names_path);
        let open = self.open.get(&(event.head.args[0] as u32));
        if let Some(((mode, device), open)) =
            written.and_then(|it| kinds::status(call, it)).zip(open)
        {
            let descriptor = &mut open.borrow_mut().source.descriptor;
            *descriptor = kinds::with_status(*descriptor, mode, device);
        }
    }

    fn sought(&mut self, descriptor: u64) {
        let open = self.open.get(&(descriptor as u32));
        if let Some(mut open) = open.map(|open| open.borrow_mut())
            && open.source.descriptor == Descriptor::Redirected
        {
            open.source.descriptor = Descriptor::File;
        }
    }

    fn configured(&mut self, event: &Event) {
        let [socket, level, option, ..] = event.head.args;
        if (level as i32, option as i32) == (libc::SOL_NETLINK, libc::NETLINK_ADD_MEMBERSHIP) {
            join_group(&mut self.get(socket).borrow_mut().source);
        }
    }

    fn holds_other_end(&mut self, descriptor: u64) -> bool {
        let open = self.get(descriptor);
        let twin = &open.borrow().twin;
        self.own_ends.values().any(|end| end.ptr_eq(twin))
    }

    fn path(&mut self, call: &Call, event: &Event) -> String {
        let path = text(event.piece(Role::Path).unwrap_or_default());
        let from = event.head.args[0];
        match call.args().first() == Some(&Arg::DirFd) && from as i32 != libc::AT_FDCWD {
            true => join(&self.get(from).borrow().source.name, &path),
            false => join(&self.folder, &path),
        }
    }

    fn opened(&mut self, call: &Call, event: &Event, shared: &mut Shared) -> Open {
        if call.path_arg().is_some() {
            let path = self.path(call, event);
            return match descriptor_named_by(&path) {
                Some(descriptor) => self.get(descriptor),
                None => open(path, SourceKind::File, None),
            };
        }
        let label = || text(event.piece(Role::Path).unwrap_or_default());
        match call.name() {
            "socket" => {
                let socket = Socket::new(&event.head.args);
                open(socket.scheme.clone(), SourceKind::Socket, Some(socket))
            }
            "memfd_create" => open_as(
                format!("memfd:{}", label()),
                SourceKind::File,
                Descriptor::MemoryFile,
            ),
            "mq_open" => open(format!("queue:{}", label()), SourceKind::Other, None),
            "ioctl" => open_as(
                shared.numbered("terminal"),
                SourceKind::Other,
                Descriptor::Terminal,
            ),
            name => {
                // `eventfd2` makes an eventfd, and `inotify_init` an inotify.
                let what = name
                    .split(|letter: char| !letter.is_ascii_alphabetic())
                    .next();
                let descriptor = match name {
                    "pidfd_getfd" | "open_by_handle_at" => Descriptor::Unknown,
                    _ => Descriptor::Events,
                };
                open_as(
                    shared.numbered(what.unwrap_or(name)),
                    SourceKind::Other,
                    descriptor,
                )
            }
        }
    }

    fn accepted(&mut self, event: &Event, shared: &mut Shared) -> Open {
        let listener = self.get(event.head.args[0]);
        let listener = listener.borrow();
        let address = |role| event.piece(role).and_then(Address::parse);
        let peer = address(Role::Peer).or_else(|| address(Role::ReceivedAddress));
        let mut socket = listener.socket.clone().unwrap_or_else(|| {
            let family = match peer {
                Some(Address::Internet(_)) => libc::AF_INET,
                _ => libc::AF_UNIX,
            };
            Socket::new(&[family as u64, libc::SOCK_STREAM as u64, 0, 0, 0, 0])
        });
        socket.local = address(Role::Local).or(socket.local);
        (socket.peer, socket.bound, socket.second) = (peer, true, true);
        let name = match &socket.peer {
            Some(peer) => socket.name(Some(peer)),
            // Most clients of a Unix socket have no name, so they are counted.
            None => socket.name(Some(&Address::Unix(
                shared.count(&listener.source.name).to_string(),
            ))),
        };
        open(name.unwrap_or_default(), SourceKind::Accepted, Some(socket))
    }

    fn paired(&mut self, call: &Call, event: &Event, shared: &mut Shared) {
        let socket = (call.name() == "socketpair").then(|| Socket::new(&event.head.args));
        let (what, kind) = match socket {
            Some(_) => ("socketpair", SourceKind::Socket),
            None => ("pipe", SourceKind::Pipe),
        };
        let name = shared.numbered(what);
        let ends = event.piece(Role::Written).unwrap_or_default().as_chunks().0;
        let pair = [false, true].map(|second| {
            let socket = socket.clone().map(|socket| Socket { second, ..socket });
            open(&*name, kind, socket)
        });
        for ((end, open), twin) in ends.iter().zip(&pair).zip(pair.iter().rev()) {
            let descriptor = u32::from_le_bytes(*end);
            open.borrow_mut().twin = Rc::downgrade(twin);
            self.own_ends.insert(descriptor, Rc::downgrade(open));
            self.open.insert(descriptor, open.clone());
        }
    }

    fn addressed(&mut self, call: &str, event: &Event) {
        let open = self.get(event.head.args[0]);
        let Opened {
            source,
            socket: Some(socket),
            ..
        } = &mut *open.borrow_mut()
        else {
            return;
        };
        let address = |role| event.piece(role).and_then(Address::parse);
        let given = address(Role::SentAddress);
        let own = match call {
            "bind" => given.clone(),
            _ => address(Role::ReceivedAddress),
        };
        socket.local = address(Role::Local).or(own).or(socket.local.take());
        let groups = event
            .piece(Role::SentAddress)
            .and_then(|it| it.get(NETLINK_GROUPS));
        match call {
            "bind" if groups.is_some_and(|groups| groups != [0; 4]) => join_group(source),
            "connect" => source.descriptor = kinds::connected(source.descriptor),
            _ => {}
        }
        match call {
            // A port that the kernel picks is the mark of a client, unless it then listens.
            "bind" => {
                socket.bound = given
                    .is_some_and(|given| given.internet().is_none_or(|given| given.port() != 0))
            }
            "listen" => socket.bound = true,
            "connect" => {
                socket.peer = address(Role::Peer)
                    .filter(|peer| peer.internet().is_some())
                    .or(given)
            }
            _ => return,
        }
        if let Some(name) = socket.name(socket.peer.as_ref()) {
            source.name = name;
        }
    }
}

fn join_group(source: &mut Source) {
    if source.descriptor == Descriptor::Netlink {
        source.descriptor = Descriptor::NetlinkListener;
    }
}

fn mark_loop(steps: &mut [Step]) {
    for step in steps {
        if let Step::Message(message) = step {
            message.source.descriptor = Descriptor::Loop;
        }
    }
}

/// The descriptor that a path opens anew, if it is one of those that do.
pub(crate) fn descriptor_named_by(path: &str) -> Option<u64> {
    match path {
        "/dev/stdin" => Some(0),
        "/dev/stdout" => Some(1),
        "/dev/stderr" => Some(2),
        _ => path
            .strip_prefix("/dev/fd/")
            .or_else(|| path.strip_prefix("/proc/self/fd/"))?
            .parse()
            .ok(),
    }
}
