//! Checking a build: its campaign's findings and corpus run once, and nothing is mutated.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use campaign::Update;
use env::execute::WrongGuess;
use env::probes::Plan;
use rustc_hash::FxHashSet;
use serde::Serialize;
use store::{Campaign, Finding, Mode, Reader, Record, State};

use crate::corpus::{Corpus, Which};
use crate::recheck::{Rechecked, Rechecker};
use crate::replayer::Replayer;
use crate::search::suspects::{Confirmed, confirmation_timeout};
use crate::stage::Stage;
use crate::target::Target;
use crate::{Choice, Conditions, Result, finding};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Fixed,
    Recurs,
    /// This check has found it.
    New,
    /// Its run shows neither that it is there nor that it is gone.
    Unclear,
}

#[derive(Serialize)]
pub struct CheckedFinding {
    pub id: String,
    pub title: String,
    pub state: State,
    pub result: Outcome,
    pub detail: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Checked {
    pub findings: Vec<CheckedFinding>,
    /// How many of the corpus's patches ran, and how many could not.
    pub patches: u64,
    pub unused_patches: u64,
    /// The blocks that they cover.
    pub coverage: u64,
    /// Why some process cannot run on this build.
    pub obstacle: Option<String>,
}

impl Checked {
    fn note(&mut self, finding: &Finding, result: Outcome, detail: Option<String>) {
        self.findings.retain(|it| it.id != finding.id);
        self.findings.push(CheckedFinding {
            id: finding.id.clone(),
            title: finding.title.clone(),
            state: finding.state,
            result,
            detail,
        });
    }

    pub fn count(&self, result: Outcome) -> u64 {
        self.findings
            .iter()
            .filter(|it| it.result == result)
            .count() as u64
    }
}

pub fn check(
    dir: &Path,
    stop: &Arc<AtomicBool>,
    tell: &mut dyn FnMut(Update<'_>),
) -> Result<Checked> {
    if !env::recording::Recording::exists(dir) {
        return Err(env::error::no_recording(dir));
    }
    let mut campaign = Campaign::create_beside_or_open(dir, Mode::Env)?;
    let (conditions, choice) = (
        Conditions::load(&mut campaign)?,
        Choice::load(&mut campaign)?,
    );
    let stage = Stage::open(dir, &conditions, Plan::new, stop)?;
    stage.announce(tell);
    let mut checked = Checked {
        obstacle: stage.require_no_obstacle().err().map(|it| it.to_string()),
        ..Checked::default()
    };
    let (known, mut met) = (Reader::open(dir)?.findings()?, FxHashSet::default());
    let mut rechecker = Rechecker::new(&stage, choice.changing_files);
    for mut finding in known.iter().cloned() {
        match rechecker.check(&mut finding, &known, &mut campaign) {
            Ok(Rechecked::Gone) => checked.note(&finding, Outcome::Fixed, None),
            Ok(Rechecked::Recurred(report)) => {
                let now = (!finding::has_title(&finding, &report)).then_some(&report.title);
                checked.note(
                    &finding,
                    Outcome::Recurs,
                    now.map(|it| format!("now as {it}")),
                );
                met.insert(report.title);
            }
            Ok(Rechecked::Other(other)) => {
                let detail = format!("its input now gives finding {}", other.id);
                checked.note(&finding, Outcome::Recurs, Some(detail));
                if known.iter().all(|it| it.id != other.id) {
                    checked.note(&other, Outcome::New, None);
                }
                met.insert(other.title);
            }
            Err(error) if error.is_interrupted() => return Err(error),
            Err(error) => checked.note(&finding, Outcome::Unclear, Some(error.to_string())),
        }
    }

    let (mut corpus, _) = Corpus::load(&mut campaign, &stage, &conditions)?;
    let ran = corpus.run(&mut campaign, &stage, &conditions, Which::All)?;
    let (mut replayer, mut keys) = (Replayer::new(&stage), FxHashSet::default());
    let timeout = confirmation_timeout(conditions.timeout());
    for (patch, fault) in ran.faulty {
        // The heap guard may object to the unchanged recording, which has run well.
        if fault.is_misuse && patch.is_empty() {
            keys.insert(fault.key);
        }
        if keys.contains(&fault.key) {
            continue;
        }
        let messages = stage.present().messages(patch.process)?;
        if !choice.changing_files && !patch.changing_files(&messages).is_empty() {
            continue;
        }
        keys.insert(fault.key);
        let report = match replayer.confirm(&patch, fault.key, timeout) {
            Err(error) if error.is::<WrongGuess>() || error.is::<env::Unfaithful>() => None,
            report => report?,
        };
        let Some(report) = report.filter(|it| met.insert(it.title.clone())) else {
            continue;
        };
        let case = Confirmed {
            patch,
            report,
            timeout,
        };
        if let Some(found) = finding::record(&mut campaign, &stage, &case, &conditions)? {
            match known.iter().any(|it| it.id == found.id) {
                true => checked.note(&found, Outcome::Recurs, Some("by another input".into())),
                false => checked.note(&found, Outcome::New, None),
            }
        }
    }
    let all = corpus
        .entries
        .iter()
        .filter(|it| !it.patch.is_empty())
        .count() as u64;
    checked.patches = ran.patches;
    checked.unused_patches = all - ran.patches + corpus.unfitting + corpus.unreadable.len() as u64;
    checked.coverage = corpus.blocks();
    Ok(checked)
}
