use trapline_engine::*;

use crate::rig::*;

fn begun(rig: &mut Rig, executor: u32) -> Vec<Request<Fake>> {
    std::iter::from_fn(|| rig.engine.next(place(executor), Scope::Begun)).collect()
}

/// Answers a request and all that follow from it. Returns their purposes.
fn finish(rig: &mut Rig, mut requests: Vec<Request<Fake>>) -> Vec<Purpose> {
    let mut purposes = Vec::new();
    while let Some(request) = requests.pop() {
        let run = rig.execute(&request.input, place(0));
        rig.engine.complete(request.ticket, &run, MS);
        purposes.push(request.purpose);
        requests.extend(begun(rig, 0));
    }
    purposes
}

#[test]
fn new_signal_is_triaged_at_once_and_by_one_caller_only() {
    let mut rig = Rig::new(steady);
    rig.explore(&program(&[7]));
    let requests = begun(&mut rig, 0);
    assert!(begun(&mut rig, 1).is_empty());
    assert_eq!(finish(&mut rig, requests), [Purpose::Triage; 2]);
    assert_eq!(rig.claimed(1), [7]);
}

#[test]
fn only_the_named_entries_are_picked_or_run_again() {
    let mut rig = Rig::new(steady);
    for id in [1, 2] {
        let state = State::Retriage { value: 1 };
        rig.engine
            .restore(Entry::new(id, program(&[id as u32]), state));
    }
    let mut rng = rng(1);
    assert!((0..50).all(|_| rig.engine.pick(Some(&[2]), &mut rng).unwrap().id == 2));
    assert!(rig.engine.pick(Some(&[]), &mut rng).is_none());

    let request = rig.engine.next(place(0), Scope::Entry(2)).unwrap();
    assert!(
        rig.engine.next(place(1), Scope::Entry(2)).is_none(),
        "it is taken"
    );
    finish(&mut rig, vec![request]);
    assert_eq!((rig.claimed(1), rig.claimed(2)), (vec![], vec![2]));
}

#[test]
fn rechecks_wait_for_their_time() {
    let mut rig = Rig::new(steady);
    rig.engine.restore(stored(1, program(&[1]), &[1], 2, 2));
    assert!(rig.engine.next(place(0), Scope::Entry(1)).is_none());
    rig.engine.spend(60_000 * MS);
    let request = rig.engine.next(place(0), Scope::Entry(1)).unwrap();
    assert_eq!(finish(&mut rig, vec![request]), [Purpose::Recheck]);
    assert!(rig.engine.next(place(0), Scope::Entry(1)).is_none());
}

#[test]
fn a_grant_takes_only_what_is_free() {
    let mut rig = Rig::new(steady);
    rig.engine.restore(stored(1, program(&[1]), &[1], 2, 2));
    let id = rig.engine.adopt(program(&[2]));
    rig.engine.grant(id, &[1, 2]);
    rig.engine.grant(id, &[3, 2, 3]);
    assert_eq!((rig.claimed(1), rig.claimed(id)), (vec![1], vec![2, 3]));
}
