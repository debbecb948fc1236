//! Writes a run's progress and findings to its campaign. Only what is saved is reported.

use std::time::{Duration, Instant};

use store::{Backlog, Batch, Build, Campaign, Occurrence, Reader, Run, Status};

use super::memory::Memory;
use super::pump::{News, Shared};
use super::search::Search;
use super::{FuzzOptions, Update, entries};
use crate::Result;
use crate::guest::Cause;

/// What is learned takes megabytes to write, and little time to learn again.
const MEMORY_INTERVAL: Duration = Duration::from_secs(20);

pub struct Recorder<'a> {
    campaign: Campaign,
    reader: Reader,
    build: Build,
    options: &'a FuzzOptions,
    load_time: Duration,
    memory_saved: Option<Instant>,
    /// Occurrences of findings in this run.
    pub occurrences: u64,
    pub tell: &'a mut dyn FnMut(Update<'_>),
}

impl<'a> Recorder<'a> {
    pub fn new(
        campaign: Campaign,
        build: Build,
        options: &'a FuzzOptions,
        load_time: Duration,
        tell: &'a mut dyn FnMut(Update<'_>),
    ) -> Result<Self> {
        let reader = Reader::open(&options.campaign)?;
        Ok(Self {
            campaign,
            reader,
            build,
            options,
            load_time,
            memory_saved: None,
            occurrences: 0,
            tell,
        })
    }

    pub fn save(&mut self, shared: &Shared<'_>, last: bool) -> Result<()> {
        let mut search = shared.search();
        if last {
            search.engine.flush_counts();
        }
        let changes = search.engine.take_changes();
        let status = self.status(&search, shared);
        let due = last
            || self
                .memory_saved
                .is_none_or(|then| then.elapsed() > MEMORY_INTERVAL);
        let memory = due.then(|| Memory::of(&search, &shared.calls.target));
        drop(search);

        let mut batch = Batch {
            status: Some(status),
            ..Batch::default()
        };
        changes
            .iter()
            .for_each(|entry| entries::save(entry, &mut batch));
        if let Some(memory) = memory {
            memory.save(&mut batch, self.options.cold);
            self.memory_saved = Some(Instant::now());
        }
        self.campaign.save(&batch)?;
        for damage in self.campaign.take_damage() {
            (self.tell)(Update::Warning(format!("{damage}; it was set aside")));
        }
        (self.tell)(Update::Saved(&self.reader.status()?));
        Ok(())
    }

    fn status(&self, search: &Search<'_>, shared: &Shared<'_>) -> Status {
        let (summary, counters) = (search.engine.summary(), &search.counters);
        let began = counters.first_result.unwrap_or_else(Instant::now);
        let purposes = || {
            counters
                .by_purpose
                .iter()
                .map(|(&name, &totals)| (name.to_owned(), totals))
        };
        let retriage = if self.options.setting.guest.blind {
            0
        } else {
            summary.retriage_backlog
        };
        Status {
            coverage_seen: summary.coverage_seen as u64,
            coverage_corpus: summary.coverage_corpus as u64,
            run: Run {
                kernel: self.build.path.clone(),
                accelerator: shared.machine.accelerator().to_string(),
                jobs: self.options.jobs.into(),
                seed: self.options.seed,
                seconds: began.elapsed().as_secs_f64(),
                startup_seconds: (began - self.options.launched).as_secs_f64(),
                load_seconds: self.load_time.as_secs_f64(),
                executions: counters.by_purpose.values().map(|totals| totals.0).sum(),
                calls: counters.calls,
                calls_succeeded: counters.calls_succeeded,
                calls_blocked: counters.calls_blocked,
                guest_restarts: counters.guest_restarts,
                executions_by_purpose: purposes().map(|(name, it)| (name, it.0)).collect(),
                seconds_by_purpose: purposes()
                    .map(|(name, it)| (name, it.1.as_secs_f64()))
                    .collect(),
                backlog: Backlog {
                    triage: summary.triage_backlog as u64,
                    minimise: summary.minimise_backlog as u64,
                    retriage: retriage as u64,
                },
            },
            ..Status::default()
        }
    }

    pub fn hear(&mut self, news: News) -> Result<()> {
        match news {
            News::Failed(error) => return Err(error),
            News::Stopped {
                cause: Cause::Lost(how),
                console,
                programs,
            } => {
                let account = format!("The guest {how}.\n\n{console}\n{programs}");
                let log = &self.campaign.record_lost_guest(&account)?;
                (self.tell)(Update::GuestLost { how, log });
            }
            News::Stopped {
                cause: Cause::Report(report),
                console,
                programs,
            } => {
                let finding = self.campaign.record_finding(&Occurrence {
                    title: &report.title,
                    kind: report.kind.as_str(),
                    kernel: &format!("{} ({})", self.build.release, self.build.path),
                    report: &report.text,
                    console: &console,
                    programs: &programs,
                })?;
                self.occurrences += 1;
                (self.tell)(Update::Finding(&finding));
            }
        }
        Ok(())
    }
}
