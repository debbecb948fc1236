//! Progress on standard error: redrawn in place on a terminal, and plain lines anywhere else.

use std::cell::Cell;
use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::output::note;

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
