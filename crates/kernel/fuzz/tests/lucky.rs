//! The triage rules on real coverage of a known reliability: the canary's lucky path.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use engine::{Evidence, Rule, Verdict};
use kbuild::Kernel;
use program::Program;
use trapline_kernel::{Calls, Runner};
use vm::{GuestOptions, Machine};

const RUNS: usize = 4000;

/// The signal of the lucky call in each of `runs` clean runs.
fn signals(
    calls: &Calls,
    runner: &mut Runner<'_>,
    percent: u32,
    runs: usize,
) -> Vec<BTreeSet<u64>> {
    let text = format!(
        "r0 = openat$canary(0xffffffffffffff9c, &AUTO='/dev/canary\\x00', 0x2, 0x0)\n\
         ioctl$CANARY_LUCKY(r0, AUTO, {percent:#x})\n"
    );
    let request = calls.request(&Program::parse(&calls.target, &text).unwrap(), true);
    let mut signals = Vec::new();
    let keep = |_, run: vm::Execution, _| {
        signals.push(run.calls[1].signal.iter().copied().collect());
    };
    runner.run(runs, |_| &request, keep).unwrap();
    signals
}

/// The share admitted, the runs for each verdict and the number of verdicts, over a stream of runs.
fn triage(rule: Rule, hits: &[bool]) -> (f64, f64, f64) {
    let (mut evidence, mut admitted, mut verdicts) = (Evidence::default(), 0.0, 0.0);
    for &hit in hits {
        evidence.record(hit);
        let verdict = rule.judge(evidence);
        if verdict != Verdict::RunAgain {
            admitted += f64::from(verdict != Verdict::Reject);
            (evidence, verdicts) = (Evidence::default(), verdicts + 1.0);
        }
    }
    (admitted / verdicts, hits.len() as f64 / verdicts, verdicts)
}

#[test]
fn sequential_admits_what_three_of_five_does_in_fewer_runs() {
    let calls = Calls::new(syzlang::descriptions::load(&[]).unwrap());
    let machine = Machine::new(&Kernel::open(None).unwrap(), &GuestOptions::default()).unwrap();
    let stop = AtomicBool::new(false);
    let mut runner = Runner::new(&machine, &stop);
    let (always, never) = (
        signals(&calls, &mut runner, 100, 5),
        signals(&calls, &mut runner, 0, 5),
    );
    let is_lucky = |it: &&u64| {
        always.iter().all(|run| run.contains(it)) && never.iter().all(|run| !run.contains(it))
    };
    let element = *always[0].iter().find(is_lucky).unwrap();

    for (percent, expected) in [(10, 0.0086_f64), (80, 0.9421), (90, 0.9914)] {
        let runs = signals(&calls, &mut runner, percent, RUNS);
        let hits: Vec<_> = runs
            .iter()
            .map(|signal| signal.contains(&element))
            .collect();
        let [old, new] = [Rule::ThreeOfFive, Rule::Sequential].map(|rule| triage(rule, &hits));
        println!(
            "{percent}%: 3-of-5 {old:.3?}, sequential {new:.3?} (admitted, runs each, verdicts)"
        );
        for (admitted, _, verdicts) in [old, new] {
            // The guest's dice are not seeded, so allow five standard deviations of the sample.
            let chance = 5.0 * (expected * (1.0 - expected) / verdicts).sqrt();
            assert!(
                (admitted - expected).abs() < 0.01 + chance,
                "{percent}%: {admitted}"
            );
        }
        assert!(
            new.1 < 0.9 * old.1,
            "{percent}%: {} runs against {}",
            new.1,
            old.1
        );
    }
}
