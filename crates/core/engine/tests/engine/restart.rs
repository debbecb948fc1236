use trapline_engine::*;

use crate::rig::*;

fn foreign(id: EntryId, kinds: &[u32], value: u32) -> Entry<Fake> {
    Entry {
        state: State::Retriage { value },
        minimised: false,
        ..stored(id, program(kinds), &[999], 9, 9)
    }
}

#[test]
fn the_same_build_resumes_without_a_run() {
    let mut first = Rig::new(steady);
    for kind in 1..20 {
        first.explore(&program(&[kind]));
    }
    first.idle(5);
    let mut second = Rig::new(steady);
    for entry in first.engine.take_changes() {
        assert!(second.engine.restore(entry.clone()));
        assert!(!second.engine.restore(entry));
    }
    assert_eq!(second.engine.summary(), first.engine.summary());
    assert!(second.engine.entries().eq(first.engine.entries()));
    assert!(second.engine.take_changes().is_empty());
    assert_eq!(second.explore(&program(&[3])), 0);
    second.explore(&program(&[50]));
    second.idle(100);
    assert_eq!(second.claimed(20), [50]);
    assert!(second.runs(Purpose::Retriage).is_empty());
}

#[test]
fn of_two_stored_holders_the_better_keeps_the_element() {
    for hits in [[6, 9], [9, 6]] {
        let mut rig = Rig::new(steady);
        for hits in hits {
            rig.engine
                .restore(stored(hits.into(), program(&[1]), &[1], hits, 9));
        }
        assert_eq!((rig.claimed(6), rig.claimed(9)), (vec![], vec![1]));
        assert_eq!(rig.engine.take_changes()[0].id, 6);
    }
}

#[test]
fn retriage_goes_by_value_in_two_runs_and_neither_rejects_nor_minimises() {
    let mut rig = Rig::new(steady);
    rig.engine.restore(foreign(1, &[1], 1));
    rig.engine.restore(foreign(2, &[1, 2], 7));
    let summary = rig.engine.summary();
    assert_eq!((summary.coverage_corpus, summary.retriage_backlog), (0, 2));
    assert!(rig.engine.pick(None, &mut rng(1)).is_some());
    rig.idle(20);
    assert_eq!(
        rig.runs(Purpose::Retriage),
        [vec![1, 2], vec![1, 2], vec![1], vec![1]]
    );
    assert!(rig.runs(Purpose::Minimise).is_empty());
    assert_eq!((rig.claimed(1), rig.claimed(2)), (vec![], vec![1, 2]));
    let summary = rig.engine.summary();
    assert_eq!((summary.corpus, summary.retriage_backlog), (2, 0));
}

#[test]
fn retriage_is_lenient_with_flaky_signal() {
    let regained = (0..2000).filter(|&seed| {
        let mut rig = Rig::new(|step| ok(step.chance(0.6).then_some(1)));
        rig.rng = rng(seed);
        let flaky = stored(1, program(&[1]), &[999], 6, 10);
        rig.engine.restore(Entry {
            state: State::Retriage { value: 1 },
            ..flaky
        });
        rig.settle();
        rig.claimed(1) == [1]
    });
    let regained = regained.count();
    assert!(
        (1890..1945).contains(&regained),
        "95.9% was due, not {regained} of 2000"
    );
}

#[test]
fn retriage_gives_the_reason_for_dormancy() {
    let mut rig = Rig::new(|step| match step.call.kind {
        1 => PartResult::default(),
        kind => failed([kind.into()]),
    });
    rig.engine.restore(foreign(1, &[1], 1));
    rig.engine.restore(foreign(2, &[2], 1));
    rig.engine.restore(Entry {
        succeeded: vec![false],
        ..foreign(3, &[3], 1)
    });
    rig.settle();
    assert_eq!(rig.entry(3).state, State::Active, "it failed before too");
    rig.engine.restore(foreign(4, &[4], 1));
    rig.lose_all(Loss::Running);
    for (id, reason) in [
        (1, Reason::CallsNotRun),
        (2, Reason::CallsFail),
        (4, Reason::KillsGuest),
    ] {
        assert_eq!(Reason::from(reason.to_string().as_str()), reason);
        assert_eq!(rig.entry(id).state, State::Dormant(reason));
    }
    assert_eq!(rig.engine.take_changes().len(), 4);
}

#[test]
fn a_dormant_entry_is_tried_after_a_restart_as_a_recheck() {
    let mut rig = Rig::new(steady);
    rig.engine.restore(Entry::new(
        1,
        program(&[1]),
        State::Dormant("disabled".into()),
    ));
    rig.settle();
    assert_eq!(
        (rig.claimed(1), rig.runs(Purpose::Recheck).len()),
        (vec![1], 2)
    );
}

#[test]
fn learned_state_comes_back_under_another_numbering() {
    let mut first = Rig::new(|_| ok([]));
    first.sight(1, &[5]);
    first.sight(2, &[6]);
    first.settle();
    let json = serde_json::to_string(&first.engine.export(|kind| format!("call{kind}"))).unwrap();
    let learned: Learned = serde_json::from_str(&json).unwrap();
    let number = |name: &str| (name == "call1").then_some(8);

    let mut second = Rig::new(steady);
    second.engine.import(learned.clone(), number);
    assert_eq!(second.engine.summary().coverage_seen, 2);
    assert_eq!((second.sight(8, &[5]), second.sight(1, &[5])), (0, 1));
    assert_eq!(
        second.engine.export(|_| "call1".into()).kinds,
        learned.kinds
    );

    let mut rebuilt = Rig::new(steady);
    rebuilt.engine.import(learned.without_addresses(), number);
    assert_eq!(
        (
            rebuilt.engine.summary().coverage_seen,
            rebuilt.sight(8, &[5])
        ),
        (0, 1)
    );
}

#[test]
fn absurd_stored_numbers_cause_no_panic() {
    let mut rig = Rig::new(steady);
    for (id, hits, runs) in [
        (1, u32::MAX, 0),
        (2, u32::MAX, u32::MAX),
        (u64::MAX, 0, u32::MAX),
    ] {
        rig.engine.restore(Entry {
            succeeded: vec![true; 9],
            earned: Vec::new(),
            minimised: false,
            confirmed: false,
            cost: std::time::Duration::MAX,
            picks: u64::MAX,
            children: u32::MAX,
            ..stored(id, program(&[1, 2]), &[id, id], hits, runs)
        });
    }
    rig.explore(&program(&[7]));
    rig.idle(20);
    assert!(rig.engine.pick(None, &mut rng(1)).is_some());
    let ids = std::collections::BTreeSet::from_iter(rig.engine.entries().map(|entry| entry.id));
    assert_eq!(ids.len(), 4);
}
