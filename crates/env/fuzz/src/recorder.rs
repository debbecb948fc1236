//! Writes a run's progress and findings to its campaign. Only what is saved is reported.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use env::execute::call_name;
use env::probes::is_block;
use fleet::Link;
use rustc_hash::FxHashMap;
use store::{Backlog, Batch, CallFlakiness, Campaign, EnvRun, Flakiness, Mutations};
use store::{Reader, Record, Run, Status};

use crate::recheck::Rechecker;
use crate::search::suspects::Confirmed;
use crate::search::{Search, Shared};
use crate::stage::Stage;
use crate::stored::{Memory, Unsettled, outputs_name};
use crate::{Error, FuzzOptions, Result, Update, entries, finding, sharing};

/// What is learned, and the patches kept for their output, are large and soon found again.
const MEMORY_INTERVAL: Duration = Duration::from_secs(5);

pub struct Recorder<'a> {
    pub campaign: Campaign,
    pub reader: Reader,
    pub link: Option<Link>,
    pub options: &'a FuzzOptions,
    /// The figures that stay the same throughout the run.
    pub fixed: EnvRun,
    pub load_time: Duration,
    pub tell: &'a mut dyn FnMut(Update<'_>),
    pub progress: Progress,
}

#[derive(Default)]
pub struct Progress {
    /// The ids of the findings that this run has met, by title.
    pub findings: FxHashMap<String, String>,
    /// How many stored findings could not be checked.
    pub unchecked: usize,
    memory_saved: Option<Instant>,
    output_patches: u64,
}

