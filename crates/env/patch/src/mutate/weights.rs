//! The kinds of mutation, and how often each is picked.

use rand::Rng;

/// A kind counts as having had this many uses at the average rate of wins, so that a few lucky
/// ones do not decide.
const PRIOR_USES: f64 = 2000.0;
/// No kind's weight moves further from its start than this factor, so none starves.
const MAX_FACTOR: f64 = 4.0;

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
    Sweep,
    Nearby,
}

impl Mutation {
    /// Whether it works within one step's bytes.
    pub(super) fn changes_bytes(self) -> bool {
        self as u32 <= Self::Splice as u32
    }
}

/// In the order of the enum, each with its name and its first weight. Those with few possible
/// results weigh little, since they soon only repeat themselves. The last two follow leads, and are
/// never picked by weight.
const KINDS: [(Mutation, &str, f64); 22] = [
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
    (Mutation::Sweep, "sweep", 0.0),
    (Mutation::Nearby, "nearby", 0.0),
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

/// How one kind of mutation has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub name: &'static str,
    /// Mutants that it had a part in.
    pub uses: u64,
    pub wins: u64,
}

pub(super) struct Weights {
    pub tallies: [Tally; KINDS.len()],
    current: [f64; KINDS.len()],
    mutants: u64,
}

impl Weights {
    pub fn new() -> Self {
        Self {
            tallies: KINDS.map(|(_, name, _)| Tally {
                name,
                uses: 0,
                wins: 0,
            }),
            current: KINDS.map(|(.., weight)| weight),
            mutants: 0,
        }
    }

    pub fn pick(&self, fits: impl Fn(Mutation) -> bool, rng: &mut impl Rng) -> Option<Mutation> {
        let weights: [f64; KINDS.len()] = std::array::from_fn(|index| match fits(KINDS[index].0) {
            true => self.current[index],
            false => 0.0,
        });
        let mut point = rng.random::<f64>() * weights.iter().sum::<f64>();
        let index = weights.iter().position(|weight| {
            point -= weight;
            point < 0.0
        })?;
        Some(KINDS[index].0)
    }

    pub fn count_use(&mut self, used: Used) {
        used.indices().for_each(|it| self.tallies[it].uses += 1);
        self.mutants += 1;
        if self.mutants.is_multiple_of(256) {
            self.reweigh();
        }
    }

    pub fn count_win(&mut self, used: Used) {
        used.indices().for_each(|it| self.tallies[it].wins += 1);
    }

    fn reweigh(&mut self) {
        let picked = &self.tallies[..Mutation::Sweep as usize];
        let sum = |count: fn(&Tally) -> u64| picked.iter().map(count).sum::<u64>() as f64;
        let average = sum(|it| it.wins) / sum(|it| it.uses);
        if average > 0.0 {
            for (index, Tally { uses, wins, .. }) in self.tallies.iter().enumerate() {
                let factor = (*wins as f64 / average + PRIOR_USES) / (*uses as f64 + PRIOR_USES);
                self.current[index] = KINDS[index].2 * factor.clamp(1.0 / MAX_FACTOR, MAX_FACTOR);
            }
        }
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
