//! The IP packets that could have carried a message.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use etherparse::{IpHeaders, PacketBuilder, PacketBuilderStep};

use crate::sources::{Direction, Link};

/// With its headers, a segment stays within IP's 65,535 bytes and half of the window.
pub const MAX_PAYLOAD: usize = 32_000;
/// What fits in a UDP datagram over IPv4.
const MAX_DATAGRAM: usize = 65_507;
const HOPS: u8 = 64;

type Packets = io::Result<Vec<Vec<u8>>>;
/// A sender and a receiver.
type Way = (SocketAddr, SocketAddr);

/// One direction of a connection. If both its ends were recorded, each byte is seen twice, and only
/// the first sighting makes a packet.
#[derive(Default)]
struct Stream {
    sender: Side,
    receiver: Side,
}

#[derive(Default)]
struct Side {
    bytes: u64,
    has_ended: bool,
}

impl Stream {
    /// The side of a program that moves messages this way, and then the other.
    fn sides(&mut self, direction: Direction) -> (&mut Side, &mut Side) {
        match direction {
            Direction::In => (&mut self.receiver, &mut self.sender),
            Direction::Out => (&mut self.sender, &mut self.receiver),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Segment {
    Syn,
    SynAck,
    Ack,
    Data,
    Fin,
}

#[derive(Default)]
pub struct Network {
    streams: HashMap<Way, Stream>,
    /// The sequence number that each way has reached.
    sequences: HashMap<Way, u32>,
}

fn way(link: Link, direction: Direction) -> Way {
    match direction {
        Direction::In => (link.peer, link.local),
        Direction::Out => (link.local, link.peer),
    }
}

fn ip((from, to): Way) -> PacketBuilderStep<IpHeaders> {
    // The families differ only where one end is a wildcard.
    match (from.ip(), to.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => PacketBuilder::ipv4(from.octets(), to.octets(), HOPS),
        (IpAddr::V6(from), IpAddr::V6(to)) => PacketBuilder::ipv6(from.octets(), to.octets(), HOPS),
        (IpAddr::V4(known), any) if !known.is_unspecified() && any.is_unspecified() => {
            PacketBuilder::ipv4(known.octets(), Ipv4Addr::UNSPECIFIED.octets(), HOPS)
        }
        (any, IpAddr::V4(known)) if !known.is_unspecified() && any.is_unspecified() => {
            PacketBuilder::ipv4(Ipv4Addr::UNSPECIFIED.octets(), known.octets(), HOPS)
        }
        (IpAddr::V6(from), _) => {
            PacketBuilder::ipv6(from.octets(), Ipv6Addr::UNSPECIFIED.octets(), HOPS)
        }
        (_, IpAddr::V6(to)) => {
            PacketBuilder::ipv6(Ipv6Addr::UNSPECIFIED.octets(), to.octets(), HOPS)
        }
    }
}

impl Network {
    /// The handshake, if this is the first that is seen of a connection.
    pub fn start(&mut self, link: Link, direction: Direction) -> Packets {
        // A message after the end belongs to a new connection between the same ports.
        let known = self.streams.get_mut(&way(link, direction));
        let going = known
            .map(|it| it.sides(direction))
            .is_some_and(|(own, _)| !own.has_ended);
        let (client, server) = if link.accepted {
            (link.peer, link.local)
        } else {
            (link.local, link.peer)
        };
        let ways = [(client, server), (server, client)];
        if !link.stream || going {
            return Ok(Vec::new());
        }
        self.streams
            .extend(ways.map(|way| (way, Stream::default())));
        let handshake = [
            (ways[0], Segment::Syn),
            (ways[1], Segment::SynAck),
            (ways[0], Segment::Ack),
        ];
        handshake
            .into_iter()
            .map(|(way, kind)| self.segment(way, kind, &[]))
            .collect()
    }

    pub fn carry(&mut self, link: Link, direction: Direction, bytes: &[u8]) -> Packets {
        let way @ (from, to) = way(link, direction);
        let mut packets = Vec::new();
        if !link.stream {
            let mut packet = Vec::new();
            let fitting = &bytes[..bytes.len().min(MAX_DATAGRAM)];
            ip(way)
                .udp(from.port(), to.port())
                .write(&mut packet, fitting)
                .map_err(io::Error::other)?;
            return Ok(vec![packet]);
        }
        let (own, other) = self.streams.entry(way).or_default().sides(direction);
        let repeated = other.bytes.saturating_sub(own.bytes);
        own.bytes += bytes.len() as u64;
        let new = bytes.get(repeated as usize..).unwrap_or_default();
        for part in new.chunks(MAX_PAYLOAD) {
            packets.push(self.segment(way, Segment::Data, part)?);
            // Without acknowledgements the window would seem to overflow.
            packets.push(self.segment((to, from), Segment::Ack, &[])?);
        }
        Ok(packets)
    }

    pub fn end(&mut self, link: Link, direction: Direction) -> Packets {
        let way @ (from, to) = way(link, direction);
        let Some(stream) = self.streams.get_mut(&way) else {
            return Ok(Vec::new());
        };
        let (own, other) = stream.sides(direction);
        if std::mem::replace(&mut own.has_ended, true) || other.has_ended {
            return Ok(Vec::new());
        }
        Ok(vec![
            self.segment(way, Segment::Fin, &[])?,
            self.segment((to, from), Segment::Ack, &[])?,
        ])
    }

    fn segment(
        &mut self,
        way @ (from, to): Way,
        kind: Segment,
        bytes: &[u8],
    ) -> io::Result<Vec<u8>> {
        let acknowledged = *self.sequences.entry((to, from)).or_default();
        let sequence = self.sequences.entry(way).or_default();
        let builder = ip(way).tcp(from.port(), to.port(), *sequence, u16::MAX);
        let (builder, length) = match kind {
            Segment::Syn => (builder.syn(), 1),
            Segment::SynAck => (builder.syn().ack(acknowledged), 1),
            Segment::Ack => (builder.ack(acknowledged), 0),
            Segment::Data => (builder.psh().ack(acknowledged), bytes.len() as u32),
            Segment::Fin => (builder.fin().ack(acknowledged), 1),
        };
        *sequence = sequence.wrapping_add(length);
        let mut packet = Vec::new();
        builder
            .write(&mut packet, bytes)
            .map_err(io::Error::other)?;
        Ok(packet)
    }
}
