//! Weighs mutators by their wins.

use std::time::Duration;

use program::{Mutator, Mutators};

/// Each window leaves the past this much of its weight: a memory of about 100 seconds.
const FADE: f64 = 0.98;
/// Each starts with this many wins at the common rate, so that a few lucky ones change little.
const PRIOR_WINS: f64 = 20.0;
/// How far a weight may move from its start, either way.
const REACH: f64 = 3.0;

#[derive(Clone, Copy, Default)]
struct Record {
    uses: u64,
    wins: u64,
    recent_wins: f64,
    recent_seconds: f64,
}

pub struct MutatorWeights {
    prior: Mutators<f64>,
    adapts: bool,
    records: Mutators<Record>,
    pub weights: Mutators<f64>,
}

impl MutatorWeights {
    pub fn new(adapts: bool, good_arguments: bool) -> Self {
        let mut prior = Mutators::PRIOR;
        prior[Mutator::GoodArguments] *= f64::from(good_arguments);
        Self {
            prior,
            adapts,
            records: Mutators::default(),
            weights: prior,
        }
    }

    /// The mutators of one mutant share its win and its time.
    pub fn record(&mut self, used: &[Mutator], won: bool, time: Duration) {
        let part = 1.0 / used.len() as f64;
        for &mutator in used {
            let record = &mut self.records[mutator];
            record.uses += 1;
            record.wins += u64::from(won);
            record.recent_wins += part * f64::from(won);
            record.recent_seconds += part * time.as_secs_f64();
        }
    }

    pub fn begin_window(&mut self) {
        let records = &mut self.records.0;
        let wins: f64 = records.iter().map(|it| it.recent_wins).sum();
        let seconds: f64 = records.iter().map(|it| it.recent_seconds).sum();
        let common_rate = wins / seconds.max(f64::MIN_POSITIVE);
        for (record, mutator) in records.iter_mut().zip(Mutator::ALL) {
            let expected = common_rate * record.recent_seconds;
            let merit = (record.recent_wins + PRIOR_WINS) / (expected + PRIOR_WINS);
            if self.adapts {
                self.weights[mutator] = self.prior[mutator] * merit.clamp(REACH.recip(), REACH);
            }
            record.recent_wins *= FADE;
            record.recent_seconds *= FADE;
        }
    }

    pub fn report(&self, out: &mut store::search::Search) {
        let total: f64 = self.weights.0.iter().sum();
        for mutator in Mutator::ALL {
            let figures = store::search::Mutator {
                uses: self.records[mutator].uses,
                wins: self.records[mutator].wins,
                share: self.weights[mutator] / total,
            };
            out.mutators.insert(mutator.name().into(), figures);
        }
    }
}
