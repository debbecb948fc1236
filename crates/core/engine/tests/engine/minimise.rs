use std::cell::Cell;

use trapline_engine::*;

use crate::rig::*;

/// A rig with one entry to minimise, whose last call earned the element 100.
fn rig_for(program: Fake, target: impl Fn(&mut CallContext) -> PartResult + 'static) -> Rig {
    let mut rig = Rig::new(target);
    rig.engine.restore(Entry {
        minimised: false,
        ..stored(1, program, &[100], 9, 9)
    });
    rig
}

fn last(step: &CallContext, condition: bool) -> PartResult {
    ok((step.call.kind == 9 && condition).then_some(100))
}

#[test]
fn earners_and_their_dependencies_are_tried_first_and_only_once_ever() {
    let long = program(&[1, 2, 3, 4, 9]).with(4, |call| call.uses = Some(1));
    let mut rig = rig_for(long, |step| last(step, step.call.uses.is_some()));
    rig.settle();
    assert_eq!(rig.runs(Purpose::Minimise)[0], [2, 9]);
    assert_eq!(
        rig.log.len(),
        1 + 2 + 4,
        "the core, one removal, the comparison"
    );
    let [entry] = &rig.engine.take_changes()[..] else {
        panic!("one change was due")
    };
    assert_eq!(
        (entry.id, entry.input.kinds(), entry.minimised),
        (1, vec![2, 9], true)
    );
    assert_eq!(entry.earned, [false, true]);
    rig.idle(100);
    assert_eq!(rig.runs(Purpose::Minimise).len(), 7);
}

#[test]
fn hidden_needs_and_needed_arguments_survive() {
    let long = program(&[1, 2, 3, 9])
        .with(1, |call| call.arg = 5)
        .with(3, |call| call.arg = 6);
    let mut rig = rig_for(long, |step| {
        last(step, step.follows(2) && step.call.arg == 6)
    });
    rig.settle();
    assert_eq!(
        rig.entry(1).input,
        program(&[2, 9]).with(1, |call| call.arg = 6)
    );
}

#[test]
fn a_successful_call_is_never_made_to_fail() {
    let mut rig = rig_for(program(&[1, 2, 9]), |step| match step.call.kind {
        9 if !step.follows(1) => failed([100]),
        _ => last(step, true),
    });
    rig.settle();
    assert_eq!(rig.entry(1).input.kinds(), [1, 9]);
}

#[test]
fn a_step_that_misses_narrowly_gets_three_runs() {
    for (misses, calls) in [(2, 1), (6, 2)] {
        let runs = Cell::new(0);
        let mut rig = Rig::new(move |step| match step.call.kind {
            9 if runs.replace(runs.get() + 1) < misses => ok([100, 101]),
            9 => ok([100, 101, 102]),
            _ => ok([]),
        });
        let entry = stored(1, program(&[1, 9]), &[100, 101, 102], 9, 9);
        rig.engine.restore(Entry {
            minimised: false,
            ..entry
        });
        rig.settle();
        assert_eq!(rig.entry(1).input.parts(), calls);
        assert_eq!(rig.log.len(), if calls == 1 { 3 + 4 } else { 3 + 3 });
    }
}

#[test]
fn a_clearly_less_reliable_result_is_dropped() {
    let kept = (0..200).filter(|&seed| {
        let mut rig = rig_for(program(&[1, 9]), |step| {
            let hit = step.follows(1) || step.chance(0.5);
            last(step, hit)
        });
        rig.rng = rng(seed);
        rig.settle();
        assert!(rig.entry(1).minimised);
        rig.entry(1).input.parts() == 2
    });
    assert!(kept.count() >= 180);
}

#[test]
fn the_most_picked_entry_goes_first() {
    let mut rig = Rig::new(steady);
    for (id, picks) in [(1, 5), (2, 50), (3, 10)] {
        let entry = stored(id, program(&[0, id as u32]), &[id], 9, 9);
        rig.engine.restore(Entry {
            minimised: false,
            picks,
            ..entry
        });
    }
    rig.settle();
    let mut order = rig.runs(Purpose::Minimise);
    order.dedup();
    assert_eq!(order, [[2], [3], [1]]);
}

#[test]
fn minimising_that_keeps_getting_lost_keeps_the_original() {
    let mut rig = rig_for(program(&[1, 2, 3, 9]), |step| last(step, true));
    assert_eq!(rig.lose_all(Loss::Running), 2);
    assert_eq!(
        (rig.entry(1).input.parts(), rig.entry(1).minimised),
        (4, true)
    );
    assert_eq!(rig.engine.summary().minimise_backlog, 0);
}
