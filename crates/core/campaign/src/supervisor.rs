//! The main thread of a run. It starts the jobs, saves their progress and ends them.
//! Only what is saved is reported.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use base::text::safe_line;
use base::{Error, Result};
use fleet::{Link, News};
use store::{Campaign, Finding, Reader};

use crate::{Due, Fuzzer, Options, Rechecked, Update, Verdict};

const SAVE_INTERVAL: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The work of one thread. It must return soon after the run's `halt` flag is set.
pub type Job<'a> = Box<dyn FnOnce() -> Result<()> + Send + 'a>;

pub struct Supervisor<'a> {
    pub campaign: Campaign,
    /// The findings that were stored before this run.
    pub known: Vec<Finding>,
    reader: Reader,
    options: &'a Options,
    load_time: Duration,
    link: Option<Link>,
    memory_saved: Option<Instant>,
    /// The ids of the findings that this run has met.
    met: HashSet<String>,
    unclear_findings: u64,
    tell: &'a mut dyn FnMut(Update<'_>),
}

impl<'a> Supervisor<'a> {
    /// `campaign` has its build chosen, and took `load_time` to open and resume.
    pub fn new(
        campaign: Campaign,
        options: &'a Options,
        load_time: Duration,
        tell: &'a mut dyn FnMut(Update<'_>),
    ) -> Result<Self> {
        let reader = Reader::open(&options.dir)?;
        Ok(Self {
            campaign,
            known: reader.findings()?,
            reader,
            options,
            load_time,
            link: None,
            memory_saved: None,
            met: HashSet::new(),
            unclear_findings: 0,
            tell,
        })
    }

    /// Does nothing unless the options name a storage. `usable` is as for [`Link::start`].
    pub fn join_fleet<H: fleet::Half + 'static>(
        &mut self,
        half: impl FnOnce() -> H,
        usable: Option<&[&str]>,
    ) -> Result<()> {
        if let Some(sync) = &self.options.sync {
            let (half, dir) = (Arc::new(half()), &self.options.dir);
            self.link = Some(Link::start(sync, half, &mut self.campaign, dir, usable)?);
        }
        Ok(())
    }

    pub fn note(&mut self, line: &str) {
        (self.tell)(Update::Note(line));
    }

    pub fn warn(&mut self, text: &str) {
        (self.tell)(Update::Warning(text));
    }

    /// Counts a stored finding towards the verdict.
    pub fn meet(&mut self, finding: &Finding) {
        if self.met.insert(finding.id.clone()) {
            (self.tell)(Update::Finding(finding));
        }
    }

    /// Runs until a limit is reached, a job returns or the user sets `stop`. Then it sets `halt`,
    /// waits for the jobs, and saves once more.
    pub fn run(
        mut self,
        fuzzer: &mut impl Fuzzer,
        jobs: Vec<Job<'_>>,
        stop: &AtomicBool,
        halt: &AtomicBool,
    ) -> Result<Verdict> {
        let results = match self.recheck(fuzzer).and_then(|()| fuzzer.prepare()) {
            // No save may follow one that failed, since it would build on changes that are lost.
            Ok(()) => self.work(fuzzer, jobs, stop, halt)?,
            failed => vec![failed],
        };
        let finished = self.finish(fuzzer);
        let mut errors = results.into_iter().filter_map(Result::err);
        (errors.find(|error| !error.is_interrupted())).map_or(finished, Err)?;

        let is_check = self.options.is_check;
        Ok(if is_check && !self.met.is_empty() {
            Verdict::Findings
        } else if is_check || !stop.load(Ordering::Relaxed) {
            (fuzzer.doubt(self.unclear_findings)).map_or(Verdict::Passed, Verdict::Unproven)
        } else {
            Verdict::Passed
        })
    }

    fn recheck(&mut self, fuzzer: &mut impl Fuzzer) -> Result<()> {
        for finding in self.known.clone() {
            if fuzzer.recheck(&finding, self)? == Rechecked::Unclear {
                self.unclear_findings += 1;
            }
        }
        Ok(())
    }

    /// Returns the result of each job. It fails only if the campaign cannot be written.
    fn work(
        &mut self,
        fuzzer: &mut impl Fuzzer,
        jobs: Vec<Job<'_>>,
        stop: &AtomicBool,
        halt: &AtomicBool,
    ) -> Result<Vec<Result<()>>> {
        thread::scope(|scope| {
            let halter = Halter(halt);
            let threads = Vec::from_iter(jobs.into_iter().map(|job| {
                scope.spawn(move || {
                    let _halter = Halter(halt);
                    job()
                })
            }));
            let watched = self.watch(fuzzer, &threads, stop, halt);
            drop(halter);
            let panicked = |_| Err(Error::failed("a job stopped on a bug in trapline"));
            let results = Vec::from_iter(
                (threads.into_iter()).map(|thread| thread.join().unwrap_or_else(panicked)),
            );
            watched.map(|()| results)
        })
    }

    /// Goes on saving until the last job has returned.
    fn watch(
        &mut self,
        fuzzer: &mut impl Fuzzer,
        threads: &[ScopedJoinHandle<'_, Result<()>>],
        stop: &AtomicBool,
        halt: &AtomicBool,
    ) -> Result<()> {
        let mut saved: Option<Instant> = None;
        while !threads.iter().all(ScopedJoinHandle::is_finished) {
            let limit = fuzzer.began().zip(self.options.time);
            let is_time_up = limit.is_some_and(|(began, time)| began.elapsed() >= time);
            if stop.load(Ordering::Relaxed) || is_time_up || fuzzer.is_done() {
                halt.store(true, Ordering::Relaxed);
            }
            fuzzer.poll(self)?;
            if saved.is_none_or(|then| then.elapsed() >= SAVE_INTERVAL) {
                self.save(fuzzer, false)?;
                saved = Some(Instant::now());
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    fn save<F: Fuzzer>(&mut self, fuzzer: &mut F, is_last: bool) -> Result<()> {
        self.import(fuzzer)?;
        let is_stale = (self.memory_saved).is_none_or(|then| then.elapsed() > F::MEMORY_INTERVAL);
        let due = Due {
            is_last,
            memory: is_last || is_stale,
        };
        let checkpoint = fuzzer.checkpoint(due, self)?;
        if due.memory {
            self.memory_saved = Some(Instant::now());
        }
        let (mut batch, progress) = checkpoint.into_batch(self.options, self.load_time);
        if let Some(link) = &mut self.link {
            link.save(&progress, &mut batch);
        }
        self.campaign.save(&batch)?;
        for damage in self.campaign.take_damage() {
            self.warn(&format!("{damage}; it was set aside"));
        }
        (self.tell)(Update::Saved(&self.reader.status()?));
        Ok(())
    }

    fn import(&mut self, fuzzer: &mut impl Fuzzer) -> Result<()> {
        if let Some(link) = &mut self.link {
            for delivery in link.receive(&mut self.campaign)? {
                link.refuse(delivery.programs.len() - fuzzer.import(&delivery));
            }
            let news = link.take_news();
            self.pass_on(news);
        }
        Ok(())
    }

    /// The last save, and then the last sending to the fleet.
    fn finish(&mut self, fuzzer: &mut impl Fuzzer) -> Result<()> {
        fuzzer.poll(self)?;
        self.save(fuzzer, true)?;
        if let Some(link) = self.link.take() {
            let news = link.finish(&mut self.campaign, self.reader.status()?)?;
            self.pass_on(news);
            (self.tell)(Update::Saved(&self.reader.status()?));
        }
        fuzzer.conclude(self)
    }

    fn pass_on(&mut self, news: Vec<News>) {
        for item in news {
            match item {
                News::Note(line) => self.note(&line),
                News::Warning(line) => self.warn(&safe_line(&line)),
            }
        }
    }
}

/// Halts all jobs when the thread that holds it ends, by a panic too.
struct Halter<'a>(&'a AtomicBool);

impl Drop for Halter<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
