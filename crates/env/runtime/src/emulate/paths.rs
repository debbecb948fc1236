//! What a path leads to, where the recording has no answer to the very call that names it.
//!
//! The mutant's own changes come first, and then what the recording shows. That any other path is
//! missing is a guess, which the host checks before it believes in a fault.

use core::cell::Cell;

use calltable::{Arg, Key};
use env_protocol::control_block::Guess;
use env_protocol::script::{KnownPath, NO_OBJECT};
use env_protocol::{Head, Lack};
use linux_raw_sys::errno::{EEXIST, ENOENT, ERANGE};
use linux_raw_sys::general::*;
use zerocopy_derive::FromZeros;

use super::call::{Answer, Call, fail, key_of};
use super::descriptors::{self, Open};
use super::{adapt, buffers, progress, writes};
use crate::base_replay::{control_block, script};
use crate::state::Global;
use crate::table::table;
use crate::{memory, probes, sys};

const MOST_CHANGES: usize = 1024;

/// It starts at the root, unless the recording does not tell the working folder.
#[derive(Clone, Copy, FromZeros)]
struct Path {
    length: usize,
    bytes: [u8; PATH_MAX as usize],
}

#[derive(Clone, Copy, PartialEq, FromZeros)]
#[repr(u8)]
pub enum Found {
    Unknown = 0,
    Folder,
    /// The key of its content, and its recorded object.
    File(u64, u32),
    /// The mutant has removed it.
    Gone,
    /// The mutant has put something there that is not followed, such as a link.
    Unfollowed,
}

#[derive(Clone, Copy, FromZeros)]
struct Change {
    path: u64,
    to: Found,
    /// Whether the recorded program made it too.
    in_step: bool,
}

// The working folder, and then by their numbers the open folders that the recording lacks.
table!(FOLDERS: Cell<Path> = RESTORED[5]);
static CHANGES: Global<[Cell<Change>; MOST_CHANGES]> = Global::zeroed();
#[unsafe(link_section = ".restored")]
static COUNT: Global<Cell<usize>> = Global::zeroed();
/// Whether the program has caught a fault of its own, which it may now be describing.
#[unsafe(link_section = ".restored")]
pub static HAS_FAULTED: Global<Cell<bool>> = Global::zeroed();

impl Path {
    fn new(bytes: &[u8]) -> Self {
        let mut path: Self = zerocopy::FromZeros::new_zeroed();
        path.push(bytes);
        path
    }

    fn text(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        let end = self.length + bytes.len();
        self.bytes.get_mut(self.length..end)?.copy_from_slice(bytes);
        self.length = end;
        Some(())
    }

    fn of_folder(descriptor: u64) -> Option<Self> {
        if descriptor as i32 == AT_FDCWD {
            return Some(FOLDERS.items()[0].get());
        }
        Self::of_open(descriptors::get(descriptor).ok()?)
    }

    fn of_open(open: &Open) -> Option<Self> {
        match open.recorded() {
            Some(object) => Some(Self::new(script::bytes(object.path))),
            None if open.is_folder.get() => {
                FOLDERS.items().get(open.number() as usize).map(Cell::get)
            }
            None => None,
        }
        .filter(|path| path.length > 0)
    }

    /// The first or the second path that a call names. `None` if it is empty or cannot be read.
    fn of_call(number: u32, args: &[u64; 6], which: usize) -> Option<Self> {
        let kinds = calltable::args_of(number);
        let at = (0..kinds.len())
            .filter(|at| kinds[*at] == Arg::Path)
            .nth(which)?;
        let mut path = match memory::read::<u8>(args[at])? {
            0 => return None,
            b'/' => Self::new(b""),
            _ if at > 0 && kinds[at - 1] == Arg::DirFd => Self::of_folder(args[at - 1])?,
            _ => FOLDERS.items()[0].get(),
        };
        if path.length > 0 {
            path.push(b"/")?;
        }
        let (mut address, mut chunk) = (args[at], [0u8; 64]);
        loop {
            // An aligned chunk never reaches into the next page, which may be unmapped.
            let part = &mut chunk[(address % 64) as usize..];
            memory::read_into(address, part).then_some(())?;
            match part.iter().position(|byte| *byte == 0) {
                Some(end) => return path.push(&part[..end]).map(|()| path),
                None => path.push(part)?,
            }
            address += part.len() as u64;
        }
    }

