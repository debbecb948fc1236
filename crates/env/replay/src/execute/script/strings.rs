//! A program's arguments and environment variables, as messages that follow its real ones.

use std::collections::HashSet;
use std::io;
use std::os::unix::ffi::OsStrExt;

use env_protocol::Kind;
use env_protocol::control_block::FIRST_STRING;
use env_protocol::script::NO_OBJECT;
use patch::Step;

use super::sealed::Unsealed;
use super::{Image, Message, Script};
use crate::recording::{Event, Invocation};
use crate::sources::{Direction, SourceKind};

const ARGUMENT: &str = "arg:";
const VARIABLE: &str = "env:";

/// Whether a word of the user's is aimed at arguments or variables.
pub fn names_strings(word: &str) -> bool {
    word.starts_with(ARGUMENT) || word.starts_with(VARIABLE)
}

#[derive(Default)]
pub(super) struct Strings {
    invocation: Option<Invocation>,
    /// The event at which their mutants start.
    start: Option<u32>,
    stage: Stage,
}

/// Mutants start as late as they can, so that they need not load the libraries again.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Loading,
    /// The first thread has been given its storage, and no code of the program's has run yet.
    Finishing,
    Running,
}

impl Strings {
    /// Takes each event of an image that the process has started itself.
    pub fn observe(&mut self, start: &Event, event: &Event, index: u32) {
        if self.invocation.is_none() {
            self.invocation = Invocation::of(start, event);
        }
        if !event.head.is(Kind::Call) {
            return;
        }
        self.stage = match (self.stage, i64::from(event.head.number)) {
            (Stage::Loading, libc::SYS_arch_prctl) if event.head.result == 0 => Stage::Finishing,
            (Stage::Loading, _) => Stage::Loading,
            (
                Stage::Finishing,
                libc::SYS_set_tid_address
                | libc::SYS_set_robust_list
                | libc::SYS_rseq
                | libc::SYS_mprotect
                | libc::SYS_prlimit64
                | libc::SYS_munmap,
            ) => Stage::Finishing,
            _ => Stage::Running,
        };
        if self.start.is_none() || self.stage == Stage::Finishing {
            self.start = Some(index);
        }
    }

    /// They have yet to be given their numbers and their image.
    pub fn finish(self, script: &mut Unsealed) -> io::Result<Vec<Message>> {
        let (Some(invocation), Some(event)) = (&self.invocation, self.start) else {
            return Ok(Vec::new());
        };
        // The stack holds the count of arguments, their addresses, a zero, and the variables'.
        let arguments = invocation.arguments.iter().zip(0..).skip(1);
        let arguments = arguments.map(|(it, n)| (format!("{ARGUMENT}{n}"), it.as_bytes(), n + 1));
        let words = invocation.arguments.len() as u32 + 2..;
        let mut names = HashSet::new();
        let variables = (invocation.environment.iter().zip(words)).filter_map(|(it, word)| {
            let bytes = it.as_bytes();
            let (name, value) = bytes.split_at(memchr::memchr(b'=', bytes)?);
            (name.iter().all(u8::is_ascii_graphic) && names.insert(name)).then_some(())?;
            let name = format!("{VARIABLE}{}", String::from_utf8_lossy(name));
            Some((name, &value[1..], word))
        });
        let message = |(source, bytes, word): (String, &[u8], u32)| {
            Ok(Message {
                number: 0,
                source: source.into(),
                kind: SourceKind::Other,
                direction: Direction::In,
                call: libc::SYS_execve as u32,
                length: bytes.len() as u64,
                image: 0,
                library: false,
                branchable: true,
                mapped: false,
                datagram: true,
                internal: false,
                event,
                depth_before: 0,
                item: Some(FIRST_STRING + word),
                time: 0,
                console: 0,
                in_steady_file: false,
                object: NO_OBJECT,
                bytes: script.tables.put(bytes)?,
            })
        };
        arguments.chain(variables).map(message).collect()
    }
}

/// Numbers those of the last image, after the process's real messages.
pub(super) fn append(images: &mut [Image], messages: &mut Vec<Message>) {
    let strings = images.iter_mut().map(|it| std::mem::take(&mut it.strings));
    for mut message in Vec::from_iter(strings).pop().unwrap_or_default() {
        (message.image, message.number) = (images.len() - 1, messages.len() as u64 + 1);
        messages.push(message);
    }
}

impl Message {
    /// Whether it is an argument or an environment variable.
    pub fn is_launch(&self) -> bool {
        self.item.is_some_and(|item| item >= FIRST_STRING)
    }
}

impl Script {
    /// The string that some steps make of an argument or a variable, with the zero that ends it.
    pub(in crate::execute) fn string(&self, message: &Message, steps: &[Step]) -> Vec<u8> {
        let name = message.source.strip_prefix(VARIABLE);
        let mut string = name.map_or(Vec::new(), |name| format!("{name}=").into_bytes());
        for step in steps {
            string.extend(match step {
                Step::Data(bytes) => bytes,
                Step::Recorded => self.bytes(message),
                Step::Short(_) | Step::Error(_) => &[],
            });
        }
        string.push(0);
        string
    }
}
