//! A finding's folder, and making its fault happen again.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use env::execute::View;
use env::fault::{Kind, Report};
use env::probes::{self, Plan, Watch};
use env::recording::Recording;
use env::replay::Show;
use patch::{Carried, Messages, Patch, Shrinker};
use store::{Campaign, Case, Damage, Finding, Reader, Reproduced};

use crate::renewal::origin_of;
use crate::replayer::{Replayer, describe, unwatched};
use crate::search::suspects::{Confirmed, mutant_timeout};
use crate::stage::Stage;
use crate::surveyed::Surveyed;
use crate::{Conditions, Error, Result};

pub const PATCH: &str = "patch.txt";
pub const SHRUNK: &str = "patch-shrunk.txt";
pub const CHANGES: &str = "changes-shrunk.txt";
pub const CONDITIONS: &str = "conditions-1.json";

/// Runs in fresh processes. A hang gets fewer, since each takes its whole timeout.
const TRIES: u64 = 10;
const HANG_TRIES: u64 = 3;

fn changes(patch: &Patch, messages: &Messages) -> String {
    match patch.is_empty() {
        true => "None: the recording itself fails.\n".into(),
        false => patch.changes(messages),
    }
}

/// `None` if its patch cannot be stored, which no confirmed one's is.
pub(crate) fn record(
    campaign: &mut Campaign,
    stage: &Stage,
    case: &Confirmed,
    conditions: &Conditions,
) -> Result<Option<Finding>> {
    let Some(patch) = &stage.numbering.to_stored(&case.patch)? else {
        return Ok(None);
    };
    let (report, conditions) = (&case.report, conditions.with_timeout(case.timeout));
    let messages = &stage.numbering.stored().messages(patch.process)?;
    let body = report.text.strip_prefix(&report.title);
    let text = format!(
        "{}\n\nChanges to the recording of process {}:\n{}",
        body.unwrap_or(&report.text).trim_matches('\n'),
        patch.process,
        changes(patch, messages)
    );
    let conditions = format!("{}\n", serde_json::json!(conditions));
    let recorded = campaign.record_case(&Case {
        title: &report.title,
        kind: report.kind.name(),
        report: &text,
        files: &[(PATCH, &patch.to_string()), (CONDITIONS, &conditions)],
    });
    recorded.map(Some)
}

/// How one run of a finding's patch ended.
pub enum Recurrence {
    Recurred(Report),
    /// Another fault came in its place.
    Other(Report),
    /// No fault came. The text completes "the program ...".
    Missed(String),
}

pub enum ReproStep {
    Confirming,
    /// So many smaller patches have been tried.
    Shrinking(u64),
    Counting,
}

pub struct Repro {
    pub reproduced: Reproduced,
    /// Which bytes of which source the smallest patch changes.
    pub changes: String,
    /// Where that patch is, within the finding's folder.
    pub patch_file: &'static str,
    /// Whether shrinking came to its end in time.
    pub finished: bool,
    /// Why it did not always come back, where that can be told.
    pub doubt: Option<String>,
}

/// What a finding's folder holds to make it happen again.
pub(crate) struct Kept {
    pub patch: Patch,
    pub patch_file: &'static str,
    pub conditions: Conditions,
}

impl Kept {
    pub fn read(finding: &Finding) -> Result<Self> {
        let is_shrunk = finding.path.join(SHRUNK).exists();
        let patch_file = if is_shrunk { SHRUNK } else { PATCH };
        Ok(Self {
            patch: read(finding, patch_file, str::parse)?,
            conditions: read(finding, CONDITIONS, |it| serde_json::from_str(it))?,
            patch_file,
        })
    }

    /// Its patch and its process's messages on the present build, and a source whose change that
    /// build does not get to.
    pub fn on(
        &self,
        stage: &Stage,
        finding: &Finding,
    ) -> Result<(Patch, Messages, Option<Arc<str>>)> {
        let (numbering, process) = (&stage.numbering, self.patch.process);
        let own = numbering.stored().messages(process)?;
        (self.patch.check(&own)).map_err(|error| unusable(finding, self.patch_file, error))?;
        if numbering.is_plain() {
            return Ok((self.patch.clone(), own, None));
        }
        let carried = numbering.carried(&self.patch)?;
        if let Some(obstacle) =
            stage.obstacle(carried.as_ref().map_or(process, |it| it.patch.process))
        {
            return Err(obstacle);
        }
        let Carried { patch, unread } = carried.ok_or_else(|| {
            Error::failed(never_read(&format!("what it changes in process {process}")))
        })?;
        let messages = stage.present().messages(patch.process)?;
        Ok((patch, messages, unread))
    }
}

