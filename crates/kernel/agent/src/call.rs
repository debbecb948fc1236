//! Makes one call with the properties that it has, and fills in its record.

use std::time::Duration;

use kernel_protocol::mailbox::{self, call};
use kernel_protocol::pseudo::FIRST_NUMBER;
use kernel_protocol::{CallProperties, Effects};

use crate::faults::Fault;
use crate::kcov::{Buffer, Mode};
use crate::shared::{Word, notes};
use crate::{c, sys};

/// Shorter than the sleep that the keeper interrupts.
const REMOTE_NAP: Duration = Duration::from_micros(200);
/// Deferred work is taken to be done after this many naps in a row that added no trace.
const QUIET_NAPS: u32 = 2;
const MOST_NAPS: u32 = 12;
/// About a second. Reruns count as progress, so nothing else would end those of a slow call.
const RERUN_TICKS: u64 = 3_000_000_000;

pub type Record = [Word; call::WORDS];

#[derive(Clone, Copy)]
pub struct Call {
    pub number: u32,
    pub args: [u64; 6],
    /// Only a pseudo-call has one.
    pub seventh: u64,
    pub record: &'static Record,
}

impl Call {
    pub fn properties(&self) -> CallProperties {
        CallProperties(self.record[call::PROPERTIES].get())
    }

    pub fn effects(&self) -> Effects {
        Effects(self.record[call::EFFECTS].get())
    }

    /// Makes the call once, from the task that `buffer` traces.
    #[inline]
    pub fn make(&self, buffer: Buffer) -> u64 {
        let (notes, record, mode) = (notes(), self.record, Mode::current());
        let signals = &notes.signals[buffer.0];
        notes.progress.increment();
        signals.clear();
        record[call::STATE].set(call::ENTERED);
        let began = sys::ticks();
        let start = buffer.begin(mode);
        // The call may never return.
        record[call::TRACE_START].set(buffer.base() + start);
        let result = self.enter();
        let end = buffer.counter().get();
        let end = match signals.trace_at_first.get() {
            at_signal if at_signal > start => at_signal.min(end),
            _ => end,
        };
        let (start, end) = buffer.keep(mode, start, end);
        record[call::RESULT].set(result);
        record[call::TRACE_START].set(start);
        record[call::TRACE_END].set(end);
        record[call::STATE].set(match signals.interrupted.get() {
            0 => call::RETURNED,
            _ => call::INTERRUPTED,
        });
        record[call::TICKS].set(sys::ticks().wrapping_sub(began));
        notes.progress.increment();
        result
    }

    /// The fault, the result and the trace are those of the first time that the call is made.
    /// With `take_turns`, other threads get the processor between the reruns.
    #[cold]
    pub fn make_with_properties(&self, buffer: Buffer, take_turns: bool) {
        let properties = self.properties();
        // The one buffer for remote work can serve only one call at a time.
        let remote = properties.has(CallProperties::REMOTE)
            && buffer.0 == Buffer::WORKER.0
            && Mode::current() == Mode::Edges;
        let remote_start = remote.then(|| Buffer::REMOTE.begin(Mode::Edges));
        // A thread that blocks holds nothing up until its program ends.
        let patience = (buffer.0 == Buffer::WORKER.0).then_some(&notes().patience);
        patience.inspect(|it| it.set(properties.patience()));
        let expectation = self.expect_replies();
        let fault = Fault::arm(properties.fail_nth());
        self.make(buffer);
        patience.inspect(|it| it.set(0));
        if fault.is_some_and(Fault::disarm) {
            self.remark(call::FAULT_INJECTED);
        }
        if let Some(expectation) = expectation {
            self.read_replies(expectation);
        }
        if properties.has(CallProperties::WATCHED) {
            self.copy_watched();
        }
        let began = sys::ticks();
        for _ in 0..properties.rerun() {
            let overdue = sys::ticks().wrapping_sub(began) > RERUN_TICKS;
            if overdue || notes().signals[buffer.0].interrupted.get() != 0 {
                self.remark(call::RERUNS_CUT);
                break;
            }
            if take_turns {
                sys::yield_now();
            }
            self.enter();
            notes().progress.increment();
        }
        if let Some(start) = remote_start {
            let (start, end) = Buffer::REMOTE.keep(Mode::Edges, start, wait_for_remote_work());
            self.record[call::REMOTE_START].set(start);
            self.record[call::REMOTE_END].set(end);
        }
    }

    pub fn remark(&self, bit: u64) {
        let remarks = &self.record[call::REMARKS];
        remarks.set(remarks.get() | bit);
    }

    /// Answers in the kernel's place.
    pub fn refuse(&self) {
        self.remark(call::REFUSED);
        self.record[call::RESULT].set(-libc::EPERM as u64);
        self.record[call::STATE].set(call::RETURNED);
    }

    pub fn has_started(&self) -> bool {
        self.record[call::STATE].get() != 0
    }

    pub fn has_returned(&self) -> bool {
        self.record[call::STATE].get() > call::ENTERED
    }

    /// What it returned, if it has, and that is no error.
    pub fn success(&self) -> Option<u64> {
        let result = self.has_returned().then(|| self.record[call::RESULT].get());
        result.filter(|&result| mailbox::errno(result).is_none())
    }

    #[inline]
    fn enter(&self) -> u64 {
        if self.number >= FIRST_NUMBER {
            return self.enter_pseudo();
        }
        let forks = self.effects().has(Effects::FORKS);
        // SAFETY: this is the fuzzed call, and may do anything to this process. That is why it runs
        // in a guest, in a worker that is replaced when it dies.
        unsafe {
            if self.properties().has(CallProperties::COMPAT) {
                sys::raw_compat(self.number, self.args, forks)
            } else {
                sys::raw(self.number.into(), self.args, forks)
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn enter_pseudo(&self) -> u64 {
        let mut args = [self.seventh; 7];
        args[..6].copy_from_slice(&self.args);
        // SAFETY: as for any fuzzed call.
        unsafe { c::make_pseudo_call(self.number, &args) }
    }
}

/// Returns where the remote trace ends. A piece of work adds its trace when it is done.
fn wait_for_remote_work() -> u64 {
    let counter = Buffer::REMOTE.counter();
    let (mut end, mut quiet) = (counter.get(), 0);
    for _ in 0..MOST_NAPS {
        sys::sleep(REMOTE_NAP);
        notes().progress.increment();
        let now = counter.get();
        quiet = if now == end { quiet + 1 } else { 0 };
        end = now;
        if quiet == QUIET_NAPS {
            break;
        }
    }
    end
}
