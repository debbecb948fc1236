//! Discounted UCB1: which of a few ways of working gets the next window of time.

/// Each window leaves the past this much of its weight: a memory of about 30 windows.
const DISCOUNT: f64 = 0.97;
/// Rates are scaled so that the best is 1. With four arms, one that earns half as much as the
/// best then still gets about one window in ten.
const EXPLORATION: f64 = 0.5;

#[derive(Clone, Copy, Debug, Default)]
struct Arm {
    windows: f64,
    reward: f64,
    seconds: f64,
}

impl Arm {
    fn rate(&self) -> f64 {
        self.reward / self.seconds.max(f64::MIN_POSITIVE)
    }
}

pub struct Bandit(Vec<Arm>);

impl Bandit {
    pub fn new(arms: usize) -> Self {
        Self(vec![Arm::default(); arms])
    }

    /// Chooses the arm for the next window.
    pub fn pull(&mut self) -> usize {
        let best = self
            .0
            .iter()
            .map(Arm::rate)
            .fold(f64::MIN_POSITIVE, f64::max);
        let windows: f64 = self.0.iter().map(|arm| arm.windows).sum();
        let bound = |arm: &Arm| match arm.windows {
            0.0 => f64::INFINITY,
            own => arm.rate() / best + EXPLORATION * (windows.max(1.0).ln() / own).sqrt(),
        };
        let bounds = self.0.iter().map(bound).enumerate().rev();
        let chosen = bounds.max_by(|a, b| a.1.total_cmp(&b.1));
        let chosen = chosen.map_or(0, |(index, _)| index);
        for (index, arm) in self.0.iter_mut().enumerate() {
            arm.windows = arm.windows * DISCOUNT + f64::from(index == chosen);
            arm.reward *= DISCOUNT;
            arm.seconds *= DISCOUNT;
        }
        chosen
    }

    /// Reports work that an arm chose, in this window or an earlier one.
    pub fn credit(&mut self, arm: usize, reward: f64, seconds: f64) {
        self.0[arm].reward += reward;
        self.0[arm].seconds += seconds;
    }

    /// The arm's recent reward for each second spent.
    pub fn rate(&self, arm: usize) -> f64 {
        self.0[arm].rate()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Windows for each arm. An arm's window brings (reward, seconds), one window late.
    fn play(bandit: &mut Bandit, payoffs: [(f64, f64); 4]) -> [u32; 4] {
        let (mut windows, mut late) = ([0; 4], None);
        for _ in 0..200 {
            let arm = bandit.pull();
            windows[arm] += 1;
            if let Some(earlier) = late.replace(arm) {
                bandit.credit(earlier, payoffs[earlier].0, payoffs[earlier].1);
            }
        }
        windows
    }

    #[test]
    fn the_best_rate_gets_most_windows_and_no_arm_starves() {
        let payoffs = [(4.0, 2.0), (12.0, 8.0), (6.0, 1.0), (0.0, 2.0)];
        let windows = play(&mut Bandit::new(4), payoffs);
        assert!(windows[2] > 130, "{windows:?}");
        assert!(windows.iter().all(|&count| count >= 4), "{windows:?}");
    }

    #[test]
    fn an_arm_that_stops_paying_loses_its_lead() {
        let mut bandit = Bandit::new(4);
        play(
            &mut bandit,
            [(9.0, 2.0), (1.0, 2.0), (1.0, 2.0), (1.0, 2.0)],
        );
        let windows = play(
            &mut bandit,
            [(0.0, 2.0), (0.0, 2.0), (0.0, 2.0), (2.0, 2.0)],
        );
        assert!(windows[3] > 100, "{windows:?}");
    }

    #[test]
    fn without_any_reward_the_arms_take_turns() {
        assert_eq!(play(&mut Bandit::new(4), [(0.0, 2.0); 4]), [50; 4]);
    }
}
