//! Reads strace's output as events, with any of its options and with other output mixed in.

mod encode;
mod lines;
mod names;
mod syntax;
mod tasks;

use std::collections::VecDeque;
use std::io::{self, BufRead};

use self::encode::{Encoder, family_number};
use self::lines::{Line, read_line};
pub use self::names::Names;
use self::syntax::{Item, Node, Parser};
use self::tasks::Tasks;
use crate::event::acts_on_entry;
use crate::{Event, LeftOut, Memory, What};

const UNFINISHED: &str = "<unfinished ...>";
const LONGEST_NAME: usize = 32;
/// How many lines of other output may lie between the two parts of a call.
const MAX_INTERRUPTION: u32 = 1000;

/// Whether the start of a file has a line that only strace would write.
pub fn is_strace(mut start: &[u8]) -> bool {
    let mut line = Vec::new();
    while read_line(&mut start, &mut line).unwrap_or(false) {
        let text = String::from_utf8_lossy(&line);
        let body = Line::split(&text).body;
        let is_call = leading_call(body).is_some_and(|(_, rest)| {
            let mut parser = Parser::new(None, rest);
            parser.arguments().and_then(|_| parser.result()).is_some()
                || rest.trim_end().ends_with(UNFINISHED)
        });
        if is_call || is_exit(body) {
            return true;
        }
    }
    false
}

/// strace names itself as it was called, in the middle of a line.
fn without_folder(text: &str) -> &str {
    let last_word = text.rfind([' ', '*']).map_or(0, |it| it + 1);
    let start = last_word + usize::from(text[..last_word].ends_with('*'));
    let slash = text.get(start..).and_then(|it| it.find('/'));
    slash.map_or(text, |it| text[..start + it].trim_end_matches('.'))
}

fn is_exit(body: &str) -> bool {
    body.starts_with("+++ exited") || body.starts_with("+++ killed")
}

/// The name at the start, and what follows its bracket.
fn leading_call(body: &str) -> Option<(&str, &str)> {
    let (name, rest) = body.split_once('(')?;
    let is_part = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let is_name = (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_part);
    is_name.then_some((name, rest))
}

fn is_fork(name: &str) -> bool {
    matches!(name, "clone" | "clone3" | "fork" | "vfork")
}

fn shares_descriptors(args: &[Item]) -> bool {
    args.iter().any(|arg| match &arg.node {
        Node::Struct(fields) => shares_descriptors(fields),
        node => arg.name == "flags" && node.number() & libc::CLONE_FILES as u64 != 0,
    })
}

/// A call whose line other output has cut in two.
struct Broken {
    task: u32,
    start: String,
    lines_since: u32,
}

/// The events of one file.
pub struct Reader<'a, R> {
    input: R,
    names: &'a Names<'a>,
    tasks: Tasks,
    broken: Option<Broken>,
    families: Vec<String>,
    ready: VecDeque<Event>,
    time: u64,
    is_over: bool,
}

impl<'a, R: BufRead> Reader<'a, R> {
    /// `pid` is the one in the name of a file of `-ff`, and otherwise zero.
    pub fn new(input: R, names: &'a Names<'a>, pid: u32) -> Self {
        Self {
            input,
            names,
            tasks: Tasks::new(pid),
            broken: None,
            families: Vec::new(),
            ready: VecDeque::new(),
            time: 0,
            is_over: false,
        }
    }

    fn emit(&mut self, task: u32, what: What) {
        let time = self.time;
        self.ready.push_back(Event { task, time, what });
    }

    fn refuse(&mut self, task: u32, reason: LeftOut, call: &str) {
        let (name, rest) = call.split_once('(').unwrap_or((call, ""));
        // A program's output breaks the very line of the call that writes it.
        let prints = name.starts_with("write") && rest.starts_with(['1', '2']);
        let reason = if prints { LeftOut::Inherited } else { reason };
        self.emit(task, What::Unusable(reason, name.into()));
    }

