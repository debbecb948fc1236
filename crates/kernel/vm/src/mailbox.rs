//! The host's side of the mailbox. It keeps its own record of what it sent, and believes nothing
//! that it reads without a check.

use std::collections::VecDeque;
use std::fs::File;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use base::Result;
use kernel_protocol::mailbox::{self, call, header, request};
use kernel_protocol::trace::CONTINUES;
use rustc_hash::FxHashSet;

use super::attached::Attached;
use super::comparisons::Comparisons;
use super::forecast::Forecast;
use super::memory::Pages;
use super::modules::Modules;
use super::request::{Abilities, CallResult, Execution, Request, TRACE_BREAK};
use super::text::Text;
use super::trace::Edges;

/// Longer than any of the agent's limits, so only garbage is cut.
const LONGEST_PROGRAM: Duration = Duration::from_secs(20);
const FIRST_WORDS: usize = mailbox::FIRST_PAGES * mailbox::PAGE_WORDS;

/// The shared memory holds something that the agent cannot have written.
#[derive(Debug, PartialEq, Eq)]
pub struct Garbage;

/// A request under way.
#[derive(Clone, Copy)]
struct Sent {
    start: usize,
    calls: usize,
    compares: bool,
}

/// As the guest's kernel sees it, before any module or set-up program.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub cpus: u64,
    pub memory_megabytes: u64,
}

pub struct Mailbox {
    pub abilities: Abilities,
    pub shape: Shape,
    pub taints: u64,
    pub text: Text,
    pub forecast: Forecast,
    pub keeps_traces: bool,
    /// Where the last trace that was read from the worker's buffer ended.
    trace_end: u64,
    pages: Pages,
    trace: Option<Pages>,
    edges: Edges,
    comparisons: Comparisons,
    ticks_per_millisecond: u64,
    under_way: VecDeque<Sent>,
    /// The end of the newest request.
    head: usize,
    collected: u64,
}

impl Mailbox {
    pub fn attach(
        memory: &File,
        frame: u64,
        blind: bool,
        ticks_per_millisecond: u64,
        modules: &Modules,
    ) -> Result<Self> {
        let read =
            |words: &[AtomicU64]| words.iter().map(|it| it.load(Acquire)).collect::<Vec<_>>();
        let header = read(Pages::map(memory, &[frame])?.words());
        let first = &header[header::FRAMES..][..mailbox::FIRST_PAGES];
        let later = mailbox::LATER_FRAMES..mailbox::LATER_FRAMES + mailbox::PAGES - first.len();
        let later = read(&Pages::map(memory, first)?.words()[later]);
        let pages = Pages::map(memory, &[first, &later].concat())?;
        let frames = read(&pages.words()[mailbox::RING_START..][..mailbox::ALL_TRACE_PAGES]);
        let mut text = Text::new(header[header::TEXT_START]..header[header::TEXT_END]);
        text.add_modules(modules, &header[header::SECTIONS..]);
        Ok(Self {
            abilities: Abilities {
                comparisons: header[header::HAS_COMPARISONS] != 0,
                faults: header[header::HAS_FAULTS] != 0,
                remote: header[header::HAS_REMOTE] != 0,
                races: header[header::HAS_RACES] != 0,
            },
            shape: Shape {
                cpus: header[header::CPUS],
                memory_megabytes: header[header::MEMORY_MEGABYTES],
            },
            taints: header[header::TAINTS],
            trace: (!blind).then(|| Pages::map(memory, &frames)).transpose()?,
            pages,
            edges: Edges::new(text.clone()),
            comparisons: Comparisons::new(text.clone()),
            text,
            forecast: Forecast::default(),
            keeps_traces: false,
            trace_end: 0,
            ticks_per_millisecond,
            under_way: VecDeque::new(),
            head: mailbox::RING_START,
            collected: 0,
        })
    }

    pub fn get(&self, index: usize) -> u64 {
        self.pages.words()[index].load(Acquire)
    }

    pub fn set(&self, index: usize, value: u64) {
        self.pages.words()[index].store(value, Release);
    }

    /// For when the guest's memory is again as it was at [`Self::attach`].
    pub fn rewind(&mut self) {
        self.under_way.clear();
        self.head = mailbox::RING_START;
        self.collected = 0;
    }

    pub fn under_way(&self) -> usize {
        self.under_way.len()
    }

    /// Returns false if there is no room yet.
    pub fn submit(&mut self, request: &Request) -> bool {
        let Some(start) = self.room_for(request.words().len()) else {
            return false;
        };
        for (word, &value) in self.pages.words()[start..].iter().zip(request.words()) {
            word.store(value, Relaxed);
        }
        let number = self.collected + self.under_way.len() as u64;
        self.set(
            header::QUEUE + number as usize % mailbox::QUEUE_LENGTH,
            start as u64,
        );
        self.set(header::SUBMITTED, number + 1);
        self.under_way.push_back(Sent {
            start,
            calls: request.calls(),
            compares: request.compares(),
        });
        self.head = start + request.words().len();
        true
    }

