//! Single mechanisms, fed by hand.

use std::sync::Arc;

use program::{Mutator, Picker, Rng};
use rand::SeedableRng;

use super::super::chains::{Chains, Reason};
use super::super::hints::Hints;
use super::super::history::History;
use super::super::mutators::MutatorWeights;
use super::super::pickers::Picking;
use super::super::relations::{Relation, Relations};
use super::super::seeds::{Seed, Seeds};
use super::super::steering::{Steering, Visit};
use super::super::windows::{Chooser, Force, Rescue, Windows};
use super::super::{Origin, PickerKind, Strategy};
use super::*;

const WINDOW: Duration = Duration::from_secs(2);

fn history() -> History {
    History::new(CALLS.target.calls.len())
}

/// How often `event` happens, in per cent.
#[track_caller]
fn assert_percent(expected: u32, mut event: impl FnMut(&mut Rng) -> bool) {
    let mut rng = Rng::seed_from_u64(1);
    let percent = (0..10_000).filter(|_| event(&mut rng)).count() as f64 / 100.0;
    assert!((percent - f64::from(expected)).abs() < 2.0, "{percent}");
}

#[test]
fn the_heuristic_picker_stays_in_a_group_and_skips_stale_calls_and_cold_pairs() {
    let (mut history, table) = (history(), table());
    (0..64).for_each(|_| history.record(None, id("slow"), 0));
    (0..1000).for_each(|_| history.record(None, id("idle"), 0));
    (0..8).for_each(|_| history.record(Some(id("arm")), id("third"), 0));
    let mut picking = Picking {
        kind: PickerKind::Heuristic,
        history: &history,
        relations: &Relations::default(),
        chosen: Vec::new(),
    };
    let after_arm = [id("open"), id("arm")];
    assert_percent(70, |rng| {
        let call = picking.propose(&after_arm, &table, rng);
        call.inspect(|&call| assert_eq!(CALLS.target[call].group, "locks"))
            .is_some()
    });
    for (call, percent) in [("slow", 50), ("idle", 90), ("third", 50), ("fire", 0)] {
        assert_percent(percent, |rng| picking.skips(&after_arm, id(call), rng));
    }
}

#[test]
fn the_relations_picker_completes_a_relation_that_has_begun() {
    let (mut relations, rng) = (Relations::default(), &mut Rng::seed_from_u64(1));
    relations.add(Relation {
        first: Some(id("first")),
        second: id("second"),
        call: id("third"),
    });
    let begun = [id("first"), id("idle"), id("second")];
    assert_eq!(relations.follow(&begun[..2], rng), Some(id("second")));
    assert_eq!(relations.follow(&begun, rng), Some(id("third")));
    assert_percent(50, |rng| relations.follow(&[], rng) == Some(id("first")));
}

#[test]
fn the_frontier_forgets_after_eight_windows_and_the_anti_prior_stops_at_eight_times() {
    let (mut history, call) = (history(), id("arm").0 as usize);
    history.record(None, id("arm"), 40);
    (0..7).for_each(|_| history.begin_window());
    assert_eq!(history.frontier_weights()[call], 41.0);
    history.begin_window();
    assert_eq!(history.frontier_weights()[call], 1.0);

    (0..1000).for_each(|_| history.record(None, id("idle"), 0));
    let weights = history.anti_prior_weights();
    assert_eq!((weights[call], weights[id("idle").0 as usize]), (8.0, 1.0));
}

#[test]
fn only_the_picker_that_chose_trains_the_bandit_however_late() {
    let mut windows = Windows::new(Strategy::Bandit, 1, false);
    let first = windows.current;
    assert!(windows.pass(WINDOW) && windows.current != first);
    for chooser in [
        first,
        Chooser::Exploration,
        Chooser::Replay,
        Chooser::Forced(Force::Uniform),
    ] {
        let reward = if chooser == first { 6.0 } else { 1000.0 };
        windows.credit(chooser, reward, WINDOW);
    }
    let mut figures = store::search::Search::default();
    windows.report(&mut figures);
    let rates = figures.choosers.values().filter_map(|it| it.recent_rate);
    assert_eq!(Vec::from_iter(rates), [0.0, 3.0]);
}

#[test]
fn a_plateau_rotates_forced_windows_and_amplifies_what_rescued_it() {
    let mut windows = Windows::new(Strategy::RoundRobin, 1, true);
    let next = |windows: &mut Windows, count: usize| {
        let choosers = (0..count).map(|_| windows.pass(WINDOW).then_some(windows.current));
        let forces = choosers.filter_map(|chooser| match chooser? {
            Chooser::Forced(force) => Some(force),
            _ => None,
        });
        Vec::from_iter(forces)
    };
    assert_eq!(next(&mut windows, 14), []);
    assert_eq!(next(&mut windows, 1), [Force::Uniform]);
    for cause in [Rescue::Hints, Rescue::ColdSkipped, Rescue::Hints] {
        windows.found(1, Some(cause));
    }
    let rotation = [
        Force::AntiPrior,
        Force::Amplify(Rescue::Hints),
        Force::Uniform,
    ];
    assert_eq!(next(&mut windows, 6), rotation);
    windows.found(500, None);
    assert_eq!(next(&mut windows, 10), []);
}

