//! What goes into a guest, and what comes back.

use std::ops::Range;
use std::time::Duration;

use kernel_protocol::mailbox::{self, call, rejection, request, watch};
use kernel_protocol::step::{Operand, Step};
use kernel_protocol::{CallProperties, Effects};
use program::{Comparison, Rejection};

/// In a trace: what follows is deferred work. No location is zero.
pub const TRACE_BREAK: u32 = 0;

/// A program as the mailbox holds it.
pub struct Request(Vec<u64>);

impl Request {
    /// `effects` has an item for each call, and `lower` emits the steps.
    pub fn new(
        clean: bool,
        effects: impl ExactSizeIterator<Item = Effects>,
        lower: impl FnOnce(&mut dyn FnMut(Step<'_>)),
    ) -> Self {
        let mut words = vec![0; request::WORDS + effects.len() * call::WORDS];
        words[request::CLEAN] = clean.into();
        words[request::CALLS] = effects.len() as u64;
        for (index, effects) in effects.enumerate() {
            words[request::EFFECTS] |= effects.0;
            words[request::WORDS + index * call::WORDS + call::EFFECTS] = effects.0;
        }
        let before = words.len();
        lower(&mut |step| kernel_protocol::codec::encode(&step, &mut words));
        words[request::STEP_WORDS] = (words.len() - before) as u64;
        Self(words)
    }

    /// `all` has an item for each call.
    pub fn with_properties(mut self, all: impl Iterator<Item = CallProperties>) -> Self {
        for (index, properties) in (0..self.calls()).zip(all) {
            self.0[request::WORDS + index * call::WORDS + call::PROPERTIES] = properties.0;
            self.0[request::CONCURRENT] += u64::from(properties.has(CallProperties::CONCURRENT));
            self.0[request::REMOTE] += u64::from(properties.has(CallProperties::REMOTE));
            if properties.has(CallProperties::NETLINK) {
                self.attach(index, call::REJECTION, &[0; rejection::WORDS]);
            }
        }
        self
    }

    /// The result of call `index` then has the start of this range of the data area, as the call
    /// left it.
    pub fn watching(mut self, index: usize, range: Range<u32>) -> Self {
        let count = range.len().div_ceil(8).min(watch::MOST_COPIED);
        let mut block = vec![0; watch::WORDS + count];
        (block[watch::OFFSET], block[watch::COUNT]) = (range.start.into(), count as u64);
        self.attach(index, call::WATCH, &block);
        self.0[request::WORDS + index * call::WORDS + call::PROPERTIES] |=
            CallProperties::WATCHED.0;
        self
    }

    fn attach(&mut self, index: usize, pointer: usize, block: &[u64]) {
        let record = request::WORDS + index * call::WORDS;
        self.0[record + pointer] = (self.0.len() - record) as u64;
        self.0.extend(block);
    }

    /// The same, in a new worker that no other program has touched.
    pub fn clean(mut self) -> Self {
        self.0[request::CLEAN] = 1;
        self
    }

    pub fn for_comparisons(mut self) -> Self {
        self.0[request::COMPARISONS] = 1;
        self
    }

    /// Makes each call with arguments that nearly every call refuses at once.
    pub fn probing(numbers: &[u32]) -> Self {
        let forks = |number: u32| [libc::SYS_fork, libc::SYS_vfork].contains(&number.into());
        let effects = numbers.iter().map(|&number| match forks(number) {
            true => Effects::TASK | Effects::FORKS,
            false => Effects::TASK,
        });
        Self::new(false, effects, |emit| {
            for &number in numbers {
                emit(Step::Call {
                    number,
                    args: [Operand::Const(u64::MAX); 6],
                    slot: None,
                });
            }
        })
    }

    pub(crate) fn words(&self) -> &[u64] {
        &self.0
    }

    pub(crate) fn calls(&self) -> usize {
        self.0[request::CALLS] as usize
    }

    pub(crate) fn compares(&self) -> bool {
        self.0[request::COMPARISONS] != 0
    }
}

/// What a guest's kernel offers. A program that asks for more still runs, without it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    pub comparisons: bool,
    pub faults: bool,
    pub remote: bool,
    /// It has KCSAN.
    pub races: bool,
}

#[derive(Debug, Default)]
pub struct Execution {
    pub calls: Vec<CallResult>,
    /// The guest's time, preparation and cleaning up included.
    pub duration: Duration,
}

#[derive(Debug, Default)]
pub struct CallResult {
    pub entered: bool,
    /// `None` if the worker or the guest ended first.
    pub result: Option<u64>,
    /// The agent had to interrupt it.
    pub blocked: bool,
    pub duration: Duration,
    /// Its distinct edges, and those of its deferred work if it is remote.
    pub signal: Vec<u64>,
    /// Its locations in order, if the guest [keeps them](super::Guest::keep_traces). A call that
    /// was under way when the guest stopped has one too.
    pub trace: Vec<u32>,
    /// In place of the signal, if the request was for comparisons.
    pub comparisons: Vec<Comparison>,
    /// One of its allocations was made to fail.
    pub fault_injected: bool,
    /// The agent answered `EPERM`, and the kernel never saw it.
    pub refused: bool,
    /// It was to be concurrent, and was made as an ordinary call.
    pub lacked_thread: bool,
    /// Not all of its reruns were made.
    pub reruns_cut: bool,
    /// It was remote, and work that it handed on left a trace.
    pub deferred_work: bool,
    /// It sent a netlink request, and its result is the error in the kernel's reply.
    pub rejection: Option<Box<Rejection>>,
    /// What [`Request::watching`] asked for.
    pub watched: Vec<u8>,
}

impl CallResult {
    pub fn errno(&self) -> Option<i32> {
        self.result.and_then(mailbox::errno).map(i32::from)
    }

    pub fn succeeded(&self) -> bool {
        self.result.is_some() && self.errno().is_none()
    }
}
