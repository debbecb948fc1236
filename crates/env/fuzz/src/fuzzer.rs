//! The search over a recording, as the run loop sees it.

use std::mem::take;
use std::time::{Duration, Instant};

use base::{Error, Result};
use campaign::{Checkpoint, Due, Fuzzer, Rechecked, Storable, Supervisor};
use env::execute::call_name;
use env::probes::is_block;
use fleet::Delivery;
use patch::Patch;
use rustc_hash::FxHashMap;
use store::{Finding, Record, State, Status};

use crate::corpus::Corpus;
use crate::recheck::{self, Rechecker};
use crate::replayer::Replayer;
use crate::search::outputs::Outputs;
use crate::search::subject::Subject;
use crate::search::suspects::Confirmed;
use crate::search::{Import, PatchSearch, Shared, Worker};
use crate::stage::Stage;
use crate::stored::{Memory, Unsettled, outputs_name};
use crate::target::End;
use crate::{EnvFigures, FuzzOptions, finding};

pub struct EnvFuzzer<'a> {
    pub options: &'a FuzzOptions,
    pub stage: &'a Stage,
    pub shared: &'a Shared<'a>,
    pub rechecker: Rechecker<'a>,
    /// As of the last save.
    pub figures: EnvFigures,
    /// Of the findings that this run has met, by title.
    pub finding_ids: FxHashMap<String, String>,
    /// Likewise by the titles that stored findings have on this build, where those differ.
    pub aliases: FxHashMap<String, String>,
    /// From [`stored_forms`].
    pub stored_as: FxHashMap<u64, [Patch; 2]>,
}

/// By entry: its patch as it runs, and as it is stored. The way to another build and back can lose
/// a change that only the first one reads.
pub fn stored_forms(corpus: &Corpus, stage: &Stage) -> FxHashMap<u64, [Patch; 2]> {
    let carried = corpus
        .entries
        .iter()
        .filter(|_| !stage.numbering.is_plain());
    let forms = carried.filter_map(|entry| {
        let program = &entry.stored.program;
        Some((
            program.id,
            [entry.patch.clone(), program.text.parse().ok()?],
        ))
    });
    forms.collect()
}

impl Storable for Subject {
    fn text(&self) -> String {
        self.patch.to_string()
    }

    fn delivery(&self) -> Option<u64> {
        self.delivery
    }
}

impl Fuzzer for EnvFuzzer<'_> {
    type Input = Subject;

    const MEMORY_INTERVAL: Duration = Duration::from_secs(5);

    fn recheck(&mut self, finding: &Finding, supervisor: &mut Supervisor<'_>) -> Result<Rechecked> {
        let (mut finding, campaign) = (finding.clone(), &mut supervisor.campaign);
        let was_fixed = finding.state == State::Fixed;
        let (rechecked, report) =
            match self
                .rechecker
                .check(&mut finding, &supervisor.known, campaign)
            {
                // Its title is free for the bug to come back under.
                Ok(recheck::Rechecked::Gone) => {
                    if !was_fixed {
                        supervisor.note(&format!(
                            "finding {} is fixed: {}",
                            finding.id, finding.title
                        ));
                    }
                    return Ok(Rechecked::Settled);
                }
                Ok(recheck::Rechecked::Recurred(report)) => {
                    (self.finding_ids).insert(finding.title.clone(), finding.id.clone());
                    if !finding::has_title(&finding, &report) {
                        self.aliases
                            .insert(report.exact_title.clone(), finding.id.clone());
                    }
                    supervisor.meet(&finding);
                    (Rechecked::Settled, Some(report))
                }
                Ok(recheck::Rechecked::Other(other)) => {
                    supervisor.meet(&other);
                    (Rechecked::Settled, None)
                }
                Err(error) if error.is_interrupted() => return Err(error),
                Err(error) => {
                    let id = &finding.id;
                    supervisor.warn(&format!("finding {id} could not be checked: {error}"));
                    (Rechecked::Unclear, None)
                }
            };
        (self.shared.search().suspects).restore(&finding.title, report.as_ref());
        Ok(rechecked)
    }

    fn prepare(&mut self) -> Result<()> {
        Worker::new(self.shared, Replayer::new(self.stage), 0).replay_whole()
    }

    fn began(&self) -> Option<Instant> {
        self.shared.search().counters.began
    }

    /// A patch must fit the recording, and change only what this run has chosen.
    fn import(&mut self, delivery: &Delivery) -> usize {
        let patches = (delivery.programs.iter()).filter_map(|text| text.parse::<Patch>().ok());
        let patches = patches.filter_map(|it| self.stage.numbering.to_present(&it).ok()?);
        let allowed = patches.filter(|patch| self.shared.material.allows(patch));
        let delivery = delivery.number;
        let imports = Vec::from_iter(allowed.map(|patch| Import { delivery, patch }));
        let taken = imports.len();
        self.shared.search().add_imports(imports);
        taken
    }

    fn checkpoint(
        &mut self,
        due: Due,
        supervisor: &mut Supervisor<'_>,
    ) -> Result<Checkpoint<Subject>> {
        let mut guard = self.shared.search();
        let search = &mut *guard;
        let (began, by_purpose) = (search.counters.began, &search.counters.by_purpose);
        let mut checkpoint = Checkpoint::take(&mut search.engine, due, began, by_purpose);
        checkpoint.waiting_imports = search.unfinished_imports();
        let remembered = due.memory.then(|| self.remember(search, &mut checkpoint));
        self.add_figures(search, &mut checkpoint.status);
        let confirmed = take(&mut search.suspects.confirmed);
        let recurrences = take(&mut search.suspects.recurrences);
        let warnings = take(&mut search.warnings);
        let unsettled = search.suspects.unsettled().count();
        drop(guard);

        if !self.stage.numbering.is_plain() {
            checkpoint.retain_changes(|id, subject| self.renumber(id, subject));
        }
        warnings.iter().for_each(|text| supervisor.warn(text));
        if due.is_last && unsettled > 0 {
            supervisor.warn(&format!(
                "the run ended before {unsettled} of its crashes and timeouts could be confirmed; \
                 the next run takes them up"
            ));
        }
        for case in confirmed {
            self.record(case, supervisor)?;
        }
        let batch = &mut checkpoint.batch;
        let by_id = |(title, times)| Some((self.finding_ids.get(&title)?.clone(), times));
        batch.recurrences = recurrences.into_iter().filter_map(by_id).collect();
        if let Some((memory, outputs)) = remembered {
            memory.save(batch);
            (outputs.into_iter()).for_each(|(name, set)| set.save_as(name, batch));
        }
        Ok(checkpoint)
    }

    fn doubt(&self, unclear_findings: u64) -> Option<Error> {
        let (search, lost) = (self.shared.search(), End::RuntimeFault(String::new()));
        let why = if !self.options.run.is_check {
            return None;
        } else if search.counters.executions == 0 {
            "no mutant ran"
        } else if search.counters.endings.keys().eq([&lost.name()]) {
            "every mutant was lost or wrecked trapline's runtime"
        } else if unclear_findings > 0 {
            "a stored finding could not be checked"
        } else if search.suspects.unsettled().next().is_some() {
            "it ended before its crashes and timeouts could be confirmed"
        } else {
            return None;
        };
        Some(Error::failed(format!("the run proves nothing: {why}")))
    }
}

