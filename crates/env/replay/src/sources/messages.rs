//! The messages that one call moved.

use calltable::{Call, Flow};

use super::address::Address;
use super::descriptors::{Common, Open, Table, open};
use super::{Direction, Message, SourceKind, Transfer};
use crate::recording::{Event, Library, Piece, Role};

/// The roles of one direction's payload, address, control messages and boundary.
fn roles(direction: Direction) -> [Role; 4] {
    use Role::*;
    match direction {
        Direction::In => [Received, ReceivedAddress, ReceivedControl, ReceivedBoundary],
        Direction::Out => [Sent, SentAddress, SentControl, SentBoundary],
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
        common: &mut Common,
        transfers: &mut Vec<Transfer<'a>>,
    ) {
        let args = &event.head.args;
        match call.flow {
            Flow::In => self.transferred(call, event, Direction::In, common, transfers),
            Flow::Out => self.transferred(call, event, Direction::Out, common, transfers),
            Flow::Copy { from, to, .. } if event.head.result > 0 => {
                for (arg, direction) in [(from, Direction::In), (to, Direction::Out)] {
                    let open = self.get(args[usize::from(arg)]);
                    let pieces = with_role(&event.pieces, Role::Copied).collect();
                    transfers.push(Transfer::Message(
                        self.message(event, &open, direction, pieces, None),
                    ));
                }
            }
            _ if call.name() == "mmap" && args[3] as i32 & libc::MAP_ANONYMOUS == 0 => {
                self.mapped(event, transfers)
            }
            _ if call.name() == "shutdown" && args[1] as i32 != libc::SHUT_RD => {
                self.ended(event, Direction::Out, transfers);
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

    fn ended(&mut self, event: &Event, direction: Direction, transfers: &mut Vec<Transfer>) {
        if let Some(link) = self.get(event.head.args[0]).borrow().connection() {
            transfers.push(Transfer::Ended {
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
        common: &mut Common,
        transfers: &mut Vec<Transfer<'a>>,
    ) {
        let (args, [payload, address, control, boundary]) = (&event.head.args, roles(direction));
        let open = self.get(args[0]);
        let datagrams = open.borrow().socket.as_ref().is_some_and(|it| !it.stream);
        let flags = calltable::message_flags(call.number, args) as i32;
        let peeked = direction == Direction::In && flags & libc::MSG_PEEK != 0;
        let count = if call.name().ends_with("mmsg") {
            event.head.result as usize
        } else {
            1
        };
        for group in event.pieces.split(|it| it.role == boundary).take(count) {
            let pieces: Vec<_> = with_role(group, payload).collect();
            if !pieces.is_empty() || datagrams {
                let peer = with_role(group, address).find_map(|piece| Address::parse(&piece.bytes));
                let message = self.message(event, &open, direction, pieces, peer);
                transfers.push(Transfer::Message(Message {
                    peeked,
                    group,
                    ..message
                }));
            } else if direction == Direction::In && event.reads_end() {
                self.ended(event, direction, transfers);
            }
            for control in with_role(group, control) {
                calltable::passed_descriptors(&control.bytes, &mut |descriptor| {
                    self.passed(descriptor as u32, &open, direction, common);
                });
            }
        }
    }

    fn passed(
        &mut self,
        descriptor: u32,
        through: &Open,
        direction: Direction,
        common: &mut Common,
    ) {
        let through = through.borrow();
        let second = through.socket.as_ref().is_some_and(|socket| socket.second);
        let to_second = second == (direction == Direction::In);
        let flight = common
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
                    .unwrap_or_else(|| open(common.numbered("passed"), SourceKind::Other, None));
                self.open.insert(descriptor, arrived);
            }
        }
    }

    fn mapped<'a>(&mut self, event: &'a Event, transfers: &mut Vec<Transfer<'a>>) {
        let open = self.get(event.head.args[4]);
        let library = event.piece(Role::Library).and_then(Library::from_bytes);
        if library.is_some() {
            open.borrow_mut().source.kind = SourceKind::Library;
        }
        let pieces: Vec<_> = with_role(&event.pieces, Role::Content).collect();
        if library.is_some() || !pieces.is_empty() {
            let message = self.message(event, &open, Direction::In, pieces, None);
            let length = library.map_or(message.length, |library| library.length);
            transfers.push(Transfer::Message(Message { length, ..message }));
        }
    }
}
