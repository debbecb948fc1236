use std::cell::Cell;

use trapline_engine::*;

use crate::rig::*;

#[test]
fn one_miss_prompts_more_runs_and_no_release() {
    let runs = Cell::new(0);
    let mut rig = Rig::new(move |_| ok((runs.replace(runs.get() + 1) > 0).then_some(1)));
    rig.engine.restore(stored(1, program(&[1]), &[1], 3, 5));
    rig.idle(5);
    assert_eq!(
        rig.entry(1).claims[0].evidence,
        Evidence { hits: 5, runs: 8 }
    );
    assert_eq!(rig.engine.take_changes().len(), 1);
}

#[test]
fn a_false_claim_is_released_and_the_rest_stay() {
    let mut rig = Rig::new(steady);
    rig.engine.restore(stored(1, program(&[1]), &[1, 2], 2, 2));
    rig.idle(10);
    assert_eq!(
        (rig.claimed(1), rig.engine.summary().coverage_corpus),
        (vec![1], 1)
    );
}

#[test]
fn a_new_boot_exposes_a_claim_that_rests_on_history() {
    let mut rig = Rig::new(|step| ok([1, if step.place.boot == 0 { 2 } else { 3 }]));
    rig.explore(&program(&[1]));
    rig.idle(600);
    assert_eq!(
        (rig.claimed(1), rig.entry(1).confirmed),
        (vec![1, 2], false)
    );
    rig.places[0].boot = 1;
    rig.settle();
    assert_eq!((rig.claimed(1), rig.entry(1).confirmed), (vec![1], true));
}

#[test]
fn a_claim_that_holds_in_only_one_of_two_guests_is_released() {
    let mut rig = Rig::new(|step| ok([1, 2 + u64::from(step.place.executor)]));
    rig.places = vec![place(1), place(0)];
    rig.engine.restore(stored(1, program(&[1]), &[1, 2], 2, 2));
    rig.idle(20);
    assert_eq!(rig.claimed(1), [1]);
}

#[test]
fn an_entry_that_stops_reproducing_sleeps_ever_longer_and_wakes() {
    let mut rig = Rig::new(|_| ok([]));
    rig.engine.restore(stored(1, program(&[1]), &[1], 2, 2));
    rig.idle(10);
    assert_eq!(rig.entry(1).state, State::Dormant(Reason::SignalLost));
    assert_eq!(
        (rig.engine.summary().corpus, rig.engine.summary().dormant),
        (0, 1)
    );
    assert!(rig.engine.pick(None, &mut rng(1)).is_none());
    rig.log.clear();
    rig.idle(1000);
    assert_eq!(
        rig.log.len(),
        2 * 4,
        "two runs after 60, 180, 420 and 900 seconds"
    );
    rig.target = Box::new(steady);
    rig.idle(1000);
    assert_eq!(
        (&rig.entry(1).state, rig.claimed(1)),
        (&State::Active, vec![1])
    );
}
