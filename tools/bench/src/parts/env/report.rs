//! The tables of whatever runs are finished.

use std::collections::BTreeSet;

use clap::ValueEnum;
use humantime::format_duration;

use super::run::{Figures, Sample};
use super::{Run, Way};
use crate::bench::Bench;
use crate::peers::envfuzz;
use crate::spread::Spread;
use crate::subjects::Subject;
use crate::table::Goal::{self, AtLeast, AtMost};
use crate::table::{self, Reference, Target};
use crate::text::number;

/// How much memory may grow from the second quarter of a run to the last, and still be flat.
const FLAT: f64 = 1.1;

struct Finished(Vec<(Run, Figures)>);

impl Finished {
    fn get(&self, subject: Subject, way: Way) -> Option<&Figures> {
        let is_it = |run: &Run| run.subject == subject && run.way == way;
        self.0.iter().find(|it| is_it(&it.0)).map(|it| &it.1)
    }

    fn speed(&self, subject: Subject, way: Way) -> Option<f64> {
        Some(self.get(subject, way)?.mutants_per_second)
    }

    fn peer_speed(&self, subject: Subject) -> f64 {
        let measured = self.speed(subject, Way::EnvFuzz);
        measured.unwrap_or(envfuzz::recorded_speed(subject))
    }

    fn speedup(&self, subject: Subject) -> Option<f64> {
        ratio(self.speed(subject, Way::Restore)?, self.peer_speed(subject))
    }

    fn blocks(&self, subject: Subject, way: Way) -> Option<f64> {
        Some(self.get(subject, way)?.blocks as f64)
    }

    fn block_gain(&self, subject: Subject) -> Option<f64> {
        let blocks = |way| self.blocks(subject, way);
        ratio(blocks(Way::Restore)?, blocks(Way::Blackbox)?)
    }

    fn job_gain(&self, subject: Subject) -> Option<f64> {
        let speed = |way| self.speed(subject, way);
        ratio(speed(Way::TwoJobs)?, speed(Way::OneJob)?)
    }

    fn unemulated_percent(&self, subject: Subject) -> Option<f64> {
        let figures = self.get(subject, Way::Restore)?;
        let cut = figures.details.endings.get("unemulated").unwrap_or(&0);
        ratio(100.0 * *cut as f64, figures.mutants as f64)
    }

    /// The samples of one quarter of the run of `env-memory`, counted from zero.
    fn quarter(&self, index: usize) -> Option<&[Sample]> {
        let (_, figures) = self.0.iter().find(|it| it.0.way == Way::Memory)?;
        let end = |index: usize| figures.samples.len() * index / 4;
        Some(&figures.samples[end(index)..end(index + 1)])
    }

    fn megabytes(&self, quarter: usize) -> Option<f64> {
        let samples = self.quarter(quarter)?.iter();
        Some(Spread::of(samples.map(|sample| sample.megabytes))?.median)
    }
}

/// A ratio to nothing proves nothing.
fn ratio(figure: f64, other: f64) -> Option<f64> {
    Some(figure / other).filter(|ratio| ratio.is_finite())
}

/// A target speaks of all the programs, so it is judged only when all have a figure.
fn of_all(figure: impl Fn(Subject) -> Option<f64>) -> Option<Vec<f64>> {
    let subjects = Subject::value_variants().iter();
    subjects.map(|&subject| figure(subject)).collect()
}

fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

