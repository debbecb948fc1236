//! Learns which calls lead to the code in focus.

use rustc_hash::FxHashMap;
use syzlang::CallId;

use super::history::History;

/// A function that this part of unsteered programs reaches counts half. One that 80% reach counts
/// a five-hundredth: it says nothing about which calls to make.
const COMMON: f32 = 0.1;
/// What all calls that miss the focus get together, as a part of what the others get.
const ELSEWHERE: f32 = 0.1;
/// A call that has run less often may yet turn out to reach the focus.
const UNKNOWN_UNTIL: u64 = 4;
/// One that is likely to reach it gets this many runs to pass the checks on the way.
const LIKELY_UNTIL: u64 = 200;

pub struct Steering {
    /// By call: the functions that it has reached, and how close it got in each.
    reached: Vec<FxHashMap<u32, f32>>,
    /// By function: the unsteered programs that reached it, and the number of the last.
    visits: Vec<(u32, u32)>,
    unsteered: u32,
    /// By call.
    affinities: Vec<f32>,
    likely: Vec<CallId>,
}

/// A call got into a function of the focus.
pub struct Visit {
    pub call: CallId,
    pub function: u32,
    pub closeness: f32,
}

impl Steering {
    pub fn new(calls: usize, functions: usize) -> Self {
        Self {
            reached: vec![FxHashMap::default(); calls],
            visits: vec![(0, 0); functions],
            unsteered: 0,
            affinities: vec![0.0; calls],
            likely: Vec::new(),
        }
    }

    /// These count as reaching the focus, until they have had their chance.
    pub fn favouring(self, likely: &[CallId]) -> Self {
        let likely = likely.to_vec();
        Self { likely, ..self }
    }

    /// Takes the visits of one program.
    pub fn record(&mut self, visits: impl Iterator<Item = Visit>, unsteered: bool) {
        self.unsteered = self.unsteered.saturating_add(unsteered.into());
        for visit in visits {
            let reached = &mut self.reached[visit.call.0 as usize];
            let closest = reached.entry(visit.function).or_default();
            *closest = closest.max(visit.closeness);
            let (count, last) = &mut self.visits[visit.function as usize];
            if unsteered && *last != self.unsteered {
                (*count, *last) = (*count + 1, self.unsteered);
            }
        }
    }

    pub fn is_in_focus(&self, call: CallId) -> bool {
        self.affinities[call.0 as usize] > 0.1
    }

    /// By call.
    pub fn weights(&mut self, history: &History) -> Vec<f32> {
        let programs = self.unsteered.max(1) as f32;
        let rarities = self.visits.iter().map(|it| rarity(it.0 as f32 / programs));
        let rarities: Vec<f32> = rarities.collect();
        for (affinity, reached) in self.affinities.iter_mut().zip(&self.reached) {
            let worth = |(&function, close): (&u32, &f32)| close * rarities[function as usize];
            let sum: f32 = reached.iter().map(worth).sum();
            // The square root keeps the widest call from taking every turn. Below 1 it would
            // raise the sum, so it is not taken there.
            *affinity = sum.min(sum.sqrt());
        }
        for call in self
            .likely
            .iter()
            .filter(|&&it| history.runs(it) < LIKELY_UNTIL)
        {
            let affinity = &mut self.affinities[call.0 as usize];
            *affinity = affinity.max(1.0);
        }
        let mean = self.affinities.iter().sum::<f32>() / self.affinities.len() as f32;
        if mean == 0.0 {
            return vec![1.0; self.affinities.len()];
        }
        let weight = |(affinity, call): (&f32, u32)| match history.runs(CallId(call)) {
            0..UNKNOWN_UNTIL => (affinity / mean).max(1.0),
            _ => (affinity / mean).max(ELSEWHERE),
        };
        self.affinities.iter().zip(0..).map(weight).collect()
    }
}

fn rarity(share_of_programs: f32) -> f32 {
    (1.0 + (share_of_programs / COMMON).powi(3)).recip()
}
