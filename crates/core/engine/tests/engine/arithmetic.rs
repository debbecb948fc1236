//! The rules, simulated. `--nocapture` prints the figures of docs/internals/triage.md.

use rand::RngExt;
use trapline_engine::*;

use crate::rig::*;

const TRIALS: u32 = 200_000;

/// The percentage admitted and the mean number of runs.
fn simulate(judge: impl Fn(Evidence) -> Verdict, reliability: impl Fn(f64) -> f64) -> (f64, f64) {
    let mut rng = rng(7);
    let (mut admitted, mut runs) = (0, 0);
    for _ in 0..TRIALS {
        let reliability = reliability(rng.random());
        let mut evidence = Evidence::default();
        while judge(evidence) == Verdict::RunAgain {
            evidence.record(rng.random_bool(reliability));
        }
        admitted += u32::from(judge(evidence) != Verdict::Reject);
        runs += evidence.runs;
    }
    (
        100.0 * f64::from(admitted) / f64::from(TRIALS),
        f64::from(runs) / f64::from(TRIALS),
    )
}

fn admits(rule: Rule, reliability: f64) -> f64 {
    simulate(|evidence| rule.judge(evidence), |_| reliability).0
}

/// The reliability at a quantile of syzkaller's measured corpus.
fn measured(mut quantile: f64) -> f64 {
    let bands = [
        (0.52, 0.95, 1.0),
        (0.11, 0.9, 0.95),
        (0.08, 0.85, 0.9),
        (0.09, 0.8, 0.85),
    ];
    for (share, low, high) in bands {
        if quantile < share {
            return low + (high - low) * quantile / share;
        }
        quantile -= share;
    }
    0.1 + 0.7 * quantile / 0.2
}

#[track_caller]
fn assert_near(simulated: f64, published: f64) {
    assert!(
        (simulated - published).abs() < 0.3,
        "{simulated} is not {published}"
    );
}

#[test]
fn the_published_arithmetic_is_reproduced() {
    // Four straight hits are the discovering run and strict's three. Two tries
    // are two such chances, each of which succeeds 65.6% of the time.
    let four_hits = 0.9 * admits(Rule::Strict, 0.9);
    assert_near(four_hits, 65.6);
    assert_near(four_hits + (1.0 - four_hits / 100.0) * four_hits, 88.2);
    assert_near(admits(Rule::ThreeOfFive, 0.8), 94.2);
    assert_near(admits(Rule::ThreeOfFive, 0.9), 99.1);
    assert_near(simulate(judge_stored, |_| 0.6).0, 95.9);
}

#[test]
fn sequential_stays_within_a_point_of_three_of_five() {
    for reliability in [0.1, 0.8, 0.9] {
        let gap = admits(Rule::Sequential, reliability) - admits(Rule::ThreeOfFive, reliability);
        assert!(gap.abs() < 1.0, "{gap} points at {reliability}");
    }
}

#[test]
fn sequential_saves_a_fifth_of_the_runs() {
    let [_, three_of_five, sequential] =
        [Rule::Strict, Rule::ThreeOfFive, Rule::Sequential].map(|rule| {
            let rates = [0.1, 0.5, 0.8, 0.9].map(|reliability| admits(rule, reliability));
            let (admitted, runs) = simulate(|evidence| rule.judge(evidence), measured);
            println!("{rule}: {rates:.1?}; measured mix: {admitted:.1}% in {runs:.2} runs");
            runs
        });
    assert!(sequential <= 0.8 * three_of_five);
}

#[test]
fn the_engine_admits_as_its_rule_does() {
    for (rule, percent, runs) in [
        (Rule::Strict, 51.2, 2.44),
        (Rule::ThreeOfFive, 94.2, 3.63),
        (Rule::Sequential, 94.0, 2.92),
    ] {
        let (mut admitted, mut spent) = (0, 0);
        for seed in 0..4000 {
            let config = Config {
                rule,
                ..Config::default()
            };
            let mut rig = Rig::with(config, |step| ok(step.chance(0.8).then_some(1)));
            rig.rng = rng(seed);
            rig.sight(1, &[1]);
            rig.settle();
            admitted += rig.engine.summary().corpus;
            spent += rig.runs(Purpose::Triage).len();
        }
        assert!(
            (admitted as f64 / 40.0 - percent).abs() < 2.0,
            "{rule}: {admitted}"
        );
        assert!(
            (spent as f64 / 4000.0 - runs).abs() < 0.1,
            "{rule}: {spent}"
        );
    }
}

#[test]
fn rules_are_read_by_name() {
    for name in ["strict", "3-of-5", "sequential"] {
        let rule: Rule = name.parse().unwrap();
        assert_eq!(rule.to_string(), name);
        assert_eq!(serde_json::to_value(rule).unwrap(), name);
    }
    let error = "be\x1bst".parse::<Rule>().unwrap_err().to_string();
    assert!(error.contains("help: use strict") && !error.contains('\x1b'));
}
