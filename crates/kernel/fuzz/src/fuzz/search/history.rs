//! What each call, and each pair of calls, has found lately. Pickers read it.

use syzlang::CallId;

/// The windows that a call's frontier remembers.
const FRONTIER_WINDOWS: usize = 8;
/// Runs without a new edge after which a call is skipped half of the time.
const STALE_RUNS: u32 = 64;
/// After this many, it is skipped nine times in ten.
const STALEST_RUNS: u32 = 640;
const COLD_PAIR_RUNS: u8 = 8;
/// Pairs share these by hash, so memory does not grow with the square of the calls.
const PAIR_SLOTS: usize = 1 << 21;
const MOST_FAVOUR: f32 = 8.0;

#[derive(Clone, Copy, Default)]
struct Record {
    runs: u64,
    fruitless: u32,
    /// New edges, by window.
    frontier: [u32; FRONTIER_WINDOWS],
}

/// Calls go by their primary id.
#[derive(Clone)]
pub struct History {
    calls: Vec<Record>,
    /// Runs since the pair's last new edge.
    pairs: Vec<u8>,
    window: usize,
}

impl History {
    pub fn new(calls: usize) -> Self {
        Self {
            calls: vec![Record::default(); calls],
            pairs: vec![0; PAIR_SLOTS],
            window: 0,
        }
    }

    pub fn record(&mut self, previous: Option<CallId>, call: CallId, new_edges: u32) {
        let record = &mut self.calls[call.0 as usize];
        record.runs += 1;
        record.frontier[self.window] = record.frontier[self.window].saturating_add(new_edges);
        record.fruitless = match new_edges {
            0 => record.fruitless.saturating_add(1),
            _ => 0,
        };
        if let Some(previous) = previous {
            let runs = &mut self.pairs[pair_slot(previous, call)];
            *runs = if new_edges == 0 {
                runs.saturating_add(1)
            } else {
                0
            };
        }
    }

    pub fn begin_window(&mut self) {
        self.window = (self.window + 1) % FRONTIER_WINDOWS;
        for record in &mut self.calls {
            record.frontier[self.window] = 0;
        }
    }

    pub fn runs(&self, call: CallId) -> u64 {
        self.calls[call.0 as usize].runs
    }

    pub fn is_stale(&self, call: CallId) -> bool {
        self.skip_chance(call) > 0.0
    }

    /// Zero, or for a stale call from 0.5 to 0.9.
    pub fn skip_chance(&self, call: CallId) -> f64 {
        let (from, to) = (STALE_RUNS, STALEST_RUNS);
        match self.calls[call.0 as usize].fruitless {
            runs if runs < from => 0.0,
            runs => 0.5 + 0.4 * f64::from(runs.min(to) - from) / f64::from(to - from),
        }
    }

    pub fn is_cold_pair(&self, previous: CallId, call: CallId) -> bool {
        self.pairs[pair_slot(previous, call)] >= COLD_PAIR_RUNS
    }

    /// By call: its recent new edges, plus one.
    pub fn frontier_weights(&self) -> Vec<f32> {
        let weight = |it: &Record| it.frontier.iter().map(|&edges| edges as f32).sum::<f32>() + 1.0;
        self.calls.iter().map(weight).collect()
    }

    /// By call: from 1 for one that has run as often as most, to 8 for the rarest.
    pub fn anti_prior_weights(&self) -> Vec<f32> {
        let runs = || self.calls.iter().map(|record| record.runs as f32);
        let mean = runs().sum::<f32>() / runs().filter(|&runs| runs > 0.0).count().max(1) as f32;
        let weight = |runs: f32| (mean / runs.max(1.0)).clamp(1.0, MOST_FAVOUR);
        runs().map(weight).collect()
    }

    /// By call: 8 for one that the heuristic picker skips, and 1 for others.
    pub fn stale_weights(&self) -> Vec<f32> {
        let stale = |record: &Record| record.fruitless >= STALE_RUNS;
        let weight = |record| if stale(record) { MOST_FAVOUR } else { 1.0 };
        self.calls.iter().map(weight).collect()
    }
}

fn pair_slot(previous: CallId, call: CallId) -> usize {
    let pair = u64::from(previous.0) << 32 | u64::from(call.0);
    (pair.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % PAIR_SLOTS
}
