//! Bounded shares of the time, for work that follows up on what exploring found.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Hints,
    Bursts,
    Faults,
    Races,
    Relations,
    Imports,
}

impl Work {
    pub const ALL: [Self; 6] = [
        Self::Hints,
        Self::Bursts,
        Self::Faults,
        Self::Races,
        Self::Relations,
        Self::Imports,
    ];

    /// Of all time.
    fn share(self) -> f64 {
        match self {
            Self::Imports => 0.25,
            Self::Hints => 0.16,
            Self::Bursts => 0.08,
            Self::Faults => 0.06,
            Self::Races | Self::Relations => 0.02,
        }
    }
}

/// What a run is charged until its result says better.
const ESTIMATE: f64 = 0.003;
/// Work saves up its share of at most this many seconds.
const SAVING_SECONDS: f64 = 5.0;
/// Work waits until it has earned this much, and then spends it all. Runs of one kind follow one
/// another through the same code, which an emulator then finds in its caches.
const SPELL_SECONDS: f64 = 0.06;
const AMPLIFICATION: f64 = 4.0;

#[derive(Default)]
pub struct Shares {
    /// Seconds earned and not spent, by kind of work.
    credits: [f64; Work::ALL.len()],
    /// The work whose spell is under way.
    spell: Option<Work>,
}

impl Shares {
    pub fn pass(&mut self, time: Duration, amplified: Option<Work>) {
        for (credit, work) in self.credits.iter_mut().zip(Work::ALL) {
            let boost = if amplified == Some(work) {
                AMPLIFICATION
            } else {
                1.0
            };
            let earned = *credit + boost * work.share() * time.as_secs_f64();
            *credit = earned.min(work.share() * SAVING_SECONDS);
        }
    }

    /// The work that should go next, if it has any to do. None begins in the middle of a brood.
    pub fn due(&mut self, may_begin: bool) -> Option<Work> {
        let credit = |work: &Work| self.credits[*work as usize];
        let saved_up = || Work::ALL.into_iter().find(|it| credit(it) >= SPELL_SECONDS);
        let going_on = self.spell.filter(|it| credit(it) > 0.0);
        self.spell = going_on.or_else(|| saved_up().filter(|_| may_begin));
        self.spell
    }

    /// The work has nothing to do for now. It gives up the part of its savings that made it due.
    pub fn rest(&mut self, work: Work) {
        let credit = &mut self.credits[work as usize];
        *credit = credit.min(0.9 * SPELL_SECONDS);
        self.spell = None;
    }

    pub fn reserve(&mut self, work: Work) {
        self.credits[work as usize] -= ESTIMATE;
    }

    pub fn settle(&mut self, work: Work, cost: Duration) {
        self.credits[work as usize] += ESTIMATE - cost.as_secs_f64();
    }
}
