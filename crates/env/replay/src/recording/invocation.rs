//! What a program was started with, as the kernel left it on its first stack.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{Event, Kind, Role};

#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// The file that the kernel loaded, with links followed.
    pub program: PathBuf,
    /// The path as it was executed. For a script it is not the program.
    pub executed: PathBuf,
    /// The first is the program's own name.
    pub arguments: Vec<OsString>,
    /// Each as `NAME=VALUE`.
    pub environment: Vec<OsString>,
}

impl Invocation {
    /// `stack` is any later event of the image. `None` unless it is the one that maps the stack.
    pub fn of(start: &Event, stack: &Event) -> Option<Self> {
        let ([bottom, length, ..], pointer) = (stack.head.args, start.head.args[1]);
        let is_stack = stack.head.is(Kind::Map) && pointer.wrapping_sub(bottom) < length;
        let bytes = stack.piece(Role::Content).filter(|_| is_stack)?;
        let from = |address: u64| bytes.get(address.checked_sub(bottom)? as usize..);
        let string = |address| {
            let string = from(address)?.split(|byte| *byte == 0).next()?;
            Some(OsStr::from_bytes(string).to_owned())
        };
        // The count of arguments, and then two lists of addresses that each end with zero.
        let words = from(pointer)?.as_chunks().0.iter().skip(1);
        let mut words = words.map(|word| u64::from_le_bytes(*word));
        let mut list = || -> Option<Vec<_>> {
            let addresses = words.by_ref().take_while(|word| *word != 0);
            addresses.map(string).collect()
        };
        // The executed path lies at the very top.
        let executed = (bytes.rsplit(|byte| *byte == 0)).find(|string| !string.is_empty())?;
        Some(Self {
            program: OsStr::from_bytes(start.piece(Role::File)?).into(),
            executed: OsStr::from_bytes(executed).into(),
            arguments: list()?,
            environment: list()?,
        })
    }

    /// That of the image with which some events start.
    pub fn among(events: &[Event]) -> Option<Self> {
        let (start, rest) = events.split_first()?;
        let maps = rest.iter().take_while(|event| event.head.is(Kind::Map));
        maps.filter_map(|map| Self::of(start, map)).next()
    }

    /// Gives some variables other names and no values to speak of, if an event maps a stack. Nothing
    /// there moves, and each is still a variable of its own, so messages keep their numbers.
    pub(crate) fn hide(event: &mut Event, variables: &[OsString]) {
        let pieces = event.pieces.iter_mut().filter(|_| event.head.is(Kind::Map));
        for piece in pieces.filter(|piece| piece.role == Role::Content) {
            for variable in variables.iter().map(|it| it.as_bytes()) {
                if let Some(at) =
                    memchr::memmem::rfind(&piece.bytes, &[b"\0", variable, b"\0"].concat())
                {
                    let own = &mut piece.bytes[at + 1..][..variable.len()];
                    let mut parts = own.splitn_mut(2, |byte| *byte == b'=');
                    if let Some([first, ..]) = parts.next() {
                        *first = if first.is_ascii_alphabetic() {
                            *first ^ 0x20
                        } else {
                            b'%'
                        };
                    }
                    parts.for_each(|value| value.fill(b'_'));
                }
            }
        }
    }

    /// Each name with its value.
    pub fn variables(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.environment.iter().filter_map(|variable| {
            let bytes = variable.as_bytes();
            let (name, value) = bytes.split_at(bytes.iter().position(|byte| *byte == b'=')?);
            Some((OsStr::from_bytes(name), OsStr::from_bytes(&value[1..])))
        })
    }
}
