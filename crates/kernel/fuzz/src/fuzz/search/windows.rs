//! Cuts time into windows, and decides who chooses the calls in each.

use std::collections::BTreeMap;
use std::time::Duration;

use engine::{Bandit, Plateau};

use super::options::{PickerKind, Strategy};

/// Of each guest's time.
const WINDOW: Duration = Duration::from_secs(2);
/// Each forced window leaves earlier rescues this much of their weight.
const RESCUE_FADE: f64 = 0.9;

/// Who chose a program's calls. Only pickers train the bandit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chooser {
    Picker(PickerKind),
    Exploration,
    Replay,
    Forced(Force),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Force {
    Uniform,
    AntiPrior,
    Amplify(Rescue),
}

/// What explains new code that was found on a plateau.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rescue {
    /// A call that the heuristic picker would have skipped.
    ColdSkipped,
    Hints,
    Faults,
    Replay,
}

impl Rescue {
    fn name(self) -> &'static str {
        match self {
            Self::ColdSkipped => "cold-skipped",
            Self::Hints => "hints",
            Self::Faults => "faults",
            Self::Replay => "replay",
        }
    }
}

impl Chooser {
    fn name(self) -> String {
        match self {
            Self::Picker(kind) => kind.to_string(),
            Self::Exploration => "exploration".into(),
            Self::Replay => "replay".into(),
            Self::Forced(Force::Uniform) => "forced uniform".into(),
            Self::Forced(Force::AntiPrior) => "forced anti-prior".into(),
            Self::Forced(Force::Amplify(rescue)) => format!("forced {}", rescue.name()),
        }
    }
}

pub struct Windows {
    strategy: Strategy,
    length: Duration,
    bandit: Bandit,
    plateau: Option<Plateau>,
    pub current: Chooser,
    elapsed: Duration,
    new_locations: u64,
    /// Windows so far that went to pickers, and that were forced.
    turns: (usize, usize),
    /// How many in all, and how many lately.
    rescues: BTreeMap<Rescue, (u64, f64)>,
    figures: BTreeMap<Chooser, store::search::Chooser>,
}

impl Windows {
    pub fn new(strategy: Strategy, guests: u32, detects_plateaus: bool) -> Self {
        let mut windows = Self {
            strategy,
            length: WINDOW * guests,
            bandit: Bandit::new(PickerKind::ALL.len()),
            plateau: detects_plateaus.then(Plateau::default),
            current: Chooser::Exploration,
            elapsed: Duration::ZERO,
            new_locations: 0,
            turns: (0, 0),
            rescues: BTreeMap::new(),
            figures: BTreeMap::new(),
        };
        windows.begin();
        windows
    }

    /// Says whether a new window has begun.
    pub fn pass(&mut self, time: Duration) -> bool {
        self.elapsed += time;
        if self.elapsed < self.length {
            return false;
        }
        self.elapsed = Duration::ZERO;
        let found = std::mem::take(&mut self.new_locations);
        self.plateau.iter_mut().for_each(|it| it.end_window(found));
        self.begin();
        true
    }

    fn on_plateau(&self) -> bool {
        self.plateau.as_ref().is_some_and(Plateau::is_active)
    }

    /// On a plateau every other window is forced, so that the bandit goes on learning.
    fn begin(&mut self) {
        self.current = match self.current {
            Chooser::Picker(_) if self.on_plateau() => Chooser::Forced(self.next_force()),
            _ => Chooser::Picker(self.next_picker()),
        };
        self.figures.entry(self.current).or_default().windows += 1;
    }

    fn next_picker(&mut self) -> PickerKind {
        self.turns.0 += 1;
        match self.strategy {
            Strategy::Bandit => PickerKind::ALL[self.bandit.pull()],
            Strategy::RoundRobin => PickerKind::ALL[(self.turns.0 - 1) % PickerKind::ALL.len()],
            Strategy::Only(kind) => kind,
        }
    }

    fn next_force(&mut self) -> Force {
        self.turns.1 += 1;
        self.rescues.values_mut().for_each(|it| it.1 *= RESCUE_FADE);
        let commonest = self.rescues.iter().max_by(|a, b| a.1.1.total_cmp(&b.1.1));
        match (self.turns.1 % 3, commonest) {
            (1, _) => Force::Uniform,
            (0, Some((&rescue, _))) => Force::Amplify(rescue),
            _ => Force::AntiPrior,
        }
    }

    pub fn found(&mut self, new_locations: u64, cause: Option<Rescue>) {
        self.new_locations += new_locations;
        if let Some(cause) = cause.filter(|_| new_locations > 0 && self.on_plateau()) {
            let (all, lately) = self.rescues.entry(cause).or_default();
            (*all, *lately) = (*all + 1, *lately + 1.0);
        }
    }

    pub fn credit(&mut self, chooser: Chooser, reward: f64, time: Duration) {
        if let Chooser::Picker(kind) = chooser {
            self.bandit
                .credit(kind as usize, reward, time.as_secs_f64());
        }
        let figures = self.figures.entry(chooser).or_default();
        figures.programs += 1;
        figures.seconds += time.as_secs_f64();
        figures.reward += reward;
    }

    pub fn report(&self, out: &mut store::search::Search) {
        out.strategy = self.strategy.to_string();
        out.plateaus = self.plateau.as_ref().map_or(0, Plateau::entered);
        out.on_plateau = self.on_plateau();
        for (&chooser, &(mut figures)) in &self.figures {
            if let Chooser::Picker(kind) = chooser {
                figures.recent_rate = Some(self.bandit.rate(kind as usize));
            }
            out.choosers.insert(chooser.name(), figures);
        }
        for (rescue, &(all, _)) in &self.rescues {
            out.rescues.insert(rescue.name().into(), all);
        }
    }
}
