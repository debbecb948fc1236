//! The steps of a bisection, and how many guests each takes. It reaches kernels only through
//! [`Bench`].
//!
//! A report proves that a commit has the bug, so the only error is to take a commit that has it
//! for one that does not. If `k` commits have shown the bug so far, the next may be misjudged with
//! a chance of `DOUBT / (k (k + 1))`. These add up to less than `DOUBT`, however long the history.

use std::collections::BTreeMap;

use base::text::count;
use serde::{Deserialize, Serialize};
use store::Reproduced;

use super::graph::{Graph, Mark};
use crate::proof::Tally;
use crate::repro::chance_of_missing;
use crate::{Error, Result};

/// Half of the 1% that is promised, since a bug need not strike equally often at every commit.
const DOUBT: f64 = 0.005;
/// With fewer, the rate is so uncertain that each later step costs more guests than this saves.
const MEASURED_HITS: u32 = 8;
const MOST_MEASURING_GUESTS: u32 = 200;
/// A bug that strikes one time in five is missed in these once in a thousand.
const LEAST_GUESTS_TO_GIVE_UP: u32 = 30;
const MOST_GUESTS_FOR_A_STEP: u32 = 1000;

/// What the guests of one commit have shown. It is stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub hits: u32,
    pub quiet: u32,
    /// How the reproducer's calls fell short, if they did in every quiet guest.
    pub shortfall: Option<String>,
    /// Why the commit cannot be judged.
    pub obstacle: Option<String>,
}

pub trait Bench {
    /// Builds the commit, and runs guests for as long as `goes_on` says.
    fn run(&mut self, commit: &str, goes_on: &dyn Fn(&Tally) -> bool) -> Result<Evidence>;

    /// Called after each run, with all that is known.
    fn keep(&mut self, known: &BTreeMap<String, Evidence>) -> Result<()>;

    /// `left` is the number of commits that are still suspect.
    fn tell(&mut self, step: &Step, left: usize);

    /// How messages cite it.
    fn cite(&self, commit: &str) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Judgement {
    Bad,
    Good,
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub commit: String,
    pub result: Judgement,
    pub hits: u32,
    pub guests: u32,
    /// Why it was skipped, or how the calls fell short on a good one.
    pub detail: Option<String>,
}

/// Full hashes. `older` is an ancestor of `newer`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ends {
    pub older: String,
    pub newer: String,
    /// The older has the bug, and the newer does not.
    pub is_fix: bool,
}

impl Ends {
    pub fn bad(&self) -> &str {
        if self.is_fix {
            &self.older
        } else {
            &self.newer
        }
    }

    pub fn good(&self) -> &str {
        if self.is_fix {
            &self.newer
        } else {
            &self.older
        }
    }
}

#[derive(Clone, Debug)]
pub struct Conclusion {
    /// One, unless skipped commits leave it open. The newest comes first.
    pub suspects: Vec<String>,
    /// The answer rests on the good end, which could not be tried.
    pub rests_on_trust: bool,
    /// How the reproducer's calls fell short on the good side of the answer.
    pub shortfall: Option<String>,
    /// At the commits that have the bug.
    pub reproduced: Reproduced,
    pub steps: Vec<Step>,
}

impl Conclusion {
    pub fn commit(&self) -> Option<&str> {
        match &self.suspects[..] {
            [commit] if !self.rests_on_trust => Some(commit),
            _ => None,
        }
    }
}

pub struct Search<'a> {
    pub bench: &'a mut dyn Bench,
    pub graph: Graph,
    pub ends: &'a Ends,
    /// By commit. A search that is cut off takes the same steps again, and finds them here.
    pub known: BTreeMap<String, Evidence>,
    pub steps: Vec<Step>,
}

