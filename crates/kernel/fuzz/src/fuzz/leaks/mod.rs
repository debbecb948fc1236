//! Looks for leaks beside a run, in a guest of its own that works for a share of the time.
//!
//! kmemleak slows every allocation, and a scan takes seconds. So the jobs' guests run without it,
//! and this one runs some of their programs again, in batches that each end with a scan.

mod candidates;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use kbuild::Kernel;
use program::Program;
use vm::crashlog::Leak;
use vm::{Cause, Event, Guest, GuestOptions, Machine, POLL, Sites, Stop};

use self::candidates::Candidates;
pub use self::candidates::Recent;
use super::pump::{News, Shared};
use super::{FuzzOptions, find_sites};
use crate::repro::history::History;
use crate::{Error, Result, Runner};

/// Lets the jobs start, and gives the corpus its first programs.
const FIRST_BATCH_AFTER: Duration = Duration::from_secs(10);
/// For how long a batch runs programs. It doubles, so that a long run spends little on scans.
const FIRST_BATCH: Duration = Duration::from_secs(10);
const LONGEST_BATCH: Duration = Duration::from_secs(60);
const MOST_PROGRAMS: usize = 20_000;
const QUEUED: usize = 4;
/// A batch whose guest stops is run again without the guilty program. This many times it also
/// gets more programs, and once more it gets none.
const RETRIES: u32 = 3;
/// Batches in a row that may end with no scan.
const FRUITLESS_BATCHES: u32 = 3;
const NAP: Duration = Duration::from_millis(20);

pub struct LeakSearch<'s, 't> {
    shared: &'s Shared<'t>,
    kernel: &'s Kernel,
    options: &'s FuzzOptions,
    /// The user's. A batch that is under way when the run reaches its limit is still scanned.
    stop: &'s AtomicBool,
    news: Sender<News>,
    candidates: Candidates<'s, 't>,
    schedule: Schedule,
}

/// When the next batch is due. All times count from the run's first result.
#[derive(Default)]
struct Schedule {
    /// The part of the run's time that the guest may spend on a processor.
    share: f64,
    limit: Option<Duration>,
    batches: u32,
    spent: Duration,
    /// When the last batch began and ended.
    last: (Duration, Duration),
}

impl Schedule {
    fn is_due(&self, now: Duration) -> bool {
        if self.batches == 0 {
            return now >= FIRST_BATCH_AFTER;
        }
        let (began, ended) = self.last;
        // One more is timed to end with the run, since the latest programs are the deepest.
        let closing = self.limit.map(|it| it.saturating_sub(ended - began));
        self.spent <= now.mul_f64(self.share) || closing.is_some_and(|it| ended < it && it <= now)
    }

    fn batch_time(&self) -> Duration {
        let time = FIRST_BATCH.saturating_mul(2u32.saturating_pow(self.batches));
        time.min(LONGEST_BATCH)
    }
}

/// The guest that tracks allocations.
struct Tracker<'m> {
    machine: &'m Machine,
    sites: Option<Sites>,
    guest: Guest<'m>,
    /// The processor time of its earlier lives.
    spent: Duration,
}

impl<'m> Tracker<'m> {
    fn boot(machine: &'m Machine, kernel: &Kernel, stop: &'m AtomicBool) -> Result<Self> {
        let mut runner = Runner::new(machine, stop);
        let sites = find_sites(kernel, &mut runner)?;
        Ok(Self {
            machine,
            sites,
            guest: runner.into_guest()?,
            spent: Duration::ZERO,
        })
    }

    /// Nobody reads its coverage, so all sites are silent.
    fn renew(&mut self, stop: &AtomicBool) -> Result<()> {
        if self.guest.restore().is_err() {
            (self.guest, self.sites) = (Guest::boot(self.machine, stop)?, None);
        }
        (self.sites.as_ref()).map_or(Ok(()), |it| it.silence(&self.guest, |_| true))
    }

    fn end_life(&mut self) {
        // If QEMU has ended, the next restore starts another.
        let _ = self.guest.pause();
        self.spent += self.guest.processor_time();
    }
}

