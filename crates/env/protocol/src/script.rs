//! A script: one image's events, and the tables from which mutants' calls are answered.
//!
//! The host writes it once and seals it. It starts with [`Contents`], which the events follow in
//! the form that a replay is fed. It is never stored, so its layout may change.

use crate::macros::numbered;
use crate::plain;

/// In place of an object's number.
pub const NO_OBJECT: u32 = u32::MAX;
/// Descriptors from this one on are not followed.
pub const MAX_DESCRIPTORS: u32 = 1 << 16;
/// The key under which signals from outside are listed.
pub const SIGNAL_KEY: u64 = 1;
pub const LOOP_SKIP_KEY: u64 = 2;

plain! {
    /// Where something lies in the script, in bytes.
    Span {
        start: u64,
        length: u64,
    }

    Contents {
        /// The recorded process's id.
        pid: u64,
        /// A [`Note`] for each event.
        notes: Span,
        /// Pairs of a key and an event's index, in order.
        keys: Span,
        objects: Span,
        items: Span,
        files: Span,
        /// Pairs of a descriptor that is open from the start, and its object, in 32 bits each.
        inherited: Span,
        /// The forks at which the script takes the child's side: pairs of the event and the child's
        /// process id, in 32 bits each.
        followed: Span,
        /// The working folder at the start. Empty if it is unknown.
        folder: Span,
        /// [`KnownPath`]s in order.
        paths: Span,
    }

    /// A file or a folder that the recording shows to exist.
    KnownPath {
        /// The key of its path from the root.
        path: u64,
        /// The key of a call that opened it. Zero for a folder.
        open: u64,
    }

    Note {
        /// Where the event's head lies.
        at: u64,
        /// The same for calls that ask the same thing.
        key: u64,
        /// The object that the call opened, or the first of a pair.
        made: u32,
        /// Whether it maps a program or a library.
        library: u32,
        /// The file whose status it got by a path.
        file: u64,
    }

    /// What the kernel calls an open file.
    Object {
        /// A [`Medium`].
        medium: u32,
        /// The flag of the standard stream that it is.
        console: u32,
        /// The same for all objects of one path.
        file: u64,
        /// The first of its items, and one past the last.
        inputs: [u32; 2],
        outputs: [u32; 2],
        /// Its position at first, which an inherited one may have from elsewhere.
        position: u64,
        /// The number of its [`File`].
        content: u64,
        /// From the root, if it was opened by a path.
        path: Span,
    }

    /// What lies behind all the objects and paths that lead to one file.
    File {
        /// The `file` of its objects.
        key: u64,
        /// Its size and its [`Extent`]s in order, before the program wrote to it.
        size: u64,
        extents: Span,
        /// Its [`Write`]s in order.
        writes: Span,
        /// Zeros if the program never asked.
        status: Status,
        /// The event at which mutants of its first read start, and the event of that read.
        start: u32,
        first_read: u32,
        /// Whether this explains all that the recording saw of it.
        steady: u64,
    }

    Status {
        device: u64,
        inode: u64,
        mode: u64,
    }

    /// Something that arrived on an object, or left by it.
    Item {
        event: u32,
        /// A [`ItemKind`].
        kind: u32,
        /// The object that was accepted, or the first that `control` passes.
        made: u64,
        /// Its place in a file.
        offset: u64,
        bytes: Span,
        /// Who sent it.
        address: Span,
        control: Span,
    }

    /// A part of a file that the recording has seen.
    Extent {
        offset: u64,
        bytes: Span,
    }

    /// What the recorded program wrote to a file. With no bytes, it cut the file off at `offset`.
    Write {
        event: u64,
        offset: u64,
        bytes: Span,
        /// The file's size after it.
        size: u64,
    }
}

numbered! {
    Medium {
        /// It has positions.
        File = 1,
        Stream = 2,
        /// Each read takes one whole message, and it never ends.
        Datagrams = 3,
        /// A device that always has more bytes.
        Random = 4,
    }
}

numbered! {
    ItemKind {
        Message = 1,
        Mapping = 2,
        Connection = 3,
        End = 4,
    }
}

impl Medium {
    /// That of what a call opens, going by the call alone. `path` may be cut after 16 bytes.
    pub fn opened_by(call: &str, args: &[u64; 6], path: Option<&[u8]>) -> Self {
        const SOCK_STREAM: u64 = 1;
        match (call, path) {
            (_, Some(b"/dev/urandom" | b"/dev/random")) => Self::Random,
            (_, Some(path)) if path.starts_with(b"/dev/tty") || path.starts_with(b"/dev/pt") => {
                Self::Stream
            }
            (_, Some(_)) | ("memfd_create", _) => Self::File,
            ("socket" | "socketpair", _) if args[1] & 0xf == SOCK_STREAM => Self::Stream,
            ("pipe" | "pipe2" | "accept" | "accept4" | "ioctl", _) => Self::Stream,
            _ => Self::Datagrams,
        }
    }
}

impl Item {
    pub fn is(&self, kind: ItemKind) -> bool {
        self.kind == kind as u32
    }
}
