//! The place where a report says that its bug struck, and whether two such places are one.

use serde::{Deserialize, Serialize};

use crate::crashlog::frames::{self, Frame, printable};
use crate::crashlog::headline::{self, Event, Headline, Shape};
use crate::crashlog::{Kind, Statement, pattern, report};

/// The class of every report of a processor that is stuck, whoever noticed it.
const LOCKUP: &str = "lockup";
/// How far down its stack the loop of a lockup is looked for.
const LOOP_DEPTH: usize = 3;
const MAX_DETAIL: usize = 60;

/// One sighting of a bug, on one build. Whatever is not known is empty. It is stored and shared,
/// so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Site {
    /// The title that the report gives by itself.
    pub title: String,
    /// The title, less its function and whatever else depends on the caller.
    class: String,
    /// Identifies the kernel or the module that holds `code`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub build: String,
    /// The guilty frame, as the kernel prints it.
    #[serde(skip_serializing_if = "String::is_empty")]
    code: String,
    /// `read`, `write` or `fetch`.
    #[serde(skip_serializing_if = "String::is_empty")]
    access: String,
    /// The innermost function at `code` that is no helper.
    #[serde(skip_serializing_if = "String::is_empty")]
    function: String,
    /// Without its folder, which differs from one build to the next.
    #[serde(skip_serializing_if = "String::is_empty")]
    file: String,
    pub line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<Statement>,
    /// Of a lockup: the top of its stack, and the system call that was under way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    stack: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    call: Vec<u64>,
}

/// What a comparison of two sites rests on, from the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Basis {
    /// They are reports of different sorts.
    Sort,
    /// Nothing that is known of both has stayed the same, which an edit may explain.
    Nothing,
    Title,
    Line,
    Code,
    Source,
    Build,
}

impl Site {
    /// `annotate` is [`crate::crashlog::annotate`] for the build that ran, and is given one frame. Also
    /// returns the path of the site's file, as the report or the debug information spells it.
    pub fn of(title: &str, report: &str, annotate: impl FnOnce(&str) -> String) -> (Self, String) {
        let all = Vec::from_iter(report.lines());
        let (start, headline) = headline(&all).unzip();
        let messages = &all[start.unwrap_or(0)..];
        let is_lockup = pattern!(r"^BUG: \w+ lockup in ").is_match(title);
        let shape = match &headline {
            Some(headline) => headline.shape,
            None if is_lockup => Shape::Interrupted,
            None => Shape::Trace,
        };
        let title = (headline.as_ref()).map_or(title.into(), |it| report::title(it, messages));
        let class = match &headline {
            _ if shape == Shape::Interrupted => LOCKUP,
            Some(headline) => &headline.summary,
            None => title.split(" in ").next().unwrap_or_default(),
        };
        let mut site = Self {
            class: class.into(),
            title,
            ..Self::default()
        };
        let stack = frames::stack(shape, messages);
        // Where a stack runs out says nothing about the recursion.
        let Some(frame) = frames::blamed(&stack).filter(|_| shape != Shape::Overflow) else {
            return (site, String::new());
        };
        let source = innermost(&annotate(&lines_of(frame, messages)), frame);
        let (function, mut path, mut line) = source.unwrap_or_default();
        site.function = function;
        if shape == Shape::Interrupted {
            (site.stack, site.call) = (loop_stack(&stack), system_call(messages));
            return (site, String::new());
        }
        let is_own = headline.is_some_and(|it| {
            it.kind == Kind::Ubsan
                || it.shape == Shape::RustPanic
                || messages[0].contains(frame.code)
                || messages[0].starts_with("kernel BUG") && frame.at == stack[0].at
        });
        if let Some(asserted) = messages
            .first()
            .filter(|_| is_own)
            .and_then(|it| assertion(it))
        {
            (path, line) = asserted;
        }
        let hash_of_build = pattern!(r"\.llvm\.\d+| [0-9a-f]{8,}");
        site.code = hash_of_build.replace_all(frame.code, "").into();
        site.access = access(messages).into();
        site.file = path.rsplit('/').next().unwrap_or_default().into();
        site.line = line;
        (site, path)
    }

    /// The module that holds the guilty code.
    pub fn module(&self) -> Option<&str> {
        self.code.split_once(" [")?.1.split([' ', ']']).next()
    }

    pub fn file(&self) -> &str {
        &self.file
    }

    pub fn function(&self) -> &str {
        &self.function
    }

