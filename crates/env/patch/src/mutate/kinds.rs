//! The kinds of mutation, and how often each is picked.

use mutation::{Prior, Tally, Tuning, Weights};
use rand::RngExt;

/// A mutant costs 1, and counts in full for each of its kinds.
const TUNING: Tuning = Tuning {
    prior: Prior::Cost(2000.0),
    max_factor: 4.0,
    fade: 1.0,
};
const MUTANTS_PER_REWEIGHING: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mutation {
    Bit,
    Byte,
    Insert,
    Erase,
    Stretch,
    Copy,
    TextNumber,
    BinaryNumber,
    Constant,
    Token,
    Dictionary,
    Splice,
    Add,
    Drop,
    End,
    Repeat,
    Reorder,
    Short,
    Error,
    Combine,
    Spread,
    Sweep,
    Nearby,
    Compare,
    Repair,
}

impl Mutation {
    /// Whether it works within one step's bytes.
    pub(super) fn changes_bytes(self) -> bool {
        self as u32 <= Self::Splice as u32
    }
}

/// In the order of the enum, each with its name and its first weight. Those with few possible
/// results weigh little, since they soon only repeat themselves. The last four follow from what runs have
/// shown, and are never picked by weight.
const KINDS: [(Mutation, &str, f64); 25] = [
    (Mutation::Bit, "bit", 5.0),
    (Mutation::Byte, "byte", 9.0),
    (Mutation::Insert, "insert", 4.0),
    (Mutation::Erase, "erase", 5.0),
    (Mutation::Stretch, "stretch", 3.0),
    (Mutation::Copy, "copy", 5.0),
    (Mutation::TextNumber, "text-number", 7.0),
    (Mutation::BinaryNumber, "binary-number", 7.0),
    (Mutation::Constant, "constant", 12.0),
    (Mutation::Token, "token", 18.0),
    (Mutation::Dictionary, "dictionary", 18.0),
    (Mutation::Splice, "splice", 6.0),
    (Mutation::Add, "add", 2.0),
    (Mutation::Drop, "drop", 1.0),
    (Mutation::End, "end", 0.5),
    (Mutation::Repeat, "repeat", 1.5),
    (Mutation::Reorder, "reorder", 1.5),
    (Mutation::Short, "short", 4.0),
    (Mutation::Error, "error", 2.0),
    (Mutation::Combine, "combine", 10.0),
    (Mutation::Spread, "spread", 60.0),
    (Mutation::Sweep, "sweep", 0.0),
    (Mutation::Nearby, "nearby", 0.0),
    (Mutation::Compare, "compare", 0.0),
    (Mutation::Repair, "repair", 0.0),
];

/// The kinds of mutation that changed something in a mutant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Used(u32);

impl Used {
    pub(super) fn only(mutation: Mutation) -> Self {
        Self(1 << mutation as u32)
    }

    pub(super) fn add(&mut self, mutation: Mutation) {
        self.0 |= 1 << mutation as u32;
    }

    fn indices(self) -> impl Iterator<Item = usize> {
        (0..KINDS.len()).filter(move |index| self.0 >> index & 1 != 0)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.indices().map(|index| KINDS[index].1)
    }
}

pub(super) struct Picker {
    weights: Weights<{ KINDS.len() }>,
    mutants: u64,
}

impl Picker {
    pub fn new() -> Self {
        Self {
            weights: Weights::new(KINDS.map(|(.., weight)| weight), TUNING),
            mutants: 0,
        }
    }

    pub fn pick(&self, fits: impl Fn(Mutation) -> bool, rng: &mut impl RngExt) -> Option<Mutation> {
        let weights: [f64; KINDS.len()] = std::array::from_fn(|index| {
            if fits(KINDS[index].0) {
                self.weights.current[index]
            } else {
                0.0
            }
        });
        let mut point = rng.random::<f64>() * weights.iter().sum::<f64>();
        let index = weights.iter().position(|weight| {
            point -= weight;
            point < 0.0
        })?;
        Some(KINDS[index].0)
    }

    pub fn count_use(&mut self, used: Used) {
        used.indices()
            .for_each(|it| self.weights.count_use(it, 1.0));
        self.mutants += 1;
        if self.mutants.is_multiple_of(MUTANTS_PER_REWEIGHING) {
            self.weights.reweigh();
        }
    }

    pub fn count_win(&mut self, used: Used) {
        used.indices()
            .for_each(|it| self.weights.count_win(it, 1.0));
    }

    pub fn tallies(&self) -> impl Iterator<Item = (&'static str, Tally)> {
        KINDS
            .iter()
            .map(|&(_, name, _)| name)
            .zip(self.weights.tallies)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_table_is_in_the_order_of_the_enum() {
        for (index, (mutation, ..)) in super::KINDS.into_iter().enumerate() {
            assert_eq!(mutation as usize, index);
        }
    }
}
