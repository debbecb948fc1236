//! Cuts time into windows, and decides who chooses the calls in each.

use std::collections::BTreeMap;
use std::time::Duration;

use engine::Bandit;
use store::search::SearchFigures;

use crate::fuzz::search_options::{PickerKind, Strategy};

/// Of each guest's time.
const WINDOW: Duration = Duration::from_secs(2);

/// Who chose a program's calls. Only pickers train the bandit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chooser {
    Picker(PickerKind),
    Exploration,
    SavedChain,
    Forced(Force),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Force {
    Uniform,
    /// Favours the calls that have run least.
    AntiPrior,
    /// Favours the calls that the heuristic picker skips.
    ColdSkipped,
    /// Gives more runs to the mechanism of this name.
    Amplify(&'static str),
}

impl Force {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::AntiPrior => "anti-prior",
            Self::ColdSkipped => "cold-skipped",
            Self::Amplify(mechanism) => mechanism,
        }
    }
}

impl Chooser {
    fn name(self) -> String {
        match self {
            Self::Picker(kind) => kind.to_string(),
            Self::Exploration => "exploration".into(),
            Self::SavedChain => "replay".into(),
            Self::Forced(force) => format!("forced {}", force.name()),
        }
    }
}

pub struct Windows {
    strategy: Strategy,
    length: Duration,
    bandit: Bandit,
    pub current: Chooser,
    /// Takes the next window from the pickers.
    pub next_force: Option<Force>,
    elapsed: Duration,
    picker_turns: usize,
    figures: BTreeMap<Chooser, store::search::Chooser>,
}

impl Windows {
    pub fn new(strategy: Strategy, guests: u32) -> Self {
        let mut windows = Self {
            strategy,
            length: WINDOW * guests,
            bandit: Bandit::new(PickerKind::ALL.len()),
            current: Chooser::Exploration,
            next_force: None,
            elapsed: Duration::ZERO,
            picker_turns: 0,
            figures: BTreeMap::new(),
        };
        windows.begin();
        windows
    }

    /// Says whether the window is over.
    pub fn pass(&mut self, time: Duration) -> bool {
        self.elapsed += time;
        self.elapsed >= self.length
    }

    pub fn begin(&mut self) {
        self.elapsed = Duration::ZERO;
        self.current = match self.next_force.take() {
            Some(force) => Chooser::Forced(force),
            None => Chooser::Picker(self.next_picker()),
        };
        self.figures.entry(self.current).or_default().windows += 1;
    }

    pub fn amplifies(&self, mechanism: &'static str) -> bool {
        self.current == Chooser::Forced(Force::Amplify(mechanism))
    }

    fn next_picker(&mut self) -> PickerKind {
        let turn = self.picker_turns;
        self.picker_turns += 1;
        match self.strategy {
            Strategy::Bandit => PickerKind::ALL[self.bandit.pull()],
            Strategy::RoundRobin => PickerKind::ALL[turn % PickerKind::ALL.len()],
            Strategy::Only(kind) => kind,
        }
    }

    pub fn credit(&mut self, chooser: Chooser, reward: f64, time: Duration) {
        let seconds = time.as_secs_f64();
        if let Chooser::Picker(kind) = chooser {
            self.bandit.credit(kind as usize, reward, seconds);
        }
        let figures = self.figures.entry(chooser).or_default();
        figures.programs += 1;
        figures.seconds += seconds;
        figures.reward += reward;
    }

    pub fn report(&self, out: &mut SearchFigures) {
        out.set("strategy", self.strategy.to_string());
        for (&chooser, &(mut figures)) in &self.figures {
            if let Chooser::Picker(kind) = chooser {
                figures.recent_rate = Some(self.bandit.rate(kind as usize));
            }
            out.choosers.insert(chooser.name(), figures);
        }
    }
}
