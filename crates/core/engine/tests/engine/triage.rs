use std::cell::Cell;

use trapline_engine::*;

use crate::rig::*;

#[test]
fn steady_signal_is_cut_admitted_and_emitted_after_two_runs() {
    let config = Config {
        first_id: 40,
        ..Config::default()
    };
    let mut rig = Rig::with(config, |step| match step.call.kind {
        2 => ok([7, 1 << 32 | 7, 8]),
        _ => failed([]),
    });
    rig.explore(&program(&[1, 2, 3]));
    rig.settle();
    assert_eq!(rig.runs(Purpose::Triage), [[1, 2], [1, 2]]);
    let [entry] = &rig.engine.take_changes()[..] else {
        panic!("one change was due")
    };
    assert_eq!(
        (entry.id, entry.minimised, entry.claims.len()),
        (40, false, 3)
    );
    assert_eq!(entry.claims[0].evidence, Evidence { hits: 2, runs: 2 });
    assert_eq!(
        (&entry.succeeded[..], &entry.earned[..]),
        (&[false, true][..], &[false, true][..])
    );
    let summary = rig.engine.summary();
    assert_eq!((summary.coverage_corpus, summary.coverage_seen), (2, 2));
    assert_eq!(rig.engine.reliability_histogram()[9], 1);
    assert!(rig.engine.take_changes().is_empty());
}

#[test]
fn luck_is_chased_a_bounded_number_of_times() {
    let mut rig = Rig::new(|_| ok([]));
    let mut chased = 0;
    for sighting in 0..100_000 {
        if rig.sight(sighting % 100, &[5]) > 0 {
            chased += 1;
            rig.settle();
        }
    }
    assert!((7..=10).contains(&chased), "{chased}");
    let summary = rig.engine.summary();
    assert_eq!(
        (
            summary.corpus,
            summary.coverage_corpus,
            summary.coverage_seen
        ),
        (0, 0, 1)
    );
}

#[test]
fn luck_does_not_block_a_reliable_program() {
    for kind in [1, 2] {
        let mut rig = Rig::new(|step| ok((step.call.arg == 1).then_some(5)));
        for _ in 0..20 {
            rig.sight(1, &[5]);
            rig.settle();
        }
        let reliable = program(&[kind]).with(0, |call| call.arg = 1);
        let ignored = (0..100).take_while(|_| rig.explore(&reliable) == 0).count();
        assert_eq!(
            ignored == 0,
            kind == 2,
            "only another kind is chased at once"
        );
        rig.settle();
        assert_eq!(rig.claimed(1), [5]);
    }
}

#[test]
fn backed_off_signal_is_claimed_when_it_shows_in_another_triage() {
    let mut rig = Rig::new(|step| {
        ok(if step.call.kind == 2 {
            vec![5, 6]
        } else {
            vec![]
        })
    });
    for _ in 0..20 {
        rig.sight(1, &[5]);
        rig.settle();
    }
    rig.sight(2, &[6]);
    rig.settle();
    assert_eq!(rig.claimed(1), [5, 6]);
    let kinds = rig.engine.export(|kind| kind.to_string()).kinds;
    assert_eq!(
        kinds[0].1,
        KindCounters {
            triaged: 3,
            admitted: 0,
            flaky: 3
        }
    );
    assert_eq!(
        kinds[1].1,
        KindCounters {
            triaged: 1,
            admitted: 1,
            flaky: 0
        }
    );
}

#[test]
fn a_more_reliable_program_takes_over_weak_claims_only() {
    let mut rig = Rig::new(|_| ok([5, 6]));
    rig.engine.restore(stored(1, program(&[1]), &[5], 7, 10));
    rig.engine.restore(stored(2, program(&[2]), &[6], 9, 10));
    assert_eq!(rig.explore(&program(&[3])), 1);
    rig.settle();
    assert_eq!(
        [1, 2, 3].map(|id| rig.claimed(id)),
        [vec![], vec![6], vec![5]]
    );
    assert_eq!(rig.entry(1).state, State::Active);
    assert_eq!(
        Vec::from_iter(rig.engine.take_changes().iter().map(|e| e.id)),
        [1, 3]
    );
    assert_eq!(rig.engine.summary().coverage_corpus, 2);
}

