//! How the host has the agent look over a guest, and the records that come back.
//!
//! The agent adds each record to shared pages as it goes, so that a kernel which crashes half-way
//! costs only the rest. A record is a tag, a length of four bytes, and that many bytes. Numbers
//! are little-endian.

use crate::mailbox::PAGE_WORDS;

/// The agent makes a survey if the initramfs has this file. Each line is a folder to leave out.
pub const ORDER_FILE: &str = "/trapline-survey";
/// Console: followed by the page frame of the index, in decimal.
pub const INDEX_LINE: &str = "trapline: survey at frame ";

/// The index is one page: the number of bytes so far, then the frame of each page of records.
pub const PAGES: usize = PAGE_WORDS - 1;

/// A message in which the generic netlink controller describes a family.
pub const FAMILY: u8 = b'N';
/// One in which it describes a part of a family's policies.
pub const POLICY: u8 = b'P';
/// The text of /proc/filesystems.
pub const FILE_SYSTEMS: u8 = b'Y';
/// The text of /proc/devices.
pub const DEVICES: u8 = b'D';
/// The mode in four bytes, the major and the minor number in four each, and the path.
pub const FILE: u8 = b'F';
/// The family, the type and the protocol, in two bytes each.
pub const SOCKET: u8 = b'S';
/// The path, a zero, and the start of what the file holds.
pub const CONTENT: u8 = b'C';
/// Empty. The survey is whole.
pub const END: u8 = b'E';

/// In a [`SOCKET`] record, for a kind of socket that ignores its protocol.
pub const ANY_PROTOCOL: u16 = u16::MAX;

pub const CONFIGFS: &str = "/sys/kernel/config";
/// The folder that the survey makes wherever configfs lets it, to see an item's attributes.
pub const CONFIG_ITEM: &str = "item0";
