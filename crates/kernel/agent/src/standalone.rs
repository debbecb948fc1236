//! Runs a compiled C reproducer, if the host has sent one, before any request.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};

use kernel_protocol::mailbox::header;
use kernel_protocol::standalone::{END_LINE, MAX_OUTPUT_BYTES, OUTPUT_LINE, TIMED_OUT};

use crate::hang::{BlockedTasks, EarlierProcesses, HUNG_AFTER, KILL_AFTER, TICK};
use crate::log::Log;
use crate::shared::words;
use crate::{signals, sys, waiting};

const PROGRAM_FILE: &str = "/trapline-standalone";
const OUTPUT_FILE: &str = "/trapline-output";
/// Ticks for work that the last calls deferred.
const LINGER: u32 = 3;
/// The kernel's log refuses a line of about twice this.
const LONGEST_LINE: usize = 500;

/// Returns once there is a request to serve.
pub fn run(log: &Log, earlier: &EarlierProcesses) {
    let (mut order, mut stored) = (None, Ok(()));
    waiting::wait_for_host(|part| match order {
        None => order = Some(String::from_utf8_lossy(part).into_owned()),
        Some(_) if stored.is_ok() => stored = store(part),
        Some(_) => {}
    });
    let Some(order) = order else { return };
    let mut order = order.lines();
    let limit: u128 = order.next().and_then(|it| it.parse().ok()).unwrap_or(0);
    let end = match stored.and_then(|()| start(order)) {
        Err(error) => format!("it cannot start: {error}"),
        Ok(child) => {
            let mut blocked = BlockedTasks::default();
            let status = (0..limit.div_ceil(TICK.as_millis())).find_map(|tick| {
                blocked.tick(tick as u32 + 1, log, earlier);
                wait(child, 1)
            });
            kill_leftovers(child, log, earlier);
            match status.map(|it| it.code().unwrap_or(128 + it.signal().unwrap_or(0))) {
                Some(code) => code.to_string(),
                None => TIMED_OUT.into(),
            }
        }
    };
    let mut output = Vec::new();
    let _ =
        File::open(OUTPUT_FILE).and_then(|it| it.take(MAX_OUTPUT_BYTES).read_to_end(&mut output));
    for line in String::from_utf8_lossy(&output).lines() {
        let line: String = line.chars().take(LONGEST_LINE).collect();
        log.line(&format!("{OUTPUT_LINE}{line}"));
        words()[header::PULSE].increment();
    }
    log.line(&format!("{END_LINE}{end}"));
}

fn store(part: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    options.append(true).create(true).mode(0o700);
    options.open(PROGRAM_FILE)?.write_all(part)
}

fn start<'a>(arguments: impl Iterator<Item = &'a str>) -> io::Result<i32> {
    let output = File::create(OUTPUT_FILE)?;
    let mut command = Command::new(PROGRAM_FILE);
    command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output);
    let close_descriptors = || {
        sys::close_range(3, u32::MAX.into());
        Ok(())
    };
    // SAFETY: the closure only makes system calls.
    let child = unsafe { command.pre_exec(close_descriptors) }.spawn()?;
    Ok(child.id() as i32)
}

/// Whether a whole tick passed. A child that ends cuts it short.
fn tick() -> bool {
    let ticked = signals::wait_for_child(TICK);
    words()[header::PULSE].increment();
    ticked
}

/// Collects every child that has ended, and returns the status of this one.
fn collect(child: i32) -> Option<ExitStatus> {
    let mut found = None;
    while let Some((pid, status)) = sys::try_wait(0) {
        if pid == child {
            found = Some(ExitStatus::from_raw(status));
        }
    }
    found
}

/// `None` if the child outlasts `ticks`.
pub fn wait(child: i32, mut ticks: u128) -> Option<ExitStatus> {
    while ticks > 0 {
        ticks -= u128::from(tick());
        if let Some(status) = collect(child) {
            return Some(status);
        }
    }
    None
}

fn kill_leftovers(child: i32, log: &Log, earlier: &EarlierProcesses) {
    let mut ticks = 0;
    while earlier.kill_others() || ticks < LINGER {
        if ticks == HUNG_AFTER - KILL_AFTER {
            return earlier.report_survivor(log, child);
        }
        earlier.unthrottle_others();
        ticks += u32::from(tick());
        collect(child);
    }
}