impl<'s, 't> LeakSearch<'s, 't> {
    pub fn is_wanted(kernel: &Kernel, options: &FuzzOptions) -> bool {
        options.leak_percent > 0
            && !options.retriage_only
            && kernel.config.is_some()
            && options.setting.guest.leak_obstacle(kernel).is_none()
    }

    pub fn new(
        shared: &'s Shared<'t>,
        kernel: &'s Kernel,
        options: &'s FuzzOptions,
        stop: &'s AtomicBool,
        news: Sender<News>,
    ) -> Self {
        Self {
            shared,
            kernel,
            options,
            stop,
            news,
            candidates: Candidates::new(shared, options.run.seed),
            schedule: Schedule {
                share: f64::from(options.leak_percent * options.run.jobs) / 100.0,
                limit: options.run.time,
                ..Schedule::default()
            },
        }
    }

    /// Returns when the run ends. Nothing that goes wrong here stops the run.
    pub fn run(mut self) -> Result<()> {
        // The copy of the kernel is made at once, before a rebuild can change it.
        let options = GuestOptions {
            leaks: true,
            accelerator: Some(self.shared.machine.accelerator()),
            console_log: None,
            ..self.options.setting.guest.clone()
        };
        let outcome = Machine::new(self.kernel, &options).and_then(|it| self.search(&it));
        match outcome {
            Err(error) if !error.is_interrupted() => {
                self.tell(News::Warning(format!(
                    "this run looks for no more leaks: {error}"
                )));
            }
            _ if self.schedule.batches == 0 && !self.stop.load(Ordering::Relaxed) => {
                self.tell(News::Note("the run was too short to look for leaks".into()));
            }
            _ => {}
        }
        while !self.has_ended() {
            std::thread::sleep(NAP);
        }
        Ok(())
    }

    fn tell(&self, news: News) {
        let _ = self.news.send(news);
    }

    fn has_ended(&self) -> bool {
        self.shared.halt.load(Ordering::Relaxed)
    }

    /// A run that is to vouch for the kernel has at least one batch, however short it is.
    fn owes_batch(&self) -> bool {
        self.options.run.is_check && self.schedule.batches == 0
    }

    fn now(&self) -> Duration {
        let began = self.shared.search().counters.first_result;
        began.map_or(Duration::ZERO, |it| it.elapsed())
    }

    /// False if there is to be none.
    fn wait_for_batch(&self) -> bool {
        while !self.has_ended() && !self.schedule.is_due(self.now()) {
            std::thread::sleep(5 * NAP);
        }
        !self.stop.load(Ordering::Relaxed) && (!self.has_ended() || self.owes_batch())
    }

    fn search(&mut self, machine: &Machine) -> Result<()> {
        if !self.wait_for_batch() {
            return Ok(());
        }
        let ends_boot = match self.owes_batch() {
            true => self.stop,
            false => &self.shared.halt,
        };
        let mut tracker = Tracker::boot(machine, self.kernel, ends_boot)?;
        let mut fruitless = 0;
        while self.wait_for_batch() {
            let began = self.now();
            match self.batch(&mut tracker)? {
                None => fruitless = 0,
                Some(_) if fruitless + 1 < FRUITLESS_BATCHES => fruitless += 1,
                Some(cause) => return Err(Error::failed(format!("its guest {cause}"))),
            }
            self.schedule.batches += 1;
            (self.schedule.spent, self.schedule.last) = (tracker.spent, (began, self.now()));
        }
        Ok(())
    }

