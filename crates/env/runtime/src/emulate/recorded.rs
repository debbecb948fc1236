//! Calls that are answered as the recording answered the same question.

use calltable::Arg;
use linux_raw_sys::errno::{EAGAIN, ECHILD};
use linux_raw_sys::general::*;
use tape::Role;
use tape::script::Medium;

use super::buffers::Buffers;
use super::call::{Answer, Call, Halt, fail, fetch, give};
use super::descriptors::{self, FIONBIO};
use super::{buffers, clock, defaults, file, input, progress};
use crate::memory;
use crate::spine::script::{self, Event};

const FIONREAD: u32 = 0x541b;
/// Where `stat` holds a file's size.
const STAT_SIZE: u64 = 48;

/// Writes what the kernel wrote in an event, to where this call's arguments point.
pub fn repeat(call: &Call, event: Event) -> Answer {
    let head = event.head();
    let kinds = calltable::lookup(call.number).map_or(&[][..], |known| known.args());
    let is_number = |kind: &Arg| {
        matches!(
            kind,
            Arg::Int | Arg::Long | Arg::Flags | Arg::Fd | Arg::DirFd
        )
    };
    let written = |role| matches!(role, Role::Written | Role::ReceivedAddress);
    for piece in event.pieces().filter(|piece| written(piece.role)) {
        let mut places = kinds.iter().zip(head.args);
        let arg = places.position(|(kind, then)| then == piece.address && !is_number(kind));
        let (address, room) = match arg.map(|at| (at, kinds[at])) {
            Some((at, Arg::OutAddress | Arg::OutSized)) if call.args[at] != 0 => {
                (call.args[at], fetch::<u32>(call.args[at + 1])? as usize)
            }
            Some((at, _)) => (call.args[at], usize::MAX),
            // It lies behind a pointer that the program gave in memory.
            None if head.args[..kinds.len()] == call.args[..kinds.len()] => {
                (piece.address, usize::MAX)
            }
            None => continue,
        };
        if address != 0 {
            buffers::put(address, &piece.bytes[..piece.bytes.len().min(room)])?;
        }
    }
    Ok(head.result)
}

pub fn answer(call: &mut Call, known: &calltable::Call) -> Answer {
    let [first, second, third, ..] = call.args;
    match (call.number, second as u32) {
        (__NR_lseek, _) => return file::seek(call),
        (__NR_getdents | __NR_getdents64, _) => return list(call),
        (__NR_ioctl, FIONREAD)
            if !(call.step.is_some() && descriptors::get(first).is_ok_and(input::is_unedited)) =>
        {
            let available = input::available(descriptors::get(first)?).min(i32::MAX as u64);
            return give(third, &(available as u32)).map(|()| 0);
        }
        _ if call.step.is_some() => {}
        (__NR_ioctl, FIONBIO) | (__NR_fcntl, F_SETFL) => return descriptors::get(first).map(|_| 0),
        (__NR_fcntl, F_GETFL) => return Ok(descriptors::get(first)?.flags.get().into()),
        (__NR_getrandom, _) => return clock::fill_randomly(Buffers::one(first, second)),
        (__NR_pause | __NR_rt_sigsuspend, _) => return Err(Halt::Wait(None)),
        (__NR_wait4 | __NR_waitid | __NR_rt_sigtimedwait, _) => return once(call),
        _ if known.args().first() == Some(&Arg::Fd) => descriptors::get(first).map(drop)?,
        _ => {}
    }
    let result = match call.precedent() {
        Some(event) => repeat(call, event)?,
        None => defaults::answer(call, known)?,
    };
    if let Some(status) = defaults::status_of_descriptor(call).filter(|_| result == 0) {
        correct_size(first, status)?;
    }
    Ok(result)
}

/// A program that reads as much as it is told that a file holds must get all of its edits.
fn correct_size(descriptor: u64, status: u64) -> Result<(), Halt> {
    let open = descriptors::get(descriptor)?;
    if open.medium() != Medium::File {
        return Ok(());
    }
    let recorded = memory::read::<u64>(status + STAT_SIZE).unwrap_or(0);
    let mut size = recorded.saturating_add_signed(file::growth(open));
    if !progress::is_faithful() {
        size = size.max(file::written_size(open));
    }
    give(status + STAT_SIZE, &size)
}

/// Each part of a folder's listing comes once, and then its end.
fn list(call: &mut Call) -> Answer {
    let open = descriptors::get(call.args[0])?;
    match (call.step).or_else(|| script::later(call.key, open.listed.get()).next()) {
        Some(event) => {
            open.listed.set(event.index + 1);
            repeat(call, event)
        }
        None => Ok(0),
    }
}

/// A child's end, or a signal, is told only once.
fn once(call: &mut Call) -> Answer {
    match script::later(call.key, progress::cursor()).next() {
        Some(event) => {
            progress::pass(event.index);
            repeat(call, event)
        }
        None if call.number == __NR_rt_sigtimedwait => {
            let timeout = clock::duration(call.args[2], 1)?;
            call.wait(timeout, -i64::from(EAGAIN))
        }
        None => fail(ECHILD),
    }
}
