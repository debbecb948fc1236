//! Events in memory, and their bytes.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use calltable::Call;
use env_protocol::{Head, Kind, MAX_PIECE, PieceHead, Role, flag};
use zerocopy::{FromBytes, IntoBytes};

/// An event past either limit is damage. One call moves at most 2 GiB, but mappings can be larger.
const MAX_EVENT_BYTES: u64 = 16 << 30;
const MAX_PIECES: usize = 1 << 22;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub head: Head,
    /// For a call: what the kernel wrote, then what it read, then what the runtime looked up.
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    pub role: Role,
    pub address: u64,
    pub bytes: Vec<u8>,
}

impl Event {
    pub fn new(head: Head) -> Self {
        Self {
            head,
            pieces: Vec::new(),
        }
    }

    pub fn push(&mut self, role: Role, address: u64, bytes: Vec<u8>) {
        self.pieces.push(Piece {
            role,
            address,
            bytes,
        });
    }

    /// The bytes of the first piece with this role.
    pub fn piece(&self, role: Role) -> Option<&[u8]> {
        let found = self.pieces.iter().find(|piece| piece.role == role);
        found.map(|piece| piece.bytes.as_slice())
    }

    /// What the table knows of its call, if it is one.
    pub(crate) fn call(&self) -> Option<&'static Call> {
        calltable::lookup(self.head.number).filter(|_| self.head.is(Kind::Call))
    }

    /// Whether it is an `execve` that has succeeded.
    pub(crate) fn executes(&self) -> bool {
        self.head.result == 0
            && self
                .call()
                .is_some_and(|call| call.class == calltable::Class::Exec)
    }

    /// Whether it starts an image, or maps a program's or a library's code.
    pub(crate) fn shows_code(&self) -> bool {
        let is_executable = self.head.args[2] & libc::PROT_EXEC as u64 != 0;
        self.head.is(Kind::Start) || is_executable && self.piece(Role::Library).is_some()
    }

    /// Whether it has opened something by a path.
    pub(crate) fn opens(&self) -> bool {
        let head = &self.head;
        head.result >= 0
            && self.call().is_some_and(|call| call.path_arg().is_some())
            && calltable::descriptors(head.number, &head.args) == calltable::Descriptors::Opens
    }

    /// Whether it is a read that has met the end of its stream.
    pub(crate) fn reads_end(&self) -> bool {
        let has_room = self.head.args[2] != 0 || i64::from(self.head.number) == libc::SYS_recvmsg;
        self.head.result == 0 && has_room
    }

    /// The parts of the message that the call sent.
    pub fn sent(&self) -> impl Iterator<Item = &[u8]> {
        let parts = self
            .pieces
            .iter()
            .filter(|piece| matches!(piece.role, Role::Sent | Role::Copied));
        parts.map(|piece| piece.bytes.as_slice())
    }

    /// The process that this call started, as its parent saw it.
    pub fn forked(&self) -> Option<u32> {
        let head = &self.head;
        let thread = i64::from(head.number) == libc::SYS_clone
            && head.args[0] & libc::CLONE_THREAD as u64 != 0;
        let forked = head.is(Kind::Call) && head.child != 0 && !thread && !head.has(flag::CHILD);
        forked.then_some(head.child as u32)
    }
}

impl Piece {
    pub(crate) fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(PieceHead::new(self.role, self.address, self.bytes.len() as u64).as_bytes())?;
        out.write_all(&self.bytes)
    }
}

/// The bytes of a [`Role::Library`] piece.
pub(crate) struct Library {
    pub offset: u64,
    pub length: u64,
    pub hash: [u8; 32],
    pub path: PathBuf,
}

impl Library {
    pub fn to_bytes(&self) -> Vec<u8> {
        [
            [self.offset, self.length].as_bytes(),
            &self.hash,
            self.path.as_os_str().as_bytes(),
        ]
        .concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let ([offset, length], rest) = <[u64; 2]>::read_from_prefix(bytes).ok()?;
        let (&hash, path) = rest.split_first_chunk()?;
        let path = OsStr::from_bytes(path).into();
        Some(Self {
            offset,
            length,
            hash,
            path,
        })
    }
}

/// Makes events of bytes that arrive in any portions. It allocates only for bytes that it has seen.
#[derive(Default)]
pub(crate) struct Parser {
    /// The start of a head.
    partial: Vec<u8>,
    event: Option<Event>,
    /// Bytes that the last piece still lacks.
    lacking: usize,
    total: u64,
}

impl Parser {
    pub fn is_between_events(&self) -> bool {
        self.event.is_none() && self.partial.is_empty()
    }