    /// Without `.` and `..`, which is taken by the letter.
    fn plain(&self) -> Self {
        let mut plain = Self::new(b"");
        for part in self.text().split(|byte| *byte == b'/') {
            match part {
                b"" | b"." => {}
                b".." => {
                    plain.length = plain.text().iter().rposition(|it| *it == b'/').unwrap_or(0)
                }
                _ => _ = plain.push(b"/").and_then(|()| plain.push(part)),
            }
        }
        plain.bytes[0] = b'/';
        plain.length = plain.length.max(1);
        plain
    }

    /// The latest change to it, or to a folder above it that takes it along.
    fn change(&self) -> Option<Change> {
        let key = Key::of_path(self.text()).0;
        let mut changes = CHANGES[..COUNT.get()].iter().rev().map(Cell::get);
        changes.find(|change| {
            change.path == key
                || matches!(change.to, Found::Gone | Found::Unfollowed)
                    && Key::along(self.text()).any(|above| above.0 == change.path)
        })
    }

    fn find(&self) -> Found {
        if let Some(change) = self.change() {
            return change.to;
        }
        let known = script::table::<KnownPath>(script::contents().paths);
        match known.binary_search_by_key(&Key::of_path(self.text()).0, |it| it.path) {
            Ok(at) if known[at].open == 0 => Found::Folder,
            Ok(at) if !self.text().ends_with(b"/") => opened_by(known[at].open),
            _ => Found::Unknown,
        }
    }

    fn note(&self, guess: Guess) {
        if adapt::is_on() {
            return adapt::lacks(Lack::Path, self.text());
        }
        // What a report of a failure looks for cannot be the failure's cause.
        if !probes::is_reporting() && !HAS_FAULTED.get() {
            control_block::keep_guess(guess, self.text());
        }
    }
}

/// The file that the recorded program or the mutant has opened by a call with this key.
fn opened_by(key: u64) -> Found {
    match script::nearest(key, progress::cursor()) {
        Some(event) if event.head().result >= 0 => Found::File(key, event.note.made),
        _ if writes::to(key).next().is_some() => Found::File(key, NO_OBJECT),
        _ => Found::Unknown,
    }
}

/// What the first path of a call leads to.
pub fn find(call: &Call) -> Found {
    let found = Path::of_call(call.number, &call.args, 0).map_or(Found::Unknown, |it| it.find());
    match calltable::lookup(call.number).and_then(|known| known.path_arg()) {
        Some(at) if found == Found::Unknown => {
            let folder = at
                .checked_sub(1)
                .map_or(AT_FDCWD as u64, |at| call.args[at]);
            opened_by(key_of(__NR_openat, &[folder, call.args[at], 0, 0, 0, 0]))
        }
        _ => found,
    }
}

/// Shows the first path of a call, from the root if the working folder is known.
pub fn with_whole<T>(call: &Call, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
    Path::of_call(call.number, &call.args, 0).map(|path| look(path.text()))
}

/// Fails a call whose path leads to no file and no folder.
pub fn missing(call: &Call) -> Answer {
    if let Some(path) = Path::of_call(call.number, &call.args, 0) {
        match path.find() {
            Found::Gone => {}
            // A sanitizer looks at `/proc` and for its symboliser before its first report.
            _ if probes::is_in_sanitizer(call.address) => {}
            Found::Unfollowed => path.note(Guess::Unfollowed),
            _ => path.note(Guess::Missing),
        }
    }
    fail(ENOENT)
}

/// The mutant is told that a folder holds nothing.
pub fn listed_as_empty(open: &Open) {
    if let Some(path) = Path::of_open(open) {
        let is_made = path.change().is_some();
        path.note(match is_made && COUNT.get() > 1 {
            true => Guess::Unfollowed,
            false => Guess::Missing,
        });
    }
}

