//! A call as the kernel sees it: which system call, and which of its commands.

use program::Call;
use syzlang::{CallId, IntValues, Kind, Target};

/// What else sets a call apart. A hold needs those that all of its crashes had.
const FAILED_ALLOCATION: u8 = 1;
const CHANGED_CONSTANT: u8 = 2;
const ENTRY_32: u8 = 4;

/// The arguments that choose what a multiplexing system call does.
fn commands(system_call: &str) -> &'static [usize] {
    match system_call {
        "arch_prctl" | "bpf" | "ipc" | "keyctl" | "membarrier" | "modify_ldt" | "prctl"
        | "ptrace" | "quotactl" | "seccomp" | "socketcall" | "sysfs" | "syslog" => &[0],
        "epoll_ctl" | "fallocate" | "fcntl" | "fcntl64" | "flock" | "fsconfig" | "futex"
        | "io_uring_register" | "ioctl" | "landlock_add_rule" | "msgctl" | "quotactl_fd"
        | "shmctl" => &[1],
        "kcmp" | "lseek" | "madvise" | "semctl" => &[2],
        "fadvise64" | "process_madvise" => &[3],
        "getsockopt" | "setsockopt" => &[1, 2],
        "socket" | "socketpair" | "syz_init_net_socket" => &[0, 1, 2],
        _ => &[],
    }
}

/// Hints change constants, so any `ioctl` can become any other.
#[derive(Clone, Copy)]
pub struct Form {
    pub id: CallId,
    /// The low halves of the arguments that are plain numbers: commands are `int`s.
    numbers: [Option<u32>; 6],
    /// The bits of each that choose the command.
    masks: [u32; 6],
    /// The description does not fix the command.
    pub is_open: bool,
    /// A number stands in the place of a described constant.
    is_disguised: bool,
    /// It stands for many commands of its one description.
    pub is_wide: bool,
    pub marks: u8,
}

impl Form {
    pub fn of(target: &Target, call: &Call) -> Self {
        let described = &target[call.id];
        let constant = |index: usize| match target[described.args.get(index)?.ty].kind {
            Kind::Int {
                values: IntValues::Const(value),
                ..
            } => Some(value),
            _ => None,
        };
        let changed: [bool; 6] = std::array::from_fn(|index| {
            (constant(index).zip(call.number_at(index))).is_some_and(|(own, now)| own != now)
        });
        let (commands, is_disguised) = (commands(described.base_name()), changed.contains(&true));
        let is_free = |&index: &usize| constant(index).is_none() && call.number_at(index).is_some();
        Self {
            id: native(target, call.id),
            numbers: std::array::from_fn(|index| call.number_at(index).map(|it| it as u32)),
            masks: std::array::from_fn(|index| {
                if changed[index] || commands.contains(&index) {
                    u32::MAX
                } else {
                    0
                }
            }),
            is_open: is_disguised || commands.iter().any(is_free),
            is_disguised,
            is_wide: false,
            marks: (u8::from(call.properties.fail_nth > 0) * FAILED_ALLOCATION)
                | (u8::from(call.has_pinned() && !is_disguised) * CHANGED_CONSTANT)
                | (u8::from(described.compat) * ENTRY_32),
        }
    }

    /// The bits in which the two differ in an argument. All of them, if only one has a number.
    fn difference(&self, other: &Self, index: usize) -> u32 {
        match (self.numbers[index], other.numbers[index]) {
            (Some(own), Some(theirs)) => own ^ theirs,
            (None, None) => 0,
            _ => u32::MAX,
        }
    }

    /// Whether `other` is this command, or one of these.
    pub fn covers(&self, other: &Self, target: &Target) -> bool {
        let agree = |mask: &dyn Fn(usize) -> u32| {
            (0..6).all(|index| self.difference(other, index) & mask(index) == 0)
        };
        if self.is_wide {
            self.id == other.id && agree(&|index| self.masks[index])
        } else if self.is_open || other.is_open {
            agree(&|index| self.masks[index] | other.masks[index])
                && target[self.id].base_name() == target[other.id].base_name()
        } else {
            self.id == other.id
        }
    }

    /// Keeps only the bits that the two commands share.
    pub fn widen(&mut self, other: &Self) {
        self.masks = std::array::from_fn(|index| {
            self.masks[index] & other.masks[index] & !self.difference(other, index)
        });
        self.marks &= other.marks;
        self.is_wide = true;
    }

    pub fn name(&self, target: &Target) -> String {
        let mut name = if self.is_disguised && !self.is_wide {
            target[self.id].base_name().to_owned()
        } else {
            target[self.id].plain_name().to_owned()
        };
        let last = self.masks.iter().rposition(|&mask| mask != 0);
        if let Some(last) = last.filter(|_| self.is_open) {
            let argument = |index: usize| match (self.numbers[index], self.masks[index]) {
                (None, _) | (_, 0) => "_".into(),
                (Some(number), u32::MAX) => format!("{number:#x}"),
                (Some(number), mask) => format!("{:#x} in the bits {mask:#x}", number & mask),
            };
            name += &format!("({})", Vec::from_iter((0..=last).map(argument)).join(", "));
        }
        for (mark, words) in [
            (FAILED_ALLOCATION, " with a failed allocation"),
            (CHANGED_CONSTANT, " with a changed constant"),
            (ENTRY_32, " by the 32-bit entry"),
        ] {
            name.extend((self.marks & mark != 0).then_some(words));
        }
        name
    }
}

pub fn native(target: &Target, id: CallId) -> CallId {
    target[id].twin.filter(|_| target[id].compat).unwrap_or(id)
}