fn targets(runs: &Finished) -> Vec<Target> {
    let speedups = of_all(|subject| runs.speedup(subject));
    let blocks = of_all(|subject| runs.block_gain(subject));
    let unemulated = of_all(|subject| runs.unemulated_percent(subject));
    let jobs = of_all(|subject| runs.job_gain(subject));
    let least = |values: &[f64]| values.iter().copied().fold(f64::INFINITY, f64::min);
    let most = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let behind = |values: &[f64]| values.iter().filter(|gain| **gain <= 1.0).count() as f64;
    let row = |name, values: &Option<Vec<f64>>, sum_up: fn(&[f64]) -> f64, goal: Goal| Target {
        name,
        figure: values.as_deref().map(sum_up),
        reference: None,
        goal,
    };
    let mean = geometric_mean;
    vec![
        row("Times EnvFuzz's speed, mean", &speedups, mean, AtLeast(5.0)),
        row(
            "Times EnvFuzz's speed, least",
            &speedups,
            least,
            AtLeast(2.0),
        ),
        row(
            "Times `--blackbox`'s blocks, mean",
            &blocks,
            mean,
            AtLeast(1.2),
        ),
        row(
            "Programs that do not beat `--blackbox`",
            &blocks,
            behind,
            AtMost(0.0),
        ),
        row(
            "Per cent that end on an unemulated call, most",
            &unemulated,
            most,
            AtMost(5.0),
        ),
        row(
            "Times one job's speed with `--jobs 2`, mean",
            &jobs,
            mean,
            AtLeast(1.7),
        ),
        Target {
            name: "MB in the last quarter of a long run",
            figure: runs.megabytes(3),
            reference: Some(Reference {
                name: "second quarter".into(),
                value: runs.megabytes(1).unwrap_or(f64::NAN),
            }),
            goal: AtMost(FLAT),
        },
    ]
}

/// A table with a row for each program that has its first figure, or nothing if none has.
fn by_program<const N: usize>(head: [&str; N], row: impl Fn(Subject) -> [String; N]) -> String {
    let rows = Subject::value_variants().iter().filter_map(|&subject| {
        let cells = Some(row(subject)).filter(|cells| !cells[0].is_empty())?;
        Some(format!("| {} | {} |\n", subject.name(), cells.join(" | ")))
    });
    match rows.collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!(
            "\n| | {} |\n|---|{}\n{rows}",
            head.join(" | "),
            "--:|".repeat(N)
        ),
    }
}

fn cell(figure: Option<f64>) -> String {
    figure.map(number).unwrap_or_default()
}

fn details(runs: &Finished) -> String {
    let head = [
        "Mutants a second",
        "With fork",
        "EnvFuzz",
        "Ratio to EnvFuzz",
    ];
    let speed = by_program(head, |subject| {
        let marked = |figure, is_marked, mark| cell(figure) + if is_marked { mark } else { "" };
        let own = runs.get(subject, Way::Restore);
        let forked = own.is_some_and(|figures| figures.details.snapshot != "restore");
        let is_recorded = runs.get(subject, Way::EnvFuzz).is_none();
        [
            marked(
                runs.speed(subject, Way::Restore),
                forked,
                " (fell back to fork)",
            ),
            cell(runs.speed(subject, Way::Fork)),
            marked(
                Some(runs.peer_speed(subject)),
                is_recorded,
                " (recorded baseline)",
            ),
            cell(runs.speedup(subject)),
        ]
    });
    let head = [
        "Blocks",
        "`--blackbox`",
        "Ratio",
        "Per cent unemulated",
        "Most often",
    ];
    let blocks = by_program(head, |subject| {
        let calls = runs
            .get(subject, Way::Restore)
            .map(|it| &it.details.unemulated);
        let commonest = calls.and_then(|calls| calls.iter().max_by_key(|(_, count)| **count));
        [
            cell(runs.blocks(subject, Way::Restore)),
            cell(runs.blocks(subject, Way::Blackbox)),
            cell(runs.block_gain(subject)),
            cell(runs.unemulated_percent(subject)),
            commonest.map(|(name, _)| name.clone()).unwrap_or_default(),
        ]
    });
    let head = ["Mutants a second, one job", "Two jobs", "Ratio"];
    let jobs = by_program(head, |subject| {
        let speed = |way| runs.speed(subject, way);
        [
            speed(Way::OneJob),
            speed(Way::TwoJobs),
            runs.job_gain(subject),
        ]
        .map(cell)
    });
    let head = ["MB, first quarter", "Second", "Third", "Fourth"];
    let memory = by_program(head, |subject| {
        [0, 1, 2, 3].map(|quarter| {
            let text = || {
                runs.get(subject, Way::Memory)?;
                let corpus = number(runs.quarter(quarter)?.last()?.corpus as f64);
                Some(format!(
                    "{} with {corpus} patches",
                    cell(runs.megabytes(quarter))
                ))
            };
            text().unwrap_or_default()
        })
    });
    [speed, blocks, jobs, memory].concat()
}

