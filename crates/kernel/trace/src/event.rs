//! A trace, whichever tool made it.

use crate::{LeftOut, Memory};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Any number that tells threads, or at least processes, apart.
    pub task: u32,
    /// When it was over, in nanoseconds from any start. Zero if that is unknown.
    pub time: u64,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum What {
    Call(Traced),
    /// A call that cannot be used, with its name or another word on it.
    Unusable(LeftOut, String),
    /// It comes before all events of the child.
    Fork {
        child: u32,
        shares_descriptors: bool,
    },
    /// A new program begins, with its loader.
    Exec,
    Exit,
    /// The absolute path of the working folder.
    Folder(Vec<u8>),
    /// The path of an open descriptor, which may have been opened before the trace began.
    Holds(u32, Vec<u8>),
    /// The number by which later messages name a generic netlink family.
    Family(Vec<u8>, u16),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Traced {
    pub name: String,
    /// Those that the call does not take are zero.
    pub args: [u64; 6],
    /// An error is a negative number.
    pub result: i64,
    /// What the call read and wrote, as far as that is known.
    pub memory: Memory,
    /// The trace shows only a part of some argument.
    pub is_cut: bool,
}

impl Traced {
    pub fn new(name: &str, args: &[u64], result: i64) -> Self {
        let mut call = Self {
            name: name.into(),
            result,
            ..Self::default()
        };
        for (register, value) in call.args.iter_mut().zip(args) {
            *register = *value;
        }
        call
    }

    /// The same, with argument `index` pointing to `bytes`.
    pub(crate) fn pointing(mut self, index: usize, bytes: &[u8]) -> Self {
        self.args[index] = self.memory.add(bytes);
        self
    }

    /// Zero if it succeeded.
    pub(crate) fn errno(&self) -> i32 {
        match self.result {
            -4095..0 => -self.result as i32,
            _ => 0,
        }
    }

    /// A `connect` that is under way counts.
    pub(crate) fn has_worked(&self) -> bool {
        matches!(self.errno(), 0 | libc::EINPROGRESS)
    }
}

/// Whether another task can see the call's effect before the call has returned. It then has to
/// come first in a program, which has one task.
pub(crate) fn acts_on_entry(name: &str) -> bool {
    matches!(
        name,
        "write"
            | "writev"
            | "sendto"
            | "sendmsg"
            | "connect"
            | "shutdown"
            | "close"
            | "msgsnd"
            | "mq_timedsend"
    )
}
