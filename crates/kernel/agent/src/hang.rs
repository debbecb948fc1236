//! Names the task that outlived SIGKILL, with its stack.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::log::Log;
use crate::sys::{self, syscall};

/// Limits count these wake-ups and not the clock, which runs on while the host starves the guest.
pub const TICK: Duration = Duration::from_millis(100);
pub const KILL_AFTER: u32 = 30;
/// Freeing gigabytes takes a sanitised kernel several seconds under emulation.
pub const HUNG_AFTER: u32 = KILL_AFTER + 100;
/// A task is mentioned to the host if it has not run between two looks this far apart.
const LOOK_EVERY: u32 = 5;

const PF_KTHREAD: u64 = 0x0020_0000;

/// The processes that were there before any program ran, such as a set-up program's daemons.
pub struct EarlierProcesses(Vec<i32>);

impl EarlierProcesses {
    pub fn now() -> Self {
        Self(numbered(Path::new("/proc")).map(|(pid, _)| pid).collect())
    }

    /// The living tasks that programs have made or run in: id, state and folder.
    fn others(&self) -> impl Iterator<Item = (i32, TaskState, PathBuf)> {
        numbered(Path::new("/proc"))
            .filter(|(pid, _)| !self.0.contains(pid))
            .flat_map(|(_, process)| numbered(&process.join("task")))
            .filter_map(|(id, task)| Some((id, state(&task)?, task)))
    }

    /// Gives the other tasks time to die in. A program can leave one a deadline budget on which
    /// exiting takes minutes, and that is no fault of the kernel's.
    pub fn unthrottle_others(&self) {
        self.others()
            .for_each(|(id, ..)| sys::set_policy(id, libc::SCHED_OTHER));
    }

    /// Whether there were any.
    pub fn kill_others(&self) -> bool {
        let killed = self.others().map(|(id, ..)| sys::kill(id, libc::SIGKILL));
        killed.filter(Result::is_ok).count() > 0
    }

    pub fn report_survivor(&self, log: &Log, keeper: i32) {
        // The keeper only waits for the rest of its namespace, unless it is the last.
        let ranked = self
            .others()
            .map(|(id, state, task)| ((id == keeper, state), task));
        let survivor = ranked.min();
        let Some((_, task)) = survivor else { return };
        move_to_processor_of(&task);
        show_stack(log, "trapline: task outlived SIGKILL", &task);
    }
}

/// Tells the host early of a task that may turn out to hang. That is no report.
#[derive(Default)]
pub struct BlockedTasks {
    /// The `status` file of each at the last look, which counts the times that it has run.
    seen: Vec<String>,
    mentioned: Option<String>,
}

impl BlockedTasks {
    /// Takes the number of each tick of a wait, from 1.
    pub fn tick(&mut self, number: u32, log: &Log, earlier: &EarlierProcesses) {
        if number == 0 || !number.is_multiple_of(LOOK_EVERY) {
            return;
        }
        let before = std::mem::take(&mut self.seen);
        let blocked = (earlier.others()).filter(|it| it.1 == TaskState::Uninterruptible);
        for (.., task) in blocked {
            let Ok(status) = fs::read_to_string(task.join("status")) else {
                continue;
            };
            let is_told = self
                .mentioned
                .as_ref()
                .is_some_and(|it| before.contains(it));
            if before.contains(&status) && !is_told {
                show_stack(log, "trapline: task is blocked", &task);
                self.mentioned = Some(status.clone());
            }
            self.seen.push(status);
        }
    }
}

fn show_stack(log: &Log, heading: &str, task: &Path) {
    log.line(heading);
    let stack = fs::read_to_string(task.join("stack")).unwrap_or_default();
    stack.lines().for_each(|line| log.line(line));
    log.line("trapline: end of stack");
}

/// A task that is running has no stack to read, so this takes its processor from it. If the task
/// never gives way, this does not return: that is a lockup, and the kernel or the host reports it.
fn move_to_processor_of(task: &Path) {
    const PROCESSOR: usize = 36;
    let fields = status(task).unwrap_or_default();
    let processor = fields.get(PROCESSOR).and_then(|it| it.parse().ok());
    if let Some(mask) = processor.and_then(|number| 1u64.checked_shl(number)) {
        // SAFETY: the mask is only read.
        let _ = unsafe { syscall!(SYS_sched_setaffinity, 0, 8, &raw const mask) };
    }
}

/// The fields of its `stat` file, from its state on.
fn status(task: &Path) -> Option<Vec<String>> {
    let stat = fs::read(task.join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some(fields.map(str::to_owned).collect())
}

fn numbered(folder: &Path) -> impl Iterator<Item = (i32, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
}

/// The likeliest to be the one that hangs comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum TaskState {
    Uninterruptible,
    Running,
    Other,
}

/// `None` for the kernel's threads and for tasks that have ended.
fn state(task: &Path) -> Option<TaskState> {
    let fields = status(task)?;
    let flags: u64 = fields.get(6)?.parse().ok()?;
    match fields[0].as_str() {
        _ if flags & PF_KTHREAD != 0 => None,
        "Z" | "X" => None,
        "D" => Some(TaskState::Uninterruptible),
        "R" => Some(TaskState::Running),
        _ => Some(TaskState::Other),
    }
}
