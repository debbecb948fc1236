//! How well a number or a resource fits its type.

use syzlang::{IntValues, ResourceId, Target, Type};

use super::Value;

/// The registers that choose what a call does, each with the bits that have no part in that.
fn selector(call: &str, index: usize) -> Option<u64> {
    match (call, index) {
        ("socket" | "socketpair", 1) => Some((libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) as u64),
        ("socket" | "socketpair", 0 | 2)
        | ("prctl" | "arch_prctl" | "keyctl" | "bpf" | "ptrace" | "seccomp" | "syslog", 0)
        | ("ioctl" | "fcntl" | "epoll_ctl" | "msgctl" | "shmctl" | "fsconfig", 1)
        | ("io_uring_register" | "futex", 1)
        | ("setsockopt" | "getsockopt", 1 | 2)
        | ("semctl", 2) => Some(0),
        _ => None,
    }
}

/// The score of each way in which a number can stand to its type.
struct Scores {
    constant: i32,
    other_than_constant: i32,
    listed: i32,
    unlisted: i32,
}

const SELECTOR: Scores = Scores {
    constant: 12,
    other_than_constant: -100,
    listed: 9,
    unlisted: -60,
};
const REGISTER: Scores = Scores {
    constant: 4,
    other_than_constant: -20,
    listed: 2,
    unlisted: -2,
};
const MEMORY: Scores = Scores {
    constant: 5,
    other_than_constant: -12,
    listed: 2,
    unlisted: -2,
};
/// A field that is described as zero mostly holds something of no account, such as a cookie.
const OTHER_THAN_ZERO: i32 = -3;
/// In a wider range than this, only a value's order of size tells calls apart.
const WIDEST_CHOICE: u64 = 256;

pub fn low_bits(bits: u32) -> u64 {
    1u64.checked_shl(bits).map_or(u64::MAX, |bit| bit - 1)
}

pub fn order_of_size(value: u64) -> u64 {
    (u64::BITS - value.leading_zeros()).into()
}

pub fn in_register<'t>(
    call: &str,
    index: usize,
    ty: &Type,
    values: &IntValues,
    value: u64,
) -> (i32, Value<'t>) {
    // A C `int` arrives with either extension.
    let is_narrow = u32::try_from(value).is_ok() || i32::try_from(value as i64).is_ok();
    let mask = low_bits(if is_narrow { 32 } else { 64 });
    let Some(ignored) = selector(call, index) else {
        let (score, judged) = judge(&REGISTER, ty, values, value, mask);
        // Most unused arguments are zero, whatever the variant.
        let is_unused = value == 0 && matches!(values, IntValues::Const(0));
        return (if is_unused { 0 } else { score }, judged);
    };
    let (score, _) = judge(&SELECTOR, ty, values, value, mask & !ignored);
    let is_pinned = match values {
        IntValues::Const(constant) => (constant ^ value) & mask != 0,
        // A run then allows for all that the system call's other variants can leave behind.
        _ => score < SELECTOR.listed && !matches!(values, IntValues::Any),
    };
    let value = Value::Int {
        value: match values {
            IntValues::Const(constant) if !is_pinned => *constant,
            _ => value,
        },
        is_pinned,
        is_described: !is_pinned,
        key: value & mask,
    };
    let score = match values {
        // Only the ignored bits differ.
        IntValues::Const(_) if is_pinned => score.min(SELECTOR.listed - 1),
        // Its bits may all be those of listed commands, and it is another command all the same.
        _ if is_pinned => SELECTOR.unlisted,
        _ => score,
    };
    (score, value)
}

pub fn in_memory<'t>(ty: &Type, values: &IntValues, value: u64, bits: u32) -> (i32, Value<'t>) {
    match (values, judge(&MEMORY, ty, values, value, low_bits(bits))) {
        (IntValues::Const(0), (score, value)) => (score.clamp(OTHER_THAN_ZERO, 0), value),
        (_, judged) => judged,
    }
}

/// Only the bits of `mask` are compared.
fn judge<'t>(
    scores: &Scores,
    ty: &Type,
    values: &IntValues,
    value: u64,
    mask: u64,
) -> (i32, Value<'t>) {
    let int = |value, is_described, is_choice| Value::Int {
        value,
        is_pinned: false,
        is_described,
        key: if is_choice {
            value & mask
        } else {
            order_of_size(value & mask)
        },
    };
    let is = |other: &u64| (other ^ value) & mask == 0;
    match values {
        IntValues::Const(constant) if is(constant) => (scores.constant, int(*constant, true, true)),
        IntValues::Const(_) => {
            let pinned = Value::Int {
                value,
                is_pinned: true,
                is_described: false,
                key: if ty.constants.is_empty() {
                    order_of_size(value)
                } else {
                    value
                },
            };
            (scores.other_than_constant, pinned)
        }
        IntValues::Flags { values, .. } if values.iter().any(is) => {
            (scores.listed, int(value, true, true))
        }
        IntValues::Flags { values, bitmask } => {
            let are_named = !ty.constants.is_empty();
            match value & mask & !values.iter().fold(0, |all, it| all | it) {
                0 => (1, int(value, *bitmask, are_named)),
                _ => (scores.unlisted, int(value, false, are_named)),
            }
        }
        IntValues::Range { min, max, .. } => {
            let span = max.wrapping_sub(*min);
            match value.wrapping_sub(*min) & mask <= span {
                true => (scores.listed, int(value, true, span < WIDEST_CHOICE)),
                false => (scores.unlisted, int(value, false, false)),
            }
        }
        IntValues::Length { .. } => (0, Value::Length(value)),
        IntValues::Proc { start, count } => {
            let index = value.wrapping_sub(*start) % (*count).max(1);
            (0, int(index, true, false))
        }
        // Zero has it worked out again, for the addresses and ports that the guest gets.
        IntValues::Checksum { .. } => (0, int(0, true, false)),
        IntValues::Any => (0, int(value, true, false)),
    }
}

/// The more particular the type that it satisfies, the better. Descriptions often split one kind of
/// object by its use, so a near relative loses little.
pub fn affinity(target: &Target, have: ResourceId, wanted: ResourceId) -> i32 {
    let depth = |id| target.lineage(id).count() as i32 - 1;
    let common = target
        .lineage(wanted)
        .find(|it| target.satisfies(have, *it));
    match common {
        Some(common) if common == wanted => 2 * depth(wanted),
        Some(common) if depth(common) > 1 || common == have => {
            -4 - 3 * (depth(wanted) - depth(common))
        }
        _ => -32,
    }
}
