//! Single parts of the search, fed by hand.

use std::sync::Arc;

use program::{Picker, Rng};
use rand::SeedableRng;

use super::super::history::History;
use super::super::pickers::Picking;
use super::super::relations::{Relation, Relations};
use super::super::seeds::{Seed, Seeds};
use super::super::steering::{Steering, Visit};
use super::super::windows::{Chooser, Force, Windows};
use super::*;
use crate::Strategy;
use crate::fuzz::search_options::PickerKind;

fn history() -> History {
    History::new(CALLS.target.calls.len())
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
    let mut windows = Windows::new(Strategy::Bandit, 1);
    let first = windows.current;
    assert!(windows.pass(WINDOW));
    windows.begin();
    assert_ne!(windows.current, first);
    for chooser in [
        first,
        Chooser::Exploration,
        Chooser::SavedChain,
        Chooser::Forced(Force::Uniform),
    ] {
        let reward = if chooser == first { 6.0 } else { 1000.0 };
        windows.credit(chooser, reward, WINDOW);
    }
    let mut figures = store::search::SearchFigures::default();
    windows.report(&mut figures);
    let rates = figures.choosers.values().filter_map(|it| it.recent_rate);
    assert_eq!(Vec::from_iter(rates), [0.0, 3.0]);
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

#[test]
fn calls_get_equal_time_and_not_equal_turns() {
    let options = without(&[]);
    let (state, mut seeds) = (search(&options).state, Seeds::default());
    for name in ["slow", "idle"] {
        seeds.push(Seed {
            program: Arc::new(parse(&format!("{name}(0)"))),
            index: 0,
            successes: 1,
            id: id(name),
            turns: 0,
        });
    }
    let mut slow_turns = 0;
    for _ in 0..1100 {
        let seed = seeds.pop(&state).unwrap();
        let is_slow = seed.id == id("slow");
        slow_turns += u32::from(is_slow);
        let time = Duration::from_millis(if is_slow { 99 } else { 9 });
        seeds.charge(seed.id, time, false);
        seeds.push(seed);
    }
    assert_eq!(slow_turns, 100);
}
