//! Runs one program's steps, and records each call's result and trace.

use kernel_protocol::codec::{MAX_NUMBER_BYTES, Steps};
use kernel_protocol::mailbox::{self, call, header, request};
use kernel_protocol::pseudo::Pseudo;
use kernel_protocol::step::{MAX_SLOTS, Operand, Step};
use kernel_protocol::{CallProperties, Effects};

use crate::call::{Call, Record};
use crate::filter::{self, Verdict};
use crate::kcov::Buffer;
use crate::shared::{Word, notes, words};
use crate::threads::Threads;
use crate::{c, data};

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

    pub fn compares(&self) -> bool {
        self.0[request::COMPARISONS].get() != 0
    }

    pub fn concurrent_calls(&self) -> usize {
        self.0[request::CONCURRENT].get() as usize
    }

    pub fn has_remote_calls(&self) -> bool {
        self.0[request::REMOTE].get() != 0
    }

    pub fn set_ticks(&self, ticks: u64) {
        self.0[request::TICKS].set(ticks);
    }

    pub fn run(&self, threads: Option<&Threads>) {
        let record_words = self.0[request::CALLS].get() as usize * call::WORDS;
        let (records, rest) = self.0[request::WORDS..].split_at(record_words);
        let steps = &rest[..self.0[request::STEP_WORDS].get() as usize];
        // SAFETY: the host leaves a request's steps alone until it is finished.
        let steps = unsafe { std::slice::from_raw_parts(steps.as_ptr().cast(), steps.len() * 8) };

        // If the worker dies in the program, the next one must undo all that it could have done.
        let before = notes().to_undo();
        notes().mark_to_undo(self.effects() | Effects::MAPPINGS);
        if self.effects().has(Effects::TAP) {
            c::attach_tap();
        }
        let mut run = Run::new(threads);
        let mut records = records.as_chunks().0.iter();
        for step in Steps(steps) {
            if run.awaits {
                run.take_results();
            }
            run.step(step, &mut records);
        }
        if let Some(threads) = threads {
            threads.join();
        }
        if run.used > LONGEST_WIPE {
            run.effects |= Effects::MAPPINGS;
        } else if !run.effects.has(Effects::MAPPINGS) {
            data::zero(0, run.used);
        }
        notes().mark_undone(self.effects() | Effects::MAPPINGS);
        notes().mark_to_undo(before | run.effects);
    }
}

struct Run<'t> {
    threads: Option<&'t Threads>,
    /// Concurrent calls that are to fill a slot once they return.
    awaited: [Option<(Call, u8)>; mailbox::THREADS],
    awaits: bool,
    slots: [u64; MAX_SLOTS],
    filled: [bool; MAX_SLOTS],
    last_succeeded: bool,
    seventh: u64,
    /// Whether it may hold a socket of the network that all programs share.
    reaches_first_network: bool,
    /// The end of what has been written in the data area.
    used: u32,
    effects: Effects,
}

impl<'t> Run<'t> {
    fn new(threads: Option<&'t Threads>) -> Self {
        Self {
            threads,
            awaited: [None; _],
            awaits: false,
            slots: [0; MAX_SLOTS],
            filled: [false; MAX_SLOTS],
            last_succeeded: false,
            seventh: 0,
            reaches_first_network: false,
            used: 0,
            effects: Effects::NONE,
        }
    }

    fn step(&mut self, step: Step<'_>, records: &mut impl Iterator<Item = &'static Record>) {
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
            Step::Seventh(value) => self.seventh = self.value(value),
            Step::Call { number, args, slot } => {
                let Some(record) = records.next() else { return };
                let args = args.map(|arg| self.value(arg));
                self.call(
                    Call {
                        number,
                        args,
                        seventh: self.seventh,
                        record,
                    },
                    slot,
                );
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

    fn call(&mut self, call: Call, slot: Option<u8>) {
        let (properties, effects) = (call.properties(), call.effects());
        self.reaches_first_network |= call.number == Pseudo::InitNetSocket.number()
            || call.number == Pseudo::GenetlinkFamily.number();
        let verdict = if self.reaches_first_network && filter::leaves_containment(&call) {
            Verdict::Forbidden
        } else {
            filter::judge(
                properties.has(CallProperties::COMPAT),
                call.number,
                &call.args,
            )
        };
        match verdict {
            Verdict::Harmless => {}
            Verdict::NeedsNewWorker => self.effects |= Effects::TASK,
            Verdict::Forbidden => {
                self.last_succeeded = false;
                return call.refuse();
            }
        }
        if !properties.is_simple() {
            return self.call_with_properties(call, slot);
        }
        let result = call.make(Buffer::WORKER);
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

    #[cold]
    fn call_with_properties(&mut self, call: Call, slot: Option<u8>) {
        // Its result says nothing of its reruns, or of how far it got before the fault.
        self.effects |= call.effects();
        let concurrent = call.properties().has(CallProperties::CONCURRENT);
        if !(concurrent && self.threads.is_some_and(|threads| threads.begin(call))) {
            if concurrent {
                call.remark(call::NO_THREAD);
            }
            call.make_with_properties(
                Buffer::WORKER,
                self.threads.is_some_and(Threads::take_turns),
            );
        }
        self.take_results();
        let result = call.success();
        self.last_succeeded = result.is_some();
        match (slot, result) {
            (Some(slot), Some(result)) => self.fill(slot, result),
            (Some(slot), None) if concurrent => {
                if let Some(free) = self.awaited.iter_mut().find(|it| it.is_none()) {
                    (*free, self.awaits) = (Some((call, slot)), true);
                }
            }
            _ => {}
        }
    }

    #[cold]
    fn take_results(&mut self) {
        for index in 0..self.awaited.len() {
            if let Some((call, slot)) = self.awaited[index].take_if(|(call, _)| call.has_returned())
                && let Some(result) = call.success()
            {
                self.fill(slot, result);
            }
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
