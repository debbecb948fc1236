use trapline_engine::*;

use crate::rig::*;

#[test]
fn runs_of_a_job_alternate_between_guests() {
    let mut rig = Rig::with(
        Config {
            rule: Rule::Strict,
            ..Config::default()
        },
        steady,
    );
    rig.places = vec![place(0), place(1)];
    rig.settle();
    rig.sight(1, &[1]);
    rig.settle();
    assert_eq!(Vec::from_iter(rig.log.iter().map(|run| run.2)), [1, 0, 1]);
}

#[test]
fn a_guest_that_is_down_starves_no_job() {
    let mut rig = Rig::new(steady);
    assert!(rig.engine.next(place(1), Scope::All).is_none());
    rig.sight(1, &[1]);
    rig.settle();
    assert_eq!(rig.claimed(1), [1]);
}

#[test]
fn runs_in_flight_count_and_credit_is_capped() {
    let mut engine = Engine::new(Config::default());
    engine.spend(3_600_000 * MS);
    for kind in 0..30 {
        engine.observe(
            &program(&[kind]),
            &run_of([ok([kind.into()])]),
            1000 * MS,
            0,
            None,
        );
    }
    let granted = std::iter::from_fn(|| engine.next(place(0), Scope::All)).count();
    assert_eq!(granted, 9, "28% of 30 seconds, rounded up");
}

/// How often each of two entries is picked, in 2,000 picks.
fn picks(change: impl FnOnce(&mut Entry<Fake>)) -> (u64, u64) {
    let mut rig = Rig::new(steady);
    let [plain, mut other] = [1, 2].map(|id| Entry {
        picks: 100_000,
        ..stored(id, program(&[1]), &[id], 9, 9)
    });
    change(&mut other);
    rig.engine.restore(plain);
    rig.engine.restore(other);
    let plain = (0..2000)
        .filter(|_| rig.engine.pick(None, &mut rig.rng).unwrap().id == 1)
        .count() as u64;
    (plain, 2000 - plain)
}

#[test]
fn picking_favours_wide_cheap_fertile_and_seldom_picked_entries() {
    let wide = stored(2, program(&[1]), &[2, 3, 4, 5, 6, 7, 8, 9], 9, 9).claims;
    for (plain, better) in [
        picks(|entry| entry.claims = wide),
        picks(|entry| entry.cost = MS / 4),
        picks(|entry| entry.children = 8),
        picks(|entry| entry.picks = 0),
    ] {
        assert!(better > 2 * plain && plain > 0, "{better} against {plain}");
    }
    let (plain, emptied) = picks(|entry| entry.claims.clear());
    assert!(plain > 2 * emptied && emptied > 0);
}

#[test]
fn counts_cause_few_saves_until_they_are_flushed() {
    let mut rig = Rig::new(steady);
    rig.engine.restore(stored(1, program(&[1]), &[1], 9, 9));
    let mut saves = 0;
    for _ in 0..10_000 {
        rig.engine.pick(None, &mut rig.rng);
        saves += rig.engine.take_changes().len();
    }
    assert_eq!(saves, 6);
    rig.engine
        .observe(&program(&[2]), &run_of([ok([2])]), MS, 0, Some(1));
    rig.settle();
    rig.engine.take_changes();
    rig.engine.flush_counts();
    let [parent] = &rig.engine.take_changes()[..] else {
        panic!("one change was due")
    };
    assert_eq!((parent.picks, parent.children), (10_000, 1));
}