pub(crate) fn never_read(what: &str) -> String {
    format!("its input was never read: the present build does not get to {what}")
}

/// For each finding's patches that do not fit their recording: the damage.
pub fn misfits(dir: &Path, findings: &[Finding]) -> Result<Vec<Damage>> {
    let own = Surveyed::new(Recording::open(dir)?, None)?;
    let mut all = Vec::new();
    for finding in findings {
        let origin = origin_of(finding).filter(|name| *name != own.recording.name());
        let earlier = origin.map(|name| Surveyed::new(Recording::open_earlier(dir, &name)?, None));
        let fits = |text: &str| {
            let recording = earlier.as_ref().map_or(Ok(&own), Result::as_ref);
            let patch = text.parse::<Patch>().map_err(|it| it.to_string())?;
            let messages = recording
                .map_err(|it| it.to_string())?
                .messages(patch.process);
            (patch.check(&messages.map_err(|it| it.to_string())?)).map_err(|it| it.to_string())
        };
        let names = [PATCH, SHRUNK]
            .into_iter()
            .filter(|it| finding.path.join(it).is_file());
        all.extend(names.filter_map(|name| finding.check_file(name, fits)));
    }
    Ok(all)
}

/// The process that the finding's best patch is for, and the bytes around each of its changes.
pub fn excerpts(dir: &Path, finding: &Finding) -> Result<(u32, Vec<patch::Excerpt>)> {
    let (
        Kept {
            patch, patch_file, ..
        },
        mut recording,
    ) = (Kept::read(finding)?, Recording::open(dir)?);
    if let Some(name) = origin_of(finding).filter(|name| *name != recording.name()) {
        recording = Recording::open_earlier(dir, &name)?;
    }
    let messages = Surveyed::new(recording, None)?.messages(patch.process)?;
    (patch.check(&messages)).map_err(|error| unusable(finding, patch_file, error))?;
    Ok((patch.process, patch.excerpts(&messages)))
}

/// The innermost function that a title names.
fn function(title: &str) -> Option<&str> {
    title.split_once(" in ")?.1.split(", ").next()
}

pub(crate) fn has_title(finding: &Finding, report: &Report) -> bool {
    finding.is_titled(&report.title) || finding.is_titled(&report.exact_title)
}

/// The report of a run that is this finding's. A loop may be caught in any of the functions that it
/// calls, so one hang is like another. On another build a bug keeps its function, but may have another
/// line, another caller, or a sanitizer's name for it.
pub(crate) fn recurrence(finding: &Finding, reports: &[Report]) -> Option<Report> {
    let is_hang = |it: &Report| it.kind == Kind::Hang && finding.kind == Kind::Hang.name();
    // One that the recording itself makes comes before those that the patch does.
    let mut latest = reports.iter().rev();
    let is_moved = |it: &&Report| {
        let is_alike = (it.kind == Kind::Hang) == (finding.kind == Kind::Hang.name());
        let both = function(&it.title).zip(function(&finding.title));
        // Without symbols a function goes by its address, which another build changes.
        let is_nameless = |function: &str| function.contains("+0x");
        is_alike
            && both.is_some_and(|(now, then)| now == then || is_nameless(now) || is_nameless(then))
    };
    let same = latest.find(|it| has_title(finding, it) || is_hang(it));
    same.or(reports.last().filter(is_moved)).cloned()
}

/// A stored finding, ready to run. It takes no lock, so it works while a run is live.
pub struct Reproducer {
    pub finding: Finding,
    conditions: Conditions,
    pub(crate) stage: Stage,
    pub(crate) patch: Patch,
    patch_file: &'static str,
    pub(crate) messages: Messages,
    pub(crate) timeout: Duration,
}

