//! The vocabulary in which the table describes a call.

/// One system call.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub number: u32,
    pub class: Class,
    pub flow: Flow,
    /// Whether some use of it can wait for another task or for time; see [`crate::may_block`].
    pub blocks: bool,
    pub(crate) descriptors: Descriptors,
    // Held in place, since a reference would need relocating.
    name: [u8; 24],
    name_length: u8,
    args: [Arg; 6],
    arg_count: u8,
}

/// What a call changes, besides the world outside and the regions that it fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Nothing: its result and its regions are all that the program sees.
    Plain,
    /// The memory map, or the contents of pages.
    MemoryMap,
    /// Signal handlers, masks or stacks, or it sends or waits for a signal.
    Signal,
    /// It starts a thread or a process.
    Task,
    /// What the kernel keeps for a thread, or it wakes or waits for other threads.
    Thread,
    Exec,
    Exit,
    /// The kernel would change the program's memory or control flow behind its back. Programs
    /// have fallbacks for these, which they use when told `ENOSYS`.
    Refused,
}

/// Whether a call moves a message. The numbers are those of arguments that hold descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    None,
    /// Into the program, from the descriptor in the first argument.
    In,
    /// Out of the program, to the descriptor in the first argument.
    Out,
    /// From one descriptor to another, without passing through the program's memory.
    Copy {
        from: u8,
        to: u8,
        /// The argument that points to the position in `from`, if the call has one.
        offset: Option<u8>,
    },
}

/// What a successful call does to the table of descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Descriptors {
    None,
    /// The result is a new descriptor.
    Opens,
    /// The result is a connection, taken from the listener in the first argument.
    Accepts,
    /// The call's only output region holds two new descriptors.
    OpensPair,
    /// The result is a copy of the first argument.
    Duplicates,
    /// Closes the first argument, even when the call fails.
    Closes,
    /// Closes from the first argument to the second.
    ClosesRange,
}

/// What an argument is. Sizes are in bytes. A null pointer never has a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arg {
    /// A C `int`: the register's upper half means nothing.
    Int,
    /// A 64-bit length or offset.
    Long,
    /// 32 bits, best read in hexadecimal.
    Flags,
    /// An address or an opaque word, through which the kernel writes nothing.
    Ptr,
    Fd,
    /// The folder from which the next argument, a path, starts.
    DirFd,
    Path,
    /// A string that is not a path.
    Text,
    /// A socket address to be read, whose length is the next argument.
    Address,
    /// Filled on success.
    Out(u16),
    /// Filled when the result is above zero.
    OutIfAny(u16),
    /// Filled when a signal interrupts the call.
    OutIfInterrupted(u16),
    /// May be changed whether or not the call succeeds.
    Updated(u16),
    /// Filled with as many items as the result says, and at most as many as argument `limit`.
    Items {
        size: u16,
        limit: u8,
    },
    /// Filled on success with as many items as argument `count` says.
    Array {
        size: u16,
        count: u8,
    },
    /// Filled with a socket address; the next argument points to its length, in and out.
    OutAddress,
    /// Like [`Arg::OutAddress`], for anything else.
    OutSized,
    /// A buffer that takes a message, whose length is the next argument.
    Received,
    /// A buffer that holds a message, whose length is the next argument.
    Sent,
    /// An array of `iovec`, whose length is the next argument.
    ReceivedVector,
    SentVector,
    /// A `msghdr`.
    ReceivedHeader,
    SentHeader,
    /// An array of `mmsghdr`, whose length is the next argument.
    ReceivedHeaders,
    SentHeaders,
    /// An array of `pollfd`, whose length is the next argument.
    PollFds,
    /// A set of as many descriptors as the first argument says.
    FdSet,
    /// A pointer or number whose meaning depends on the other arguments.
    Depends(Request),
}

/// A call whose outputs take code to work out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    ArchPrctl,
    Capget,
    Clone,
    Clone3,
    Fcntl,
    FileHandle,
    Futex,
    Ioctl,
    Keyctl,
    Mincore,
    ModifyLdt,
    Msgctl,
    Msgrcv,
    NodeMask,
    Prctl,
    ProcessRead,
    Ptrace,
    Seccomp,
    Semctl,
    Shmctl,
    Syslog,
    /// It may write anything: the table does not follow it.
    Opaque,
}

impl Call {
    pub fn name(&self) -> &str {
        let bytes = self.name.get(..usize::from(self.name_length));
        bytes
            .and_then(|bytes| core::str::from_utf8(bytes).ok())
            .unwrap_or_default()
    }

    pub fn args(&self) -> &[Arg] {
        self.args
            .get(..usize::from(self.arg_count))
            .unwrap_or_default()
    }

    /// The first argument that is a descriptor.
    pub fn descriptor_arg(&self) -> Option<usize> {
        self.args().iter().position(|arg| *arg == Arg::Fd)
    }

    /// The first argument that is a path.
    pub fn path_arg(&self) -> Option<usize> {
        self.args().iter().position(|arg| *arg == Arg::Path)
    }

    /// Whether it is `poll`, `select`, `epoll_wait` or one of their kin.
    pub fn awaits_descriptors(&self) -> bool {
        let awaits = |arg: &Arg| match arg {
            Arg::Items { size, .. } => *size == crate::sizes::EPOLL_EVENT,
            _ => matches!(arg, Arg::PollFds | Arg::FdSet),
        };
        self.blocks && self.args().iter().any(awaits)
    }

    pub(crate) const fn is_named(&self, name: &str) -> bool {
        let own = self.name.split_at(self.name_length as usize).0;
        own.eq_ignore_ascii_case(name.as_bytes())
    }

    pub(crate) const fn class(mut self, class: Class) -> Self {
        self.class = class;
        self
    }

    pub(crate) const fn blocking(mut self) -> Self {
        self.blocks = true;
        self
    }

    pub(crate) const fn flow(mut self, flow: Flow) -> Self {
        self.flow = flow;
        self.blocking()
    }

    pub(crate) const fn does(mut self, descriptors: Descriptors) -> Self {
        self.descriptors = descriptors;
        self
    }

    pub(crate) const fn opens(self) -> Self {
        self.does(Descriptors::Opens)
    }
}

/// A plain call. This runs only at compile time, where a name that is too long stops the build.
pub(crate) const fn call(number: u32, name: &str, args: &[Arg]) -> Call {
    let mut call = Call {
        number,
        class: Class::Plain,
        flow: Flow::None,
        blocks: false,
        descriptors: Descriptors::None,
        name: [0; 24],
        name_length: name.len() as u8,
        args: [Arg::Ptr; 6],
        arg_count: args.len() as u8,
    };
    call.name
        .split_at_mut(name.len())
        .0
        .copy_from_slice(name.as_bytes());
    call.args.split_at_mut(args.len()).0.copy_from_slice(args);
    call
}

pub(crate) const fn items(size: u16, limit: u8) -> Arg {
    Arg::Items { size, limit }
}

pub(crate) const fn array(size: u16, count: u8) -> Arg {
    Arg::Array { size, count }
}

pub(crate) const fn copy(from: u8, to: u8, offset: Option<u8>) -> Flow {
    Flow::Copy { from, to, offset }
}