    /// Takes bytes from the front of `input`, up to the end of an event.
    pub fn take(&mut self, input: &mut &[u8]) -> Result<Option<Event>, &'static str> {
        while !input.is_empty() {
            let Some(event) = &mut self.event else {
                if let Some(head) = gather::<Head>(&mut self.partial, input) {
                    Kind::from_number(head.kind).ok_or("an event is of no known kind")?;
                    (self.event, self.total) = (Some(Event::new(head)), 0);
                }
                continue;
            };
            if let Some(piece) = event.pieces.last_mut().filter(|_| self.lacking > 0) {
                let part;
                (part, *input) = input.split_at(self.lacking.min(input.len()));
                piece
                    .bytes
                    .try_reserve(part.len())
                    .map_err(|_| "an event does not fit in memory")?;
                piece.bytes.extend_from_slice(part);
                self.lacking -= part.len();
            } else if let Some(head) = gather::<PieceHead>(&mut self.partial, input) {
                if head.role == 0 {
                    return Ok(self.event.take());
                }
                let role = Role::from_number(head.role).ok_or("a piece is of no known kind")?;
                self.total += u64::from(head.length);
                if u64::from(head.length) > MAX_PIECE
                    || self.total > MAX_EVENT_BYTES
                    || event.pieces.len() >= MAX_PIECES
                {
                    return Err("an event is larger than 16 GiB");
                }
                self.lacking = head.length as usize;
                event.push(role, head.address, Vec::new());
            }
        }
        Ok(None)
    }
}

fn gather<T: FromBytes>(partial: &mut Vec<u8>, input: &mut &[u8]) -> Option<T> {
    let part;
    (part, *input) = input.split_at((size_of::<T>() - partial.len()).min(input.len()));
    partial.extend_from_slice(part);
    let value = T::read_from_bytes(partial).ok()?;
    partial.clear();
    Some(value)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::recording::repeats::Repeats;

    fn events() -> impl Strategy<Value = Vec<Event>> {
        let piece = (1..=20u32, any::<u64>(), vec(any::<u8>(), 0..40)).prop_map(
            |(role, address, bytes)| Piece {
                role: Role::from_number(role).unwrap(),
                address,
                bytes,
            },
        );
        let event =
            (1..=9u32, any::<[u64; 6]>(), vec(piece, 0..4)).prop_map(|(kind, args, pieces)| {
                Event {
                    head: Head {
                        kind,
                        args,
                        ..Head::default()
                    },
                    pieces,
                }
            });
        vec(event, 1..5)
    }

    fn encode(events: &[Event]) -> Vec<u8> {
        let mut bytes = Vec::new();
        events
            .iter()
            .for_each(|event| Repeats::default().write(event, &mut bytes).unwrap());
        bytes
    }

    fn parse(bytes: &[u8], portion: usize) -> Result<Vec<Event>, &'static str> {
        let (mut parser, mut events) = (Parser::default(), Vec::new());
        for mut part in bytes.chunks(portion) {
            while !part.is_empty() {
                events.extend(parser.take(&mut part)?);
            }
        }
        Ok(events)
    }

    #[test]
    fn format_1_events_keep_their_layout() {
        // Thread 2 called read(3, 0x1000, 9) at time 7, and got "hi".
        let words: [u64; 13] = [4, 2, 3, 0x1000, 9, 0, 0, 0, 2, 7, 0, 1 | 2 << 32, 0x1000];
        let bytes = [words.as_bytes(), b"hi", &[0; 16]].concat();
        let mut event = Event::new(Head {
            thread: 2,
            args: [3, 0x1000, 9, 0, 0, 0],
            result: 2,
            time: 7,
            ..Head::new(Kind::Call)
        });
        event.push(Role::Received, 0x1000, b"hi".to_vec());
        assert_eq!(parse(&bytes, 64), Ok(vec![event]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn events_come_back_however_their_bytes_are_cut(events in events(), portion in 1..200usize) {
            prop_assert_eq!(parse(&encode(&events), portion), Ok(events));
        }

        #[test]
        fn a_cut_stream_yields_only_its_whole_events(events in events(), cut in 1..100usize) {
            let bytes = encode(&events);
            prop_assert_eq!(&parse(&bytes[..bytes.len() - cut], 64).unwrap(), &events[..events.len() - 1]);
        }

        #[test]
        fn damage_never_yields_more_bytes_than_there_were(events in events(), at: usize, byte: u8) {
            let mut bytes = encode(&events);
            let at = at % bytes.len();
            bytes[at] = byte;
            prop_assert!(encode(&parse(&bytes, 64).unwrap_or_default()).len() <= bytes.len());
        }
    }
}