#[test]
fn the_pool_takes_one_chain_for_each_reason_and_call_in_a_window() {
    let (target, mut chains) = (&CALLS.target, Chains::new(&CALLS.target));
    let chain = |text| Program::parse(target, text).unwrap();
    let paired = chain("r0 = open(0x0)\nclose(r0)");
    chains.offer(target, &paired, Reason::ProgramCounter, id("close"));
    chains.offer(target, &paired, Reason::ProgramCounter, id("close"));
    chains.offer(target, &chain("idle(0x0)"), Reason::Edge, id("close"));
    assert_percent(67, |rng| chains.pick(rng) == Some(&paired));
    chains.begin_window();
    chains.offer(target, &paired, Reason::ProgramCounter, id("close"));

    let mut figures = store::search::Search::default();
    chains.report(target, &mut figures);
    let it = figures.chains;
    assert_eq!((it.pool, it.capped, it.repeated_shapes), (3, 1, 1));
    assert_eq!(figures.resources["fd"].saved, 2);
}

#[test]
fn a_mutator_that_wins_gains_weight_unless_weights_are_fixed() {
    for adapts in [true, false] {
        let mut mutators = MutatorWeights::new(adapts, true);
        for _ in 0..200 {
            mutators.record(&[Mutator::Remove], true, WINDOW);
            mutators.record(&[Mutator::Change], false, WINDOW);
        }
        mutators.begin_window();
        let gain = |it| mutators.weights[it] / program::Mutators::PRIOR[it];
        assert_eq!(gain(Mutator::Remove) > 1.5, adapts);
        assert_eq!(gain(Mutator::Change) < 0.5, adapts);
        assert_eq!(gain(Mutator::Insert), 1.0);
    }
}

#[test]
fn functions_that_every_program_reaches_do_not_dilute_the_focus() {
    let (mut history, calls) = (history(), CALLS.target.calls.len());
    let mut steering = Steering::new(calls, 21);
    for call in (0..10).flat_map(|_| CALLS.target.call_ids()) {
        let functions = 0..20 + u32::from(call == id("fire"));
        let visits = functions.map(|function| Visit {
            call,
            function,
            closeness: 1.0,
        });
        steering.record(visits, true);
        history.record(None, call, 0);
    }
    let weights = steering.weights(&history);
    let [near, far] = ["fire", "idle"].map(|call| weights[id(call).0 as usize]);
    assert!(near > 30.0 * far, "{near} {far}");
    assert!(steering.is_in_focus(id("fire")) && !steering.is_in_focus(id("idle")));
}

fn seed(text: &str) -> Seed {
    let program = Program::parse(&CALLS.target, text).unwrap();
    Seed {
        call: 0,
        successes: 1,
        lead: program.calls[0].id,
        turns: 0,
        program: Arc::new(program),
    }
}

#[test]
fn calls_get_equal_time_and_not_equal_turns() {
    let (mut seeds, mut turns) = (Seeds::new(CALLS.target.calls.len()), [0, 0]);
    seeds.push(seed("slow(0)"));
    seeds.push(seed("idle(0)"));
    for _ in 0..1100 {
        let seed = seeds.pop(|_| true).unwrap();
        let is_slow = seed.lead == id("slow");
        turns[usize::from(is_slow)] += 1;
        seeds.charge(
            seed.lead,
            Duration::from_millis(if is_slow { 99 } else { 9 }),
            false,
        );
        seeds.push(seed);
    }
    assert_eq!(turns, [1000, 100]);
}

#[test]
fn the_hints_of_a_trace_run_together_and_before_the_next_trace() {
    let (target, rng) = (&CALLS.target, &mut Rng::seed_from_u64(1));
    let (mut hints, costs) = (Hints::new(target), &Costs::new(target, &Default::default()));
    hints.seeds.push(seed("magic(0x51ab37)"));
    hints.seeds.push(seed("idle(0)"));
    let Some((Origin::Trace(copies), traced)) = hints.next(target, costs, |_| true, rng) else {
        panic!("a trace comes first");
    };
    let result = |sites: std::ops::Range<u32>| CallResult {
        comparisons: Vec::from_iter(sites.map(|site| Comparison {
            site,
            bytes: 4,
            constant: true,
            first: MAGIC + 16 * u64::from(site),
            second: 0x51ab37,
        })),
        ..CallResult::default()
    };
    // The echo compares one thing more.
    hints.harvest(target, &traced, &[result(0..3), result(0..4)], copies, 4);
    let mut next = || hints.next(target, costs, |_| true, rng).unwrap().1;
    let values =
        |program: Program| Vec::from_iter(program.calls.iter().flat_map(|it| it.number_at(0)));
    assert_eq!(values(next()), [MAGIC, MAGIC + 16, MAGIC + 32]);
    assert_eq!(values(next())[..2], [0x51ab37, MAGIC + 48]);
    assert_eq!(next().calls[0].id, id("idle"));
}
