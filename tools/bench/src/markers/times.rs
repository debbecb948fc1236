//! What runs say about the time to a set of markers, when some were never reached.

use super::Marker;
use crate::effect::mean;
use crate::seeded::Outcome;
use crate::text::number;

/// Finds sooner than this differ only by the order of the first programs.
const LEAST_SECONDS: f64 = 1.0;

pub struct Times<'a> {
    pub markers: Vec<&'a Marker>,
    /// The length of each run.
    pub limit: f64,
}

impl Times<'_> {
    /// Infinite for a miss, and for a find while the run was ending.
    pub fn seconds(&self, run: &Outcome, marker: &Marker) -> f64 {
        let found = run
            .markers
            .get(&marker.name)
            .filter(|&&it| it <= self.limit);
        found.copied().unwrap_or(f64::INFINITY)
    }

    fn all(&self, runs: &[Outcome]) -> Vec<f64> {
        let of_run = |run| self.markers.iter().map(move |it| self.seconds(run, it));
        runs.iter().flat_map(of_run).collect()
    }

    pub fn percent_found(&self, runs: &[Outcome]) -> f64 {
        mean(self.all(runs).iter().map(|it| f64::from(it.is_finite()))) * 100.0
    }

    /// The time by which half were found, over all markers and seeds. Since every run ends at the
    /// same time, this is the Kaplan-Meier median. It is infinite if fewer than half were found.
    pub fn median(&self, runs: &[Outcome]) -> f64 {
        let mut all = self.all(runs);
        all.sort_by(f64::total_cmp);
        let middle = all.get(all.len().saturating_sub(1) / 2);
        middle.copied().unwrap_or(f64::INFINITY)
    }

    pub fn median_text(&self, runs: &[Outcome]) -> String {
        match self.median(runs) {
            f64::INFINITY => format!("over {}", number(self.limit)),
            seconds => number(seconds),
        }
    }

    /// The geometric mean, in which a miss counts as the run's length. Unlike the median it moves
    /// with every marker, and it can only understate how late the misses would have come.
    pub fn typical(&self, run: &Outcome) -> f64 {
        let seconds = self.markers.iter().map(|it| self.seconds(run, it));
        mean(seconds.map(|it| it.clamp(LEAST_SECONDS, self.limit).ln())).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::markers::MARKERS;

    fn times() -> Times<'static> {
        Times {
            markers: MARKERS.iter().take(4).collect(),
            limit: 100.0,
        }
    }

    fn run(seconds: &[f64]) -> Outcome {
        let names = MARKERS.iter().map(|it| it.name.clone());
        Outcome {
            markers: names.zip(seconds.iter().copied()).collect(),
            ..Outcome::default()
        }
    }

    #[test]
    fn misses_weigh_on_the_median_and_can_leave_it_unknown() {
        let median = |runs: &[Outcome]| times().median_text(runs);
        assert_eq!(median(&[run(&[30.0, 10.0])]), "30");
        assert_eq!(median(&[run(&[30.0, 10.0]), run(&[5.0])]), "over 100");
        assert_eq!(median(&[run(&[10.0, 101.0])]), "over 100");
        assert_eq!(
            times().percent_found(&[run(&[1.0, 2.0, 3.0]), run(&[101.0])]),
            37.5
        );
    }

    #[test]
    fn the_typical_time_counts_a_miss_as_the_whole_run_and_no_find_as_instant() {
        assert!((times().typical(&run(&[0.001, 1.0])) - 10.0).abs() < 1e-9);
    }
}