    fn room_for(&self, words: usize) -> Option<usize> {
        let fits = |start: usize, end: usize| (start + words <= end).then_some(start);
        let end = fits(mailbox::RING_START, FIRST_WORDS).map_or(mailbox::WORDS, |_| FIRST_WORDS);
        match self.under_way.front().map(|sent| sent.start) {
            _ if self.under_way.len() == mailbox::QUEUE_LENGTH => None,
            None => fits(mailbox::RING_START, end),
            Some(tail) if tail < self.head => {
                fits(self.head, end).or(fits(mailbox::RING_START, tail))
            }
            Some(tail) => fits(self.head, tail),
        }
    }

    /// Changes whenever the agent's supervisor gets to run.
    pub fn pulse(&self) -> u64 {
        self.get(header::PULSE)
    }

    /// How many of the requests under way the guest has begun.
    pub fn started(&self) -> std::result::Result<usize, Garbage> {
        self.count(header::STARTED)
    }

    pub fn finished(&self) -> std::result::Result<usize, Garbage> {
        self.count(header::FINISHED)
    }

    fn count(&self, counter: usize) -> std::result::Result<usize, Garbage> {
        let count = self.get(counter).wrapping_sub(self.collected) as usize;
        let sound = self.get(header::MAGIC) == header::MAGIC_VALUE && count <= self.under_way.len();
        sound.then_some(count).ok_or(Garbage)
    }

    /// The result of the oldest request, which must have finished.
    pub fn collect(&mut self) -> std::result::Result<Execution, Garbage> {
        let execution = self.read_oldest()?;
        self.forecast.record(execution.duration, self.trace_end);
        self.under_way.pop_front();
        self.collected += 1;
        self.set(header::COLLECTED, self.collected);
        Ok(execution)
    }

    /// What is known of the oldest request, if the guest had begun it.
    pub fn unfinished(&mut self) -> Option<Execution> {
        let start = self.under_way.front()?.start;
        if self.started() == Ok(0) {
            return None;
        }
        let mut execution = self.read_oldest().unwrap_or_default();
        for (index, result) in execution.calls.iter_mut().enumerate() {
            if self.keeps_traces && result.entered && result.result.is_none() {
                let record = start + request::WORDS + index * call::WORDS;
                result.trace = self.trace_so_far(record).unwrap_or_default();
            }
        }
        Some(execution)
    }

    /// It ends where the counter at the start of its buffer says.
    fn trace_so_far(&self, record: usize) -> Option<Vec<u32>> {
        let start = self.get(record + call::TRACE_START) as usize;
        let side = start.checked_sub(mailbox::TRACE_WORDS);
        let base = side.map_or(0, |side| start - side % mailbox::SIDE_WORDS);
        let (counter, words) = self.trace.as_ref()?.words().get(base..)?.split_first()?;
        let trace = words.get(start - base..counter.load(Relaxed) as usize)?;
        Some(self.locations(trace))
    }

    fn locations(&self, trace: &[AtomicU64]) -> Vec<u32> {
        let place = |word: &AtomicU64| self.text.place(word.load(Relaxed) | CONTINUES);
        trace.iter().filter_map(place).map(|it| it as u32).collect()
    }

    fn read_oldest(&mut self) -> std::result::Result<Execution, Garbage> {
        let &Sent {
            start,
            calls,
            compares,
        } = self.under_way.front().ok_or(Garbage)?;
        let records = (0..calls).map(|index| start + request::WORDS + index * call::WORDS);
        Ok(Execution {
            duration: self.duration(start + request::TICKS),
            calls: records
                .map(|record| self.read_call(record, compares))
                .collect::<std::result::Result<_, _>>()?,
        })
    }

    fn read_call(
        &mut self,
        record: usize,
        compares: bool,
    ) -> std::result::Result<CallResult, Garbage> {
        let state = self.get(record + call::STATE);
        match state {
            0 | call::ENTERED => {
                return Ok(CallResult {
                    entered: state != 0,
                    ..CallResult::default()
                });
            }
            call::RETURNED | call::INTERRUPTED => {}
            _ => return Err(Garbage),
        }
        let remarks = self.get(record + call::REMARKS);
        let mut result = CallResult {
            entered: true,
            result: Some(self.get(record + call::RESULT)),
            blocked: state == call::INTERRUPTED,
            duration: self.duration(record + call::TICKS),
            fault_injected: remarks & call::FAULT_INJECTED != 0,
            refused: remarks & call::REFUSED != 0,
            lacked_thread: remarks & call::NO_THREAD != 0,
            reruns_cut: remarks & call::RERUNS_CUT != 0,
            ..CallResult::default()
        };
        let attached = Attached(&self.pages.words()[record..]);
        if remarks & call::REJECTED != 0 {
            result.rejection = Some(attached.rejection()?.into());
        }
        result.watched = attached.watched()?;
        let Some(traces) = &self.trace else {
            return Ok(result);
        };
        let trace = |start, end| {
            let range = self.get(record + start) as usize..self.get(record + end) as usize;
            traces.words()[1..].get(range).ok_or(Garbage)
        };
        let own = trace(call::TRACE_START, call::TRACE_END)?;
        let remote = trace(call::REMOTE_START, call::REMOTE_END)?;
        let read = |entry: &AtomicU64| entry.load(Relaxed);
        let end = self.get(record + call::TRACE_END);
        if (1..mailbox::TRACE_WORDS as u64).contains(&end) {
            self.trace_end = end;
        }
        if self.keeps_traces && !compares {
            result.trace = [own, remote]
                .map(|it| self.locations(it))
                .join(&TRACE_BREAK);
        }
        if !compares {
            result.signal = self.edges.of(own.iter().map(read));
            if !remote.is_empty() {
                result.deferred_work = true;
                let mut deferred = self.edges.of(remote.iter().map(read));
                let known: FxHashSet<_> = result.signal.iter().copied().collect();
                deferred.retain(|edge| !known.contains(edge));
                result.signal.append(&mut deferred);
            }
        } else if self.abilities.comparisons {
            let records = own.as_chunks().0.iter();
            result.comparisons = self
                .comparisons
                .of(records.map(|it| it.each_ref().map(read)));
        }
        Ok(result)
    }