    /// The call in a line, after any output that had no line end.
    fn call_in<'l>(&self, body: &'l str) -> Option<&'l str> {
        let leading = leading_call(body).map(|(name, _)| name);
        if leading.is_some_and(|it| self.names.is_call(it) || it.starts_with("syscall_")) {
            return Some(body);
        }
        let is_stack_or_signal = body.starts_with(['>', '|']) || body.starts_with("--- ");
        let mut brackets = body.match_indices('(').filter(|_| !is_stack_or_signal);
        let start = brackets.find_map(|(end, _)| {
            let mut starts = end.saturating_sub(LONGEST_NAME)..end;
            starts.find(|start| {
                body.get(*start..end)
                    .is_some_and(|it| self.names.is_call(it))
            })
        });
        // Output may well name a call, but will hardly show its result.
        let is_whole = body.contains(" = ") || body.trim_end().ends_with(UNFINISHED);
        let start = start.or(leading.map(|_| 0)).filter(|_| is_whole);
        start.map(|it| &body[it..])
    }

    fn line(&mut self, mut text: &str) {
        if let Some((before, note)) = text.rsplit_once("strace: Process ")
            && let Some(pid) = note.trim_end().strip_suffix(" attached")
        {
            (pid.parse().into_iter()).for_each(|pid| self.tasks.note_attached(pid));
            text = without_folder(before);
        }
        if self.mend(text) {
            return;
        }
        let Line { pid, time, body } = Line::split(text);
        let resumed = (body.split_once("<... "))
            .filter(|(before, _)| !before.contains('"'))
            .and_then(|(_, rest)| rest.split_once(" resumed>"));
        let call = self.call_in(body).filter(|_| resumed.is_none());
        if resumed.is_none() && call.is_none() && !is_exit(body) {
            return;
        }
        self.give_up_broken();
        self.time = time.unwrap_or(self.time);
        let (task, fork) = self.tasks.of(pid, resumed.is_some());
        if let Some((parent, fork)) = fork {
            self.emit(parent, fork);
        }
        match (resumed, self.tasks.unfinished.remove(&task)) {
            (Some((_, rest)), Some(Some(start))) => self.begin(task, &(start + rest)),
            (Some(_), Some(None)) => {}
            (Some((name, _)), None) => {
                let name = Some(name).filter(|it| self.names.is_call(it));
                self.refuse(task, LeftOut::Unreadable, name.unwrap_or("others"));
            }
            (None, start) => {
                if let Some(start) = start.flatten() {
                    self.refuse(task, LeftOut::Unfinished, &start);
                }
                match call {
                    Some(call) => self.begin(task, call),
                    None => {
                        self.tasks.end(task);
                        self.emit(task, What::Exit);
                    }
                }
            }
        }
    }

    /// Takes a call as far as one line has it.
    fn begin(&mut self, task: u32, text: &str) {
        if !self.take(task, text) {
            self.broken = Some(Broken {
                task,
                start: text.into(),
                lines_since: 0,
            });
        }
    }

    /// Says whether the line was the rest of a broken call.
    fn mend(&mut self, rest: &str) -> bool {
        let Some(mut broken) = self.broken.take() else {
            return false;
        };
        let (Broken { task, start, .. }, trimmed) = (&broken, rest.trim_start());
        let is_rest = trimmed.starts_with([')', ',', '"', '{', '['])
            && !trimmed.starts_with("[pid ")
            || trimmed.starts_with(UNFINISHED)
            || trimmed.starts_with("=>");
        if is_rest {
            // The other output may also have gone on after the last whole argument.
            let whole = start.rsplit_once(", ").map(|(whole, _)| whole);
            let whole = whole.filter(|_| !trimmed.starts_with([')', ',', '<']));
            let mut joined = (whole.map(|it| format!("{it}, {rest}")).into_iter())
                .chain([format!("{start}{rest}")]);
            if joined.any(|text| self.take(*task, &text)) {
                return true;
            }
        }
        broken.lines_since += if is_rest { MAX_INTERRUPTION / 4 } else { 1 };
        let is_lost = broken.lines_since >= MAX_INTERRUPTION;
        self.broken = Some(broken);
        if is_lost {
            self.give_up_broken();
        }
        false
    }

    fn give_up_broken(&mut self) {
        if let Some(Broken { task, start, .. }) = self.broken.take() {
            let is_detached = start.trim_end().ends_with("<detached ...>");
            let reason = match is_detached || self.is_over {
                true => LeftOut::Unfinished,
                false => LeftOut::Unreadable,
            };
            self.refuse(task, reason, &start);
        }
    }

    /// False if the text is neither a whole call nor an unfinished one.
    fn take(&mut self, task: u32, text: &str) -> bool {
        let Some(start) = text.trim_end().strip_suffix(UNFINISHED) else {
            // A call that is killed in its course has the mark before its closing bracket.
            let is_killed = text.contains(UNFINISHED) && text.trim_end().ends_with("= ?");
            if is_killed {
                self.refuse(task, LeftOut::Unfinished, text);
            }
            return is_killed || self.whole(task, text).is_some();
        };
        let (name, args) = start.split_once('(').unwrap_or_default();
        if is_fork(name) {
            let closed = format!("{args})");
            let args = Parser::new(Some(self.names), &closed).arguments();
            (self.tasks).begin_clone(task, args.is_some_and(|it| shares_descriptors(&it)));
        }
        let is_taken = acts_on_entry(name) && self.whole(task, &format!("{start}) = 0")).is_some();
        (self.tasks.unfinished).insert(task, (!is_taken).then(|| start.into()));
        true
    }

    fn whole(&mut self, task: u32, text: &str) -> Option<()> {
        let (name, rest) = text.split_once('(')?;
        let mut parser = Parser::new(Some(self.names), rest);
        let (args, result) = (parser.arguments()?, parser.result()?);
        for (number, path) in std::mem::take(&mut parser.labels) {
            match u32::try_from(number) {
                Ok(number) => self.emit(task, What::Holds(number, path)),
                Err(_) => self.emit(task, What::Folder(path)),
            }
        }
        let is_exec = name.starts_with("execve");
        if is_fork(name) || is_exec || name.starts_with("exit") || name.starts_with("wait") {
            let child = result.and_then(|it| u32::try_from(it).ok());
            if is_fork(name) && self.tasks.end_clone(task, child) {
                let fork = What::Fork {
                    child: child?,
                    shares_descriptors: shares_descriptors(&args),
                };
                self.emit(task, fork);
            } else if is_exec && result == Some(0) {
                self.emit(task, What::Exec);
            }
            self.emit(task, What::Unusable(LeftOut::Process, name.into()));
            return Some(());
        }
        let known_families = self.families.len();
        let encoder = Encoder {
            names: self.names,
            memory: Memory::default(),
            families: &mut self.families,
        };
        let encoded = result.map(|result| encoder.call(name, &args, result));
        for index in known_families..self.families.len() {
            let name = self.families[index].clone().into();
            self.emit(task, What::Family(name, family_number(index)));
        }
        match encoded {
            Some(Ok(mut call)) => {
                call.is_cut = parser.is_cut;
                self.emit(task, What::Call(call));
            }
            Some(Err(_)) if name.starts_with("write") => {
                self.refuse(task, LeftOut::Unreadable, text)
            }
            Some(Err(constant)) => {
                let constant = String::from_iter(constant.chars().take(2 * LONGEST_NAME));
                self.emit(task, What::Unusable(LeftOut::UnknownName, constant));
            }
            None => self.refuse(task, LeftOut::Unfinished, text),
        }
        Some(())
    }

    fn end(&mut self) {
        self.is_over = true;
        self.give_up_broken();
        for (task, start) in std::mem::take(&mut self.tasks.unfinished) {
            if let Some(start) = start {
                self.refuse(task, LeftOut::Unfinished, &start);
            }
        }
    }
}

impl<R: BufRead> Iterator for Reader<'_, R> {
    type Item = io::Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut line = Vec::new();
        // A line has the time at which its call began. It was over when the next one began.
        while self.ready.len() < 2 && !self.is_over {
            match read_line(&mut self.input, &mut line) {
                Ok(true) => self.line(&String::from_utf8_lossy(&line)),
                Ok(false) => self.end(),
                Err(error) => {
                    self.is_over = true;
                    return Some(Err(error));
                }
            }
        }
        let mut event = self.ready.pop_front()?;
        event.time = self.ready.front().map_or(event.time, |next| next.time);
        Some(Ok(event))
    }
}