/// The tables of the three parts, if any of their runs is finished.
pub fn report(bench: &Bench) -> Option<String> {
    use Way::*;
    let ways = [Restore, Blackbox, Fork, EnvFuzz, OneJob, TwoJobs, Memory];
    let subjects = Subject::value_variants().iter();
    let all = subjects.flat_map(|&subject| ways.map(|way| Run { subject, way }));
    let options = &bench.options;
    let wanted = all.filter(|run| run.way != Memory || run.subject == options.env_memory_program);
    let runs = Finished(Vec::from_iter(
        wanted.filter_map(|run| Some((run, run.kept(bench)?))),
    ));
    let at_once = runs.0.iter().map(|(_, figures)| figures.at_once).max()?;
    let mut text = table::render(&targets(&runs), &[]) + &details(&runs);
    text += &format!(
        "\nMeans are geometric. Restore and `--blackbox` ran for {}, and fork and EnvFuzz for {}, \
         on one core each and up to {at_once} at once. Jobs ran for {}, and the long run for {}.\n",
        format_duration(options.env_time),
        format_duration(options.env_speed_time),
        format_duration(options.env_jobs_time),
        format_duration(options.env_memory_time),
    );
    let builds = BTreeSet::from_iter(runs.0.iter().filter_map(|it| it.1.trapline_build.as_ref()));
    if builds.len() > 1 {
        text += &format!("These runs mix {} builds of trapline.\n", builds.len());
    }
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::Verdict::{self, Met, NotMeasured, Short};

    /// A run of each program: its speed against the recorded baseline, and its blocks.
    fn runs(way: Way, figures: &[(f64, u64)]) -> Vec<(Run, Figures)> {
        let all = Subject::value_variants().iter().zip(figures);
        let run = |(&subject, &(times, blocks)): (&Subject, &(f64, u64))| {
            let figures = Figures {
                mutants_per_second: times * envfuzz::recorded_speed(subject),
                blocks,
                ..Figures::default()
            };
            (Run { subject, way }, figures)
        };
        all.map(run).collect()
    }

    fn verdicts(runs: &[Vec<(Run, Figures)>]) -> Vec<Verdict> {
        let targets = targets(&Finished(runs.concat()));
        targets.iter().map(Target::verdict).collect()
    }

    #[test]
    fn nothing_is_met_while_a_program_is_missing() {
        let five = runs(Way::Restore, &[(9.0, 200); 5]);
        assert_eq!(verdicts(&[five]), [NotMeasured; 7]);
    }

    #[test]
    fn a_good_mean_does_not_hide_one_bad_program() {
        let mut figures = [(9.0, 200); 6];
        figures[2] = (1.9, 100);
        let all = [
            runs(Way::Restore, &figures),
            runs(Way::Blackbox, &[(9.0, 100); 6]),
        ];
        assert_eq!(verdicts(&all)[..4], [Met, Short, Met, Short]);
    }

    #[test]
    fn a_measured_peer_replaces_its_recorded_baseline() {
        let own = runs(Way::Restore, &[(6.0, 1); 6]);
        assert!(details(&Finished(own.clone())).contains("1,112 (recorded baseline)"));
        let both = [own, runs(Way::EnvFuzz, &[(2.0, 0); 6])];
        assert_eq!(verdicts(&both)[..2], [Short, Met]);
        assert!(!details(&Finished(both.concat())).contains("baseline"));
    }

    #[test]
    fn memory_is_flat_if_it_grows_only_at_the_start() {
        let verdict = |megabytes: [f64; 4]| {
            let mut all = runs(Way::Memory, &[(1.0, 1)]);
            all[0].1.samples = Vec::from(megabytes.map(|megabytes| Sample {
                seconds: 0.0,
                megabytes,
                corpus: 0,
            }));
            verdicts(&[all])[6]
        };
        assert_eq!(verdict([20.0, 100.0, 101.0, 102.0]), Met);
        assert_eq!(verdict([90.0, 100.0, 110.0, 120.0]), Short);
    }
}