    /// Whether the two reports differ in nothing but their place.
    pub fn is_of_sort(&self, other: &Self) -> bool {
        (&self.class, &self.access) == (&other.class, &other.access)
    }

    /// The title with the place, which is as lasting as what is known allows.
    pub fn full_title(&self) -> String {
        let function = match &self.statement {
            Some(statement) if self.function.is_empty() => &statement.within,
            _ => &self.function,
        };
        let spot = match &self.statement {
            Some(statement) => statement.text.clone(),
            None if self.line > 0 => format!("{}:{}", self.file, self.line),
            None => self.offset().unwrap_or_default().into(),
        };
        let is_news = |it: &&String| !self.title.ends_with(&format!(" in {it}"));
        let access = Some(&self.access).filter(|_| !self.title.contains("KASAN"));
        let details = [Some(function).filter(is_news), access, Some(&spot)];
        let details = details.into_iter().flatten().filter(|it| !it.is_empty());
        match Vec::from_iter(details.map(|it| printable(it, MAX_DETAIL))).join(", ") {
            details if details.is_empty() => self.title.clone(),
            details => format!("{} ({details})", self.title),
        }
    }

    /// Whether this is the statement of `earlier`, whose function has since been renamed or merged
    /// into another. `source` is the text of this site's file.
    pub fn is_renamed(&self, earlier: &Self, source: &str) -> bool {
        let (Some(now), Some(then)) = (&self.statement, &earlier.statement) else {
            return false;
        };
        let mut names = source.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        (&self.class, &self.access, &now.text) == (&earlier.class, &earlier.access, &then.text)
            && self.file == earlier.file
            && !then.within.is_empty()
            && names.all(|it| it != then.within)
    }

    fn offset(&self) -> Option<&str> {
        self.code.get(self.code.find('+')?..self.code.find('/')?)
    }

    pub(super) fn is_placed(&self) -> bool {
        !self.code.is_empty() || !self.stack.is_empty()
    }

    /// Whether both are of one bug, and on what basis.
    pub(super) fn compare(&self, other: &Self) -> (Basis, bool) {
        let has_title = self.title == other.title;
        if !self.is_placed() || !other.is_placed() {
            return (
                if has_title { Basis::Title } else { Basis::Sort },
                has_title,
            );
        }
        if self.class == LOCKUP && other.class == LOCKUP {
            return self.compare_lockups(other);
        }
        let contradict = |a: &str, b: &str| !a.is_empty() && !b.is_empty() && a != b;
        // The function in a title changes with the compiler's choice of what to inline.
        let has_function = match (&self.statement, &other.statement) {
            (Some(own), Some(theirs)) if !own.within.is_empty() => own.within == theirs.within,
            _ => !self.function.is_empty() && self.function == other.function,
        };
        if self.class != other.class
            || !(has_title || has_function)
            || contradict(&self.access, &other.access)
            || contradict(&self.function, &other.function)
        {
            return (Basis::Sort, false);
        }
        let has_code = self.code == other.code;
        let has_line = self.line > 0 && (&self.file, self.line) == (&other.file, other.line);
        match (&self.statement, &other.statement) {
            _ if !self.build.is_empty() && self.build == other.build => {
                let knows_lines = self.line > 0 && other.line > 0;
                (Basis::Build, if knows_lines { has_line } else { has_code })
            }
            (Some(own), Some(theirs)) => (
                Basis::Source,
                own.is(theirs) && (has_title || self.file == other.file),
            ),
            _ if has_code => (Basis::Code, true),
            _ if has_line => (Basis::Line, true),
            _ if has_title => (Basis::Nothing, false),
            _ => (Basis::Sort, false),
        }
    }

    /// A loop is caught in its own function or in any that it calls. Two loops may have a caller
    /// in common too, so that counts only within one command of one system call.
    fn compare_lockups(&self, other: &Self) -> (Basis, bool) {
        let has_command = self.call.len() > 1 && other.call.len() > 1;
        let has_call = self.call == other.call;
        let is_above = |a: &Self, b: &Self| a.stack.first().is_some_and(|it| b.stack.contains(it));
        if self.stack.first() == other.stack.first() {
            let is_inlined_elsewhere = has_command && !has_call && self.function != other.function;
            return (Basis::Code, !is_inlined_elsewhere);
        }
        let is_same = match has_command {
            true => self.stack.iter().any(|it| other.stack.contains(it)),
            false => is_above(self, other) || is_above(other, self),
        };
        match has_call && is_same {
            true => (Basis::Code, true),
            false if has_call => (Basis::Nothing, false),
            false => (Basis::Sort, false),
        }
    }
}