    /// Returns what the guest last did, if it never got through a scan.
    fn batch(&mut self, tracker: &mut Tracker<'_>) -> Result<Option<String>> {
        let (mut programs, mut last_stop) = (Vec::new(), String::new());
        for attempt in 0..=RETRIES {
            tracker.renew(self.stop)?;
            let outcome = match self.feed(&mut tracker.guest, &mut programs, attempt < RETRIES)? {
                Some((finished, stop)) => Err((finished, stop)),
                None if programs.is_empty() => Ok(Vec::new()),
                None => {
                    (tracker.guest.scan_for_leaks(self.stop)?).map_err(|it| (programs.len(), it))
                }
            };
            tracker.end_life();
            let (finished, stop) = match outcome {
                Ok(leaks) => {
                    (leaks.into_iter())
                        .for_each(|leak| self.tell_of(leak, &tracker.guest, &programs));
                    return Ok(None);
                }
                Err(stopped) => stopped,
            };
            last_stop = stop.cause.to_string();
            let guilty = (finished < programs.len()).then(|| programs.remove(finished));
            if let (Some(program), Some(execution)) = (&guilty, &stop.unfinished) {
                self.candidates.beware_of(program, execution);
            }
            if matches!(stop.cause, Cause::Report(_)) {
                let history = self.history(&programs[..finished], guilty.as_ref());
                let told = || history.tell(&self.shared.calls.target, None);
                self.shared.announce(*stop, told, &self.news);
            }
            if guilty.is_none() {
                break;
            }
        }
        Ok(Some(last_stop))
    }

    /// Runs `programs`, and adds to them for as long as a batch lasts. If the guest stops, returns
    /// how many it had finished.
    fn feed(
        &mut self,
        guest: &mut Guest<'_>,
        programs: &mut Vec<Arc<Program>>,
        may_grow: bool,
    ) -> Result<Option<(usize, Box<Stop>)>> {
        let (began, mut finished) = (Instant::now(), 0);
        loop {
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted());
            }
            let grows = may_grow
                && began.elapsed() < self.schedule.batch_time()
                && (!self.has_ended() || self.owes_batch());
            while let sent = finished + guest.under_way()
                && guest.under_way() < QUEUED
            {
                if sent == programs.len() && grows && sent < MOST_PROGRAMS {
                    programs.extend(self.candidates.next());
                }
                let request = programs
                    .get(sent)
                    .map(|it| self.shared.calls.request(it, false));
                if !request.is_some_and(|it| guest.submit(&it)) {
                    break;
                }
            }
            match guest.poll() {
                Some(Event::Finished(_)) => finished += 1,
                Some(Event::Stopped(stop)) => return Ok(Some((finished, stop))),
                None if guest.under_way() == 0 && !guest.is_reporting() => return Ok(None),
                None => std::thread::sleep(POLL),
            }
        }
    }

    fn tell_of(&self, leak: Leak, guest: &Guest<'_>, programs: &[Arc<Program>]) {
        let guilty = leak.request.and_then(|it| programs.get(it));
        let told = || (self.history(programs, guilty)).tell(&self.shared.calls.target, None);
        self.shared
            .announce(guest.stop_for(leak.report), told, &self.news);
    }

    /// The guilty program comes last, which is where reproducing begins.
    fn history(&self, programs: &[Arc<Program>], guilty: Option<&Arc<Program>>) -> History {
        let mut history = History::default();
        for program in programs.iter().chain(guilty) {
            history.push(&self.shared.calls.target, program);
        }
        history
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which batches begin, if each takes 20 s, all on a processor.
    fn starts(limit: Option<u64>, until: u64) -> Vec<u64> {
        let mut schedule = Schedule {
            share: 0.25,
            limit: limit.map(Duration::from_secs),
            ..Schedule::default()
        };
        let (mut now, mut starts, length) = (Duration::ZERO, Vec::new(), Duration::from_secs(20));
        while now.as_secs() < until {
            if schedule.is_due(now) {
                starts.push(now.as_secs());
                (schedule.batches, schedule.spent) =
                    (schedule.batches + 1, schedule.spent + length);
                schedule.last = (now, now + length);
                now += length;
            } else {
                now += Duration::from_secs(1);
            }
        }
        starts
    }

    #[test]
    fn batches_keep_to_their_share_and_one_ends_with_the_run() {
        assert_eq!(starts(None, 250), [10, 80, 160, 240]);
        assert_eq!(starts(Some(150), 150), [10, 80, 130]);
        assert_eq!(starts(Some(45), 45), [10]);
    }
}
