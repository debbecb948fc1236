//! How much one setting differs from another, from runs that are paired by seed.

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const RESAMPLES: usize = 4000;
/// The change that an ablation should be able to show.
const WANTED_CHANGE: f64 = 0.05;
/// The quantiles 0.975 and 0.8 of the normal distribution.
const NORMAL: Quantiles = Quantiles {
    sure: 1.96,
    power: 0.842,
};
/// The same of Student's t, from each number of degrees of freedom up to the next.
const STUDENT: [(usize, f64, f64); 13] = [
    (1, 12.706, 1.376),
    (2, 4.303, 1.061),
    (3, 3.182, 0.978),
    (4, 2.776, 0.941),
    (5, 2.571, 0.920),
    (6, 2.447, 0.906),
    (7, 2.365, 0.896),
    (8, 2.306, 0.889),
    (9, 2.262, 0.883),
    (11, 2.201, 0.876),
    (14, 2.145, 0.868),
    (19, 2.093, 0.861),
    (29, 2.045, 0.854),
];

struct Quantiles {
    sure: f64,
    power: f64,
}

/// Ratios of a figure under one setting to that under another.
#[derive(Clone, Copy, Debug)]
pub struct Effect {
    /// The geometric mean over seeds.
    pub ratio: f64,
    /// One seed gives none.
    pub certainty: Option<Certainty>,
}

#[derive(Clone, Copy, Debug)]
pub struct Certainty {
    /// The ends of the 95% interval.
    pub low: f64,
    pub high: f64,
    /// The least ratio above 1 that so many seeds would show four times in five.
    pub detectable: f64,
    /// About how many seeds would show [`WANTED_CHANGE`] as often.
    pub seeds_needed: f64,
}

impl Effect {
    /// Takes one ratio for each seed.
    pub fn of(ratios: impl IntoIterator<Item = f64>) -> Option<Self> {
        let logs: Vec<f64> = ratios.into_iter().map(f64::ln).collect();
        let mean = mean(logs.iter().copied());
        mean.is_finite().then(|| Self {
            ratio: mean.exp(),
            certainty: Certainty::of(&logs, mean),
        })
    }

    /// The change in percent, and its interval.
    pub fn text(&self) -> String {
        let change = percent(self.ratio);
        match self.certainty {
            Some(it) => format!(
                "{change:+.1}% ({:+.1} to {:+.1})",
                percent(it.low),
                percent(it.high)
            ),
            None => format!("{change:+.1}%"),
        }
    }
}

impl Certainty {
    fn of(logs: &[f64], centre: f64) -> Option<Self> {
        let &(_, sure, power) = STUDENT.iter().rfind(|row| row.0 < logs.len())?;
        let count = logs.len() as f64;
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let mut draw = || logs[rng.random_range(0..logs.len())];
        let mut means: Vec<f64> = (0..RESAMPLES)
            .map(|_| mean(logs.iter().map(|_| draw())))
            .collect();
        means.sort_by(f64::total_cmp);
        // Few seeds understate their own spread: a plain 95% interval of three misses one time in
        // four. So it is stretched by as much as a t interval exceeds a normal one.
        let correction = count / (count - 1.0);
        let stretch = sure / NORMAL.sure * correction.sqrt();
        let end = |mean: f64| (centre + (mean - centre) * stretch).exp();
        let variance = mean(logs.iter().map(|it| (it - centre).powi(2))) * correction;
        let normal_steps = (NORMAL.sure + NORMAL.power) / WANTED_CHANGE.ln_1p();
        Some(Self {
            low: end(means[RESAMPLES / 40]),
            high: end(means[RESAMPLES - 1 - RESAMPLES / 40]),
            detectable: ((sure + power) * (variance / count).sqrt()).exp(),
            // Two more make up for the normal quantiles.
            seeds_needed: (variance * normal_steps.powi(2)).ceil() + 2.0,
        })
    }
}

pub fn percent(ratio: f64) -> f64 {
    (ratio - 1.0) * 100.0
}

pub fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of 200 samples whose interval leaves out 1, when the true ratio is `ratio` and the
    /// logarithm of each seed's has a standard deviation of 0.1.
    fn shown(seeds: usize, ratio: f64) -> f64 {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let mut noise = || (0..12).map(|_| rng.random::<f64>()).sum::<f64>() - 6.0;
        mean((0..200).map(|_| {
            let ratios = (0..seeds).map(|_| ratio * (0.1 * noise()).exp());
            let it = Effect::of(ratios).unwrap().certainty.unwrap();
            f64::from(it.low > 1.0 || it.high < 1.0)
        }))
    }

    #[test]
    fn chance_seldom_looks_like_an_effect_even_with_three_seeds() {
        for seeds in [3, 8] {
            let share = shown(seeds, 1.0);
            assert!((0.01..0.11).contains(&share), "{seeds} seeds: {share}");
        }
    }

    #[test]
    fn the_detectable_change_shows_about_four_times_in_five() {
        let deviation = 0.1 * (7.0_f64 / 8.0).sqrt();
        let ratios = [deviation.exp(), (-deviation).exp()].repeat(4);
        let certainty = Effect::of(ratios).unwrap().certainty.unwrap();
        assert_eq!(certainty.seeds_needed, 35.0);
        let share = shown(8, certainty.detectable);
        assert!((0.7..0.9).contains(&share), "{share}");
    }

    #[test]
    fn one_seed_has_no_interval_and_none_has_no_effect() {
        assert_eq!(Effect::of([0.9]).unwrap().text(), "-10.0%");
        assert!(Effect::of([]).is_none() && Effect::of([0.0, 1.0]).is_none());
        assert!((Effect::of([0.5, 2.0]).unwrap().ratio - 1.0).abs() < 1e-9);
    }
}
