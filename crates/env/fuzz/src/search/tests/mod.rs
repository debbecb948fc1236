//! The whole search against a simulated program.

mod rig;

use std::time::Duration;

use env::fault::Kind;

use self::rig::*;
use super::schedule::shares;
use crate::target::{End, WHOLE};

/// Each byte of `word` that starts a message is one more block, and all of them a crash.
fn staircase(word: &'static [u8], message: usize) -> impl Fn(&mut Execution) + Sync {
    move |step| {
        let pairs = step.inputs[message].iter().zip(word);
        let right = pairs.take_while(|(a, b)| a == b).count();
        step.blocks.extend((1..=right as u64).map(|it| 100 + it));
        if right == word.len() {
            step.fail(Kind::Crash, 1);
        }
    }
}

#[test]
fn coverage_leads_up_a_staircase_that_blackbox_does_not_climb() {
    // Messages share a pass by the clock, so with several the machine would decide the outcome.
    let program = staircase(b"\x01\xff\x7f\x80", 0);
    let guided = Rig::new(1, 150_000).until_found().run(&program);
    assert_eq!(guided.titles(), ["crash 1"]);
    let entries = guided.search.engine.entries();
    assert!(entries.count() > 2);

    let blind = Rig::new(1, 20_000).blackbox().run(&program);
    let summary = blind.search.engine.summary();
    assert_eq!((blind.titles().len(), summary.corpus), (0, 1));
    assert!(summary.coverage_seen > summary.coverage_corpus);
    assert_eq!(blind.search.counters.executions, 20_000);
}

#[test]
fn a_message_goes_on_from_what_the_mutants_of_an_earlier_one_did_to_it() {
    let program = |step: &mut Execution| {
        if step.branch == 1 && step.inputs[2].len() > 20 {
            step.blocks.push(101);
        }
    };
    let sites = Rig::new(3, 20_000).run(&program).search.sites;
    assert_eq!((sites[0].entries().len(), sites[2].entries().len()), (1, 0));
    assert_eq!(sites[2].borrowed, sites[0].entries());

    // The bound leaves room for any sharing of the time among the messages.
    for seed in 1..=4 {
        let rig = Rig::new(3, 3_000_000).seed(seed).until_found();
        let ended = rig.run(&staircase(b"\x01\xff\x7f\x80", 2));
        assert_eq!(ended.titles(), ["crash 1"]);
    }
}

#[test]
fn the_first_pass_reaches_every_message_and_no_pass_goes_back() {
    let ended = Rig::new(40, 40 * 8).run(&|_| {});
    let mut branches = ended.log.branches.clone();
    branches.dedup();
    assert_eq!(branches, Vec::from_iter(WHOLE..=40));

    let ended = Rig::new(5, u64::MAX)
        .passes(3)
        .run(&staircase(b"\0\0\0", 4));
    let restarts = ended.log.branches.windows(2).filter(|it| it[1] < it[0]);
    assert!((restarts.count() as u64) < ended.search.passes);
}

#[test]
fn each_message_keeps_the_patches_that_branch_off_there() {
    let lengths = |step: &mut Execution| {
        let numbered = step.inputs.iter().zip(1..);
        let blocks = numbered.map(|(input, number)| number * 100 + input.len().min(50) as u64);
        step.blocks.extend(blocks);
    };
    let search = Rig::new(3, 3000).jobs(2).run(&lengths).search;
    let mut filed = 0;
    for site in &search.sites {
        for id in site.entries() {
            let entry = search.engine.entry(id).unwrap();
            assert_eq!(entry.input.patch.branch, site.message);
            filed += 1;
        }
    }
    assert!(filed > 10 && filed + 1 == search.engine.summary().corpus);
}

#[test]
fn a_block_that_does_not_come_back_is_seen_and_never_claimed() {
    let flaky = |step: &mut Execution| {
        step.blocks
            .extend(step.number.is_multiple_of(97).then_some(7))
    };
    let ended = Rig::new(1, 3000).run(&flaky);
    let engine = &ended.search.engine;
    assert!(engine.has_seen(7) && !engine.firm().any(|it| it == 7));
    assert_eq!(engine.summary().corpus, 1);
}

#[test]
fn a_block_first_met_by_a_crash_can_still_be_claimed() {
    let program = |step: &mut Execution| {
        if step.changed {
            step.blocks.push(7);
            if step.number < 20 {
                step.fail(Kind::Crash, 1);
            }
        }
    };
    let engine = Rig::new(8, 300).run(&program).search.engine;
    assert!(engine.firm().any(|it| it == 7));
}

#[test]
fn a_fault_that_a_fresh_process_does_not_have_is_tried_ever_less_and_never_reported() {
    let program = |step: &mut Execution| {
        if step.changed && !step.fresh {
            step.fail(Kind::Crash, 1);
        }
    };
    let ended = Rig::new(300, 2400).run(&program);
    assert!(ended.titles().is_empty());
    assert!((2..10).contains(&ended.search.suspects.unconfirmed));
}