impl Search<'_> {
    /// `patience` is the number of quiet guests that the reproducer's own figures ask for.
    pub fn run(mut self, patience: u32) -> Result<Conclusion> {
        let ends = self.ends;
        self.graph.mark(&ends.older, Mark::Old);
        self.graph.mark(&ends.newer, Mark::New);
        self.measure(patience.max(LEAST_GUESTS_TO_GIVE_UP))?;
        let at_good_end = self.judge(ends.good())?;
        let result = at_good_end.result;
        self.record(at_good_end);
        if result == Judgement::Bad {
            let help = match ends.is_fix {
                true => "it is not fixed there; name a later commit",
                false => "the bug is older; give --good an earlier commit",
            };
            let commit = self.bench.cite(ends.good());
            return Err(Error::failed(format!("{commit} has the bug too")).help(help));
        }
        while let Some(commit) = self.graph.next().map(str::to_owned) {
            let step = self.judge(&commit)?;
            let mark = match (step.result, ends.is_fix) {
                (Judgement::Skipped, _) => Mark::Skipped,
                (Judgement::Bad, true) | (Judgement::Good, false) => Mark::Old,
                (Judgement::Bad, false) | (Judgement::Good, true) => Mark::New,
            };
            self.graph.mark(&commit, mark);
            self.record(step);
        }
        Ok(self.conclusion(result == Judgement::Skipped))
    }

    fn conclusion(self, trusts_good_end: bool) -> Conclusion {
        let suspects = self.graph.suspects();
        let parents = suspects.iter().flat_map(|it| self.graph.parents(it));
        let good_side = match self.ends.is_fix {
            true => vec![suspects[0]],
            false => parents.collect(),
        };
        let beside = (self.steps.iter()).filter(|it| good_side.contains(&&*it.commit));
        let mut good = beside.filter(|it| it.result == Judgement::Good);
        Conclusion {
            rests_on_trust: trusts_good_end && good_side.contains(&self.ends.good()),
            shortfall: good.find_map(|it| it.detail.clone()),
            suspects: suspects.into_iter().map(str::to_owned).collect(),
            reproduced: self.rate(),
            steps: self.steps.clone(),
        }
    }

    fn record(&mut self, step: Step) {
        self.bench.tell(&step, self.graph.suspects().len());
        self.steps.push(step);
    }

    fn bad_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|it| it.result == Judgement::Bad)
    }

    fn rate(&self) -> Reproduced {
        Reproduced {
            hits: self.bad_steps().map(|it| u64::from(it.hits)).sum(),
            tries: self.bad_steps().map(|it| u64::from(it.guests)).sum(),
        }
    }

    fn quiet_guests_needed(&self) -> Result<u32> {
        let (rate, k) = (self.rate(), self.bad_steps().count() as f64);
        let is_enough = |guests: &u32| chance_of_missing(rate, *guests) <= DOUBT / (k * (k + 1.0));
        (1..=MOST_GUESTS_FOR_A_STEP).find(is_enough).ok_or_else(|| {
            Error::failed(format!("the reproducer fires in only {rate} fresh guests"))
                .help("raise `rounds` in its header, or run `trapline repro --again`")
        })
    }

    /// Adds guests to those that the commit has had, until `is_enough` says so of hits and quiet ones.
    fn gather(&mut self, commit: &str, is_enough: &dyn Fn(u32, u32) -> bool) -> Result<Evidence> {
        let before = self.known.get(commit).cloned().unwrap_or_default();
        if before.obstacle.is_some() || is_enough(before.hits, before.quiet) {
            return Ok(before);
        }
        let goes_on = |now: &Tally| {
            !now.is_masked() && !is_enough(before.hits + now.hits, before.quiet + now.quiet)
        };
        let mut all = self.bench.run(commit, &goes_on)?;
        if before.quiet > 0 && before.shortfall.is_none() {
            all.shortfall = None;
        }
        (all.hits, all.quiet) = (all.hits + before.hits, all.quiet + before.quiet);
        if is_enough(all.hits, all.quiet) {
            all.obstacle = None;
        }
        self.known.insert(commit.into(), all.clone());
        self.bench.keep(&self.known)?;
        Ok(all)
    }

    /// Counts how often the reproducer fires at the bad end.
    fn measure(&mut self, patience: u32) -> Result<()> {
        let is_enough = |hits, quiet| match hits {
            0 => quiet >= patience,
            _ => hits >= MEASURED_HITS || hits + quiet >= MOST_MEASURING_GUESTS,
        };
        let evidence = self.gather(self.ends.bad(), &is_enough)?;
        let commit = self.bench.cite(self.ends.bad());
        if evidence.hits > 0 {
            self.record(step(self.ends.bad(), Judgement::Bad, evidence));
            return Ok(());
        }
        let guests = count(evidence.quiet.into(), "fresh guest", "fresh guests");
        let fault = match (evidence.obstacle, evidence.shortfall) {
            (Some(why), _) => format!("{commit} cannot be tried: {why}"),
            (None, Some(why)) => format!("the bug did not show at {commit}, where {why}"),
            (None, None) => format!("the bug did not show at {commit}, in {guests}"),
        };
        Err(Error::failed(fault).help(match self.ends.is_fix {
            true => "give --bad a commit that has the bug",
            false => "give --bad a commit that has the bug, or look for its fix with --fix",
        }))
    }

    fn judge(&mut self, commit: &str) -> Result<Step> {
        let needed = self.quiet_guests_needed()?;
        let mut evidence = self.gather(commit, &|hits, quiet| hits > 0 || quiet >= needed)?;
        if let Some(why) = &evidence.shortfall
            && self.has_lost_calls(commit, why)
        {
            evidence
                .obstacle
                .get_or_insert(format!("{why}, though an earlier commit has it"));
        }
        let result = match (evidence.hits, &evidence.obstacle) {
            (1.., _) => Judgement::Bad,
            (0, Some(_)) => Judgement::Skipped,
            (0, None) => Judgement::Good,
        };
        Ok(step(commit, result, evidence))
    }

    /// A commit from before the driver existed is good, and so is one that has removed it for
    /// good. One in which it is missing for a while shows nothing.
    fn has_lost_calls(&self, commit: &str, shortfall: &str) -> bool {
        let shortfall_at = |end: &str| self.known.get(end).and_then(|it| it.shortfall.as_deref());
        let is_usual = shortfall_at(self.ends.bad()) == Some(shortfall);
        let is_removal = self.ends.is_fix && shortfall_at(self.ends.good()).is_some();
        let mut made_calls = self.steps.iter().filter(|it| it.detail.is_none());
        !is_usual && !is_removal && made_calls.any(|it| self.graph.is_ancestor(&it.commit, commit))
    }
}

fn step(commit: &str, result: Judgement, evidence: Evidence) -> Step {
    Step {
        commit: commit.into(),
        result,
        hits: evidence.hits,
        guests: evidence.hits + evidence.quiet,
        detail: (evidence.obstacle.or(evidence.shortfall)).filter(|_| result != Judgement::Bad),
    }
}
