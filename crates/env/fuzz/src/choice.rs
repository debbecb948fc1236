//! Which of a recording's messages are fuzzed.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use env::execute::{Message, Script, call_name, names_strings};
use env::sources::{Direction, SourceKind, Survey};
use glob::Pattern;
use patch::{Descriptor, Kind, Messages};
use serde::{Deserialize, Serialize};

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
    /// Whether a file may change while it is read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changing_files: bool,
}

/// Applies a [`Choice`], and keeps track of the words that named nothing.
pub struct Chooser<'a> {
    survey: &'a Survey,
    only: Vec<Word<'a>>,
    ignore: Vec<Word<'a>>,
    /// By the names of files: their [`Survey::paths`].
    paths: HashMap<Arc<str>, [String; 2]>,
    /// The sources that it has passed over because the program has reason to trust them.
    pub left_alone: HashSet<Arc<str>>,
}

struct Word<'a> {
    text: &'a str,
    /// `None` for a name that is no valid glob.
    glob: Option<Pattern>,
    /// The same from the recorded working folder, for files.
    path_glob: Option<Pattern>,
    real_path: String,
    used: bool,
}

impl Word<'_> {
    /// A source that is left alone by default must be named exactly, so that `*` is harmless. For
    /// an installed file, a glob that spells out a part of the name will do.
    fn names(&mut self, message: &Message, paths: &[String], exactly: bool) -> bool {
        let name = &*message.source;
        let kind = match message.library {
            true => SourceKind::Library,
            false => message.kind,
        };
        let matches = || {
            let path_matches = |glob: &Pattern| paths.iter().any(|path| glob.matches(path));
            self.glob.as_ref().is_some_and(|glob| glob.matches(name))
                || self.path_glob.as_ref().is_some_and(path_matches)
        };
        if message.is_launch() {
            let names = names_strings(self.text) && (self.text == name || matches());
            self.used |= names;
            return names;
        }
        let is_file = !message.library && !message.internal;
        let is_aimed = is_file && self.text.contains(char::is_alphanumeric);
        let is_library = message.library && self.text == kind.word();
        let names = self.text == name
            || paths.contains(&self.real_path)
            || is_library
            || !exactly && self.text == kind.word()
            || (!exactly || is_aimed) && matches();
        self.used |= names;
        names
    }
}

impl<'a> Chooser<'a> {
    pub fn new(choice: &'a Choice, survey: &'a Survey) -> Self {
        let [folder, _] = survey.paths(".");
        let word = |text: &'a String| {
            let [path, real_path] = survey.paths(text);
            let path_glob = path.replacen(&folder, &Pattern::escape(&folder), 1);
            Word {
                text,
                glob: Pattern::new(text).ok(),
                path_glob: Pattern::new(&path_glob).ok(),
                real_path,
                used: false,
            }
        };
        Self {
            survey,
            only: choice.only.iter().map(word).collect(),
            ignore: choice.ignore.iter().map(word).collect(),
            paths: HashMap::new(),
            left_alone: HashSet::new(),
        }
    }

    pub fn chooses(&mut self, message: &Message) -> bool {
        let is_owned = self.survey.owner(&message.source).is_some();
        let left_alone = message.library || message.internal || is_owned || message.is_launch();
        let paths: &[String] = match message.kind {
            SourceKind::File | SourceKind::Library => (self.paths.entry(message.source.clone()))
                .or_insert_with_key(|name| self.survey.paths(name)),
            _ => &[],
        };
        // Every word is asked, so that each learns whether it was used.
        let any = |words: &mut [Word], exactly| {
            let each = words
                .iter_mut()
                .map(|word| word.names(message, paths, exactly));
            each.filter(|&names| names).count() > 0
        };
        let wanted = any(&mut self.only, left_alone) || self.only.is_empty() && !left_alone;
        if left_alone && !wanted && !message.is_launch() {
            self.left_alone.insert(message.source.clone());
        }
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
pub fn messages_of(
    script: &Script,
    survey: &Survey,
    mut chooses: impl FnMut(&Message) -> bool,
) -> Messages {
    let all = script.messages().iter();
    let chosen = all.filter(|message| message.branchable && chooses(message));
    let descriptor = |message: &Message| match message.is_launch() {
        true => Descriptor::Launch,
        false => survey.descriptor(script.process(), message.number),
    };
    let plain = |message: &Message| patch::Message {
        descriptor: descriptor(message),
        number: message.number,
        source: message.source.clone(),
        kind: match message.kind {
            _ if message.mapped => Kind::Mapping,
            _ if descriptor(message) == Descriptor::Random => Kind::Other,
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
        start: message.start(),
    };
    let with_choice = |message: patch::Message| patch::Message {
        chosen: message.can_change(),
        ..message
    };
    let list = chosen.map(plain).map(with_choice).collect();
    let messages = Messages::new(script.process(), list);
    let contents = script.contents(|number| messages.get(number).is_some_and(|it| it.chosen));
    messages.with_contents(contents)
}
