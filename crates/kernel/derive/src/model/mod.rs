//! What is known of a kernel's interfaces, whichever source it came from.
//!
//! Names are the kernel's own, as C spells them, and the writer makes them fit for description
//! text. They must not depend on addresses or on the order of reading: stored programs use them.

mod netlink;
mod types;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use netlink::{Attribute, Command, Family, Kind, KindClass, Payload, Policy, Request};
pub use types::{Direction, Field, Int, Record, Type, Values};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Model {
    /// By the name of the `file_operations`, or of the header if only the commands are known.
    pub drivers: BTreeMap<String, Driver>,
    /// Generic netlink families, by the name that they register.
    pub families: BTreeMap<String, Family>,
    pub kinds: Vec<Kind>,
    pub requests: Vec<Request>,
    pub sockets: Vec<Socket>,
    pub socket_options: Vec<SocketOption>,
    /// What settings files accept, by file name without folders.
    pub settings: BTreeMap<String, Vec<Line>>,
    /// By the name that `mount` takes.
    pub file_systems: BTreeMap<String, FileSystem>,
    /// Device nodes and settings files, by path. Only a guest knows these.
    pub files: BTreeMap<String, File>,
    /// What [`Type::Record`] names.
    pub records: BTreeMap<String, Record>,
    /// What [`Payload::Nested`], commands and kinds name.
    pub policies: BTreeMap<String, Policy>,
}

/// The code behind some files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Driver {
    /// Paths that it is known to serve, such as `/dev/fuse`. `*` stands for any text.
    pub paths: Vec<String>,
    /// Its `ioctl` handlers. A file belongs to the driver if an `ioctl` on it runs one of them.
    pub handlers: Vec<String>,
    /// Its source file, relative to the tree if it is in it.
    pub source: Option<String>,
    pub ioctls: Vec<Ioctl>,
    /// What `write` takes, if that is known to have a type.
    pub written: Vec<Type>,
    /// Text that its `write` parses.
    pub lines: Vec<Line>,
}

/// Pieces that are written one after the other, with nothing between them.
pub type Line = Vec<Piece>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    Literal(String),
    Decimal(Values),
    Hex(Values),
    Word,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SocketOption {
    pub family: Option<u16>,
    pub protocol: Option<u16>,
    pub level: u32,
    pub number: u32,
    pub name: String,
    /// Whether it is for `setsockopt`, and not `getsockopt`.
    pub sets: bool,
    /// What the call's pointer points to.
    pub value: Option<Type>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ioctl {
    /// The macro's name.
    pub name: String,
    pub number: u32,
    /// If a field of the argument says what the command does, each of its values has an entry.
    pub variant: Option<u64>,
    /// The third argument itself, so mostly a [`Type::Pointer`]. `None` if nothing is known.
    pub argument: Option<Type>,
    /// The resource that the call returns, as in [`Type::Resource`].
    pub returns: Option<String>,
}

/// Arguments that `socket` accepts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Socket {
    pub family: u16,
    pub kind: u16,
    /// Empty if it takes any.
    pub protocols: Vec<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileSystem {
    pub needs_device: bool,
    pub parameters: Vec<Parameter>,
}

/// A mount option.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub value: ParameterValue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ParameterValue {
    None,
    Number,
    /// One of these words, or any text if there are none.
    Text(Vec<String>),
    Path,
    Descriptor,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub device: Option<Device>,
    pub readable: bool,
    pub writable: bool,
    /// The start of what a settings file held.
    pub content: String,
    /// The functions that an `ioctl` on it ran, to match with [`Driver::handlers`].
    pub ioctl_functions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub block: bool,
    pub major: u32,
    pub minor: u32,
    /// The driver has registered the number and made no node, so a program has to.
    pub lacks_node: bool,
}
