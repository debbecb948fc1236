//! Runs a compiled C reproducer, if the host has sent one, before any request.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};

use kernel_protocol::mailbox::header;
use kernel_protocol::standalone::{END_LINE, LIVE, MAX_OUTPUT_BYTES, OUTPUT_LINE, TIMED_OUT};

use crate::hang::{BlockedTasks, EarlierProcesses, HUNG_AFTER, KILL_AFTER, TICK};
use crate::log::Log;
use crate::shared::words;
use crate::sys::{self, syscall};
use crate::{signals, waiting};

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
    let first = order.next().unwrap_or_default();
    let is_live = first.ends_with(LIVE);
    let limit: u128 = first.trim_end_matches(LIVE).parse().unwrap_or(0);
    let supervise = |output: OwnedFd| {
        let child = start(order, output)?;
        let mut blocked = BlockedTasks::default();
        let status = (0..limit.div_ceil(TICK.as_millis())).find_map(|tick| {
            blocked.tick(tick as u32 + 1, log, earlier);
            wait(child, 1)
        });
        kill_leftovers(child, log, earlier);
        io::Result::Ok(status)
    };
    let status = stored.and_then(|()| match is_live {
        true => std::thread::scope(|scope| {
            let (output, input) = io::pipe()?;
            std::thread::Builder::new().spawn_scoped(scope, || relay_at_once(output, log))?;
            supervise(input.into())
        }),
        false => {
            let status = supervise(File::create(OUTPUT_FILE)?.into());
            let _ = File::open(OUTPUT_FILE).map(|output| relay(output, log));
            status
        }
    });
    let end = match status {
        Err(error) => format!("it cannot start: {error}"),
        Ok(Some(it)) => (it.code().unwrap_or(128 + it.signal().unwrap_or(0))).to_string(),
        Ok(None) => TIMED_OUT.into(),
    };
    log.line(&format!("{END_LINE}{end}"));
}

fn relay(output: impl Read, log: &Log) {
    let lines = BufReader::new(output.take(MAX_OUTPUT_BYTES)).split(b'\n');
    for line in lines.map_while(Result::ok) {
        let line = String::from_iter(String::from_utf8_lossy(&line).chars().take(LONGEST_LINE));
        log.line(&format!("{OUTPUT_LINE}{line}"));
        words()[header::PULSE].increment();
    }
}

/// Goes ahead of the program, so that a line is out before its next call can stop the kernel.
fn relay_at_once(mut output: io::PipeReader, log: &Log) {
    let priority = 1i32;
    // SAFETY: a sched_param is one int, and is only read.
    let _ = unsafe {
        syscall!(
            SYS_sched_setscheduler,
            0,
            libc::SCHED_FIFO,
            &raw const priority
        )
    };
    relay(&mut output, log);
    sys::set_policy(0, libc::SCHED_OTHER);
    let _ = io::copy(&mut output, &mut io::sink());
}

fn store(part: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    options.append(true).create(true).mode(0o700);
    options.open(PROGRAM_FILE)?.write_all(part)
}

fn start<'a>(arguments: impl Iterator<Item = &'a str>, output: OwnedFd) -> io::Result<i32> {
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
