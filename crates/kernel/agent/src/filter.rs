//! Judges a call by its numbers. Comparison hints and threaded results can put any value into an
//! argument, so a call's name does not say what it does.

use kernel_protocol::refusal::refusal;
use kernel_protocol::{CallProperties, Effects};

use crate::c;
use crate::call::Call;
use crate::sys::syscall;

pub enum Verdict {
    Harmless,
    /// It may close or replace descriptor 0, 1 or 2, which the worker does not restore.
    NeedsNewWorker,
    /// It would silence the console, block the agent, stop the tracing or undo a containment.
    Forbidden,
}

#[inline]
pub fn judge(compat: bool, number: u32, args: &[u64; 6]) -> Verdict {
    let (first, second) = (args[0] as u32, args[1] as u32);
    if refusal(compat, number).is_some_and(|it| it.values.contains(&(args[it.argument] as u32))) {
        return Verdict::Forbidden;
    }
    match (compat, number) {
        // close and close_range
        (false, 3) | (true, 6) | (_, 436) if first < 3 => Verdict::NeedsNewWorker,
        // dup2 and dup3
        (false, 33 | 292) | (true, 63 | 330) if second < 3 => Verdict::NeedsNewWorker,
        _ => Verdict::Harmless,
    }
}

/// Any socket can configure the interfaces of its network, and those from `syz_init_net_socket`
/// do not belong to the spare one.
#[cold]
pub fn leaves_containment(call: &Call) -> bool {
    let entry = (call.properties().has(CallProperties::COMPAT), call.number);
    matches!(entry, (false, 16) | (true, 54))
        && call.effects().has(Effects::NETWORK)
        && may_be_of_first_network(call.args[0])
}

/// Going by its family, since a program can pass a socket on under any number.
fn may_be_of_first_network(fd: u64) -> bool {
    let (mut family, mut size) = (0i32, 4u32);
    let (level, option) = (libc::SOL_SOCKET, libc::SO_DOMAIN);
    let (value, size) = (&raw mut family, &raw mut size);
    // SAFETY: the option is one int, as `size` says.
    let asked = unsafe { syscall!(SYS_getsockopt, fd, level, option, value, size) };
    asked.is_ok() && (family == libc::AF_NETLINK || c::is_only_in_first_network(family) != 0)
}
