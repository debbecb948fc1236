//! Runs one program's steps, and records each call's result and trace.

use wire::Effects;
use wire::codec::{MAX_NUMBER_BYTES, Steps};
use wire::mailbox::{self, call, header, request};
use wire::step::{MAX_SLOTS, Operand, Step};

use crate::shared::{Word, notes, trace_counter, words};
use crate::{data, sys};

/// One call's trace is cut to this, so that the calls after it still have room.
const LONGEST_TRACE: u64 = 64 << 10;
/// A program that used more of the data area than this gets a new one instead of a wiped one.
const LONGEST_WIPE: u32 = 32 << 10;

/// A request in the ring, and everything after it. The host wrote it, but a stray write may have
/// changed it since: an index out of range then ends the worker, and the host notices.
pub struct Request(&'static [Word]);

impl Request {
    pub fn numbered(number: u64) -> Self {
        let start = words()[header::QUEUE + number as usize % mailbox::QUEUE_LENGTH].get();
        Self(&words()[start as usize..])
    }

    pub fn clean(&self) -> bool {
        self.0[request::CLEAN].get() != 0
    }

    pub fn effects(&self) -> Effects {
        Effects(self.0[request::EFFECTS].get())
    }

    pub fn set_ticks(&self, ticks: u64) {
        self.0[request::TICKS].set(ticks);
    }

    pub fn run(&self) {
        let record_words = self.0[request::CALLS].get() as usize * call::WORDS;
        let (records, rest) = self.0[request::WORDS..].split_at(record_words);
        let steps = &rest[..self.0[request::STEP_WORDS].get() as usize];
        // SAFETY: the host leaves a request's steps alone until it is finished.
        let steps = unsafe { std::slice::from_raw_parts(steps.as_ptr().cast(), steps.len() * 8) };

        // Until the program is known to have ended in good order, assume the worst of it.
        let before = notes().owed();
        notes().owe(self.effects() | Effects::MAPPINGS);
        let mut run = Run::new();
        let mut records = records.as_chunks().0.iter();
        for step in Steps(steps) {
            run.step(step, &mut records);
        }
        if run.used > LONGEST_WIPE {
            run.effects |= Effects::MAPPINGS;
        } else if !run.effects.has(Effects::MAPPINGS) {
            data::zero(0, run.used);
        }
        notes().settle(self.effects() | Effects::MAPPINGS);
        notes().owe(before | run.effects);
    }
}

type Record = [Word; call::WORDS];

struct Run {
    slots: [u64; MAX_SLOTS],
    filled: [bool; MAX_SLOTS],
    last_succeeded: bool,
    /// The end of what has been written in the data area.
    used: u32,
    effects: Effects,
}

impl Run {
    fn new() -> Self {
        Self {
            slots: [0; MAX_SLOTS],
            filled: [false; MAX_SLOTS],
            last_succeeded: false,
            used: 0,
            effects: Effects::NONE,
        }
    }

    fn step<'a>(&mut self, step: Step<'_>, records: &mut impl Iterator<Item = &'a Record>) {
        match step {
            Step::Write { offset, bytes } => self.write(offset, bytes),
            Step::Zero { offset, length } => {
                self.used = self.used.max(offset.saturating_add(length));
                data::zero(offset, length);
            }
            Step::WriteResult {
                offset,
                encoding,
                value,
            } => {
                self.write(
                    offset,
                    &encoding.write(self.value(value))[..encoding.width()],
                );
            }
            Step::Call { number, args, slot } => {
                let Some(record) = records.next() else { return };
                let effects = Effects(record[call::EFFECTS].get());
                let args = args.map(|arg| self.value(arg));
                let result = make_call(number, args, effects.has(Effects::FORKS), record);
                self.last_succeeded = mailbox::errno(result).is_none();
                if self.last_succeeded {
                    self.effects |= effects;
                    if let Some(slot) = slot {
                        self.fill(slot, result);
                    }
                } else if mailbox::errno(result) == Some(libc::EFAULT as u16) {
                    // It may have done its work, and only failed to write back the old state.
                    self.effects |= effects;
                } else if effects.has(Effects::MAPPINGS) {
                    // A call on a range of pages can fail halfway through it.
                    self.effects |= Effects::MAPPINGS;
                }
            }
            Step::ReadResult {
                offset,
                encoding,
                slot,
            } if self.last_succeeded => {
                let bytes = &mut [0; MAX_NUMBER_BYTES][..encoding.width()];
                data::read(offset, bytes);
                self.fill(slot, encoding.read(bytes));
            }
            Step::ReadResult { .. } => {}
        }
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) {
        self.used = self.used.max(offset.saturating_add(bytes.len() as u32));
        data::write(offset, bytes);
    }

    fn fill(&mut self, slot: u8, value: u64) {
        self.slots[usize::from(slot)] = value;
        self.filled[usize::from(slot)] = true;
    }

    fn value(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Const(value) => value,
            Operand::Result {
                slot, divide, add, ..
            } if self.filled[usize::from(slot)] => {
                (self.slots[usize::from(slot)] / divide.max(1)).wrapping_add(add)
            }
            Operand::Result { fallback, .. } => fallback,
        }
    }
}

fn make_call(number: u32, args: [u64; 6], forks: bool, record: &Record) -> u64 {
    let notes = notes();
    let start = notes.trace_position.get();
    notes.progress.raise();
    notes.interrupted.set(0);
    notes.trace_at_signal.set(0);
    record[call::STATE].set(call::ENTERED);
    let began = sys::ticks();
    // Whatever housekeeping has traced since the last call is overwritten.
    trace_counter().set(start);
    // SAFETY: this is the fuzzed call, and may do anything to this process. That is why it runs
    // in a guest, in a worker that is replaced when it dies.
    let result = unsafe { sys::raw(number.into(), args, forks) };
    let end = trace_counter().get();
    let end = match notes.trace_at_signal.get() {
        at_signal if at_signal > start => at_signal.min(end),
        _ => end,
    };
    let end = end.min(start + LONGEST_TRACE).max(start);
    notes.trace_position.set(end);
    record[call::RESULT].set(result);
    record[call::TRACE_START].set(start);
    record[call::TRACE_END].set(end);
    let interrupted = notes.interrupted.get() != 0;
    record[call::STATE].set(if interrupted {
        call::INTERRUPTED
    } else {
        call::RETURNED
    });
    record[call::TICKS].set(sys::ticks().wrapping_sub(began));
    notes.progress.raise();
    result
}