impl EnvFuzzer<'_> {
    fn record(&mut self, case: Confirmed, supervisor: &mut Supervisor<'_>) -> Result<()> {
        if let Some(id) = self.aliases.get(&case.report.title) {
            self.finding_ids.insert(case.report.title, id.clone());
            return Ok(());
        }
        let (campaign, conditions) = (&mut supervisor.campaign, &self.options.conditions);
        if let Some(finding) = finding::record(campaign, self.stage, &case, conditions)? {
            supervisor.meet(&finding);
            self.finding_ids.insert(case.report.title, finding.id);
        }
        Ok(())
    }

    /// Gives an entry's patch the numbers with which it is stored. False if it cannot be.
    fn renumber(&self, id: u64, subject: &mut Subject) -> bool {
        let stored = match self.stored_as.get(&id) {
            Some([carried, stored]) if *carried == *subject.patch => Some(stored.clone()),
            _ => self
                .stage
                .numbering
                .to_stored(&subject.patch)
                .ok()
                .flatten(),
        };
        stored.map(|patch| subject.patch = patch.into()).is_some()
    }

    /// Copies what is learned, and by name the sets of patches for output that have changed.
    fn remember(
        &mut self,
        search: &mut PatchSearch,
        checkpoint: &mut Checkpoint<Subject>,
    ) -> (Memory, Vec<(String, Outputs)>) {
        let (mut outputs, mut kept) = (Vec::new(), 0);
        for site in &mut search.sites {
            kept += site.outputs.patches().len() as u64;
            if take(&mut site.outputs_changed) {
                outputs.push((
                    outputs_name(site, self.stage.code.as_deref()),
                    site.outputs.clone(),
                ));
            }
        }
        self.figures.output_patches = kept;
        Unsettled::of(&search.suspects).save(&mut checkpoint.batch);
        let name = |source| search.sources[source as usize].clone();
        let memory = Memory {
            engine: checkpoint.remember(&search.engine, name),
            passes: search.passes,
        };
        (memory, outputs)
    }

    fn add_figures(&mut self, search: &PatchSearch, status: &mut Status) {
        let (counters, figures) = (&search.counters, &mut self.figures);
        let least = self.options.conditions.timeout();
        let reached = || search.sites.iter().filter(|site| site.usual.is_some());
        let timeout = reached().map(|site| site.timeout(least)).max();
        let (endings, unemulated) = (counters.endings.iter(), counters.unemulated.iter());
        figures.passes = counters.passes;
        figures.messages = search.sites.len() as u64;
        figures.messages_reached = reached().count() as u64;
        figures.timeout_seconds = timeout.unwrap_or(least).as_secs_f64();
        figures.endings = endings.map(|(&name, &n)| (name.into(), n)).collect();
        figures.unemulated = unemulated.map(|(&call, &n)| (call_name(call), n)).collect();
        figures.wrong_guesses = search.suspects.wrong_guesses.clone();
        let guessed = figures.wrong_guesses.values().sum();
        figures.unconfirmed = search.suspects.unconfirmed.saturating_sub(guessed);
        figures.mutators.clear();
        for (&name, worker) in counters.mutators.values().flatten() {
            let total = figures.mutators.entry(name.into()).or_default();
            total.uses += worker.uses;
            total.wins += worker.wins;
        }
        figures.add_to(&mut status.run);
        status.run.calls = counters.calls;
        // Edges guide the search, but coverage is told in blocks.
        let (seen, claimed) = search.engine.coverage_among(|it| is_block(it.into()));
        (status.coverage_seen, status.coverage_corpus) = (seen as u64, claimed as u64);
    }
}
