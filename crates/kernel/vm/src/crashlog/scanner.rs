//! Follows one guest's console from boot to its first report.

use std::collections::VecDeque;

use crate::crashlog::dump::Dump;
use crate::crashlog::headline::{self, Event};
use crate::crashlog::line::{self, Lines};
use crate::crashlog::pattern;
use crate::crashlog::report::{Draft, Report};

/// The log keeps this many bytes from before a report, and as many from its start on.
const LOG_SIDE: usize = 256 << 10;
/// The message of a `WARN()` stands between this mark and the report's first line.
const CUT_HERE: &str = "------------[ cut here ]------------";
/// The agent's heading for a stack that is no report yet, and the one that it has as a report.
const BLOCKED_TASK: &str = "trapline: task is blocked";
const HUNG_TASK: &str = "trapline: task outlived SIGKILL";
const MAX_PREAMBLE_LINES: usize = 8;

#[derive(Clone, Debug, Default)]
enum State {
    #[default]
    Watching,
    Reporting(Draft),
    OutOfMemory,
    AgentDied,
    /// The messages since an NMI.
    Dumping(String),
}

/// Takes console output in chunks of any size, in bounded memory. The first report wins: what
/// follows it is usually its consequence.
#[derive(Clone, Debug, Default)]
pub struct Scanner {
    lines: Lines,
    state: State,
    before: VecDeque<String>,
    before_bytes: usize,
    after: String,
    /// Where in `after` the report ends.
    report_end: usize,
    shortages: u64,
    /// The stack of a task that the agent has mentioned, and may yet report.
    blocked_task: Option<Draft>,
}

impl Scanner {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if let Some(line) = self.lines.push(byte) {
                self.take_line(line);
            }
        }
    }

    /// Whether a report has begun.
    pub fn started(&self) -> bool {
        matches!(self.state, State::Reporting(_))
    }

    /// Whether the report's end was seen. One that is cut off never completes, so wait with a limit.
    pub fn complete(&self) -> bool {
        matches!(&self.state, State::Reporting(draft) if draft.is_complete())
    }

    /// The report so far. Its title can change until it is complete.
    pub fn report(&self) -> Option<Report> {
        match &self.state {
            State::Reporting(draft) => Some(draft.report()),
            _ => None,
        }
    }

    /// Watches again, from the end of a report that did not stop the kernel.
    pub fn go_on(&mut self) {
        let mut report = std::mem::take(&mut self.after);
        let later = report.split_off(std::mem::take(&mut self.report_end));
        self.state = State::Watching;
        report.lines().for_each(|line| self.remember(line.into()));
        later.lines().for_each(|line| self.take_line(line.into()));
    }

    /// Whether the kernel panicked for want of memory, which is no report.
    pub fn out_of_memory(&self) -> bool {
        matches!(self.state, State::OutOfMemory)
    }

    /// Whether the kernel panicked because PID 1 ended, which is no report.
    pub fn agent_died(&self) -> bool {
        matches!(self.state, State::AgentDied)
    }

    /// How often the kernel has said that it is short of memory, and carried on.
    pub fn shortages(&self) -> u64 {
        self.shortages
    }

    /// Whether the agent has shown the stack of a task that stays blocked.
    pub fn has_blocked_task(&self) -> bool {
        self.blocked_task.as_ref().is_some_and(Draft::is_complete)
    }

    /// The report that this task will give if it never wakes.
    pub fn blocked_task(&self) -> Option<Report> {
        let draft = self.blocked_task.as_ref();
        draft.filter(|it| it.is_complete()).map(Draft::report)
    }

    pub fn forget_blocked_task(&mut self) {
        self.blocked_task = None;
    }

    /// What the kernel has printed so far, if an NMI made it panic. That is no report either.
    pub fn dump(&self) -> Option<Dump<'_>> {
        match &self.state {
            State::Dumping(text) => Some(Dump(text)),
            _ => None,
        }
    }

    /// The output around the report, or the latest output, as printable ASCII and newlines.
    pub fn log(&self) -> String {
        let mut log: String = self.before.iter().flat_map(|line| [line, "\n"]).collect();
        log.push_str(&self.after);
        if self.after.len() < LOG_SIDE {
            log.push_str(self.lines.unfinished());
        }
        log
    }

    fn take_line(&mut self, line: String) {
        if matches!(self.state, State::Watching) {
            self.state = match headline::classify(line::message(&line)) {
                None => return self.remember(line),
                Some(Event::Report(headline)) => {
                    State::Reporting(Draft::new(headline, self.preamble()))
                }
                Some(Event::OutOfMemory) => State::OutOfMemory,
                Some(Event::AgentDied) => State::AgentDied,
                Some(Event::Nmi) => State::Dumping(String::new()),
            };
        }
        let is_of_report = self.started() && !self.complete();
        match &mut self.state {
            State::Reporting(draft) => draft.push(&line),
            State::Dumping(text) if text.len() < LOG_SIDE => {
                text.extend([line::message(&line), "\n"])
            }
            _ => {}
        }
        if self.after.len() < LOG_SIDE {
            self.after.extend([&line, "\n"]);
        }
        if is_of_report {
            self.report_end = self.after.len();
        }
    }

    fn remember(&mut self, line: String) {
        let shortage = pattern!(r"^Out of memory|^.{0,15} invoked oom-killer: ");
        self.shortages += u64::from(shortage.is_match(line::message(&line)));
        if line::message(&line) == BLOCKED_TASK
            && let Some(Event::Report(headline)) = headline::classify(HUNG_TASK)
        {
            self.blocked_task = Some(Draft::new(headline, String::new()));
        }
        if let Some(draft) = &mut self.blocked_task {
            draft.push(&line);
        }
        self.before_bytes += line.len() + 1;
        self.before.push_back(line);
        while self.before_bytes > LOG_SIDE
            && let Some(oldest) = self.before.pop_front()
        {
            self.before_bytes -= oldest.len() + 1;
        }
    }

    fn preamble(&self) -> String {
        let recent = self.before.iter().rev().take(MAX_PREAMBLE_LINES);
        let recent: Vec<&str> = recent.map(|line| line::message(line)).collect();
        let cut = recent.iter().position(|message| *message == CUT_HERE);
        let (after, before) = recent.split_at(cut.unwrap_or(0));
        // Some checks say what they found, and only then stop the kernel.
        let explains = pattern!(
            r"^(?:list_(?:add|del) |usercopy: |skbuff: |CFI failure |kernel tried to execute |unable to execute )"
        );
        let reason = before.get(usize::from(cut.is_some()));
        let reason = reason.filter(|message| explains.is_match(message));
        let lines = reason.into_iter().chain(after.iter().rev());
        lines.flat_map(|message| [message, "\n"]).collect()
    }
}