/// Whether the mutant has changed a call's path, so that the recorded answers no longer hold.
pub fn is_changed(call: &Call) -> bool {
    let change = || Path::of_call(call.number, &call.args, 0)?.change();
    COUNT.get() > 0
        && change()
            .is_some_and(|it| !it.in_step || (call.step.is_none() && it.to != Found::Unfollowed))
}

/// The same for all calls that name one path.
pub fn key(call: &Call) -> u64 {
    Path::of_call(call.number, &call.args, 0).map_or(call.key, |path| Key::of_path(path.text()).0)
}

/// A key for the content of a new file, whose path another may have had.
pub fn fresh_key(call: &Call) -> u64 {
    Key(call.key).with(COUNT.get() as u64).0
}

/// Answers a call that makes, removes or moves something.
pub fn change(call: &Call) -> Answer {
    match (call.number, find(call)) {
        (__NR_mkdir | __NR_mkdirat, Found::Folder | Found::File(..)) => fail(EEXIST),
        (__NR_mkdir | __NR_mkdirat, _) => Ok(0),
        (_, Found::Gone) => fail(ENOENT),
        _ => Ok(0),
    }
}

pub fn working_folder(address: u64, room: u64) -> Answer {
    let mut folder = FOLDERS.items()[0].get().plain();
    match folder.push(b"\0") {
        Some(()) if folder.length as u64 <= room => {
            buffers::put(address, folder.text()).map(|()| folder.length as i64)
        }
        _ => fail(ERANGE),
    }
}

pub fn begin() {
    FOLDERS.items()[0].set(Path::new(script::bytes(script::contents().folder)));
}

/// Takes the effect of a call that has succeeded, whoever has answered it.
pub fn follow(head: &Head) {
    let folder = match head.number {
        __NR_chdir => Path::of_call(head.number, &head.args, 0),
        __NR_fchdir => Path::of_folder(head.args[0]),
        _ => return,
    };
    let known = folder.filter(|it| it.text().starts_with(b"/"));
    FOLDERS.items()[0].set(known.map_or(Path::new(b""), |it| it.plain()));
}

/// Remembers what a mutant's call has done to its paths.
pub fn remember(call: &Call, result: i64) {
    if sys::failed(result) {
        return;
    }
    let path = |which| Path::of_call(call.number, &call.args, which);
    let set = |which, to| {
        let Some(path) = path(which) else { return };
        let (key, in_step) = (Key::of_path(path.text()).0, call.step.is_some());
        match CHANGES.get(COUNT.get()) {
            Some(place) => {
                place.set(Change {
                    path: key,
                    to,
                    in_step,
                });
                COUNT.update(|count| count + 1);
            }
            None if in_step => {}
            None => path.note(Guess::Unfollowed),
        }
    };
    let moved = || match find(call) {
        file @ Found::File(..) => file,
        _ => Found::Unfollowed,
    };
    match call.number {
        __NR_mkdir | __NR_mkdirat => set(0, Found::Folder),
        __NR_unlink | __NR_unlinkat | __NR_rmdir => set(0, Found::Gone),
        __NR_symlink | __NR_symlinkat | __NR_mknod | __NR_mknodat => set(0, Found::Unfollowed),
        __NR_link | __NR_linkat => set(1, moved()),
        __NR_renameat2 if call.args[4] as u32 & RENAME_EXCHANGE != 0 => {
            (0..2).for_each(|which| set(which, Found::Unfollowed));
        }
        __NR_rename | __NR_renameat | __NR_renameat2 => {
            let to = moved();
            set(0, Found::Gone);
            set(1, to);
        }
        __NR_open | __NR_openat | __NR_openat2 | __NR_creat => {
            let Ok(open) = descriptors::get(result as u64) else {
                return;
            };
            match call.found {
                Found::File(key, NO_OBJECT) => open.file.set(key),
                Found::Folder => {
                    open.is_folder.set(true);
                    open.file.set(key(call));
                    if let Some((place, path)) =
                        FOLDERS.items().get(open.number() as usize).zip(path(0))
                    {
                        place.set(path);
                    }
                }
                _ => {}
            }
            if descriptors::flags_of(call.number, &call.args) & O_CREAT != 0 {
                set(0, Found::File(open.file.get(), call.made));
            }
        }
        _ => {}
    }
}
