//! Reproduces findings beside a run, in a guest of its own that is up for a share of the time.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use kbuild::Kernel;
use store::{Finding, Reader};

use super::FuzzOptions;
use super::pump::{News, Shared};
use crate::bugs::stored_sites;
use crate::repro::{Origin, Outcome, ReproEvent, Reproducer, Stage, TRIES};
use crate::{Error, Result};

/// A time slice begins with a boot, so short ones are wasteful. Long ones keep other findings
/// waiting.
const SHORTEST_TIME_SLICE: Duration = Duration::from_secs(10);
const LONGEST_TIME_SLICE: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_millis(20);

#[derive(Default)]
struct Account {
    /// This campaign's own count of the finding when the run began. A peer reproduces its own.
    count_before: u64,
    spent: Duration,
    /// The work ended, or failed, when the finding had this many occurrences to go by.
    shelved_with: Option<u64>,
}

pub struct Reproduction<'s, 't> {
    shared: &'s Shared<'t>,
    kernel: &'s Kernel,
    options: &'s FuzzOptions,
    origin: Origin,
    news: Sender<News>,
    accounts: HashMap<String, Account>,
    spent: Duration,
}

/// The time that may yet be spent. A trial that overruns it leaves a debt.
fn credit(percent: u32, run: Duration, spent: Duration) -> Duration {
    (run * percent / 100).saturating_sub(spent)
}

impl<'s, 't> Reproduction<'s, 't> {
    /// `known` are the campaign's findings before the run.
    pub fn new(
        shared: &'s Shared<'t>,
        kernel: &'s Kernel,
        options: &'s FuzzOptions,
        origin: Origin,
        known: &[Finding],
        news: Sender<News>,
    ) -> Self {
        let account = |finding: &Finding| Account {
            count_before: finding.count_here(),
            ..Account::default()
        };
        Self {
            shared,
            kernel,
            options,
            origin,
            news,
            accounts: HashMap::from_iter(known.iter().map(|it| (it.id.clone(), account(it)))),
            spent: Duration::ZERO,
        }
    }

    /// Returns when the run ends. Nothing that goes wrong here stops the run.
    pub fn run(mut self) -> Result<()> {
        let (mut looked, mut has_failed) = (Instant::now(), false);
        while !self.shared.halt.load(Ordering::Relaxed) {
            std::thread::sleep(NAP);
            if has_failed || looked.elapsed() < LOOK_EVERY {
                continue;
            }
            if self.credit(Duration::ZERO) >= SHORTEST_TIME_SLICE
                && let Err(error) = self.time_slice()
            {
                self.warn(format!("this run reproduces no more findings: {error}"));
                has_failed = true;
            }
            looked = Instant::now();
        }
        Ok(())
    }

    fn warn(&self, text: String) {
        let _ = self.news.send(News::Warning(text));
    }

    /// Also brings the status up to date with a time slice that has lasted for `time_slice`.
    fn credit(&self, time_slice: Duration) -> Duration {
        let counters = &mut self.shared.search().counters;
        counters.repro_time = self.spent + time_slice;
        let run = counters.first_result.map(|began| began.elapsed());
        let percent = self.options.repro_percent;
        credit(percent, run.unwrap_or_default(), counters.repro_time)
    }

    /// Whether there is work left on a finding that belongs to this kernel and these options.
    fn is_due(&self, finding: &Finding, account: &Account) -> bool {
        account.shelved_with != Some(finding.histories_kept())
            && !self.options.ignores(&finding.title)
            && !(stored_sites(finding).iter()).any(|it| self.options.ignores(&it.full_title()))
            && (finding.count_here() > account.count_before
                || Origin::read(finding).is_some_and(|it| it.is_like(&self.origin)))
            && Stage::of(finding) != Stage::Done
    }

    /// Works on the finding that has had the least time, unless `repro` has it.
    fn time_slice(&mut self) -> Result<()> {
        let mut findings = Reader::open(&self.options.run.dir)?.findings()?;
        for finding in &findings {
            self.accounts.entry(finding.id.clone()).or_default();
        }
        findings.retain(|it| self.is_due(it, &self.accounts[&it.id]));
        findings.sort_by_key(|it| self.accounts[&it.id].spent);
        let reserved = |finding: Finding| Some((finding.reserve().ok()??, finding));
        let Some((reservation, finding)) = findings.into_iter().find_map(reserved) else {
            return Ok(());
        };
        if !(self.origin).is_build(&self.options.setting.identity(self.kernel)?) {
            return Err(Error::failed("the kernel or a module has been rebuilt"));
        }

        let mut setting = self.options.setting.clone();
        setting.guest.accelerator = Some(self.shared.machine.accelerator());
        setting.guest.console_log = None;
        let reproducer = Reproducer {
            campaign: &self.options.run.dir,
            finding: &finding,
            kernel: self.kernel,
            calls: self.shared.calls,
            setting: &setting,
            tries: TRIES,
            again: false,
            has_spare_core: false,
            stop: &self.shared.halt,
        };
        let began = Instant::now();
        let goes_on =
            || !self.credit(began.elapsed()).is_zero() && began.elapsed() < LONGEST_TIME_SLICE;
        let outcome = reproducer.run(&reservation, &goes_on, &mut |event| {
            if let ReproEvent::Warning(text) = event {
                self.warn(format!("finding {}: {text}", finding.id));
            }
        });
        self.spent += began.elapsed();
        self.credit(Duration::ZERO);

        let account = self.accounts.entry(finding.id.clone()).or_default();
        account.spent += began.elapsed();
        if !outcome.as_ref().is_ok_and(|it| !it.stage.is_last()) {
            account.shelved_with = Some(finding.histories_kept());
        }
        match outcome {
            // With no trial, it only repeats what an earlier run has said.
            Ok(outcome) if outcome.stage.is_last() && outcome.trials > 0 => {
                let _ = self.news.send(News::Note(summary(&finding.id, &outcome)));
            }
            Ok(_) => {}
            Err(error) => self.warn(format!("cannot reproduce finding {}: {error}", finding.id)),
        }
        Ok(())
    }
}

/// One line on a finding whose reproduction has ended.
fn summary(id: &str, outcome: &Outcome) -> String {
    let count = outcome.reproduced;
    let Some(case) = &outcome.case else {
        return format!("finding {id} recurred in {count} fresh guests");
    };
    let c = outcome.reproduced_c.map(|it| format!(", its C in {it}"));
    let (size, c) = (case.size(), c.unwrap_or_default());
    format!("finding {id} has a reproducer of {size}: it fires in {count} fresh guests{c}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overrun_is_paid_back_before_there_is_credit_again() {
        let credit_at =
            |run, spent| credit(25, Duration::from_secs(run), Duration::from_secs(spent)).as_secs();
        assert_eq!(credit_at(40, 0), 10);
        assert_eq!([70, 120, 160].map(|run| credit_at(run, 30)), [0, 0, 10]);
    }
}
