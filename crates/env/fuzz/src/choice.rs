//! Which of a recording's messages are fuzzed.

use std::path::PathBuf;

use env::execute::{Message, Script, call_name};
use env::sources::{Direction, SourceKind};
use glob::Pattern;
use patch::{Kind, Messages};
use serde::{Deserialize, Serialize};

/// What the C library and the sanitizers read for themselves, and trust as they do their own code.
const SYSTEM_FILES: [&str; 5] = [
    "/etc/localtime",
    "/usr/share/zoneinfo/",
    "/usr/lib/locale/",
    "/gconv/",
    "/proc/self/",
];

/// What the user asked for. Each word is a source's name, a glob of names or a kind of source.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    pub only: Vec<String>,
    pub ignore: Vec<String>,
    /// Empty for all.
    pub processes: Vec<u32>,
    /// Where the user's tokens came from, as absolute paths.
    pub dictionaries: Vec<PathBuf>,
}

/// Applies a [`Choice`], and keeps track of the words that named nothing.
pub struct Chooser<'a> {
    only: Vec<Word<'a>>,
    ignore: Vec<Word<'a>>,
}

struct Word<'a> {
    text: &'a str,
    /// `None` for a name that is no valid glob.
    glob: Option<Pattern>,
    used: bool,
}

impl Word<'_> {
    /// A source that is left alone by default must be named exactly, so that `*` is harmless.
    fn names(&mut self, message: &Message, exactly: bool) -> bool {
        let name = &*message.source;
        let kind = match message.library {
            true => SourceKind::Library,
            false => message.kind,
        };
        let widely = || {
            self.text == kind.word() || self.glob.as_ref().is_some_and(|glob| glob.matches(name))
        };
        let is_library = message.library && self.text == kind.word();
        let names = self.text == name || is_library || !exactly && widely();
        self.used |= names;
        names
    }
}

fn is_left_alone(message: &Message) -> bool {
    let is_system = SYSTEM_FILES.iter().any(|it| message.source.contains(it));
    message.library || message.internal || is_system
}

impl<'a> Chooser<'a> {
    pub fn new(choice: &'a Choice) -> Self {
        let word = |text: &'a String| Word {
            text,
            glob: Pattern::new(text).ok(),
            used: false,
        };
        Self {
            only: choice.only.iter().map(word).collect(),
            ignore: choice.ignore.iter().map(word).collect(),
        }
    }

    pub fn chooses(&mut self, message: &Message) -> bool {
        let left_alone = is_left_alone(message);
        // Every word is asked, so that each learns whether it was used.
        let any = |words: &mut [Word], exactly| {
            let each = words.iter_mut().map(|word| word.names(message, exactly));
            each.filter(|&names| names).count() > 0
        };
        let wanted = any(&mut self.only, left_alone) || self.only.is_empty() && !left_alone;
        !any(&mut self.ignore, false) && wanted
    }

    /// The words of `--only`, and those of `--ignore`, that named no source.
    pub fn unused(&self) -> [Vec<&'a str>; 2] {
        [&self.only, &self.ignore].map(|words| {
            let unused = words.iter().filter(|word| !word.used);
            unused.map(|word| word.text).collect()
        })
    }
}

/// Those of a process's messages that can be changed, and that `chooses` wants.
pub fn messages_of(script: &Script, mut chooses: impl FnMut(&Message) -> bool) -> Messages {
    let all = script.messages().iter();
    let chosen = all.filter(|message| message.branchable && chooses(message));
    let plain = |message: &Message| patch::Message {
        number: message.number,
        source: message.source.clone(),
        kind: match message.kind {
            _ if message.mapped => Kind::Mapping,
            _ if message.datagram => Kind::Datagram,
            SourceKind::File | SourceKind::Library => Kind::File,
            SourceKind::Inherited | SourceKind::Pipe => Kind::Pipe,
            SourceKind::Socket | SourceKind::Accepted => Kind::Stream,
            SourceKind::Other => Kind::Other,
        },
        direction: match message.direction {
            Direction::In => patch::Direction::In,
            Direction::Out => patch::Direction::Out,
        },
        call: call_name(message.call),
        bytes: script.bytes(message).to_vec(),
        chosen: true,
    };
    Messages::new(script.process(), chosen.map(plain).collect())
}
