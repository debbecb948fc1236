//! Weighs mutators by their wins for their cost.

/// What each mutator is taken to have had at the average rate, so that a few chance wins change
/// little.
#[derive(Clone, Copy)]
pub enum Prior {
    Wins(f64),
    Cost(f64),
}

#[derive(Clone, Copy)]
pub struct Tuning {
    pub prior: Prior,
    /// No weight moves further from its start than this factor, so no mutator starves.
    pub max_factor: f64,
    /// What each reweighing leaves of the wins and costs so far.
    pub fade: f64,
}

/// The mutants that a mutator had a part in, and those of them that won.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub uses: u64,
    pub wins: u64,
}

#[derive(Clone, Copy, Default)]
struct Recent {
    wins: f64,
    cost: f64,
}

/// For `N` mutators, named by their index.
pub struct Weights<const N: usize> {
    tuning: Tuning,
    start: [f64; N],
    recent: [Recent; N],
    pub current: [f64; N],
    pub tallies: [Tally; N],
}

impl<const N: usize> Weights<N> {
    /// A mutator that starts at zero stays there, and has no part in the average.
    pub fn new(start: [f64; N], tuning: Tuning) -> Self {
        Self {
            tuning,
            start,
            recent: [Recent::default(); N],
            current: start,
            tallies: [Tally::default(); N],
        }
    }

    /// `cost` may be in any one unit.
    pub fn count_use(&mut self, mutator: usize, cost: f64) {
        self.tallies[mutator].uses += 1;
        self.recent[mutator].cost += cost;
    }

    /// `share` is how much of the win is this mutator's.
    pub fn count_win(&mut self, mutator: usize, share: f64) {
        self.tallies[mutator].wins += 1;
        self.recent[mutator].wins += share;
    }

    /// Scales each starting weight by its mutator's wins over those that the average rate predicts.
    pub fn reweigh(&mut self) {
        let Tuning {
            prior,
            max_factor,
            fade,
        } = self.tuning;
        let picked = || {
            (0..N)
                .filter(|&it| self.start[it] > 0.0)
                .map(|it| self.recent[it])
        };
        let wins: f64 = picked().map(|it| it.wins).sum();
        let cost: f64 = picked().map(|it| it.cost).sum();
        let rate = wins / cost;
        let prior_wins = match prior {
            Prior::Wins(wins) => wins,
            Prior::Cost(cost) => cost * rate,
        };
        for (index, recent) in self.recent.iter_mut().enumerate() {
            if rate.is_normal() {
                let factor = (recent.wins + prior_wins) / (rate * recent.cost + prior_wins);
                self.current[index] =
                    self.start[index] * factor.clamp(max_factor.recip(), max_factor);
            }
            recent.wins *= fade;
            recent.cost *= fade;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives each mutator 100 uses of cost 1, and its wins.
    fn after(weights: &mut Weights<3>, wins: [u32; 3]) -> [f64; 3] {
        for (mutator, wins) in wins.into_iter().enumerate() {
            (0..100).for_each(|_| weights.count_use(mutator, 1.0));
            (0..wins).for_each(|_| weights.count_win(mutator, 1.0));
        }
        weights.reweigh();
        weights.current
    }

    fn weights(prior: Prior, fade: f64) -> Weights<3> {
        Weights::new(
            [8.0, 8.0, 0.0],
            Tuning {
                prior,
                max_factor: 4.0,
                fade,
            },
        )
    }

    #[test]
    fn weights_follow_wins_within_their_bounds() {
        for prior in [Prior::Wins(25.0), Prior::Cost(100.0)] {
            let mut weights = weights(prior, 1.0);
            assert_eq!(after(&mut weights, [50, 0, 99]), [12.0, 4.0, 0.0]);
            (0..50).for_each(|_| _ = after(&mut weights, [50, 0, 0]));
            assert_eq!(weights.current[1], 2.0);
        }
    }

    #[test]
    fn nothing_moves_without_a_win_and_old_wins_fade() {
        let mut weights = weights(Prior::Cost(100.0), 0.5);
        assert_eq!(after(&mut weights, [0; 3]), [8.0, 8.0, 0.0]);
        after(&mut weights, [50, 0, 0]);
        let [first, second, _] = after(&mut weights, [0, 30, 0]);
        assert!(second > first);
        assert_eq!(
            weights.tallies[0],
            Tally {
                uses: 300,
                wins: 50
            }
        );
    }
}
