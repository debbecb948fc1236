//! Which calls to wait for deferred work after. Waiting costs time, and most calls defer nothing.

use program::{CallTable, Program, Rng};
use rand::Rng as _;
use syzlang::CallId;

/// For a call that always defers work.
const HIGHEST_CHANCE: f32 = 0.5;
/// For a call that has never been tried.
const FIRST_CHANCE: f32 = 0.1;
const LOWEST_CHANCE: f32 = 0.001;

#[derive(Clone, Copy, Default)]
struct Record {
    tries: u32,
    deferred: u32,
}

pub struct Remote {
    /// By lead.
    records: Vec<Record>,
    pub figures: store::search::Yield,
}

impl Remote {
    pub fn new(calls: usize) -> Self {
        Self {
            records: vec![Record::default(); calls],
            figures: store::search::Yield::default(),
        }
    }

    /// Chooses afresh which of the program's calls get remote coverage.
    pub fn sample(&self, program: &mut Program, table: &CallTable, rng: &mut Rng) {
        for call in &mut program.calls {
            call.manner.remote = rng.random::<f32>() < self.chance(table.primary(call.id));
        }
    }

    fn chance(&self, call: CallId) -> f32 {
        let Record { tries, deferred } = self.records[call.0 as usize];
        match deferred {
            0 => (FIRST_CHANCE / (1.0 + tries as f32).powi(6)).max(LOWEST_CHANCE),
            _ => (HIGHEST_CHANCE * deferred as f32 / tries as f32).max(FIRST_CHANCE),
        }
    }

    /// A call that failed says little about what it defers when it works.
    pub fn finished(&mut self, call: CallId, succeeded: bool, deferred: bool, won: bool) {
        self.figures.count(deferred, deferred && won);
        let record = &mut self.records[call.0 as usize];
        let counts = succeeded || deferred || self.figures.tried.is_multiple_of(4);
        record.tries = record.tries.saturating_add(counts.into());
        record.deferred = record.deferred.saturating_add(deferred.into());
    }
}