    fn duration(&self, index: usize) -> Duration {
        let microseconds = self.get(index).saturating_mul(1000) / self.ticks_per_millisecond;
        Duration::from_micros(microseconds).min(LONGEST_PROGRAM)
    }
}

#[cfg(test)]
mod tests {
    use kernel_protocol::step::PAGE_SIZE;
    use rand::{RngExt, SeedableRng};

    use super::*;

    /// A mailbox in plain memory, as an agent would have left it.
    fn mailbox() -> Mailbox {
        let frames: Vec<u64> = (0..(mailbox::PAGES + mailbox::ALL_TRACE_PAGES) as u64).collect();
        let memory = tempfile::tempfile().unwrap();
        memory.set_len(frames.len() as u64 * PAGE_SIZE).unwrap();
        let pages = Pages::map(&memory, &frames).unwrap();
        let (own, trace) = frames.split_at(mailbox::PAGES);
        for (start, values) in [
            (header::MAGIC, &[header::MAGIC_VALUE][..]),
            (header::TEXT_END, &[u64::MAX]),
            (header::HAS_COMPARISONS, &[1]),
            (header::FRAMES, &own[..mailbox::FIRST_PAGES]),
            (mailbox::LATER_FRAMES, &own[mailbox::FIRST_PAGES..]),
            (mailbox::RING_START, trace),
        ] {
            pages.words()[start..]
                .iter()
                .zip(values)
                .for_each(|(word, &it)| word.store(it, Relaxed));
        }
        Mailbox::attach(&memory, 0, false, 1_000_000, &Modules::default()).unwrap()
    }

    #[test]
    fn requests_under_way_never_overlap() {
        let mut rng = program::Rng::seed_from_u64(1);
        let mut mailbox = mailbox();
        let mut sent = VecDeque::new();
        for _ in 0..3000 {
            let request = Request::probing(&vec![rng.random(); rng.random_range(1..64)]);
            while !mailbox.submit(&request) {
                let (oldest, start): (Request, _) =
                    (sent.pop_front().unwrap(), mailbox.under_way[0].start);
                assert!(
                    oldest
                        .words()
                        .iter()
                        .zip(start..)
                        .all(|(&word, at)| mailbox.get(at) == word)
                );
                mailbox.set(header::FINISHED, mailbox.collected + 1);
                assert_eq!(mailbox.collect().unwrap().calls.len(), oldest.calls());
            }
            sent.push_back(request);
        }
        assert!(mailbox.collected > 2000);
    }

    #[test]
    fn garbage_from_the_guest_is_noticed_or_harmless() {
        let mut rng = program::Rng::seed_from_u64(2);
        let mut mailbox = mailbox();
        let mut noticed = 0;
        for _ in 0..5000 {
            mailbox.under_way.clear();
            mailbox.set(header::MAGIC, header::MAGIC_VALUE);
            let request = Request::probing(&[39, 39]);
            let compares = rng.random();
            assert!(mailbox.submit(&if compares {
                request.for_comparisons()
            } else {
                request
            }));
            mailbox.set(header::FINISHED, mailbox.collected + 1);
            for _ in 0..8 {
                let base = if rng.random_ratio(1, 30) {
                    0
                } else {
                    mailbox::RING_START
                };
                let value = rng.random::<u64>() >> [0, 44, 62][rng.random_range(0..3)];
                mailbox.set(
                    base + rng.random_range(0..request::WORDS + 2 * call::WORDS),
                    value,
                );
            }
            match mailbox.finished().and_then(|_| mailbox.collect()) {
                Err(Garbage) => noticed += 1,
                Ok(execution) => assert!(execution.duration <= LONGEST_PROGRAM),
            }
        }
        assert!((500..4500).contains(&noticed), "{noticed}");
    }
}