#[test]
fn a_candidate_whose_signal_was_claimed_meanwhile_costs_no_run() {
    let mut rig = Rig::new(|_| ok([1, 2]));
    rig.sight(1, &[1]);
    rig.sight(2, &[2]);
    assert_eq!(rig.sight(3, &[1, 2]), 0, "both are being chased");
    rig.settle();
    assert_eq!(rig.runs(Purpose::Triage), [[1], [1]]);
}

#[test]
fn the_queue_prefers_new_locations_then_short_programs_and_releases_the_rest() {
    let mut rig = Rig::with(
        Config {
            queue_limit: 3,
            ..Config::default()
        },
        |_| ok([]),
    );
    rig.engine.restore(stored(1, program(&[9]), &[9], 9, 9));
    rig.sight(1, &[1 << 32 | 9]);
    rig.sight(2, &[2 << 32 | 9]);
    rig.engine
        .observe(&program(&[3, 3]), &run_of([ok([]), ok([3])]), MS, 0, None);
    rig.sight(4, &[4]);
    rig.settle();
    let mut order = rig.runs(Purpose::Triage);
    order.dedup();
    assert_eq!(order, [vec![4], vec![3, 3], vec![1]]);
    assert_eq!(rig.sight(2, &[2 << 32 | 9]), 1);
}

#[test]
fn strict_gives_up_only_when_the_call_misses_most_runs() {
    for (skipped, admitted) in [(1, 1), (2, 0)] {
        let runs = Cell::new(0);
        let mut rig = Rig::with(
            Config {
                rule: Rule::Strict,
                ..Config::default()
            },
            move |_| {
                runs.set(runs.get() + 1);
                if runs.get() <= skipped {
                    PartResult::default()
                } else {
                    ok([1])
                }
            },
        );
        rig.sight(1, &[1]);
        rig.settle();
        assert_eq!(rig.engine.summary().corpus, admitted);
    }
}

#[test]
fn a_triage_that_keeps_getting_lost_ends() {
    for (loss, tries, chased_again) in [(Loss::Running, 2, 0), (Loss::Waiting, 8, 1)] {
        let mut rig = Rig::new(steady);
        rig.sight(1, &[1]);
        assert_eq!(rig.lose_all(loss), tries);
        assert_eq!(rig.engine.summary().triage_backlog, 0);
        assert_eq!(rig.sight(1, &[1]), chased_again);
    }
}

#[test]
fn a_lost_run_is_no_miss_and_a_second_answer_is_ignored() {
    let mut rig = Rig::new(steady);
    rig.sight(1, &[1]);
    let ticket = rig.engine.next(place(0), Scope::All).unwrap().ticket;
    rig.engine.lost(ticket, Loss::Running, MS);
    rig.engine.complete(ticket, &Observation::default(), MS);
    rig.settle();
    assert_eq!(
        rig.entry(1).claims[0].evidence,
        Evidence { hits: 2, runs: 2 }
    );
}

#[test]
fn an_open_edge_is_claimed_as_the_edges_that_triage_sees_there() {
    let mut rig = Rig::new(|step| ok((step.call.kind == 1).then_some(3 << 32 | 7)));
    assert_eq!(rig.sight(1, &[open_edge(7)]), 1);
    assert_eq!(rig.sight(2, &[open_edge(7)]), 0);
    rig.settle();
    assert_eq!(rig.runs(Purpose::Triage).len(), 2);
    assert_eq!(rig.claimed(1), [3 << 32 | 7]);
    assert_eq!(rig.engine.strikes(open_edge(7)), 0);
    assert_eq!(rig.sight(2, &[open_edge(7)]), 0);

    assert_eq!(rig.sight(2, &[open_edge(8)]), 1);
    rig.settle();
    assert_eq!(rig.engine.strikes(open_edge(8)), 1);
    assert!(rig.engine.has_seen(8) && !rig.engine.covers(8));
}

#[test]
fn an_open_edge_survives_one_miss() {
    let runs = Cell::new(0);
    let mut rig = Rig::new(move |_| ok((runs.replace(runs.get() + 1) > 0).then_some(7)));
    rig.sight(1, &[open_edge(7)]);
    rig.settle();
    assert_eq!(rig.claimed(1), [7]);
}
