//! Reading the script.

use env_protocol::place::SCRIPT;
use env_protocol::script::{Contents, Extent, File, Item, Note, Object, Span};
use env_protocol::{Head, PieceHead, Role};
use zerocopy::{FromBytes, IntoBytes};

/// One of the script's events.
#[derive(Clone, Copy)]
pub struct Event {
    pub index: u32,
    pub note: &'static Note,
}

pub struct Piece {
    pub role: Role,
    pub address: u64,
    pub bytes: &'static [u8],
}

pub fn contents() -> &'static Contents {
    // SAFETY: a base replay maps its script before it reads anything, and these come first.
    unsafe { &*(SCRIPT as *const Contents) }
}

pub fn table<T: FromBytes>(span: Span) -> &'static [T] {
    let count = span.length as usize / size_of::<T>();
    // SAFETY: spans come from the host, which aligns each table and seals the script.
    unsafe { core::slice::from_raw_parts((SCRIPT + span.start) as *const T, count) }
}

pub fn bytes(span: Span) -> &'static [u8] {
    table(span)
}

fn value<T: FromBytes>(at: u64) -> T {
    // SAFETY: callers pass a place in the script at which the host wrote a `T`.
    unsafe { ((SCRIPT + at) as *const T).read_unaligned() }
}

pub fn object(number: u32) -> Option<&'static Object> {
    table(contents().objects).get(number as usize)
}

pub fn items() -> &'static [Item] {
    table(contents().items)
}

pub fn file(number: u32) -> Option<&'static File> {
    table(contents().files).get(number as usize)
}

pub fn extents(file: &File) -> &'static [Extent] {
    table(file.extents)
}

pub fn events() -> u32 {
    table::<Note>(contents().notes).len() as u32
}

pub fn event(index: u32) -> Option<Event> {
    let note = table(contents().notes).get(index as usize)?;
    Some(Event { index, note })
}

/// The listed events with this key: those before event `from`, and the others.
fn split(key: u64, from: u32) -> [&'static [[u64; 2]]; 2] {
    let keys = table::<[u64; 2]>(contents().keys);
    let place = keys.partition_point(|[other, index]| (*other, *index) < (key, from.into()));
    let (before, after) = keys.split_at(place);
    [before, after]
}

pub fn later(key: u64, from: u32) -> impl Iterator<Item = Event> {
    let entries = split(key, from)[1].iter();
    entries.map_while(move |[other, index]| event(*index as u32).filter(|_| *other == key))
}

/// The next event with this key, or else the last.
pub fn nearest(key: u64, from: u32) -> Option<Event> {
    let [before, after] = split(key, from);
    let mut entries = after.first().into_iter().chain(before.last());
    event(entries.find(|[other, _]| *other == key)?[1] as u32)
}

impl Event {
    pub fn head(&self) -> Head {
        value(self.note.at)
    }

    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        let mut at = self.note.at + size_of::<Head>() as u64;
        core::iter::from_fn(move || {
            let head: PieceHead = value(at);
            let role = Role::from_number(head.role)?;
            let (start, length) = (at + size_of::<PieceHead>() as u64, head.length.into());
            at = start + length;
            Some(Piece {
                role,
                address: head.address,
                bytes: bytes(Span { start, length }),
            })
        })
    }
}

impl Piece {
    /// Its first bytes, followed by zeros if there are too few.
    pub fn value<T: FromBytes + IntoBytes>(&self) -> T {
        let mut value = T::new_zeroed();
        let length = self.bytes.len().min(size_of::<T>());
        value.as_mut_bytes()[..length].copy_from_slice(&self.bytes[..length]);
        value
    }
}