impl Reproducer {
    pub fn open(dir: &Path, id: &str, stop: &Arc<AtomicBool>) -> Result<Self> {
        // A kernel's finding has no patch, and must not be taken for a damaged one.
        if !Recording::exists(dir) {
            return Err(env::error::no_recording(dir));
        }
        let finding = Reader::open(dir)?.finding(id)?;
        let kept = Kept::read(&finding)?;
        let stage = Stage::open(dir, &kept.conditions, Plan::for_faults, stop)?;
        Self::new(stage, finding, kept)
    }

    pub(crate) fn new(stage: Stage, finding: Finding, kept: Kept) -> Result<Self> {
        let stage = stage.for_finding(&finding, &kept)?;
        let (patch, messages, unread) = kept.on(&stage, &finding)?;
        if let Some(source) = unread.filter(|_| patch.is_empty()) {
            let message = format!("finding {} cannot run: {}", finding.id, never_read(&source));
            return Err(Error::failed(message).help(env::adapt::RECORD_AGAIN));
        }
        Ok(Self {
            finding,
            stage,
            patch,
            patch_file: kept.patch_file,
            messages,
            timeout: kept.conditions.timeout(),
            conditions: kept.conditions,
        })
    }

    /// A trace hashes coverage, so it needs the blocks that other runs do without.
    fn stage_for_tracing(&self) -> Result<Stage> {
        self.stage.under(&self.conditions, Plan::new)
    }

    /// Runs the patch once, in a fresh process. With `trace`, `show` also gets each call.
    pub fn replay(&self, show: Show, trace: bool, gdb: Option<&[OsString]>) -> Result<Recurrence> {
        let traced = trace.then(|| self.stage_for_tracing()).transpose()?;
        let replayer = Replayer::new(traced.as_ref().unwrap_or(&self.stage));
        let watch = if trace { Watch::Trace } else { unwatched() };
        let view = View {
            show: Some(&mut *show),
            gdb,
        };
        let outcome = replayer.afresh(&self.patch, self.timeout, &watch, view)?;
        for call in &outcome.observed.calls {
            show(env::replay::Shown::Trace(&call.to_string())).map_err(env::error::output)?;
        }
        let mut reports = replayer.reports(&outcome);
        Ok(match (recurrence(&self.finding, &reports), reports.pop()) {
            (Some(report), _) => Recurrence::Recurred(report),
            (None, Some(report)) => Recurrence::Other(report),
            (None, None) => Recurrence::Missed(describe(&outcome.ending)),
        })
    }

    /// What must be said of a finding that needs a file to change while it is read.
    pub fn caveat(&self) -> String {
        self.patch.caveat(&self.messages)
    }

    /// Those of the smallest patch that its folder holds.
    fn stored_changes(&self) -> Result<String> {
        let patch = Kept::read(&self.finding)?.patch;
        let messages = self.stage.numbering.stored().messages(patch.process)?;
        Ok(changes(&patch, &messages))
    }

    fn is_hang(&self) -> bool {
        self.finding.kind == Kind::Hang.name()
    }

    /// The reports of one run in a fresh process.
    pub(crate) fn run(&self, patch: &Patch) -> Result<Vec<Report>> {
        let replayer = Replayer::new(&self.stage);
        let outcome = replayer.afresh(patch, self.timeout, &unwatched(), View::default())?;
        Ok(replayer.reports(&outcome))
    }

    /// Whether a smaller patch has the same bug as the first, and not a neighbour with its title.
    pub(crate) fn is_kept(&self, first: &Report, reports: &[Report]) -> bool {
        reports.iter().any(|it| {
            it.title == first.title && (self.is_hang() || it.exact_title == first.exact_title)
        })
    }

