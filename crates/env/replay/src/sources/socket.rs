//! What is known of a socket's two ends, and the names that follow from that.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::rc::Rc;

use patch::Descriptor;

use super::address::Address;
use super::{Link, Source, kinds};
use crate::recording::{Event, Role};

/// Where `sockaddr_nl` holds the groups to join.
const NETLINK_GROUPS: Range<usize> = 8..12;

#[derive(Clone)]
pub(super) struct Socket {
    pub descriptor: Descriptor,
    /// How its names start: `tcp`, `udp`, `unix` and so on.
    pub scheme: String,
    pub stream: bool,
    local: Option<Address>,
    pub peer: Option<Address>,
    /// Whether the program chose its port or path.
    bound: bool,
    /// The accepting end of a connection, or the second of a pair.
    pub second: bool,
}

impl Socket {
    pub fn new(args: &[u64; 6]) -> Self {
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

    /// `listener` is `None` if the program inherited it.
    pub fn accepted(listener: Option<Self>, event: &Event) -> Self {
        let peer = address(event, Role::Peer).or_else(|| address(event, Role::ReceivedAddress));
        let mut socket = listener.unwrap_or_else(|| {
            let family = match peer {
                Some(Address::Internet(_)) => libc::AF_INET,
                _ => libc::AF_UNIX,
            };
            Self::new(&[family as u64, libc::SOCK_STREAM as u64, 0, 0, 0, 0])
        });
        socket.local = address(event, Role::Local).or(socket.local);
        (socket.peer, socket.bound, socket.second) = (peer, true, true);
        socket
    }

    /// Takes the effect of a `bind`, `listen`, `connect` or `getsockname`.
    pub fn follow(&mut self, call: &str, event: &Event, source: &mut Source) {
        let given = address(event, Role::SentAddress);
        let own = match call {
            "bind" => given.clone(),
            _ => address(event, Role::ReceivedAddress),
        };
        self.local = address(event, Role::Local).or(own).or(self.local.take());
        match call {
            "bind" => {
                let raw = event.piece(Role::SentAddress).unwrap_or_default();
                if raw.get(NETLINK_GROUPS).is_some_and(|it| it != [0; 4]) {
                    join_group(source);
                }
                // A port that the kernel picks is the mark of a client, unless it then listens.
                self.bound = given.is_some_and(|it| it.internet().is_none_or(|it| it.port() != 0));
            }
            "listen" => self.bound = true,
            "connect" => {
                source.descriptor = kinds::connected(source.descriptor);
                let peer = address(event, Role::Peer);
                self.peer = peer.filter(|peer| peer.internet().is_some()).or(given);
            }
            _ => return,
        }
        if let Some(name) = self.name(self.peer.as_ref()) {
            source.name = name;
        }
    }

    /// The same at both ends of a connection.
    pub fn server_address(&self) -> Option<&Address> {
        let own = self.local.as_ref().filter(|_| self.second);
        own.or(self.peer.as_ref())
    }

    /// The name of what passes between this socket and a peer.
    pub fn name(&self, peer: Option<&Address>) -> Option<Rc<str>> {
        let scheme = &self.scheme;
        let local = self.local.as_ref().filter(|_| self.bound || peer.is_none());
        let name = match (peer, local) {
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

pub(super) fn join_group(source: &mut Source) {
    if source.descriptor == Descriptor::Netlink {
        source.descriptor = Descriptor::NetlinkListener;
    }
}

fn address(event: &Event, role: Role) -> Option<Address> {
    event.piece(role).and_then(Address::parse)
}
