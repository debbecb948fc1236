//! `kernel run --expect-clean`: says whether a kernel is rid of a reproducer's bug.

use std::io::Write;

use base::text::{count, safe_line};
use kernel::proof::{self, Check};
use kernel::repro::{Lab, chance_of_missing};
use kernel::standalone::Outcome;
use vm::Cause;

use super::Job;
use super::showing::Showing;
use crate::live::Live;
use crate::output::{Results, note};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Clean,
    /// Nothing was reported, but that proves nothing.
    Unclear,
    Reported,
}

/// With JSON, every run is shown, and standard output is for those alone.
pub fn check(
    check: &Check<'_>,
    lab: &mut Lab<'_>,
    job: &Job,
    showing: &mut Showing<'_>,
) -> anyhow::Result<Verdict> {
    let (live, guests, json) = (Live::new(), check.guests(), showing.is_json);
    let mut begins = |guest| live.show(&[format!("running in fresh guest {guest} of {guests}")]);
    let (verdict, text);
    if let Some(file) = &job.c {
        let (own, outcomes) = check.run_c(lab, file, &mut begins)?;
        drop(live);
        let cause = outcomes.last().and_then(Outcome::cause);
        (verdict, text) = in_words(&own, outcomes.len(), cause, job, guests);
        let skipped = outcomes.len() - usize::from(verdict != Verdict::Clean);
        for outcome in outcomes.into_iter().skip(if json { 0 } else { skipped }) {
            showing.outcome(lab, job, outcome)?;
        }
    } else {
        let checked = check.run(lab, &mut begins)?;
        drop(live);
        let cause = (checked.trials.last()).and_then(|it| Some(&it.stop.as_ref()?.cause));
        (verdict, text) = in_words(&checked.verdict, checked.trials.len(), cause, job, guests);
        for trial in checked.trials {
            if json || trial.stop.is_some() {
                showing.trial(lab, job, trial)?;
            }
        }
        for text in checked.warnings {
            note(&safe_line(&format!("warning: {text}")));
        }
    }
    let line = safe_line(&format!("{}: {text}", job.path.display()));
    match json {
        true => note(&line),
        false => writeln!(Results, "{line}")?,
    }
    Ok(verdict)
}

/// `cause` is what stopped the last of the `used` guests.
fn in_words(
    verdict: &proof::Verdict,
    used: usize,
    cause: Option<&Cause>,
    job: &Job,
    guests: u32,
) -> (Verdict, String) {
    let unclear = |why: &str| (Verdict::Unclear, format!("unclear: {why}"));
    let number = used.min(guests as usize);
    let place = format!("in fresh guest {number} of {guests}");
    let unfollowed = job.unfollowed.iter().find(|it| it.is_decisive);
    match (cause, verdict, unfollowed) {
        (Some(Cause::Report(report)), ..) => {
            let what = match &job.header.title {
                Some(title) if *title == report.title => "the bug is still there",
                Some(_) => "the kernel reported another bug",
                None => "the kernel reported a bug",
            };
            let text = format!("not clean: {what}, {place}: {}", report.title);
            (Verdict::Reported, text)
        }
        (Some(lost), ..) => unclear(&format!("{place}, the guest {lost}")),
        (None, proof::Verdict::Unclear(why) | proof::Verdict::FellShort(why), _) => unclear(why),
        (None, _, Some(it)) => unclear(&format!("it ran without syzkaller's {}", it.option)),
        (None, _, None) => {
            let doubt = match job.header.reproduced {
                Some(it) => format!(
                    "It fired in {} of {} before, so a bug that is still there would pass {:.1}% of the time",
                    it.hits,
                    it.tries,
                    chance_of_missing(it, guests) * 100.0
                ),
                None => "Its reliability is not known; --repeat sets the number".into(),
            };
            let guests = count(guests.into(), "fresh guest", "fresh guests");
            let text = format!("clean: no report in {guests}. {doubt}.");
            (Verdict::Clean, text)
        }
    }
}
