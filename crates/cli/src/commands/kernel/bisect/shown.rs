//! What `kernel bisect` prints as it goes, and at the end.

use std::cell::RefCell;
use std::io::Write;
use std::process::ExitCode;

use base::Error;
use base::text::{count, safe_line, safe_lines};
use kbuild::Repository;
use kernel::bisect::{Conclusion, Ends, Event, Judgement, Step, cite};
use serde_json::json;
use store::Finding;

use crate::building::BuildPrinter;
use crate::live::Live;
use crate::output::{Results, note, print_json};

enum Shown {
    Nothing,
    Build(BuildPrinter),
    Guests(Live),
}

pub(super) struct Printer<'a> {
    repository: &'a Repository,
    shown: RefCell<Shown>,
}

impl<'a> Printer<'a> {
    pub fn new(repository: &'a Repository) -> Self {
        let shown = RefCell::new(Shown::Nothing);
        Self { repository, shown }
    }

    pub fn clear(&self) {
        self.shown.replace(Shown::Nothing);
    }

    pub fn show(&self, event: Event<'_>) {
        let shown = &mut *self.shown.borrow_mut();
        match event {
            Event::Building(commit, progress) => {
                if !matches!(shown, Shown::Build(_)) {
                    let label = format!("kernel {commit:.12}");
                    *shown = Shown::Build(BuildPrinter::new(label.trim_end()));
                }
                if let Shown::Build(printer) = shown {
                    printer.show(progress);
                }
            }
            Event::Running(commit, tally) => {
                if !matches!(shown, Shown::Guests(_)) {
                    *shown = Shown::Guests(Live::new());
                }
                if let Shown::Guests(live) = shown {
                    let (hits, guests) = (tally.hits, tally.guests());
                    live.show(&[format!(
                        "{commit:.12}: the bug in {hits} of {guests} guests"
                    )]);
                }
            }
            Event::Judged(step, left) => {
                *shown = Shown::Nothing;
                let left = count(left as u64, "commit is", "commits are");
                note(&self.in_words(step, &format!("{left} left")));
            }
        }
    }

    fn in_words(&self, step: &Step, left: &str) -> String {
        let commit = safe_line(&cite(self.repository, &step.commit));
        let guests = count(step.guests.into(), "fresh guest", "fresh guests");
        let detail = step.detail.as_deref().map(safe_lines);
        match (step.result, detail) {
            (Judgement::Bad, _) => format!("bad: {commit}, in {} of {guests}; {left}", step.hits),
            (Judgement::Good, None) => format!("good: {commit}, quiet in {guests}; {left}"),
            (Judgement::Good, Some(why)) => format!("good: {commit}, where {why}; {left}"),
            (Judgement::Skipped, why) => format!("skipped: {commit}: {}", why.unwrap_or_default()),
        }
    }
}

pub(super) fn print(
    repository: &Repository,
    finding: &Finding,
    ends: &Ends,
    conclusion: &Conclusion,
    as_json: bool,
) -> anyhow::Result<ExitCode> {
    let (commit, mut out) = (conclusion.commit(), Results);
    let cited = commit.map(|it| cite(repository, it));
    let fixes = (cited.as_ref().filter(|_| !ends.is_fix)).map(|it| format!("Fixes: {it}"));
    let what = if ends.is_fix {
        "commit that fixed it"
    } else {
        "first bad commit"
    };
    if as_json {
        let revision = commit.map(|it| repository.commit(it)).transpose()?;
        print_json(&json!({
            "id": finding.id,
            "title": finding.title,
            "fix": ends.is_fix,
            "commit": commit,
            "subject": revision.map(|it| it.origin.subject),
            "fixes": fixes,
            "candidates": conclusion.suspects,
            "good": ends.good(),
            "bad": ends.bad(),
            "reproduced": conclusion.reproduced,
            "steps": conclusion.steps,
        }))?;
    } else if let Some(commit) = commit {
        writeln!(out, "{}", safe_line(&finding.title))?;
        writeln!(out, "The {what} is {commit}\n")?;
        let line = fixes.unwrap_or_else(|| format!("commit {}", cited.unwrap_or_default()));
        writeln!(out, "{}", safe_line(&line))?;
    } else {
        writeln!(out, "{}", safe_line(&finding.title))?;
        writeln!(out, "The {what} may be any of these:")?;
        for suspect in &conclusion.suspects {
            writeln!(out, "  {}", safe_line(&cite(repository, suspect)))?;
        }
    }
    if let Some(why) = conclusion.shortfall.as_ref().filter(|_| commit.is_some()) {
        note(&safe_line(&match ends.is_fix {
            true => format!("note: with that commit, {why}"),
            false => format!(
                "note: before that commit, {why}; another program may reach the bug earlier"
            ),
        }));
    }
    let failure = if conclusion.rests_on_trust {
        Error::failed(format!(
            "{:.12} could not be tried, and the answer depends on it",
            ends.good()
        ))
        .help("give --good a commit that is further off")
    } else if commit.is_none() {
        Error::failed("skipped commits leave the answer open")
            .help("if other options get them past what stopped them, run this again with --config")
    } else {
        return Ok(ExitCode::SUCCESS);
    };
    Err(failure.into())
}
