//! The program's descriptors, and the open files that they refer to.

use core::cell::Cell;

use calltable::{Arg, Descriptors};
use env_protocol::Head;
use env_protocol::script::{MAX_DESCRIPTORS, Medium, NO_OBJECT, Object};
use linux_raw_sys::errno::{EBADF, EMFILE};
use linux_raw_sys::general::*;
use zerocopy_derive::FromZeros;

use super::call::{Halt, key_of};
use super::epoll;
use super::pipes::{self, Pair};
use super::queue::Queue;
use crate::base_replay::script;
use crate::state::Global;
use crate::table::table;
use crate::{memory, sys};

pub const LIMIT: u64 = MAX_DESCRIPTORS as u64;
pub const FIONBIO: u32 = 0x5421;
/// The flags that `F_SETFL` changes.
const CHANGEABLE: u32 = O_NONBLOCK | O_APPEND;

/// What the kernel calls an open file.
#[derive(FromZeros)]
pub struct Open {
    /// How many descriptors refer to it.
    copies: Cell<u32>,
    /// [`NO_OBJECT`] if the recording has nothing like it.
    pub object: Cell<u32>,
    medium: Cell<u32>,
    pub flags: Cell<u32>,
    pub file: Cell<u64>,
    pub position: Cell<u64>,
    pub input: Queue,
    pub output: Queue,
    /// The event from which the next listing of a folder is looked for.
    pub listed: Cell<u32>,
    /// Whether a read has met its end.
    pub ended: Cell<bool>,
    /// Whether it is a folder that the recorded program never opened.
    pub is_folder: Cell<bool>,
    pub pair: Cell<Pair>,
}

table!(DESCRIPTORS: Cell<u32> = RESTORED[1]);
table!(OPENS: Open = RESTORED[2]);
table!(OPENED: Cell<bool> = RESTORED[3]);
/// No descriptor from this one on has ever been open.
#[unsafe(link_section = ".restored")]
static HIGHEST: Global<Cell<u64>> = Global::zeroed();

impl Open {
    pub fn medium(&self) -> Medium {
        Medium::from_number(self.medium.get()).unwrap_or(Medium::Stream)
    }

    pub fn recorded(&self) -> Option<&'static Object> {
        script::object(self.object.get())
    }

    pub fn blocks(&self) -> bool {
        self.flags.get() & O_NONBLOCK == 0
    }

    /// The same for all descriptors that refer to it, and never zero.
    pub fn number(&self) -> u32 {
        let offset = &raw const *self as usize - OPENS.items().as_ptr() as usize;
        (offset / size_of::<Self>()) as u32 + 1
    }
}

fn slot(descriptor: u64) -> Option<&'static Cell<u32>> {
    DESCRIPTORS.items()[..LIMIT as usize].get(descriptor as u32 as usize)
}

/// The open file with this [`Open::number`].
pub fn numbered(number: u32) -> Option<&'static Open> {
    OPENS.items().get((number as usize).wrapping_sub(1))
}

pub fn get(descriptor: u64) -> Result<&'static Open, Halt> {
    slot(descriptor)
        .and_then(|slot| numbered(slot.get()))
        .ok_or(Halt::Error(EBADF))
}

pub fn is_free(descriptor: u64) -> bool {
    slot(descriptor).is_some_and(|slot| slot.get() == 0)
}

pub fn lowest_free(from: u64) -> Result<u64, Halt> {
    (from..LIMIT)
        .find(|descriptor| is_free(*descriptor))
        .ok_or(Halt::Error(EMFILE))
}

pub fn was_opened(object: u32) -> bool {
    OPENED.items().get(object as usize).is_some_and(Cell::get)
}

fn close(descriptor: u64) {
    if let (Ok(open), Some(slot)) = (get(descriptor), slot(descriptor)) {
        slot.set(0);
        open.copies.update(|copies| copies - 1);
        if open.copies.get() == 0 {
            epoll::forget(open);
            pipes::forget(open);
        }
    }
}

fn refer(descriptor: u64, open: &Open) {
    if let Some(slot) = slot(descriptor) {
        open.copies.update(|copies| copies + 1);
        close(descriptor);
        slot.set(open.number());
        HIGHEST.update(|highest| highest.max(descriptor + 1));
    }
}

/// `medium` and `file` are for an object that the recording does not have.
fn open(descriptor: u64, object: u32, flags: u32, medium: Medium, file: u64) {
    let Some(open) = OPENS.items().iter().find(|open| open.copies.get() == 0) else {
        return;
    };
    let recorded = script::object(object).copied().unwrap_or(Object {
        medium: medium as u32,
        file,
        ..Object::default()
    });
    if let Some(opened) = OPENED.items().get(object as usize) {
        opened.set(true);
    }
    open.object.set(object);
    open.medium.set(recorded.medium);
    open.flags.set(flags);
    open.file.set(recorded.file);
    open.position.set(recorded.position);
    open.input.reset(recorded.inputs);
    open.output.reset(recorded.outputs);
    open.listed.set(0);
    open.ended.set(false);
    open.is_folder.set(false);
    open.pair.set(Pair::default());
    refer(descriptor, open);
}

