//! Calls that are answered as the recording answered the same question.

use calltable::Arg;
use env_protocol::Role;
use env_protocol::script::Medium;
use linux_raw_sys::errno::{EAGAIN, ECHILD, EINVAL};
use linux_raw_sys::general::*;

use super::buffers::Buffers;
use super::call::{Answer, Call, Halt, fail, fetch, give};
use super::content::Content;
use super::descriptors::{self, FIONBIO};
use super::paths::{self, Found};
use super::status::Question;
use super::{adapt, buffers, changing, clock, defaults, file, input, progress};
use crate::base_replay::script::{self, Event};

const FIONREAD: u32 = 0x541b;

/// Writes what the kernel wrote in an event, to where this call's arguments point.
pub fn repeat(call: &Call, event: Event) -> Answer {
    let head = event.head();
    let kinds = calltable::args_of(call.number);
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
            // Another build has other things at the recorded address.
            None if adapt::is_on() => continue,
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
        (__NR_ioctl, FIONREAD) => {
            let open = descriptors::get(first)?;
            let is_unchanged = match open.medium() {
                Medium::File if !changing::changes(open) => Content::of(open).is_as_recorded(),
                _ => input::is_unedited(open),
            };
            if call.step.is_none() || !is_unchanged {
                let available = input::available(call, open)?.min(i32::MAX as u64);
                return give(third, &(available as u32)).map(|()| 0);
            }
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
    let result = match (call.precedent(), Question::of(call)) {
        (Some(event), Some(question)) if event.head().result == 0 => {
            repeat(call, event)?;
            return question.correct(call, event).map(|()| 0);
        }
        (Some(event), _) => repeat(call, event)?,
        (None, Some(question)) => question.answer_afresh(call)?,
        (None, None) => defaults::answer(call, known)?,
    };
    if result == 0 {
        resize(call)?;
    }
    Ok(result)
}

/// Takes the effect of a call that has set a file's size.
fn resize(call: &Call) -> Result<(), Halt> {
    let [first, second, third, fourth, ..] = call.args;
    match call.number {
        __NR_ftruncate | __NR_truncate if (second as i64) < 0 => return fail(EINVAL),
        __NR_ftruncate => Content::of(descriptors::get(first)?).truncate(second),
        __NR_fallocate if second as u32 == 0 => {
            Content::of(descriptors::get(first)?).extend_to(third.saturating_add(fourth));
        }
        __NR_truncate => {
            if let Found::File(key, object) = paths::find(call) {
                Content::of_object(object, key).truncate(second);
            }
        }
        _ => {}
    }
    Ok(())
}

/// Each part of a folder's listing comes once, and then its end.
fn list(call: &mut Call) -> Answer {
    let open = descriptors::get(call.args[0])?;
    match (call.step).or_else(|| script::later(call.key, open.listed.get()).next()) {
        Some(event) => {
            open.listed.set(event.index + 1);
            repeat(call, event)
        }
        None => {
            if open.listed.get() == 0 {
                paths::listed_as_empty(open);
            }
            Ok(0)
        }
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
