//! The programs that a recording ran, and those that it could not run.

use std::collections::BTreeMap;

use super::address::{join, text};
use crate::recording::{Event, Kind, Role};

/// One execution of a program. Paths count from the folder in which the recording began.
pub(super) struct Launch {
    pub process: u32,
    pub folder: String,
    /// The file that the kernel loaded, with links followed.
    pub program: String,
    /// The path that was executed. For a script it is not the program.
    pub executed: Option<String>,
    /// All but the program's own name.
    pub arguments: Vec<String>,
    stack: u64,
}

#[derive(Default)]
pub(super) struct Launches {
    pub all: Vec<Launch>,
    /// By process: what it last tried to execute, unless it has executed anything since.
    pub failed: BTreeMap<u32, String>,
    /// By process: where its latest launch is in `all`.
    latest: BTreeMap<u32, usize>,
}

impl Launches {
    pub fn follow(&mut self, process: u32, folder: &str, event: &Event) {
        let (head, piece) = (&event.head, |role| event.piece(role).unwrap_or_default());
        match (Kind::from_number(head.kind), head.number.into()) {
            (Some(Kind::Start), _) => {
                let words = piece(Role::Command).split(|byte| *byte == 0);
                self.failed.remove(&process);
                self.latest.insert(process, self.all.len());
                self.all.push(Launch {
                    process,
                    folder: folder.to_owned(),
                    program: text(piece(Role::File)),
                    executed: None,
                    arguments: words.skip(1).map(text).collect(),
                    stack: head.args[1],
                });
            }
            (Some(Kind::Map), _) => {
                let Some(launch) = self.latest.get(&process).map(|at| &mut self.all[*at]) else {
                    return;
                };
                // The kernel leaves the executed path at the very top of the stack.
                if launch.stack.wrapping_sub(head.args[0]) < head.args[1] {
                    let mut strings = piece(Role::Content).rsplit(|byte| *byte == 0);
                    let last = strings.find(|string| !string.is_empty());
                    launch.executed = last.map(|path| join(folder, &text(path)));
                }
            }
            (Some(Kind::Call), libc::SYS_execve | libc::SYS_execveat) if head.result < 0 => {
                self.failed.insert(process, text(piece(Role::Path)));
            }
            _ => {}
        }
    }
}
