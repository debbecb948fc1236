//! Which kind of parent a message's next batch gets.
//!
//! Most new blocks handle errors, and a patch that runs into an error hides all changes behind it.
//! Whether such patches make better parents than the recording depends on the program, so each
//! message finds out.

use patch::FollowUp;
use rand::RngExt;
use rand::seq::IndexedRandom;

use super::yields::Yield;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParentKind {
    Recording,
    /// An entry that ends as the recording does, and gets about as far.
    Accepted,
    Rejected,
    Output,
    /// An entry that only goes round known code another number of times.
    Counted,
    /// An entry of an earlier message, less its changes before this one.
    Borrowed,
    Sweep,
    Nearby,
}

impl ParentKind {
    /// For these kinds the mutator holds the parents.
    pub fn follow_up(self) -> Option<FollowUp> {
        match self {
            Self::Sweep => Some(FollowUp::Sweep),
            Self::Nearby => Some(FollowUp::Nearby),
            _ => None,
        }
    }
}

/// Each kind, and its weight before anything is known.
const KINDS: [(ParentKind, f64); 8] = [
    (ParentKind::Recording, 3.0),
    (ParentKind::Accepted, 4.0),
    (ParentKind::Rejected, 2.0),
    (ParentKind::Output, 1.0),
    (ParentKind::Counted, 2.0),
    (ParentKind::Borrowed, 2.0),
    (ParentKind::Sweep, 20.0),
    (ParentKind::Nearby, 6.0),
];
/// A yield fades to a third in this many seconds of the message's mutants.
const MEMORY_SECONDS: f64 = 4.0;
/// What is left of the weight of a kind that never pays, where the mean rate adds 1.
const BARREN: f64 = 0.05;

#[derive(Default)]
pub struct Parents([Yield; KINDS.len()]);

impl Parents {
    pub fn choose(
        &self,
        is_available: impl Fn(ParentKind) -> bool,
        rng: &mut impl RngExt,
    ) -> ParentKind {
        let mean_rate = Yield::mean_rate(self.0.iter());
        let weight = |&(kind, prior): &(ParentKind, f64)| {
            let paid = self.0[kind as usize].against(mean_rate);
            f64::from(is_available(kind)) * prior * (BARREN + paid * paid)
        };
        let chosen = KINDS.choose_weighted(rng, weight);
        chosen.map_or(ParentKind::Recording, |chosen| chosen.0)
    }

    pub fn credit(&mut self, kind: ParentKind, batch: Yield) {
        let left = (-batch.seconds / MEMORY_SECONDS).exp();
        self.0.iter_mut().for_each(|past| past.fade(left));
        self.0[kind as usize] += batch;
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn the_kind_that_pays_gets_most_batches_until_another_does() {
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut parents = Parents::default();
        for paying in [ParentKind::Rejected, ParentKind::Recording] {
            let mut batches = [0; KINDS.len()];
            for _ in 0..3000 {
                let kind = parents.choose(|kind| (kind as u8) < ParentKind::Output as u8, &mut rng);
                let (reward, seconds) = (f64::from(kind == paying), 0.01);
                parents.credit(kind, Yield { reward, seconds });
                batches[kind as usize] += 1;
            }
            assert!(batches[paying as usize] > 1800, "{batches:?}");
            assert!(
                batches[ParentKind::Accepted as usize] > 0
                    && batches[ParentKind::Output as usize] == 0
            );
        }
    }
}
