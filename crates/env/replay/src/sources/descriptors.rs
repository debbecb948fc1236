//! What each of a process's descriptors refers to.
//!
//! Close-on-exec is not followed: a descriptor that has gone moves no message, and is replaced
//! when its number is next given out.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::rc::Rc;

use calltable::{Arg, Call, Descriptors};

use super::address::{Address, join, text};
use super::{Direction, Link, Source, SourceKind, Step};
use crate::recording::{Event, Kind, Role};

/// What the kernel calls an open file: copies of a descriptor share it.
pub(super) type Open = Rc<RefCell<Opened>>;

pub(super) struct Opened {
    pub source: Source,
    pub socket: Option<Socket>,
}

#[derive(Clone, Default)]
pub(super) struct Socket {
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
        let scheme = match (family, kind, protocol) {
            (
                libc::AF_INET | libc::AF_INET6,
                libc::SOCK_STREAM,
                0 | libc::IPPROTO_TCP | libc::IPPROTO_MPTCP,
            ) => "tcp".into(),
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => {
                "udp".into()
            }
            (libc::AF_INET | libc::AF_INET6, ..) => format!("ip-{protocol}"),
            (libc::AF_UNIX, ..) => "unix".into(),
            (libc::AF_NETLINK, ..) => format!("netlink-{protocol}"),
            _ => format!("family-{family}"),
        };
        Self {
            scheme,
            stream: kind == libc::SOCK_STREAM,
            ..Self::default()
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
    Rc::new(RefCell::new(Opened {
        source: Source {
            name: name.into(),
            kind,
        },
        socket,
    }))
}

pub(super) struct Table {
    pub process: u32,
    pub events: u64,
    pub messages: u64,
    pub open: BTreeMap<u32, Open>,
    /// The working folder, from the one in which the recording began.
    folder: String,
}

impl Table {
    pub fn new(process: u32) -> Self {
        let standard =
            ["stdin", "stdout", "stderr"].map(|name| open(name, SourceKind::Inherited, None));
        Self {
            process,
            events: 0,
            messages: 0,
            open: (0..).zip(standard).collect(),
            folder: String::new(),
        }
    }

    pub fn fork(&self, process: u32) -> Self {
        Self {
            process,
            events: 0,
            messages: 0,
            open: self.open.clone(),
            folder: self.folder.clone(),
        }
    }

    pub fn get(&mut self, descriptor: u64) -> Open {
        let descriptor = descriptor as u32;
        let inherited = || {
            open(
                format!("descriptor:{descriptor}"),
                SourceKind::Inherited,
                None,
            )
        };
        self.open
            .entry(descriptor)
            .or_insert_with(inherited)
            .clone()
    }

    pub fn close(&mut self, range: RangeInclusive<u32>, time: u64, steps: &mut Vec<Step>) {
        if range.is_empty() {
            return;
        }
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
                    _ => self.moved(call, event, shared, steps),
                }
                return;
            }
        };
        let descriptor = head.result as u32;
        self.close(descriptor..=descriptor, head.time, steps);
        self.open.insert(descriptor, made);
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
            "memfd_create" => open(format!("memfd:{}", label()), SourceKind::File, None),
            "mq_open" => open(format!("queue:{}", label()), SourceKind::Other, None),
            "ioctl" => open(shared.numbered("terminal"), SourceKind::Other, None),
            name => {
                // `eventfd2` makes an eventfd, and `inotify_init` an inotify.
                let what = name
                    .split(|letter: char| !letter.is_ascii_alphabetic())
                    .next();
                open(
                    shared.numbered(what.unwrap_or(name)),
                    SourceKind::Other,
                    None,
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
            let scheme = if matches!(peer, Some(Address::Internet(_))) {
                "tcp"
            } else {
                "unix"
            };
            Socket {
                scheme: scheme.into(),
                stream: true,
                ..Socket::default()
            }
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
        for (end, second) in ends.iter().zip([false, true]) {
            let socket = socket.clone().map(|socket| Socket { second, ..socket });
            self.open
                .insert(u32::from_le_bytes(*end), open(&*name, kind, socket));
        }
    }

    fn addressed(&mut self, call: &str, event: &Event) {
        let open = self.get(event.head.args[0]);
        let Opened {
            source,
            socket: Some(socket),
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

/// The descriptor that a path opens anew, if it is one of those that do.
fn descriptor_named_by(path: &str) -> Option<u64> {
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
