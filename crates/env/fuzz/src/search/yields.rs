//! The measure by which messages, and kinds of parent, get their time.

/// What mutants brought and what they cost.
#[derive(Clone, Copy, Default)]
pub struct Yield {
    pub reward: f64,
    pub seconds: f64,
}

impl std::ops::AddAssign for Yield {
    fn add_assign(&mut self, other: Self) {
        self.reward += other.reward;
        self.seconds += other.seconds;
    }
}

impl Yield {
    /// So many seconds at the mean rate are added to each yield, so that chance counts for little.
    const ASSUMED_SECONDS: f64 = 0.1;
    const BEST: f64 = 20.0;

    pub fn mean_rate<'a>(all: impl Iterator<Item = &'a Self>) -> f64 {
        let mut total = Self::default();
        all.for_each(|&each| total += each);
        total.reward / total.seconds
    }

    /// Its reward for each second, as a multiple of the mean.
    pub fn against(self, mean_rate: f64) -> f64 {
        if !mean_rate.is_normal() {
            return 1.0;
        }
        let worth = self.reward / mean_rate + Self::ASSUMED_SECONDS;
        (worth / (self.seconds + Self::ASSUMED_SECONDS)).min(Self::BEST)
    }

    pub fn fade(&mut self, left: f64) {
        self.reward *= left;
        self.seconds *= left;
    }
}
