//! Where a recording does not do for a new build.

use std::path::{Path, PathBuf};

use env_protocol::Lack;
use serde::{Deserialize, Serialize};

use crate::execute::is_optional;
use crate::probes::listed;
use crate::recording::{Ending, Event, flag};
use crate::sources::{Address, text};

/// The status with which a loader gives up.
const NOT_STARTED: u8 = 127;
const MOST_NAMED: usize = 64;
const COMPLAINT_BYTES: usize = 400;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shortfall {
    pub process: u32,
    pub text: String,
    /// The process does not run as it would in the real world, so it must not be fuzzed.
    pub is_fatal: bool,
}

/// What one process has asked for in vain.
#[derive(Default)]
pub(super) struct Needs {
    /// What the real world has, or may have.
    unrecorded: Vec<String>,
    /// The last path that it looked for, if the real world lacks that too.
    missing: Option<PathBuf>,
    /// The end of what it wrote to its standard error.
    complaint: Vec<u8>,
    /// What a sanitizer's report asks for is no need of the program's.
    is_reporting: bool,
}

impl Needs {
    pub fn add(&mut self, need: String) {
        let has_room = self.unrecorded.len() < MOST_NAMED;
        if !self.is_reporting && has_room && !self.unrecorded.contains(&need) {
            self.unrecorded.push(need);
        }
    }

    /// `path` is `name` as a path from the root. The loader and sanitizers look for much that they
    /// can do without.
    pub fn note(&mut self, lack: Lack, name: &[u8], path: &Path) {
        let is_the_kernels = path.starts_with("/proc") || path.starts_with("/sys");
        let shown = || text(path.components().as_path().as_os_str().as_encoded_bytes());
        match lack {
            Lack::Path if is_optional(path) => {}
            Lack::Path if is_the_kernels || !path.exists() => self.missing = Some(path.into()),
            Lack::Path => self.add(shown().replace("/./", "/")),
            Lack::Bytes if name.is_empty() => self.add("more of an inherited file".into()),
            Lack::Bytes => self.add(format!("more of {}", shown())),
            Lack::Peer => match Address::parse(name) {
                Some(Address::Unix(path)) if !Path::new(&path).exists() => {}
                Some(address) => self.add(format!("a connection to {address}")),
                None => {}
            },
            Lack::Process => self.add("another process".into()),
        }
    }

    pub fn follow(&mut self, event: &Event) {
        if event.head.has(flag::STDERR) {
            event.sent().for_each(|part| self.complaint.extend(part));
            let has = |word| memchr::memmem::find(&self.complaint, word).is_some();
            self.is_reporting |= has(b"Sanitizer") || has(b": runtime error: ");
            (self.complaint).drain(..self.complaint.len().saturating_sub(COMPLAINT_BYTES));
        }
    }

    pub fn judge(self, process: u32, then: Ending, now: Ending) -> Option<Shortfall> {
        let mut lines = self
            .complaint
            .trim_ascii_end()
            .rsplit(|byte| *byte == b'\n');
        let last = lines
            .next()
            .filter(|it| !it.is_empty() && !self.is_reporting);
        let printed = last.map(|line| format!(" after printing: {}", text(line)));
        let ending = format!("{now}{}", printed.unwrap_or_default());
        let needs = format!(
            "needs {}, which was never recorded",
            listed(&self.unrecorded)
        );
        let (what, is_fatal) = match (self.unrecorded.is_empty(), self.missing) {
            _ if now != then && now == Ending::Exited(NOT_STARTED) => {
                (format!("does not start: it {ending}"), true)
            }
            (true, _) if now == then => return None,
            (false, _) if now == then => (format!("{needs}; it goes on without"), false),
            (false, _) => (format!("{needs}; it {ending}"), true),
            (true, Some(path)) if !self.is_reporting && matches!(now, Ending::Exited(1..)) => {
                let path = text(path.as_os_str().as_encoded_bytes());
                let what = format!("ends otherwise: it last looked for {path}, and {ending}");
                (what, false)
            }
            (true, _) => (format!("ends otherwise: it {ending}"), false),
        };
        Some(Shortfall {
            process,
            text: format!("on the present build, process {process} {what}"),
            is_fatal,
        })
    }
}
