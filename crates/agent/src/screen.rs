//! Judges a call by its numbers. Comparison hints and threaded results can put any value into an
//! argument, so a call's name does not say what it does.

use crate::kcov::{KCOV_DISABLE, KCOV_ENABLE, KCOV_REMOTE_ENABLE};

const TIOCCONS: u32 = 0x541d;
const FIFREEZE: u32 = 0xc004_5877;
const SNAPSHOT_FREEZE: u32 = 0x3301;
/// It can point a serial device at any port, the console's included.
const TIOCSSERIAL: u32 = 0x541f;
const SYSLOG_ACTION_CONSOLE_OFF: u32 = 6;
const SYSLOG_ACTION_CONSOLE_LEVEL: u32 = 8;

pub enum Verdict {
    Harmless,
    /// It may close or replace descriptor 0, 1 or 2, which the worker does not restore.
    SpoilsWorker,
    /// It would silence the console, block the agent or stop the tracing.
    Forbidden,
}

#[inline]
pub fn judge(compat: bool, number: u32, args: &[u64; 6]) -> Verdict {
    let (first, second) = (args[0] as u32, args[1] as u32);
    match (compat, number) {
        // ioctl
        (false, 16) | (true, 54) => match second {
            TIOCCONS | TIOCSSERIAL | FIFREEZE | SNAPSHOT_FREEZE => Verdict::Forbidden,
            KCOV_ENABLE | KCOV_DISABLE | KCOV_REMOTE_ENABLE => Verdict::Forbidden,
            _ => Verdict::Harmless,
        },
        // syslog
        (_, 103) => match first {
            SYSLOG_ACTION_CONSOLE_OFF | SYSLOG_ACTION_CONSOLE_LEVEL => Verdict::Forbidden,
            _ => Verdict::Harmless,
        },
        // close and close_range
        (false, 3) | (true, 6) | (_, 436) if first < 3 => Verdict::SpoilsWorker,
        // dup2 and dup3
        (false, 33 | 292) | (true, 63 | 330) if second < 3 => Verdict::SpoilsWorker,
        _ => Verdict::Harmless,
    }
}
