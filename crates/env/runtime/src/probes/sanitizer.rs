//! Taking down a sanitizer's report, whatever the mutant's limits and wherever it is written.

use core::cell::Cell;

use env_protocol::probes::Entry;
use linux_raw_sys::errno::EACCES;
use linux_raw_sys::general::*;

use super::{Next, code, log};
use crate::context::Context;
use crate::memory;
use crate::state::Global;
use crate::sys::error;

const MAX_REPORT_BYTES: u64 = 64 << 10;
/// A report takes some hundreds of calls. One that never ends is stopped here.
const MAX_CALLS: u32 = 5000;

/// The calls and the bytes since the report began.
static REPORT: Global<Cell<Option<(u32, u64)>>> = Global(Cell::new(None));
/// Whether the report has come to its summary, and the sanitizer has not said that it aborts.
static MAY_GO_ON: Global<Cell<bool>> = Global::zeroed();

fn is_by_sanitizer(context: &Context) -> bool {
    super::is_in_sanitizer(context.registers.rip)
}

/// Whether the call is a write that has this text near its start.
fn writes(context: &Context, text: &[u8]) -> bool {
    let (__NR_write, [_, address, length, ..]) = context.call() else {
        return false;
    };
    let mut start = [0; 96];
    let start = &mut start[..length.min(96) as usize];
    memory::read_into(address, start);
    start.windows(text.len()).any(|window| window == text)
}

/// A sanitizer makes its own calls, so text that the program merely echoes comes from elsewhere.
fn begins_report(context: &Context) -> bool {
    let has = |text: &[u8]| writes(context, text);
    context.call().0 == __NR_write
        && is_by_sanitizer(context)
        && ((has(b"==ERROR: ") && has(b"Sanitizer")) || has(b"==WARNING: MemorySanitizer: "))
}

pub fn call(context: &mut Context) -> Next {
    // A sanitizer asks the C library whether it writes to a terminal.
    let is_by_program = || !is_by_sanitizer(context) && context.call().0 != __NR_ioctl;
    if MAY_GO_ON.get() && (is_by_program() || begins_report(context)) {
        finish();
        code::report();
        log::value(Entry::Survived, &[]);
    }
    let Some((calls, bytes)) = (REPORT.get()).or_else(|| begins_report(context).then_some((0, 0)))
    else {
        return Next::Pass;
    };
    REPORT.set(Some((calls + 1, bytes)));
    let (number, [_, address, length, ..]) = context.call();
    context.registers.rax = match number {
        _ if calls > MAX_CALLS => return Next::Stop,
        __NR_exit | __NR_exit_group | __NR_kill | __NR_tgkill => return Next::Stop,
        __NR_write => {
            if writes(context, b"SUMMARY: ") {
                MAY_GO_ON.set(true);
            } else if writes(context, b"==ABORTING") {
                MAY_GO_ON.set(false);
            }
            let kept = length.min(MAX_REPORT_BYTES - bytes);
            log::copied(Entry::Report, &[], address, kept);
            REPORT.set(Some((calls + 1, bytes + kept)));
            length
        }
        // Without its symboliser it prints bare addresses at once, which the host looks up.
        __NR_open | __NR_openat | __NR_pipe | __NR_pipe2 | __NR_socketpair | __NR_fork
        | __NR_vfork | __NR_clone | __NR_stat | __NR_newfstatat | __NR_readlink => {
            error(EACCES) as u64
        }
        _ => return Next::Pass,
    };
    Next::Resume
}

/// Returns whether the mutant made a report.
pub fn finish() -> bool {
    MAY_GO_ON.set(false);
    REPORT.take().is_some()
}