impl Recorder<'_> {
    pub fn save(&mut self, shared: &Shared<'_>, last: bool) -> Result<()> {
        self.import(shared)?;
        let saved = self.progress.memory_saved;
        let memory_is_due = last || saved.is_none_or(|then| then.elapsed() > MEMORY_INTERVAL);
        let mut search = shared.search();
        if last {
            search.engine.flush_counts();
            let left = search.suspects.unsettled().count();
            search.warnings.extend((left > 0).then(|| {
                format!("the run ended before {left} of its crashes and timeouts could be confirmed; the next run takes them up")
            }));
        }
        let changes = search.engine.take_changes();
        let confirmed = std::mem::take(&mut search.suspects.confirmed);
        let recurrences = std::mem::take(&mut search.suspects.recurrences);
        let warnings = std::mem::take(&mut search.warnings);
        let mut batch = Batch::default();
        let remembered = memory_is_due.then(|| self.remember(&mut search, &mut batch));
        batch.status = Some(self.status(&search));
        let imported = changes.iter().filter(|it| it.program.delivery.is_some());
        if let Some(link) = &mut self.link {
            let progress = fleet::Progress {
                waiting: search.unfinished_imports(),
                admitted: imported.map(|entry| entry.id).collect(),
                // An import counts as waiting until its triage is over.
                on_trial: Vec::new(),
            };
            link.save(&progress, &mut batch);
        }
        drop(search);

        (warnings.into_iter()).for_each(|text| (self.tell)(Update::Warning(text)));
        for case in confirmed {
            self.record(shared, case)?;
        }
        let by_id = |(title, times)| Some((self.progress.findings.get(&title)?.clone(), times));
        batch.recurrences = recurrences.into_iter().filter_map(by_id).collect();
        (changes.iter()).for_each(|entry| entries::save(entry, &mut batch));
        if let Some((memory, outputs)) = remembered {
            memory.save(&mut batch);
            (outputs.into_iter()).for_each(|(name, set)| Record::save_as(&set, name, &mut batch));
        }
        self.campaign.save(&batch)?;
        for damage in self.campaign.take_damage() {
            (self.tell)(Update::Warning(format!("{damage}; it was set aside")));
        }
        (self.tell)(Update::Saved(&self.reader.status()?));
        Ok(())
    }

    /// Runs the stored findings. One that recurs counts as met.
    pub fn recheck(&mut self, stage: &Stage, shared: &Shared<'_>) -> Result<()> {
        let mut rechecker = Rechecker::new(
            &self.options.campaign,
            stage,
            self.options.choice.changing_files,
        );
        for finding in self.reader.findings()? {
            let recurred = match rechecker.run(&finding) {
                Ok(recurred) => recurred,
                Err(error) if error.is_interrupted() => return Err(Error::interrupted()),
                Err(error) => {
                    self.progress.unchecked += 1;
                    let text = format!("finding {} could not be checked: {error}", finding.id);
                    (self.tell)(Update::Warning(text));
                    None
                }
            };
            (shared.search().suspects).restore(&finding.title, recurred.as_ref());
            if recurred.is_some() {
                (self.tell)(Update::Finding(&finding));
                self.progress.findings.insert(finding.title, finding.id);
            }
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
            let (imports, refused) = sharing::check(&deliveries, shared.material);
            shared.search().add_imports(imports);
            link.refuse(refused);
            (link.take_news().into_iter()).for_each(|it| (self.tell)(Update::Sync(it)));
        }
        Ok(())
    }

    fn record(&mut self, shared: &Shared<'_>, case: Confirmed) -> Result<()> {
        let messages = &shared.material.processes[&case.patch.process].messages;
        let conditions = self.options.conditions.with_timeout(case.timeout);
        let finding = finding::record(&mut self.campaign, &case, &conditions, messages)?;
        let title = case.report.title;
        if (self.progress.findings.insert(title, finding.id.clone())).is_none() {
            (self.tell)(Update::Finding(&finding));
        }
        Ok(())
    }

    /// Copies what is saved less often, so that it can be written out without the lock.
    fn remember(
        &mut self,
        search: &mut Search,
        batch: &mut Batch,
    ) -> (Memory, Vec<(String, impl Record + use<>)>) {
        self.progress.memory_saved = Some(Instant::now());
        let (mut outputs, mut kept) = (Vec::new(), 0);
        for site in &mut search.sites {
            kept += site.outputs.patches().len() as u64;
            if std::mem::take(&mut site.outputs_changed) {
                outputs.push((outputs_name(site), site.outputs.clone()));
            }
        }
        self.progress.output_patches = kept;
        Unsettled::of(&search.suspects).save(batch);

        let engine = &search.engine;
        let learned = engine.export(|source| search.sources[source as usize].clone());
        let sources = learned.kinds.iter().map(|(name, it)| {
            let flakiness = CallFlakiness {
                triaged: it.triaged,
                admitted: it.admitted,
                flaky_signal: it.flaky,
            };
            (name.clone(), flakiness)
        });
        batch.flakiness = Some(Flakiness {
            calls: sources.collect(),
            histogram: engine.reliability_histogram(),
        });
        let confirmed = engine.entries().filter(|entry| entry.confirmed);
        let memory = Memory {
            learned,
            confirmed: confirmed.map(|entry| entry.id).collect(),
            passes: search.passes,
        };
        (memory, outputs)
    }

    fn status(&self, search: &Search) -> Status {
        let (summary, counters) = (search.engine.summary(), &search.counters);
        let began = counters.began.unwrap_or_else(Instant::now);
        let mut run = Run {
            jobs: self.options.jobs.into(),
            seed: self.options.seed,
            seconds: began.elapsed().as_secs_f64(),
            startup_seconds: (began - self.options.launched).as_secs_f64(),
            load_seconds: self.load_time.as_secs_f64(),
            executions: counters.executions,
            calls: counters.calls,
            backlog: Backlog {
                triage: summary.triage_backlog as u64,
                minimise: summary.minimise_backlog as u64,
                retriage: summary.retriage_backlog as u64,
            },
            env: Some(self.env_run(search)),
            ..Run::default()
        };
        for (&name, (count, time)) in &counters.by_purpose {
            run.executions_by_purpose.insert(name.into(), *count);
            (run.seconds_by_purpose).insert(name.into(), time.as_secs_f64());
        }
        // Edges guide the search, but coverage is told in blocks.
        let (seen, claimed) = search.engine.coverage_among(|it| is_block(it.into()));
        Status {
            coverage_seen: seen as u64,
            coverage_corpus: claimed as u64,
            run,
            ..Status::default()
        }
    }

    fn env_run(&self, search: &Search) -> EnvRun {
        let (counters, least) = (&search.counters, self.options.conditions.timeout());
        let reached = || search.sites.iter().filter(|site| site.usual.is_some());
        let timeout = reached().map(|site| site.timeout(least)).max();
        let mut mutators = BTreeMap::<_, Mutations>::new();
        for (&name, worker) in counters.mutators.values().flatten() {
            let total = mutators.entry(name.to_owned()).or_default();
            total.uses += worker.uses;
            total.wins += worker.wins;
        }
        let (endings, unemulated) = (counters.endings.iter(), counters.unemulated.iter());
        EnvRun {
            passes: counters.passes,
            messages: search.sites.len() as u64,
            messages_reached: reached().count() as u64,
            output_patches: self.progress.output_patches,
            timeout_seconds: timeout.unwrap_or(least).as_secs_f64(),
            endings: endings
                .map(|(&name, &count)| (name.into(), count))
                .collect(),
            unemulated: (unemulated.map(|(&call, &count)| (call_name(call), count))).collect(),
            unconfirmed: search.suspects.unconfirmed,
            mutators,
            ..self.fixed.clone()
        }
    }
}
