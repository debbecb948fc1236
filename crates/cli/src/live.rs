//! Progress on standard error: redrawn in place on a terminal, and plain lines anywhere else.

use std::cell::Cell;
use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use base::text::safe_line;
use indicatif::{ProgressBar, ProgressStyle};
use store::Finding;

use crate::output::note;

const USUAL_INTERVAL: Duration = Duration::from_secs(5);

pub struct Live {
    terminal: Option<ProgressBar>,
    /// The least time between two plain lines.
    interval: Duration,
    printed: Cell<Instant>,
}

impl Live {
    pub fn new() -> Self {
        Self::with_interval(USUAL_INTERVAL)
    }

    pub fn with_interval(interval: Duration) -> Self {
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
