//! Every bundle is read once, at a cost that does not grow, whatever goes wrong meanwhile.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::shelves::CAPACITY;

fn follow(memory: &Memory) -> Follower {
    Follower::new(&memory.storage(), Cursor::default())
}

#[test]
fn a_sync_costs_the_same_however_much_is_stored() {
    let costs = [3, 5 * CAPACITY + 3].map(|stored| {
        let memory = Memory::default();
        let mut follower = follow(&memory);
        write(&memory.storage(), 0..stored);
        assert_eq!(follower.news().len(), stored);

        write(&memory.storage(), ["new"]);
        let (requests, listed) = (follower.shelves.traffic.requests, memory.contents().listed);
        assert_eq!(follower.news(), ["new"]);
        let listed = memory.contents().listed - listed;

        let mut restarted = Follower::new(&memory.storage(), follower.incoming.cursor());
        assert!(restarted.news().is_empty());
        let requests = follower.shelves.traffic.requests - requests;
        (requests, listed, restarted.shelves.traffic.requests)
    });
    assert_eq!(costs, [(3, 4, 3); 2]);
}

#[test]
fn a_write_takes_three_requests() {
    let mut shelves = Shelves::new(&Memory::default().storage(), Space::kernel());
    shelves.look().unwrap();
    let before = shelves.traffic.requests;
    shelves.write(&bundle("one")).unwrap();
    assert_eq!(shelves.traffic.requests - before, 3);
}

#[test]
fn a_write_that_lands_after_readers_have_left_its_shelf_still_reaches_them() {
    let memory = Memory::default();
    let follower = Arc::new(Mutex::new(follow(&memory)));
    let (storage, meanwhile) = (memory.storage(), follower.clone());
    memory.contents().before_put = Some(Box::new(move || {
        write(&storage, 0..=CAPACITY);
        assert_eq!(meanwhile.lock().unwrap().news().len(), CAPACITY + 1);
    }));
    write(&memory.storage(), ["late"]);
    assert_eq!(follower.lock().unwrap().news(), ["late"]);
    // It is on two shelves now, and a newcomer reads it once.
    assert_eq!(memory.contents().objects.len(), CAPACITY + 3);
    assert_eq!(follow(&memory).news().len(), CAPACITY + 2);
}

#[test]
fn deleting_old_shelves_does_not_split_the_fleet() {
    let memory = Memory::default();
    write(&memory.storage(), 0..=2 * CAPACITY);
    let mut veteran = follow(&memory);
    veteran.news();
    (memory.contents().objects).retain(|path, _| path.contains("/00000002/"));
    write(&memory.storage(), ["new"]);
    assert_eq!(veteran.news(), ["new"]);
    assert_eq!(follow(&memory).news().len(), 2);

    memory.contents().objects.clear();
    write(&memory.storage(), ["afresh"]);
    let mut restarted = Follower::new(&memory.storage(), veteran.incoming.cursor());
    assert_eq!(restarted.news(), ["afresh"]);
}

#[test]
fn a_damaged_bundle_is_told_of_once_holds_up_nothing_and_is_read_when_mended() {
    let memory = Memory::default();
    let path = write(&memory.storage(), ["damaged"]).remove(0);
    write(&memory.storage(), 0..CAPACITY);
    let sound = memory.contents().objects.insert(path.clone(), vec![1]);
    (memory.contents().objects).insert("v1/kernel/00000007/notes.txt".into(), vec![]);
    let mut follower = follow(&memory);
    assert_eq!(follower.news().len(), CAPACITY);
    let reads = memory.contents().reads;
    assert!((0..40).all(|_| follower.news().is_empty()));
    assert_eq!(memory.contents().reads - reads, 4);
    let warning = format!("{path} is damaged: its hash is not its name");
    assert_eq!(follower.warnings, [warning]);

    memory.contents().objects.insert(path, sound.unwrap());
    let mut restarted = Follower::new(&memory.storage(), follower.incoming.cursor());
    assert_eq!(restarted.news(), ["damaged"]);
    let later = Vec::from_iter((0..64).flat_map(|_| follower.news()));
    assert_eq!(later, ["damaged"]);
    assert!(follower.incoming.cursor().owed.is_empty());
}

#[test]
fn a_bundle_that_the_server_withholds_fails_the_sync_but_not_the_others() {
    let memory = Memory::default();
    let first = write(&memory.storage(), 0..9).into_iter().min().unwrap();
    memory.contents().forbidden.insert(first);
    let mut follower = follow(&memory);
    assert!(follower.sync().is_err());
    assert_eq!(follower.programs.len(), 8);
    memory.contents().forbidden.clear();
    follower.sync().unwrap();
    assert_eq!(follower.news().len(), 9);
}

#[test]
fn no_bundle_is_forgotten_however_many_the_server_withholds() {
    let memory = Memory::default();
    let paths = write(&memory.storage(), 0..1100);
    memory.contents().forbidden.extend(paths);
    let mut follower = follow(&memory);
    (0..400).for_each(|_| assert!(follower.sync().is_err()));
    memory.contents().forbidden.clear();
    (0..64).for_each(|_| follower.sync().unwrap());
    assert_eq!(follower.news().len(), 1100);
}

#[test]
fn old_hands_and_newcomers_meet_again_in_a_storage_that_was_emptied() {
    let memory = Memory::default();
    write(&memory.storage(), 0..=2 * crate::shelves::CAPACITY);
    let (mut reader, mut writer) = (follow(&memory), follow(&memory));
    reader.news();
    writer.news();
    memory.contents().objects.clear();
    write(&memory.storage(), ["new"]);
    let mut newcomer = follow(&memory);
    assert_eq!(newcomer.news(), ["new"]);
    writer.shelves.write(&bundle("old")).unwrap();
    assert_eq!(newcomer.news(), ["old"]);
    reader.sync().unwrap();
    assert_eq!(reader.news(), ["new", "old"]);
}

#[derive(Clone, Debug)]
enum Event {
    Write(usize),
    Sync,
    /// The storage goes down after the reader has taken this many bundles.
    Outage(usize),
    Restart,
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_bundle_arrives_once_through_outages_and_restarts(
        events in prop::collection::vec(prop_oneof![
            (1..150usize).prop_map(Event::Write),
            Just(Event::Sync),
            (0..200usize).prop_map(Event::Outage),
            Just(Event::Restart),
        ], 1..20),
    ) {
        let memory = Memory::default();
        let (mut follower, mut written) = (follow(&memory), 0);
        for event in events {
            match event {
                Event::Write(more) => {
                    written += write(&memory.storage(), written..written + more).len();
                }
                Event::Sync => follower.sync().unwrap(),
                Event::Outage(after) => {
                    let Follower { shelves, incoming, programs, .. } = &mut follower;
                    shelves.look().unwrap();
                    incoming.begin(shelves);
                    for taken in 0..=after {
                        memory.contents().is_down = taken == after;
                        if let Ok(Some(Arrival::Bundle(_, bundle))) = incoming.next(shelves) {
                            programs.extend(bundle.programs);
                        }
                    }
                    memory.contents().is_down = false;
                }
                Event::Restart => {
                    let restarted = Follower::new(&memory.storage(), follower.incoming.cursor());
                    follower = Follower { programs: follower.programs, ..restarted };
                }
            }
        }
        (0..64).for_each(|_| follower.sync().unwrap());
        let mut expected = Vec::from_iter((0..written).map(|it| it.to_string()));
        expected.sort();
        prop_assert_eq!(follower.news(), expected);
    }
}
