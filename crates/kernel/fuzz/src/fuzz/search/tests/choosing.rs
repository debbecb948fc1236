//! Which calls get chosen, and by whom.

use super::*;
use crate::Strategy;
use crate::fuzz::search_options::PickerKind;

fn only(picker: PickerKind) -> FuzzOptions {
    options(SearchOptions {
        strategy: Strategy::Only(picker),
        without: vec!["plateau".into()],
        ..SearchOptions::default()
    })
}

#[test]
fn every_picker_goes_on_when_all_calls_are_stale_and_leaves_a_quarter_to_exploration() {
    for &picker in PickerKind::ALL {
        let options = only(picker);
        let search = fuzz(&options, 8000, |_| {});
        assert!(search.state.history.skip_chance(id("idle")) >= 0.5);
        let choosers = search.figures().search.choosers;
        assert_eq!(choosers.len(), 3, "{choosers:?}");
        let [own, explored] = [picker.name(), "exploration"].map(|it| choosers[it].programs as f64);
        assert!((explored / (own + explored) - 0.25).abs() < 0.03);
    }
}

#[test]
fn a_slow_call_is_picked_rarely_unless_costs_are_off() {
    let share_of_slow = |off: &[&str]| {
        let options = without(off);
        let calls = fuzz(&options, 8000, |_| {}).figures().search.calls;
        calls["slow"].runs as f64 / calls["idle"].runs as f64
    };
    let (on, off) = (share_of_slow(&[]), share_of_slow(&["costs"]));
    assert!(on < off / 2.0, "{on} {off}");
}

#[test]
fn one_call_in_ten_takes_the_32_bit_entry() {
    let options = without(&[]);
    let counters = fuzz(&options, 20_000, |_| {}).counters;
    let share = counters.calls_32_bit as f64 / counters.calls as f64;
    assert!((share - 0.1).abs() < 0.02, "{share}");
}

#[test]
fn results_are_counted_by_errno_and_descriptors_by_group() {
    let options = without(&[]);
    let figures = fuzz(&options, 2000, |_| {}).figures().search;
    let missing = &figures.calls["missing"];
    assert_eq!((missing.succeeded, missing.own_code), (0, 1));
    assert_eq!(missing.errors["ENOSYS"], missing.runs);
    assert_eq!(figures.calls["fire"].own_code, 2);
    let opened = figures.calls["open"].runs + figures.calls["open@32"].runs;
    let left_open = figures.counters["descriptors_left_open"]
        .as_object()
        .unwrap();
    assert_eq!(Vec::from_iter(left_open.keys()), ["others"]);
    assert!((1..opened).contains(&left_open["others"].as_u64().unwrap()));
}
