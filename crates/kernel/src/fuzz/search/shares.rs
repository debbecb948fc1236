//! Bounded shares of the time, for work that follows up on what exploring found.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Hints,
    Faults,
    Races,
    Relations,
}

impl Work {
    pub const ALL: [Self; 4] = [Self::Hints, Self::Faults, Self::Races, Self::Relations];

    /// Of all time.
    fn share(self) -> f64 {
        match self {
            Self::Hints => 0.12,
            Self::Faults => 0.06,
            Self::Races | Self::Relations => 0.02,
        }
    }
}

/// What a run is charged until its result says better.
const ESTIMATE: f64 = 0.003;
/// Work saves up its share of at most this many seconds.
const SAVING_SECONDS: f64 = 5.0;
const AMPLIFICATION: f64 = 4.0;

/// Seconds earned and not spent, by kind of work.
#[derive(Default)]
pub struct Shares([f64; Work::ALL.len()]);

impl Shares {
    pub fn pass(&mut self, time: Duration, amplified: Option<Work>) {
        for (credit, work) in self.0.iter_mut().zip(Work::ALL) {
            let boost = if amplified == Some(work) {
                AMPLIFICATION
            } else {
                1.0
            };
            let earned = *credit + boost * work.share() * time.as_secs_f64();
            *credit = earned.min(work.share() * SAVING_SECONDS);
        }
    }

    pub fn allows(&self, work: Work) -> bool {
        self.0[work as usize] > 0.0
    }

    pub fn reserve(&mut self, work: Work) {
        self.0[work as usize] -= ESTIMATE;
    }

    pub fn settle(&mut self, work: Work, cost: Duration) {
        self.0[work as usize] += ESTIMATE - cost.as_secs_f64();
    }
}
