//! Writes a run's progress and findings to its campaign. Only what is saved is reported.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fleet::{Link, Progress};
use store::{Backlog, Batch, Build, Campaign, Reader, Run, Status};
use syzlang::Target;
use vm::{Cause, Machine};

use super::memory::Memory;
use super::pump::{News, Shared};
use super::search::Search;
use super::{FuzzOptions, KernelHalf, Update, entries, sharing};
use crate::Result;
use crate::bugs::Bugs;
use crate::repro::{Origin, Sighting, inbox};

/// What is learned takes megabytes to write, and little time to learn again.
const MEMORY_INTERVAL: Duration = Duration::from_secs(20);

pub struct Recorder<'a> {
    campaign: Campaign,
    reader: Reader,
    build: Build,
    machine: &'a Machine,
    bugs: Arc<Bugs>,
    options: &'a FuzzOptions,
    load_time: Duration,
    memory_saved: Option<Instant>,
    link: Option<Link>,
    /// By `CallId`: why a peer's program may not make the call.
    reasons: Vec<Option<String>>,
    /// Occurrences of findings in this run.
    pub occurrences: u64,
    pub tell: &'a mut dyn FnMut(Update<'_>),
}

impl<'a> Recorder<'a> {
    pub fn new(
        campaign: Campaign,
        build: Build,
        machine: &'a Machine,
        options: &'a FuzzOptions,
        load_time: Duration,
        tell: &'a mut dyn FnMut(Update<'_>),
    ) -> Result<Self> {
        let reader = Reader::open(&options.campaign)?;
        let bugs = Arc::new(Bugs::new(&reader.findings()?));
        Ok(Self {
            campaign,
            reader,
            build,
            machine,
            bugs,
            options,
            load_time,
            memory_saved: None,
            link: None,
            reasons: Vec::new(),
            occurrences: 0,
            tell,
        })
    }

    pub fn join_fleet(&mut self, target: &Target, reasons: Vec<Option<String>>) -> Result<()> {
        let (dir, is_guided) = (&self.options.campaign, !self.options.setting.guest.blind);
        if let Some(sync) = &self.options.sync {
            let half = Arc::new(KernelHalf(self.bugs()));
            let enabled = (target.calls.iter().zip(&reasons)).filter(|(_, why)| why.is_none());
            let names = Vec::from_iter(enabled.map(|(call, _)| &*call.name));
            let usable = is_guided.then_some(&names[..]);
            self.link = Some(Link::start(sync, half, &mut self.campaign, dir, usable)?);
            self.reasons = reasons;
        }
        Ok(())
    }

    /// It comes after the last save.
    pub fn leave_fleet(&mut self) -> Result<()> {
        if let Some(link) = self.link.take() {
            let news = link.finish(&mut self.campaign, self.reader.status()?)?;
            (news.into_iter()).for_each(|it| (self.tell)(Update::Sync(it)));
            (self.tell)(Update::Saved(&self.reader.status()?));
        }
        Ok(())
    }

    fn import(&mut self, shared: &Shared<'_>) -> Result<()> {
        if let Some(link) = &mut self.link {
            let deliveries = link.receive(&mut self.campaign)?;
            let target = &shared.calls.target;
            let (imports, refused) = sharing::check(&deliveries, target, &self.reasons);
            shared.search().state.imports.add(imports);
            link.refuse(refused);
            (link.take_news().into_iter()).for_each(|it| (self.tell)(Update::Sync(it)));
        }
        Ok(())
    }

    pub fn bugs(&self) -> Arc<Bugs> {
        self.bugs.clone()
    }

    pub fn findings(&self) -> Result<Vec<store::Finding>> {
        self.reader.findings()
    }

    pub fn origin(&self) -> Origin {
        Origin::new(&self.build, &self.options.setting)
    }

    pub fn save(&mut self, shared: &Shared<'_>, last: bool) -> Result<()> {
        self.import(shared)?;
        self.empty_inbox()?;
        let mut search = shared.search();
        if last {
            search.state.engine.flush_counts();
        }
        let changes = search.state.engine.take_changes();
        let status = self.status(&search, shared);
        let due = last
            || self
                .memory_saved
                .is_none_or(|then| then.elapsed() > MEMORY_INTERVAL);
        let memory = due.then(|| Memory::of(&search, &shared.calls.target));
        let imported = changes.iter().filter(|it| it.program.delivery.is_some());
        let progress = self.link.as_ref().map(|_| Progress {
            waiting: search.state.imports.unfinished.clone(),
            on_trial: Vec::from_iter(search.state.engine.on_trial().filter_map(|it| it.delivery)),
            admitted: imported.map(|entry| entry.id).collect(),
        });
        let warnings = search.state.trees.take_warnings();
        drop(search);
        (warnings.into_iter()).for_each(|it| (self.tell)(Update::Warning(it)));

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
        if let Some((link, progress)) = self.link.as_mut().zip(progress) {
            link.save(&progress, &mut batch);
        }
        self.campaign.save(&batch)?;
        for damage in self.campaign.take_damage() {
            (self.tell)(Update::Warning(format!("{damage}; it was set aside")));
        }
        (self.tell)(Update::Saved(&self.reader.status()?));
        Ok(())
    }

    fn status(&self, search: &Search<'_>, shared: &Shared<'_>) -> Status {
        let (summary, counters) = (search.state.engine.summary(), &search.counters);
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
                repro_seconds: counters.repro_time.as_secs_f64(),
                guest_restarts: counters.guest_restarts,
                guests_lost: counters.guests_lost.clone(),
                ignored: counters.ignored.clone(),
                held_back: search.holds(),
                programs_held_back: counters.programs_held_back,
                executions_by_purpose: purposes().map(|(name, it)| (name, it.0)).collect(),
                seconds_by_purpose: purposes()
                    .map(|(name, it)| (name, it.1.as_secs_f64()))
                    .collect(),
                backlog: Backlog {
                    triage: summary.triage_backlog as u64,
                    minimise: summary.minimise_backlog as u64,
                    retriage: retriage as u64,
                },
                env: None,
                sync: None,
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
                let sighting = Sighting {
                    kind: report.kind.as_str().into(),
                    kernel: format!("{} ({})", self.build.release, self.build.path),
                    report: self.machine.symbolise(&report.text),
                    console,
                    programs,
                    origin: self.origin(),
                };
                self.record(&report.title, &sighting)?;
            }
        }
        Ok(())
    }

    fn empty_inbox(&mut self) -> Result<()> {
        let options = self.options;
        inbox::collect(&options.campaign, |site, sighting| {
            let title = self.bugs.name_or_ignore(&site, |it| options.ignores(it));
            match options.ignores(&title) {
                true => Ok(()),
                false => self.record(&title, &sighting),
            }
        })
    }

    fn record(&mut self, title: &str, sighting: &Sighting) -> Result<()> {
        let finding = sighting.record(&mut self.campaign, &self.bugs, title)?;
        self.occurrences += 1;
        (self.tell)(Update::Finding(&finding));
        Ok(())
    }
}