pub fn inherit() {
    for [descriptor, object] in script::table::<[u32; 2]>(script::contents().inherited) {
        open((*descriptor).into(), *object, O_RDWR, Medium::Stream, 0);
    }
}

/// Opens the descriptors that a control message passes. Their objects count up from `object`.
pub fn adopt(control: &[u8], mut object: u32) {
    calltable::passed_descriptors(control, &mut |descriptor| {
        open(descriptor as u64, object, O_RDWR, Medium::Stream, 0);
        object += 1;
    });
}

/// The first argument of a call that holds flags.
pub fn flags_of(number: u32, args: &[u64; 6]) -> u32 {
    let kinds = calltable::args_of(number);
    let found = kinds.iter().position(|kind| *kind == Arg::Flags);
    match number {
        __NR_creat => O_CREAT | O_WRONLY | O_TRUNC,
        __NR_openat2 => memory::read(args[2]).unwrap_or(0),
        _ => found.map_or(0, |at| args[at] as u32),
    }
}

/// The start of the path that a call names, which is enough to tell a device.
pub fn with_path<T>(number: u32, args: &[u64; 6], look: impl FnOnce(Option<&[u8]>) -> T) -> T {
    let Some(at) = calltable::lookup(number).and_then(|call| call.path_arg()) else {
        return look(None);
    };
    let (mut start, mut length) = ([0u8; 16], 0);
    while length < start.len()
        && let Some(byte @ 1..) = memory::read(args[at].wrapping_add(length as u64))
    {
        (start[length], length) = (byte, length + 1);
    }
    look(Some(&start[..length]))
}

pub fn medium_of(number: u32, args: &[u64; 6]) -> Medium {
    let name = calltable::lookup(number).map_or("", |call| call.name());
    with_path(number, args, |path| Medium::opened_by(name, args, path))
}

/// Where a call leaves the two descriptors that it opens.
pub fn pair_at(number: u32, args: &[u64; 6]) -> u64 {
    args[if number == __NR_socketpair { 3 } else { 0 }]
}

/// Takes a call's effect. `made` is the object that it opens.
pub fn follow(head: &Head, made: u32) {
    let (number, args, result) = (head.number, &head.args, head.result as u64);
    let opened = |descriptor: u64, object: u32| {
        let has_path = calltable::lookup(number).is_some_and(|call| call.path_arg().is_some());
        let flags = match flags_of(number, args) {
            flags if has_path => flags & (CHANGEABLE | O_ACCMODE),
            flags => flags & O_NONBLOCK | O_RDWR,
        };
        let (medium, file) = match object {
            NO_OBJECT => (medium_of(number, args), key_of(number, args)),
            _ => (Medium::Stream, 0),
        };
        open(descriptor, object, flags, medium, file);
    };
    match calltable::descriptors(number, args) {
        Descriptors::Closes => close(args[0]),
        _ if sys::failed(head.result) => {}
        Descriptors::Opens | Descriptors::Accepts => opened(result, made),
        Descriptors::OpensPair => {
            let pair = memory::read::<[u32; 2]>(pair_at(number, args));
            for (descriptor, end) in pair.into_iter().flatten().zip(0..) {
                opened(descriptor.into(), made.saturating_add(end));
            }
            if let Some([Ok(one), Ok(other)]) = pair.map(|ends| ends.map(|end| get(end.into()))) {
                pipes::join(one, other);
            }
        }
        Descriptors::Duplicates => get(args[0])
            .into_iter()
            .for_each(|open| refer(result, open)),
        Descriptors::ClosesRange => {
            let [first, last] = [args[0], args[1]].map(|end| u64::from(end as u32));
            (first..HIGHEST.get().min(last + 1)).for_each(close);
        }
        Descriptors::None if matches!(number, __NR_fcntl | __NR_ioctl | __NR_lseek) => {
            get(args[0]).into_iter().for_each(|open| change(open, head));
        }
        Descriptors::None => {}
    }
}

fn change(open: &Open, head: &Head) {
    let set = |which: u32, to: u32| open.flags.update(|flags| flags & !which | to & which);
    match (head.number, head.args[1] as u32) {
        (__NR_fcntl, F_SETFL) => set(CHANGEABLE, head.args[2] as u32),
        (__NR_ioctl, FIONBIO) => match memory::read::<u32>(head.args[2]) {
            Some(0) | None => set(O_NONBLOCK, 0),
            Some(_) => set(O_NONBLOCK, O_NONBLOCK),
        },
        (__NR_lseek, _) => {
            open.position.set(head.result as u64);
            if head.result == 0 {
                open.listed.set(0);
            }
        }
        _ => {}
    }
}
