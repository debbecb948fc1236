//! What a run has done so far.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::figures::Mutations;
use crate::target::{End, Run};

#[derive(Default)]
pub struct Counters {
    /// When the first mutant ran.
    pub began: Option<Instant>,
    /// Runs that differed from the recording.
    pub executions: u64,
    /// Mutants that workers are running now.
    pub in_flight: u64,
    pub calls: u64,
    /// Executions and time.
    pub by_purpose: BTreeMap<&'static str, (u64, Duration)>,
    /// The sum of those times.
    pub elapsed: Duration,
    pub endings: BTreeMap<&'static str, u64>,
    /// By the number of the call.
    pub unemulated: BTreeMap<u32, u64>,
    /// Each worker's latest totals, by mutator.
    pub mutators: BTreeMap<u32, BTreeMap<&'static str, Mutations>>,
    pub passes: u64,
}

/// A program can make up numbers of calls without end.
const MAX_UNEMULATED: usize = 256;

impl Counters {
    pub fn spend(&mut self, purpose: &'static str, executions: u64, cost: Duration) {
        let (count, time) = self.by_purpose.entry(purpose).or_default();
        *count += executions;
        *time += cost;
        self.executions += executions;
        self.elapsed += cost;
    }

    pub fn count_mutant(&mut self, run: &Run) {
        self.calls += u64::from(run.calls);
        *self.endings.entry(run.end.name()).or_default() += 1;
        if let End::Unemulated(call) = run.end
            && (self.unemulated.len() < MAX_UNEMULATED || self.unemulated.contains_key(&call))
        {
            *self.unemulated.entry(call).or_default() += 1;
        }
    }
}
