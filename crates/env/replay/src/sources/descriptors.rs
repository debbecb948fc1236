//! What each of a process's descriptors refers to.
//!
//! Close-on-exec is not followed: a descriptor that has gone moves no message, and is replaced
//! when its number is next given out.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::RangeInclusive;
use std::rc::{Rc, Weak};

use calltable::{Arg, Call, Descriptors, Flow};
use patch::Descriptor;

use super::address::{Address, first_word, join, text};
use super::launch::Launches;
use super::socket::{Socket, join_group};
use super::{Direction, Link, Source, SourceKind, Transfer, kinds};
use crate::recording::{Event, Kind, Role};

/// What the kernel calls an open file: copies of a descriptor share it.
pub(super) type Open = Rc<RefCell<Opened>>;

pub(super) struct Opened {
    pub source: Source,
    pub socket: Option<Socket>,
    /// The other end of a pipe or of a pair of sockets.
    twin: Weak<RefCell<Opened>>,
}

impl Opened {
    /// The same at both ends of a Unix socket.
    pub fn channel(&self) -> String {
        let address = self.socket.as_ref().and_then(Socket::server_address);
        address.map_or_else(|| self.source.name.to_string(), Address::to_string)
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
pub(super) struct Common {
    counts: HashMap<String, u64>,
    /// By channel, and by whether they go to its second end.
    pub flights: HashMap<(String, bool), Flight>,
    pub launches: Launches,
    /// By process, the events that show code.
    pub code: HashMap<u32, Vec<Event>>,
}

impl Common {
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
        let entry = self.open.entry(descriptor);
        entry.or_insert_with(inherited).clone()
    }

    pub fn close(&mut self, range: RangeInclusive<u32>, time: u64, transfers: &mut Vec<Transfer>) {
        if range.is_empty() {
            return;
        }
        self.own_ends
            .extract_if(range.clone(), |_, _| true)
            .for_each(drop);
        for (_, open) in self.open.extract_if(range, |_, _| true) {
            if let Some(link) = Rc::into_inner(open).and_then(|last| last.into_inner().connection())
            {
                transfers.push(Transfer::Ended {
                    link,
                    direction: Direction::Out,
                    time,
                });
            }
        }
    }

    /// Takes the process's next event into account.
    pub fn follow<'a>(
        &mut self,
        event: &'a Event,
        common: &mut Common,
        transfers: &mut Vec<Transfer<'a>>,
    ) {
        let head = &event.head;
        self.events += 1;
        common.launches.follow(self.process, &self.folder, event);
        if event.shows_code() {
            common
                .code
                .entry(self.process)
                .or_default()
                .push(event.clone());
        }
        if head.is(Kind::Start) {
            self.own_ends.clear();
        }
        let Some(call) = event.call() else {
            return;
        };
        let [first, second, ..] = head.args;
        let effect = calltable::descriptors(head.number, &head.args);
        let error = head.result.wrapping_neg() as i32;
        let connecting =
            call.name() == "connect" && matches!(error, libc::EINPROGRESS | libc::EINTR);
        if head.result < 0 && !connecting && effect != Descriptors::Closes {
            return;
        }
        let made = match effect {
            Descriptors::Opens => self.opened(call, event, common),
            Descriptors::Accepts => self.accepted(event, common),
            Descriptors::Duplicates => self.get(first),
            Descriptors::OpensPair => return self.paired(call, event, common),
            Descriptors::Closes => {
                return self.close(first as u32..=first as u32, head.time, transfers);
            }
            Descriptors::ClosesRange => {
                return self.close(first as u32..=second as u32, head.time, transfers);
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
                    "fstat" | "newfstatat" | "statx" => self.examined(event),
                    _ => {
                        let earlier = transfers.len();
                        self.moved(call, event, common, transfers);
                        if call.flow == Flow::Out && self.holds_other_end(first) {
                            mark_loop(&mut transfers[earlier..]);
                        }
                    }
                }
                return;
            }
        };
        let descriptor = head.result as u32;
        self.close(descriptor..=descriptor, head.time, transfers);
        self.open.insert(descriptor, made);
    }

    /// Learns from a file's status what its descriptor refers to.
    fn examined(&mut self, event: &Event) {
        let open = self.open.get(&(event.head.args[0] as u32));
        if let Some((status, open)) = event.status_of_descriptor().zip(open) {
            let descriptor = &mut open.borrow_mut().source.descriptor;
            *descriptor = kinds::with_status(*descriptor, status.mode, status.special);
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

    fn opened(&mut self, call: &Call, event: &Event, common: &mut Common) -> Open {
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
            "mq_open" => open(format!("queue:{}", label()), SourceKind::Other, None),
            "memfd_create" => {
                let name = format!("memfd:{}", label());
                open_as(name, SourceKind::File, Descriptor::MemoryFile)
            }
            name => {
                // `eventfd2` makes an eventfd, and `inotify_init` an inotify.
                let (what, descriptor) = match name {
                    "ioctl" => ("terminal", Descriptor::Terminal),
                    "pidfd_getfd" | "open_by_handle_at" => (first_word(name), Descriptor::Unknown),
                    _ => (first_word(name), Descriptor::Events),
                };
                open_as(common.numbered(what), SourceKind::Other, descriptor)
            }
        }
    }

    fn accepted(&mut self, event: &Event, common: &mut Common) -> Open {
        let listener = self.get(event.head.args[0]);
        let listener = listener.borrow();
        let socket = Socket::accepted(listener.socket.clone(), event);
        // Most clients of a Unix socket have no name, so they are counted.
        let counted = || Address::Unix(common.count(&listener.source.name).to_string());
        let name = socket.name(Some(&socket.peer.clone().unwrap_or_else(counted)));
        open(name.unwrap_or_default(), SourceKind::Accepted, Some(socket))
    }

    fn paired(&mut self, call: &Call, event: &Event, common: &mut Common) {
        let socket = (call.name() == "socketpair").then(|| Socket::new(&event.head.args));
        let (what, kind) = match socket {
            Some(_) => ("socketpair", SourceKind::Socket),
            None => ("pipe", SourceKind::Pipe),
        };
        let name = common.numbered(what);
        let ends = event.piece(Role::Written).unwrap_or_default().as_chunks().0;
        let pair = [false, true].map(|second| {
            let mut socket = socket.clone();
            socket.iter_mut().for_each(|socket| socket.second = second);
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
        let Opened { source, socket, .. } = &mut *open.borrow_mut();
        if let Some(socket) = socket {
            socket.follow(call, event, source);
        }
    }
}

fn mark_loop(transfers: &mut [Transfer]) {
    for transfer in transfers {
        if let Transfer::Message(message) = transfer {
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
