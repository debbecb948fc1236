//! The calls that are answered with `EPERM`, and never made. They would silence the console, block
//! the agent, stop the tracing or bring back a device that the agent has removed.

/// A system call, and the values of one of its arguments with which it is refused.
pub struct Refusal {
    pub argument: usize,
    /// They are compared with the argument's low 32 bits.
    pub values: &'static [u32],
}

const TIOCCONS: u32 = 0x541d;
/// It can point a serial device at any port, the console's included.
const TIOCSSERIAL: u32 = 0x541f;
const FIFREEZE: u32 = 0xc004_5877;
const SNAPSHOT_FREEZE: u32 = 0x3301;
const SNAPSHOT_POWER_OFF: u32 = 0x3310;
pub const KCOV_ENABLE: u32 = 0x6364;
pub const KCOV_DISABLE: u32 = 0x6365;
pub const KCOV_REMOTE_ENABLE: u32 = 0x4018_6366;
const SYSLOG_ACTION_CONSOLE_OFF: u32 = 6;
const SYSLOG_ACTION_CONSOLE_LEVEL: u32 = 8;
/// The numbers of mem, port, kmsg, ttyS0 and console.
const REMOVED_DEVICES: &[u32] = &[0x101, 0x104, 0x10b, 0x440, 0x501];

#[inline]
pub fn refusal(compat: bool, number: u32) -> Option<Refusal> {
    match (compat, number) {
        // ioctl
        (false, 16) | (true, 54) => Some(Refusal {
            argument: 1,
            values: &[
                TIOCCONS,
                TIOCSSERIAL,
                FIFREEZE,
                SNAPSHOT_FREEZE,
                SNAPSHOT_POWER_OFF,
                KCOV_ENABLE,
                KCOV_DISABLE,
                KCOV_REMOTE_ENABLE,
            ],
        }),
        // syslog
        (_, 103) => Some(Refusal {
            argument: 0,
            values: &[SYSLOG_ACTION_CONSOLE_OFF, SYSLOG_ACTION_CONSOLE_LEVEL],
        }),
        // mknod
        (false, 133) | (true, 14) => Some(Refusal {
            argument: 2,
            values: REMOVED_DEVICES,
        }),
        // mknodat
        (false, 259) | (true, 297) => Some(Refusal {
            argument: 3,
            values: REMOVED_DEVICES,
        }),
        _ => None,
    }
}