#[test]
fn a_slow_mutant_is_no_hang_and_a_fault_of_the_runtime_is_no_crash() {
    let program = |step: &mut Execution| match step.inputs[0].len() % 2 {
        _ if !step.changed => {}
        0 if step.timeout < Duration::from_secs(1) => step.fail(Kind::Hang, 1),
        0 => {}
        _ => {
            step.fail(Kind::Crash, 2);
            step.end = End::RuntimeFault("lost".into());
        }
    };
    let ended = Rig::new(1, 500).run(&program);
    assert!(ended.titles().is_empty() && ended.search.suspects.unconfirmed > 0);
    assert!(ended.search.counters.endings["runtime_fault"] > 0);
    assert_eq!(ended.search.warnings.len(), 1);
}

#[test]
fn a_hang_must_outlast_the_whole_recording() {
    let mut search = Rig::new(1, 0).run(&|_| {}).search;
    search.longest_replay = Duration::from_secs(10);
    let run = crate::target::Run {
        end: End::Timeout,
        fault: Some(crate::target::Fault {
            kind: Kind::Hang,
            key: 1,
            is_misuse: false,
        }),
        reported: Vec::new(),
        output: Vec::new(),
        signal: Vec::new(),
        compared: Vec::new(),
        calls: 1,
        differs: true,
    };
    let rules = super::Rules {
        seed: 1,
        depth: 50,
        timeout: TIMEOUT,
        blackbox: false,
        max_executions: None,
        needs_verdict: false,
    };
    search.judge(0, &patch::Patch::new(1, 1), &run, &rules);
    let suspect = search.suspects.next_at_the_end().unwrap();
    assert!(suspect.timeout > search.longest_replay);
}

#[test]
fn a_fault_that_only_emulation_brings_is_not_blamed_on_the_program() {
    let program = |step: &mut Execution| {
        if step.branch != WHOLE {
            step.fail(Kind::Abort, 1);
        }
    };
    let ended = Rig::new(2, 200).run(&program);
    assert!(ended.titles().is_empty());
    assert!(ended.search.warnings[0].contains("under emulation"));
}

#[test]
fn a_second_misuse_of_the_heap_in_the_recording_is_a_finding_too() {
    let program = |step: &mut Execution| step.misuse_heap(if step.branch == WHOLE { 1 } else { 2 });
    let ended = Rig::new(2, 200).run(&program);
    assert!(ended.titles().contains(&"crash 2"));
}

#[test]
fn a_slow_program_gets_a_longer_timeout_and_frequent_timeouts_a_shorter_one() {
    let slow = |_: &mut Execution| std::thread::sleep(Duration::from_millis(15));
    let mut site = Rig::new(1, 1).run(&slow).search.sites.remove(0);
    assert!(site.timeout(TIMEOUT) >= Duration::from_millis(75));

    site.usual = Some(Duration::from_millis(1));
    assert!(!site.limit(TIMEOUT).hurried);
    site.charge(8, TIMEOUT * 1000, true);
    assert_eq!(site.limit(TIMEOUT).timeout, Duration::from_millis(5));
    site.charge(8, TIMEOUT * 5000, false);
    assert_eq!(site.limit(TIMEOUT).timeout, TIMEOUT);
}

#[test]
fn messages_before_a_divergence_are_still_fuzzed() {
    let ended = Rig::new(6, 500).diverging_at(4).run(&|_| {});
    let closed = ended.search.sites.iter().map(|site| site.closed);
    assert!(closed.eq([false, false, false, true, true, true]));
    assert!(ended.search.counters.executions >= 500);
    assert!(ended.search.warnings[0].contains("only before message 4"));
}

#[test]
fn a_divergence_in_triage_leaves_nothing_on_trial() {
    let ended = Rig::new(2, 500).reruns_diverging_at(2).run(&|step| {
        if step.changed && step.branch == 2 {
            step.blocks.push(100);
        }
    });
    assert!(ended.search.sites[1].closed);
    assert_eq!(ended.search.engine.on_trial().count(), 0);
}

#[test]
fn a_message_that_has_paid_gets_most_of_a_pass_and_outgoing_ones_little() {
    let mut sites = Rig::new(6, 0).run(&|_| {}).search.sites;
    for (index, site) in sites.iter_mut().enumerate() {
        site.outgoing = index >= 3;
        site.recent.seconds = 1.0;
        site.recent.reward = [0.0, 30.0, 0.0, 30.0, 0.0, 0.0][index];
    }
    let shares = shares(&sites);
    assert!(
        shares[1] > 0.7 && shares.iter().all(|&it| it > 0.0),
        "{shares:?}"
    );
    assert!(shares[3..].iter().sum::<f64>() < 0.1);
    assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn output_alone_keeps_patches_within_a_bound() {
    let echo = |step: &mut Execution| step.output = step.inputs[0].repeat(8);
    let search = Rig::new(1, 3000).run(&echo).search;
    let kept = search.sites[0].outputs.patches().len();
    assert!((2..=super::outputs::capacity(search.passes)).contains(&kept));
    assert_eq!(search.engine.summary().corpus, 1);
}
