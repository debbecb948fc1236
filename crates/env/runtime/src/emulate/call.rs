//! One of a mutant's calls, and which part of the model answers it.

use calltable::{Class, Descriptors, Key};
use env_protocol::script::NO_OBJECT;
use env_protocol::{Head, Kind};
use linux_raw_sys::errno::{EFAULT, ENOSYS};
use linux_raw_sys::general::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::paths::Found;
use super::{
    End, buffers, clock, descriptors, epoll, input, maps, opening, output, paths, progress, raise,
    recorded, tasks, waiting,
};
use crate::base_replay::script::{self, Event};
use crate::context::Context;
use crate::state::Thread;
use crate::{memory, record, signals, sys};

const MAX_PATH: u64 = 4096;

/// Why a call has no result, or none but an error.
pub enum Halt {
    Error(u32),
    /// It waits for something, for at most so many nanoseconds. It is tried again later.
    Wait(Option<u64>),
    /// It waits for nothing but time.
    Sleep(u64),
    /// Its thread has exited.
    Gone,
    End(End),
}

impl From<End> for Halt {
    fn from(end: End) -> Self {
        Self::End(end)
    }
}

pub type Answer = Result<i64, Halt>;

pub fn fail<T>(error: u32) -> Result<T, Halt> {
    Err(Halt::Error(error))
}

/// Reads an argument from the program's memory.
pub fn fetch<T: FromBytes + IntoBytes>(address: u64) -> Result<T, Halt> {
    memory::read(address).ok_or(Halt::Error(EFAULT))
}

/// Writes a result to the program's memory, unless it has passed null.
pub fn give<T: IntoBytes + Immutable>(address: u64, value: &T) -> Result<(), Halt> {
    match address {
        0 => Ok(()),
        _ => buffers::put(address, value.as_bytes()),
    }
}

pub struct Call {
    pub thread: &'static Thread,
    pub number: u32,
    pub args: [u64; 6],
    pub key: u64,
    /// Where in the program it is made.
    pub address: u64,
    /// The expected event, if this call repeats it. Whoever answers it otherwise clears this.
    pub step: Option<Event>,
    /// Whether its wait has timed out.
    pub expired: bool,
    /// The object that it has opened, and the thread that it has started.
    pub made: u32,
    pub child: u32,
    /// Those that its event would have.
    pub flags: u32,
    /// What it has opened, if no recorded call tells that.
    pub found: Found,
    /// Whether the mutant has changed its path, so that no recorded answer holds.
    pub is_changed: bool,
}

fn text_key(address: u64) -> Key {
    let (mut key, mut at, mut chunk) = (Key::EMPTY, address, [0u8; 64]);
    while at.wrapping_sub(address) < MAX_PATH {
        // An aligned chunk never reaches into the next page, which may be unmapped.
        let part = &mut chunk[(at % 64) as usize..];
        if address == 0 || !memory::read_into(at, part) {
            return Key::EMPTY;
        }
        for byte in &*part {
            match byte {
                0 => return key,
                _ => key = key.with((*byte).into()),
            }
        }
        at += part.len() as u64;
    }
    Key::EMPTY
}

pub fn key_of(number: u32, args: &[u64; 6]) -> u64 {
    let object = |descriptor: u32| Some(descriptors::get(descriptor.into()).ok()?.object.get());
    Key::of_call(number, args, object, text_key).0
}

impl Call {
    pub fn new(thread: &'static Thread, context: &Context, expired: bool) -> Self {
        let (number, args) = context.call();
        let key = key_of(number, &args);
        let repeats = |event: &Event| {
            event.note.key == key && {
                let head = event.head();
                head.is(Kind::Call) && head.thread == thread.number()
            }
        };
        Self {
            thread,
            number,
            args,
            key,
            address: context.registers.rip,
            step: progress::expected().filter(repeats),
            expired,
            made: NO_OBJECT,
            child: 0,
            flags: 0,
            found: Found::Unknown,
            is_changed: false,
        }
    }

    pub fn head(&self, result: i64) -> Head {
        Head {
            number: self.number,
            args: self.args,
            result,
            child: self.child.into(),
            flags: self.flags,
            ..Head::new(Kind::Call)
        }
    }

    /// The recorded result, if it is in step.
    pub fn stepped(&self) -> Option<i64> {
        self.step.map(|event| event.head().result)
    }

    /// Fails as the recorded call did, if it is in step.
    pub fn fail_in_step(&self) -> Result<(), Halt> {
        match self.stepped() {
            Some(result) if sys::failed(result) => fail(-result as u32),
            _ => Ok(()),
        }
    }

    /// The event that asked the same, at this point or as near to it as can be.
    pub fn precedent(&self) -> Option<Event> {
        let nearest = || script::nearest(self.key, progress::cursor());
        self.step.or_else(nearest).filter(|_| !self.is_changed)
    }

    /// Waits, and has this result once the time is up.
    pub fn wait(&self, timeout: Option<u64>, result: i64) -> Answer {
        match self.expired || timeout == Some(0) {
            true => Ok(result),
            false => Err(Halt::Wait(timeout)),
        }
    }

    pub fn answer(&mut self, context: &mut Context) -> Answer {
        let Some(known) = calltable::lookup(self.number) else {
            return fail(ENOSYS);
        };
        if let Some(result) =
            record::refusal(known, &self.args).or_else(|| signals::emulate(self.thread, context))
        {
            return Ok(result);
        }
        if paths::is_changed(self) {
            (self.step, self.is_changed) = (None, true);
        }
        match self.number {
            __NR_read | __NR_pread64 | __NR_readv | __NR_preadv | __NR_preadv2 | __NR_recvfrom
            | __NR_recvmsg | __NR_recvmmsg | __NR_mq_timedreceive => input::answer(self),
            __NR_write | __NR_pwrite64 | __NR_writev | __NR_pwritev | __NR_pwritev2
            | __NR_sendto | __NR_sendmsg | __NR_sendmmsg => output::answer(self),
            __NR_sendfile => output::send_file(self),
            __NR_poll | __NR_ppoll => waiting::poll(self),
            __NR_select | __NR_pselect6 => waiting::select(self),
            __NR_epoll_wait | __NR_epoll_pwait | __NR_epoll_pwait2 => epoll::wait(self),
            __NR_epoll_ctl => epoll::check_change(self),
            __NR_time | __NR_gettimeofday | __NR_clock_gettime => clock::tell(self),
            __NR_nanosleep | __NR_clock_nanosleep => clock::sleep(self),
            __NR_kill
            | __NR_tkill
            | __NR_tgkill
            | __NR_rt_sigqueueinfo
            | __NR_rt_tgsigqueueinfo => raise::send(self),
            __NR_getpid | __NR_gettid => tasks::answer(self, context),
            _ => match (known.class, calltable::descriptors(self.number, &self.args)) {
                (Class::MemoryMap, _) => maps::answer(self),
                (Class::Task | Class::Thread | Class::Exec | Class::Exit, _) => {
                    tasks::answer(self, context)
                }
                (_, Descriptors::None) => recorded::answer(self, known),
                (_, effect) => opening::answer(self, known, effect),
            },
        }
    }
}
