//! Which sort of parent a message's next batch gets.
//!
//! Most new blocks handle errors, and a patch that runs into an error hides all changes behind it.
//! Whether such patches make better parents than the recording depends on the program, so each
//! message finds out.

use patch::Pursuit;
use rand::Rng;
use rand::seq::IndexedRandom;

use super::site::Yield;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Recording,
    /// An entry that ends as the recording does, and gets about as far.
    Accepted,
    Rejected,
    Output,
    Sweep,
    Nearby,
}

impl Sort {
    /// Its parents are the mutator's own leads, if it is one of these.
    pub fn pursuit(self) -> Option<Pursuit> {
        match self {
            Self::Sweep => Some(Pursuit::Sweep),
            Self::Nearby => Some(Pursuit::Nearby),
            _ => None,
        }
    }
}

/// Each sort, and its weight before anything is known.
const SORTS: [(Sort, f64); 6] = [
    (Sort::Recording, 3.0),
    (Sort::Accepted, 4.0),
    (Sort::Rejected, 2.0),
    (Sort::Output, 1.0),
    (Sort::Sweep, 20.0),
    (Sort::Nearby, 6.0),
];
/// A yield fades to a third in this many seconds of the message's mutants.
const MEMORY_SECONDS: f64 = 4.0;
const BARREN: f64 = 0.05;

#[derive(Default)]
pub struct Parents([Yield; SORTS.len()]);

impl Parents {
    pub fn choose(&self, is_at_hand: impl Fn(Sort) -> bool, rng: &mut impl Rng) -> Sort {
        let mean_rate = Yield::mean_rate(self.0.iter());
        let weight = |&(sort, prior): &(Sort, f64)| {
            let paid = self.0[sort as usize].against(mean_rate);
            f64::from(is_at_hand(sort)) * prior * (BARREN + paid * paid)
        };
        let chosen = SORTS.choose_weighted(rng, weight);
        chosen.map_or(Sort::Recording, |chosen| chosen.0)
    }

    pub fn credit(&mut self, sort: Sort, batch: Yield) {
        let left = (-batch.seconds / MEMORY_SECONDS).exp();
        self.0.iter_mut().for_each(|past| past.fade(left));
        self.0[sort as usize] += batch;
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn the_sort_that_pays_gets_most_batches_until_another_does() {
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut parents = Parents::default();
        for paying in [Sort::Rejected, Sort::Recording] {
            let mut batches = [0; SORTS.len()];
            for _ in 0..3000 {
                let sort = parents.choose(|sort| (sort as u8) < Sort::Output as u8, &mut rng);
                let (reward, seconds) = (f64::from(sort == paying), 0.01);
                parents.credit(sort, Yield { reward, seconds });
                batches[sort as usize] += 1;
            }
            assert!(batches[paying as usize] > 1800, "{batches:?}");
            assert!(batches[Sort::Accepted as usize] > 0 && batches[Sort::Output as usize] == 0);
        }
    }
}