    /// Confirms the finding, shrinks its patch for at most `time`, and stores the results.
    pub fn repro(&self, time: Duration, tell: &dyn Fn(ReproStep)) -> Result<Repro> {
        let tries = if self.is_hang() { HANG_TRIES } else { TRIES };
        let (mut patch, mut patch_file, mut finished) = (self.patch.clone(), self.patch_file, true);
        tell(ReproStep::Confirming);
        if let Some(first) = recurrence(&self.finding, &self.run(&patch)?) {
            let shrunk;
            (shrunk, finished) = self.shrink(&first, time, tell)?;
            // What it has gained is still confirmed and stored, unless Ctrl-C comes again.
            let is_interrupted = self.stage.settings.stop.swap(false, Ordering::Relaxed);
            // It was chosen by runs from a snapshot, and for a hang with a short timeout.
            let numbering = &self.stage.numbering;
            if let Some(stored) = numbering.to_stored(&shrunk)?.filter(|_| shrunk != patch)
                && let Some(shrunk) = numbering.to_present(&stored)?
                && self.is_kept(&first, &self.run(&shrunk)?)
            {
                (self.finding).attach_with_checksum(SHRUNK, &stored.to_string())?;
                (patch, patch_file) = (shrunk, SHRUNK);
            }
            // The patch as it was found may be the smallest already.
            (self.finding).attach(CHANGES, &self.stored_changes()?)?;
            if is_interrupted {
                return Err(Error::interrupted());
            }
        }
        tell(ReproStep::Counting);
        let mut hits = 0;
        for _ in 0..tries {
            hits += u64::from(recurrence(&self.finding, &self.run(&patch)?).is_some());
        }
        let reproduced = Reproduced { hits, tries };
        self.finding.note_reproduced(reproduced)?;
        let doubt = (hits < tries).then(|| self.doubt(&patch));
        Ok(Repro {
            reproduced,
            changes: self.stored_changes()?,
            patch_file,
            finished,
            doubt: doubt.transpose()?,
        })
    }

    /// The smallest patch with the same title, and whether all smaller ones were tried.
    pub(crate) fn shrink(
        &self,
        first: &Report,
        time: Duration,
        tell: &dyn Fn(ReproStep),
    ) -> Result<(Patch, bool)> {
        let mut replayer = Replayer::new(&self.stage);
        let mut shrinker = Shrinker::new(self.patch.clone(), &self.messages);
        let (began, timeout, mut tried) = (Instant::now(), mutant_timeout(self.timeout), 0);
        while let Some(candidate) = shrinker.candidate() {
            tell(ReproStep::Shrinking(tried));
            if began.elapsed() >= time || self.stage.settings.stop.load(Ordering::Relaxed) {
                return Ok((shrinker.best().clone(), false));
            }
            tried += 1;
            let candidate = std::slice::from_ref(candidate);
            let outcomes = match replayer.outcomes(candidate, &unwatched(), timeout) {
                // A candidate may branch later than the replay can get.
                Err(error) if error.is::<env::Unfaithful>() => Vec::new(),
                Err(error) if error.is_interrupted() => {
                    return Ok((shrinker.best().clone(), false));
                }
                outcomes => outcomes?,
            };
            let sound = outcomes.first().filter(|it| it.wrong_guess.is_none());
            let reports = sound.map(|it| replayer.reports(it));
            shrinker.report(self.is_kept(first, &reports.unwrap_or_default()));
        }
        Ok((shrinker.best().clone(), true))
    }

    /// Where two runs part, or else how one of them ended.
    fn doubt(&self, patch: &Patch) -> Result<String> {
        let stage = self.stage_for_tracing()?;
        let replayer = Replayer::new(&stage);
        let trace = || replayer.afresh(patch, self.timeout, &Watch::Trace, View::default());
        let (first, second) = (trace()?, trace()?);
        let parting = probes::divergence(&first.observed.calls, &second.observed.calls);
        Ok(
            parting.unwrap_or_else(|| match replayer.reports(&first).pop() {
                Some(report) => format!("the last run ended in: {}", report.title),
                None => format!("in the last run the program {}", describe(&first.ending)),
            }),
        )
    }
}

fn unusable(finding: &Finding, name: &str, why: impl std::fmt::Display) -> Error {
    Error::bad_input(format!(
        "cannot use {}: {why}",
        finding.path.join(name).display()
    ))
    .help("restore it from a copy, or delete the finding's folder and fuzz until it recurs")
}

fn read<T, E: std::fmt::Display>(
    finding: &Finding,
    name: &str,
    parse: impl FnOnce(&str) -> std::result::Result<T, E>,
) -> Result<T> {
    let path = finding.path.join(name);
    if !path.is_file() {
        return Err(unusable(finding, name, "there is no such file"));
    }
    let text = base::file::read_text(&path, (patch::MAX_TEXT >> 20) as u64)?;
    parse(&text).map_err(|error| unusable(finding, name, error))
}
