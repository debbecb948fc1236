//! How soon the planted bugs are found, with every other call enabled too.

use crate::bench::Bench;
use crate::bugs::{BUGS, Bug};
use crate::seeded::{Outcome, Setting, conditions, kept};
use crate::spread::Spread;
use crate::text::number;
use crate::trapline::Profile;

const GOAL_SECONDS: f64 = 600.0;

impl Bug {
    /// A miss counts as slower than any find, so that it weighs on the median.
    fn seconds_in(&self, run: &Outcome) -> f64 {
        let findings = run.findings.iter().filter(|it| self.gives(&it.title));
        findings.map(|it| it.seconds).fold(f64::INFINITY, f64::min)
    }

    fn row(&self, runs: &[Outcome]) -> String {
        let (name, profile) = (self.name, self.profile.name());
        let Some(spread) = Spread::of(runs.iter().map(|run| self.seconds_in(run))) else {
            return format!("| {name} | `{profile}` | | | not measured |\n");
        };
        let found = runs.iter().filter(|run| self.seconds_in(run).is_finite());
        let seconds = spread.text_with(|seconds| match seconds {
            f64::INFINITY => "missed".to_owned(),
            _ => number(seconds),
        });
        let verdict = if spread.median <= GOAL_SECONDS {
            "met"
        } else {
            "**short**"
        };
        format!(
            "| {name} | `{profile}` | {} of {} | {seconds} | {verdict} |\n",
            found.count(),
            runs.len()
        )
    }
}

pub fn settings(bench: &Bench) -> [Setting; 3] {
    [Profile::Fast, Profile::Kasan, Profile::Kcsan].map(|profile| {
        let name = format!("canary-{}", profile.name());
        Setting {
            bugs: BUGS.iter().filter(|bug| bug.profile == profile).collect(),
            ..Setting::new(&name, profile, bench.options.time, &["--canary"])
        }
    })
}

pub fn report(bench: &Bench) -> Option<String> {
    let mut table = format!(
        "| Bug | Profile | Seeds that found it | Seconds to its first finding | Within {GOAL_SECONDS} s |\n\
         |---|---|--:|--:|---|\n"
    );
    let mut all = Vec::new();
    for setting in settings(bench) {
        let runs = kept::outcomes(bench, &setting);
        table.extend(setting.bugs.iter().map(|bug| bug.row(&runs)));
        all.extend(runs);
    }
    let conditions = conditions(&all, bench.options.time);
    (!all.is_empty()).then(|| {
        format!("With `--canary`, ending early once all is found. {conditions}\n\n{table}")
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::seeded::Found;

    fn row(seconds: &[Option<f64>]) -> String {
        let found = |title: &str, seconds| Found {
            title: title.to_owned(),
            seconds,
        };
        let run = |seconds: &Option<f64>| {
            let mut run = Outcome::default();
            let findings = &mut run.findings;
            findings.push(found("WARNING in canary_magic32", 1.0));
            findings.extend(seconds.map(|it| found("WARNING in canary_warn", it)));
            run
        };
        BUGS[0].row(&seconds.iter().map(run).collect::<Vec<_>>())
    }

    #[test]
    fn a_miss_counts_as_slower_than_any_find() {
        let one_miss = row(&[Some(50.0), None, Some(10.0)]);
        assert!(one_miss.ends_with("| 2 of 3 | 50 (10 to missed) | met |\n"));
        let two_misses = row(&[None, None, Some(10.0)]);
        assert!(two_misses.ends_with("| 1 of 3 | missed (10 to missed) | **short** |\n"));
    }

    #[test]
    fn a_late_find_falls_short_and_no_run_is_no_verdict() {
        assert!(row(&[Some(601.0)]).ends_with("| 1 of 1 | 601 | **short** |\n"));
        assert!(row(&[]).ends_with("| not measured |\n"));
    }

    #[test]
    fn every_title_that_the_canary_has_a_program_for_is_one_expected_bug() {
        let folder = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../testkernel/canary/programs"
        );
        let programs: Vec<_> = fs::read_dir(folder).unwrap().collect();
        assert!(!programs.is_empty());
        for program in programs {
            let text = fs::read_to_string(program.unwrap().path()).unwrap();
            let title = text.lines().next().unwrap();
            let bugs = BUGS.iter().filter(|bug| bug.gives(title));
            assert_eq!(bugs.count(), 1, "{title}");
        }
    }
}
