//! A report as it is collected, and as it is handed over.

use crate::crashlog::headline::{Headline, LEAKED_DEVICE, Shape, without_numbers};
use crate::crashlog::{Kind, frames, line, pattern, race};

/// Lockdep's reports, the longest, take about a fifth of this.
const MAX_REPORT: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// One line, without addresses or pids, such as `WARNING in f`.
    pub title: String,
    pub kind: Kind,
    /// The report's own lines, without timestamps.
    pub text: String,
}

impl Report {
    /// The function that its title blames. The guest chose the title, so only a plain name counts.
    pub fn function(&self) -> Option<&str> {
        let name = self.title.rsplit_once(" in ")?.1.split(' ').next()?;
        let is_plain = |it: u8| it.is_ascii_alphanumeric() || it == b'_';
        (!name.is_empty() && name.bytes().all(is_plain)).then_some(name)
    }
}

/// A report that may still be arriving.
#[derive(Clone, Debug)]
pub(super) struct Draft {
    headline: Headline,
    /// What the kernel said just before the headline to explain it.
    preamble: String,
    body: String,
    has_registers: bool,
    has_panicked: bool,
    complete: bool,
}

impl Draft {
    pub(super) fn new(headline: Headline, preamble: String) -> Self {
        Self {
            headline,
            preamble,
            body: String::new(),
            has_registers: false,
            has_panicked: false,
            complete: false,
        }
    }

    pub(super) fn push(&mut self, line: &str) {
        if self.complete {
            return;
        }
        let message = line::message(line);
        // A panic goes on to show every processor, which says no more about the bug.
        if self.has_panicked
            && pattern!(r"^(?:NMI backtrace for|Sending NMI from)").is_match(message)
        {
            self.complete = true;
            return;
        }
        self.has_panicked |= message.starts_with("Kernel panic - ");
        self.body.extend([message, "\n"]);
        self.has_registers |= frames::instruction_pointer(message).is_some();
        self.complete = self.body.len() >= MAX_REPORT || self.is_last(message.trim_start());
    }

    pub(super) fn is_complete(&self) -> bool {
        self.complete
    }

    fn is_last(&self, message: &str) -> bool {
        let ends_its_shape = match self.headline.shape {
            Shape::Line => true,
            Shape::Trace => message == "</TASK>",
            Shape::Interrupted => message == "</TASK>" && self.has_registers,
            Shape::Exception | Shape::Overflow | Shape::RustPanic => {
                message.starts_with("---[ end trace")
            }
            Shape::Sanitizer | Shape::Listed | Shape::Race => message.starts_with("=========="),
            Shape::Leak => message.is_empty(),
            Shape::HeldLock => frames::lock_site(message).is_some(),
            Shape::AgentStack => message == "trapline: end of stack",
            Shape::Panic => false,
        };
        let ends_a_panic = pattern!(r"^(?:Kernel Offset: |---\[ end Kernel panic|Rebooting in )");
        ends_its_shape || ends_a_panic.is_match(message)
    }

    pub(super) fn report(&self) -> Report {
        let messages: Vec<&str> = self.body.lines().collect();
        Report {
            title: title(&self.headline, &messages),
            kind: self.headline.kind,
            text: format!("{}{}", self.preamble, self.body),
        }
    }
}

/// `messages` start with the headline's own.
pub(super) fn title(headline: &Headline, messages: &[&str]) -> String {
    let mut title = headline.summary.clone();
    if headline.kind == Kind::Kasan
        && let Some((access, _)) = messages.iter().find_map(|text| {
            text.split_once(" of size ")
                .or(text.split_once(" at addr "))
        })
        && matches!(access, "Read" | "Write")
    {
        title.extend([" ", access]);
    }
    if headline.shape == Shape::RustPanic
        && let Some(message) = rust_message(messages)
    {
        title.extend([": ", &without_numbers(message)]);
    }
    let guilty = match headline.shape {
        Shape::Race => race::functions(messages),
        shape => frames::guilty(shape, messages),
    };
    if let Some(function) = guilty {
        title.extend([" in ", &function]);
    }
    // The kernel and the agent both wait ten seconds for that, and either may speak first.
    match pattern!(r"^INFO: task hung in netdev_(?:run_todo|wait_allrefs)").is_match(&title) {
        true => LEAKED_DEVICE.into(),
        false => title,
    }
}

/// Before Rust 1.73 it stood in quotes, ahead of the place.
fn rust_message<'a>(messages: &[&'a str]) -> Option<&'a str> {
    match messages.first()?.split_once("panicked at '") {
        Some((_, rest)) => Some(rest.rsplit_once("', ").map_or(rest, |it| it.0)),
        None => (messages.get(1).copied()).filter(|it| !it.is_empty() && !it.starts_with("---")),
    }
}
