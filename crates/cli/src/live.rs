//! Progress on standard error: redrawn in place on a terminal, and plain lines anywhere else.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use base::text::safe_line;
use indicatif::{ProgressBar, ProgressStyle};
use store::{Finding, Run};

use crate::output::note;

/// Rates are taken over this many saves, which is about five seconds.
const RATE_SAMPLES: usize = 10;

/// Small enough to be exact in JSON, and to type again.
pub fn new_seed() -> u64 {
    rand::random::<u32>().into()
}

/// A run's figures at its latest saves.
#[derive(Default)]
pub struct Samples(VecDeque<Run>);

impl Samples {
    /// Returns the figures from which to take rates.
    pub fn add(&mut self, run: &Run) -> &Run {
        if self.0.len() == RATE_SAMPLES {
            self.0.pop_front();
        }
        self.0.push_back(run.clone());
        &self.0[0]
    }
}

pub struct Live {
    terminal: Option<ProgressBar>,
    /// The least time between two plain lines.
    interval: Duration,
    printed: Cell<Instant>,
}

impl Live {
    pub fn new(interval: Duration) -> Self {
        let bar = ProgressBar::new_spinner();
        let terminal = (stderr().is_terminal() && !bar.is_hidden()).then(|| {
            let style = ProgressStyle::with_template("{msg}");
            bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        });
        Self {
            terminal,
            interval,
            printed: Cell::new(Instant::now()),
        }
    }

    /// Replaces the current state. Its lines are joined where there is no terminal.
    pub fn show(&self, lines: &[String]) {
        match &self.terminal {
            Some(bar) => bar.set_message(lines.join("\n")),
            None if self.printed.get().elapsed() >= self.interval => {
                self.printed.set(Instant::now());
                note(&lines.join("; "));
            }
            None => {}
        }
    }

    /// For a finding that this run meets for the first time.
    pub fn announce(&self, finding: &Finding) {
        let age = if finding.count == 1 { "new" } else { "known" };
        let title = safe_line(&finding.title);
        self.say(&format!("{age} finding {}: {title}", finding.id));
    }

    /// Prints a line that stays.
    pub fn say(&self, line: &str) {
        match &self.terminal {
            Some(bar) => bar.suspend(|| note(line)),
            None => note(line),
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        if let Some(bar) = &self.terminal {
            bar.finish_and_clear();
        }
    }
}
