//! Whether a patch fits a recording.

use crate::model::{MAX_DATA, MAX_STEPS};
use crate::text::MAX_ERRNO;
use crate::{Content, Direction, Error, Kind, Message, Messages, Patch, Result, Splice, Step};

impl Patch {
    /// Whether the messages are chosen does not matter: a finding outlives the flags of its run.
    pub fn check(&self, messages: &Messages) -> Result<()> {
        let misfit = |problem| Err(Error::Misfit(problem));
        let process = messages.process();
        if self.process != process {
            return misfit(format!("it is for process {}, not {process}", self.process));
        }
        if !self.is_within_limits() {
            return misfit("it is too large".into());
        }
        let find = |number| {
            let missing = || Error::Misfit(format!("process {process} has no message {number}"));
            messages.get(number).ok_or_else(missing)
        };
        let mut earliest = self.branch;
        for edit in &self.edits {
            let Message { number, source, .. } = find(edit.message)?;
            if *number < earliest {
                return misfit(format!("message {number} is out of order"));
            }
            if !messages.reach(self.branch, u64::MAX).contains(number) {
                return misfit(format!(
                    "{source} is changed after the program has started: write `branch {number}`"
                ));
            }
            earliest = number.saturating_add(1);
            if let Some(problem) = problem(&edit.steps, find(*number)?) {
                return misfit(format!("message {number}, on {source}, {problem}"));
            }
        }
        if !self.is_empty() {
            find(self.branch)?;
        }
        if !self.rewrites.is_sorted_by(|a, b| a.content < b.content) {
            return misfit("its contents are out of order".into());
        }
        for rewrite in &self.rewrites {
            let number = rewrite.content;
            let Some(content) = messages.content(number) else {
                return misfit(format!(
                    "message {number} is neither the first read of a file nor a long input"
                ));
            };
            let start = find(self.branch)?.start;
            if let Some(problem) = splice_problem(&rewrite.splices, content, start) {
                return misfit(format!(
                    "content {number}, of {}, {problem}",
                    content.source
                ));
            }
        }
        Ok(())
    }
}

fn splice_problem(splices: &[Splice], content: &Content, start: u64) -> Option<String> {
    if !splices.is_sorted_by(|a, b| a.end() <= b.at) {
        return Some("has splices out of order".into());
    }
    splices.iter().find_map(|splice| {
        if splice.end() > content.size {
            Some(format!("has only {} bytes", content.size))
        } else {
            (!content.allows(splice, start)).then(|| format!(
                "is changed at byte {} after the program has learned otherwise: write `branch {}`",
                splice.at, content.number
            ))
        }
    })
}

fn problem(steps: &[Step], message: &Message) -> Option<&'static str> {
    let outgoing = message.direction == Direction::Out;
    let mapped = message.kind == Kind::Mapping;
    let own = steps.iter().find_map(|step| match step {
        Step::Data(_) if outgoing => Some("is an output, so it cannot be given data"),
        Step::Data(bytes) if mapped && bytes.len() != message.bytes.len() => {
            Some("is mapped, so it must keep its length")
        }
        Step::Data(bytes) if bytes.len() > MAX_DATA => Some("is given too much data"),
        Step::Short(0) => Some("is cut short to nothing"),
        Step::Short(_) if !message.kind.is_stream() => Some("moves whole, so it cannot be short"),
        Step::Error(number) if !(1..=MAX_ERRNO).contains(number) => Some("has an unknown error"),
        _ => None,
    });
    let first = steps.iter().position(|step| step.bytes(message).is_some());
    if own.is_some() {
        own
    } else if steps.len() > MAX_STEPS {
        Some("has too many steps")
    } else if (outgoing || mapped) && first.is_none_or(|first| first + 1 < steps.len()) {
        Some("is an output or a mapping, so its bytes must come once, as its last step")
    } else {
        None
    }
}