fn headline(messages: &[&str]) -> Option<(usize, Headline)> {
    let found = |(at, message): (usize, &&str)| match headline::classify(message)? {
        Event::Report(headline) => Some((at, headline)),
        _ => None,
    };
    messages.iter().enumerate().find_map(found)
}

/// The frame's line. In a report that was annotated before, its inlined functions stand above it.
fn lines_of(frame: &Frame<'_>, messages: &[&str]) -> String {
    let above = messages[..frame.at].iter().rev();
    let inlined = above.take_while(|it| it.ends_with(" [inline]")).count();
    messages[frame.at - inlined..=frame.at].join("\n")
}

/// The kernel's headers and Rust's own library check and access memory for their callers.
fn is_library(path: &str) -> bool {
    pattern!(r"(?:^|/)(?:include/(?:linux|asm[\w-]*|net|uapi|vdso)|library/(?:core|alloc))/")
        .is_match(path)
}

/// The function, file and line of the innermost annotated frame that is no helper.
fn innermost(annotated: &str, frame: &Frame<'_>) -> Option<(String, String, u32)> {
    let source = pattern!(r"^(?:RIP: 0010:|\[<0>\]|.*, at:)? *(.*) (\S+):(\d+)( \[inline\])?$");
    let mut sources = Vec::new();
    for found in annotated.lines().filter_map(|line| source.captures(line)) {
        let name = found
            .get(4)
            .map_or(frame.name.clone(), |_| frames::readable(&found[1]));
        sources.push((name, found[2].to_owned(), found[3].parse().ok()?));
    }
    let own =
        |(name, path, _): &&(String, String, u32)| !frames::is_helper(name) && !is_library(path);
    sources.iter().find(own).or(sources.last()).cloned()
}

/// The file and line that a headline names.
fn assertion(headline: &str) -> Option<(String, u32)> {
    let found = pattern!(r" (\S+\.(?:[chS]|rs)):(\d+)").captures(headline)?;
    Some((found[1].to_owned(), found[2].parse().ok()?)).filter(|it| !is_library(&it.0))
}

fn access(messages: &[&str]) -> &'static str {
    let access =
        pattern!(r"^(?:#PF: \w+ (read|write|instruction) |(Read|Write) (?:of size|at addr) )");
    let found = messages.iter().find_map(|it| access.captures(it));
    match found
        .as_ref()
        .and_then(|it| it.get(1).or(it.get(2)))
        .map(|it| it.as_str())
    {
        Some("read" | "Read") => "read",
        Some("write" | "Write") => "write",
        Some(_) => "fetch",
        None => "",
    }
}

/// The functions that may hold the loop: neither helpers, nor those through which all work enters.
fn loop_stack(stack: &[Frame<'_>]) -> Vec<String> {
    let entry = pattern!(
        r"^_*(?:(?:x64|ia32|se|do)_(?:compat_)?sys_|do_syscall|entry_|vfs_|process_\w+_works?$|\w+_softirqs?$|kthread$)"
    );
    let mut own = stack.iter().filter(|it| !frames::is_helper(&it.name));
    let top = own.next().or(stack.first());
    let callers = own.take_while(|it| !entry.is_match(&it.name));
    let frames = top.into_iter().chain(callers).take(LOOP_DEPTH);
    frames.map(|it| it.name.clone()).collect()
}

/// From the user's registers: the call's number, and the arguments that choose its command.
fn system_call(messages: &[&str]) -> Vec<u64> {
    let user = messages
        .iter()
        .skip_while(|it| !it.starts_with("RIP: 0033:"));
    let register = |name: &str| {
        let digits = user
            .clone()
            .find_map(|it| it.split_once(name)?.1.get(2..18))?;
        u64::from_str_radix(digits, 16).ok()
    };
    let number = register("ORIG_RAX");
    let command: &[&str] = match number {
        // ioctl and fcntl
        Some(16 | 72) => &["RSI"],
        // setsockopt and getsockopt
        Some(54 | 55) => &["RSI", "RDX"],
        // prctl, keyctl and bpf
        Some(157 | 250 | 321) => &["RDI"],
        _ => &[],
    };
    let command = command
        .iter()
        .filter_map(|it| Some(register(it)? & u64::from(u32::MAX)));
    number.into_iter().chain(command).collect()
}
