//! The verdicts on a long run.

use super::{Sample, Soak};
use crate::bench::Bench;
use crate::options::Part;
use crate::results;
use crate::spread::Spread;
use crate::table::Goal::AtMost;
use crate::table::{Aside, Reference, Target, render};
use crate::text::number;

/// Two guests can each wait for a hung task's report, be diagnosed and boot again within this.
const LONGEST_PAUSE_SECONDS: f64 = 120.0;
/// One leaked for each kill would add dozens in half an hour. Less is guests coming and going.
const MOST_GROWTH_IN_COUNTS: f64 = 1.5;

pub fn report(bench: &Bench, part: Part) -> Option<String> {
    let soak: Soak = serde_json::from_value(results::load(bench, part)?.figures).ok()?;
    let aside = |name, figure: u64| Aside {
        name,
        figure: number(figure as f64),
        peer: String::new(),
    };
    let asides = [
        aside("Kills", soak.kills),
        aside("Executions", soak.executions),
        aside("Findings", soak.findings.len() as u64),
    ];
    Some(format!(
        "Two jobs for {}. What could leak is the median of the last quarter.\n\n{}",
        humantime::format_duration(bench.options.soak_time),
        render(&targets(&soak), &asides)
    ))
}

fn targets(soak: &Soak) -> [Target; 6] {
    let quarter = |index: usize, figure: fn(&Sample) -> f64| {
        let length = soak.samples.len();
        let samples = &soak.samples[length * index / 4..length * (index + 1) / 4];
        Spread::of(samples.iter().map(figure)).map_or(f64::NAN, |it| it.median)
    };
    let absolute = |name, figure, most| Target {
        name,
        figure: Some(figure),
        reference: None,
        goal: AtMost(most),
    };
    let grown = |name, figure: fn(&Sample) -> f64, most| Target {
        reference: Some(Reference {
            name: "the second quarter".into(),
            value: quarter(1, figure),
        }),
        ..absolute(name, quarter(3, figure), most)
    };
    let counted = |name, figure| grown(name, figure, MOST_GROWTH_IN_COUNTS);
    [
        absolute(
            "Lost entries, damage, stray processes or files",
            soak.faults.len() as f64,
            0.0,
        ),
        absolute(
            "Seconds of the longest pause",
            soak.longest_pause_seconds,
            LONGEST_PAUSE_SECONDS,
        ),
        grown(
            "KB of heap for each entry of the corpus",
            |it| it.holdings.megabytes * 1024.0 / it.corpus as f64,
            1.1,
        ),
        counted("Descriptors", |it| it.holdings.descriptors as f64),
        counted("Threads", |it| it.holdings.threads as f64),
        counted("Processes", |it| it.holdings.processes as f64),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parts::soak::Holdings;
    use crate::table::Verdict;

    fn short_rows(sample: impl Fn(u64) -> (u64, f64, u64)) -> Vec<&'static str> {
        let samples = (0..120).map(sample);
        let samples = samples.map(|(corpus, megabytes, descriptors)| Sample {
            corpus,
            holdings: Holdings {
                megabytes,
                descriptors,
                threads: 4,
                processes: 3,
            },
            ..Sample::default()
        });
        let soak = Soak {
            samples: samples.collect(),
            ..Soak::default()
        };
        let short = targets(&soak).into_iter();
        let short = short.filter(|it| it.verdict() != Verdict::Met);
        short.map(|it| it.name).collect()
    }

    #[test]
    fn growing_with_the_corpus_is_no_leak() {
        assert!(short_rows(|kill| (100 + kill, 100.0 + kill as f64, 20)).is_empty());
    }

    #[test]
    fn something_kept_for_each_kill_is_a_leak() {
        assert_eq!(short_rows(|kill| (100, 100.0, 20 + kill)), ["Descriptors"]);
        let rows = short_rows(|kill| (100, 100.0 + kill as f64, 20));
        assert_eq!(rows, ["KB of heap for each entry of the corpus"]);
    }

    #[test]
    fn a_run_without_samples_is_not_free_of_leaks() {
        let targets = targets(&Soak::default());
        assert_eq!(targets[3].verdict(), Verdict::NotMeasured);
    }
}
