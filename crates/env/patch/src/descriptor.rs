//! What Linux can do to a transfer on each kind of descriptor, through no fault of the program.

use libc::{
    EAGAIN, ECONNREFUSED, ECONNRESET, EDQUOT, EFBIG, EINTR, EIO, ENETUNREACH, ENOBUFS, ENODEV,
    ENOMEM, ENOSPC, EPERM, EPIPE, ETIMEDOUT,
};
use serde::{Deserialize, Serialize};

use crate::{Direction, Kind, Message, Messages, Patch, Step};

/// `PIPE_BUF`: a write of no more than this to a pipe is never split.
const ATOMIC_PIPE_WRITE: usize = 4096;
/// A Unix socket sends in parts of half its buffer less 64, and its buffer has at least 4,608 bytes.
const ATOMIC_UNIX_WRITE: usize = 2240;

/// What a descriptor refers to. Recordings store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Descriptor {
    /// A regular file or a block device.
    File,
    /// A file on the standard input, while the program has not found that out. Its next caller may
    /// send the same bytes through a pipe.
    Redirected,
    /// A file with no disk behind it: a memfd, or one in `/dev/shm`.
    MemoryFile,
    /// A file in `/proc` or `/sys`.
    KernelFile,
    /// A pipe or a FIFO.
    Pipe,
    /// The sending end of a pipe or of a pair of sockets, whose other end the sender holds too; or
    /// a memfd from which a process reads back what it wrote.
    Loop,
    Terminal,
    /// `/dev/null`, `/dev/zero` and `/dev/full`, which always answer in the same way.
    Constant,
    /// `/dev/random` and `/dev/urandom`.
    Random,
    /// Any other character device.
    Device,
    Tcp,
    /// A UDP socket that has no peer, and so is not told of ICMP errors.
    Udp,
    ConnectedUdp,
    UnixStream,
    UnixDatagram,
    UnixPackets,
    /// A netlink socket that gets only the kernel's answers to its own requests.
    Netlink,
    /// One that has joined a group, whose messages may overrun its buffer.
    NetlinkListener,
    /// An eventfd, a timerfd, a signalfd, inotify and the like.
    Events,
    /// No descriptor, but an argument or an environment variable that the program was started with.
    Launch,
    /// A socket of another kind, a message queue, or a descriptor that the recording does not explain.
    #[serde(other)]
    Unknown,
}

impl Message {
    /// The errors that its call can give. Those that need the kernel to run out of memory are left
    /// out, but for a mapping. The runtime skips an `EAGAIN` or `EINTR` that the descriptor's flags
    /// and the program's handlers rule out.
    pub(crate) fn errors(&self) -> &'static [i32] {
        use Descriptor::*;
        use Direction::{In, Out};
        match (self.descriptor, self.direction) {
            (File, _) if self.kind == Kind::Mapping => &[ENOMEM, ENODEV],
            _ if self.kind == Kind::Mapping => &[ENOMEM],
            // Only a fatal signal interrupts a call on a local file.
            (File | Redirected, In) => &[EIO],
            (File | Redirected, Out) => &[EIO, ENOSPC, EDQUOT, EFBIG],
            (MemoryFile, Out) => &[ENOSPC],
            (MemoryFile, In) | (KernelFile | Loop | Constant | Random | Netlink | Launch, _) => &[],
            // A write to an eventfd waits only if its count would pass 2^64 - 2.
            (Events | NetlinkListener, Out) => &[],
            (Pipe | UnixStream | UnixPackets, Out) => &[EINTR, EAGAIN, EPIPE],
            (Terminal | Device, _) => &[EINTR, EAGAIN, EIO],
            (Tcp, In) => &[EINTR, EAGAIN, ECONNRESET, ETIMEDOUT],
            (Tcp, Out) => &[EINTR, EAGAIN, EPIPE, ECONNRESET, ETIMEDOUT],
            (UnixStream | UnixPackets, In) => &[EINTR, EAGAIN, ECONNRESET],
            (ConnectedUdp, In) | (UnixDatagram, Out) => &[EINTR, EAGAIN, ECONNREFUSED],
            (Udp, Out) => &[EINTR, EAGAIN, ENETUNREACH, EPERM],
            (ConnectedUdp, Out) => &[EINTR, EAGAIN, ENETUNREACH, EPERM, ECONNREFUSED],
            (NetlinkListener, In) => &[EINTR, EAGAIN, ENOBUFS],
            (Pipe | Udp | UnixDatagram | Events, In) | (Unknown, _) => &[EINTR, EAGAIN],
        }
    }

    /// Whether a call can move a part of it, and leave the rest to the next.
    pub(crate) fn can_be_short(&self) -> bool {
        use Descriptor::*;
        use Direction::{In, Out};
        let length = self.bytes.len();
        let is_split = match (self.descriptor, self.direction) {
            (Pipe | Unknown, Out) => length > ATOMIC_PIPE_WRITE,
            (UnixStream, Out) => length > ATOMIC_UNIX_WRITE,
            // A file system may fill up, but a read comes back short only at the file's end.
            (File | MemoryFile, Out) => true,
            (Redirected, In) => self.call.starts_with("read"),
            (Pipe | UnixStream | Unknown, In) | (Terminal | Tcp, _) => true,
            _ => false,
        };
        is_split && self.kind.is_stream()
    }

    /// Whether the program could have got other bytes. The kernel's own records are always sound.
    pub fn can_differ(&self) -> bool {
        use Descriptor::*;
        // The bytes that the kernel copies between descriptors never reach the program.
        let copied = matches!(&*self.call, "sendfile" | "splice" | "copy_file_range");
        let is_fixed = matches!(
            self.descriptor,
            Constant | Loop | Netlink | NetlinkListener | Events
        );
        self.direction == Direction::In && !copied && !is_fixed
    }

    /// Whether it could have had another length, or not have come at all.
    pub(crate) fn can_be_missing(&self) -> bool {
        let always_comes = matches!(self.descriptor, Descriptor::Random | Descriptor::Launch);
        self.can_differ() && self.kind != Kind::Mapping && !always_comes
    }

    /// Whether Linux could have made anything else of it.
    pub fn can_change(&self) -> bool {
        self.can_differ() || self.can_be_short() || !self.errors().is_empty()
    }

    fn can_take(&self, steps: &[Step]) -> bool {
        let deliveries = steps.iter().filter_map(|step| step.bytes(self)).count();
        let can_happen = |step: &Step| match step {
            Step::Recorded => true,
            Step::Data(_) => self.can_differ(),
            Step::Short(_) => self.can_be_short(),
            Step::Error(number) => self.errors().contains(number),
        };
        (deliveries == 1 || self.can_be_missing()) && steps.iter().all(can_happen)
    }
}

impl Patch {
    /// Whether Linux could do all that it says. One from an earlier release may ask for more.
    pub fn is_possible(&self, messages: &Messages) -> bool {
        let mut edits = self.edits.iter();
        edits.all(|edit| (messages.get(edit.message)).is_some_and(|it| it.can_take(&edit.steps)))
    }
}
