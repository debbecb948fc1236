use trapline_engine::*;

use crate::rig::*;

const NONE: [u64; 0] = [];

fn muting_rig() -> Rig {
    Rig {
        engine: Engine::new(Config::default()).with_muting(),
        ..Rig::new(steady)
    }
}

#[test]
fn an_element_is_wanted_again_only_once_it_has_failed_triage() {
    let mut rig = muting_rig();
    rig.sight(1, &[1, 2]);
    assert_eq!(rig.engine.take_wanted(place(0)), NONE);
    rig.settle();
    assert_eq!(rig.claimed(1), [1]);
    assert_eq!(rig.engine.take_wanted(place(0)), [2]);
    assert_eq!(rig.engine.take_wanted(place(0)), NONE);
}

#[test]
fn an_element_that_is_never_claimed_soon_waits_for_the_next_boot() {
    let mut engine = muting_rig().engine;
    let mut repeats = |boot| {
        let is_wanted = |_: &u32| {
            engine.see(&[7]);
            engine.take_wanted(Place { executor: 0, boot }) == [7]
        };
        (0..100).filter(is_wanted).count()
    };
    assert_eq!([repeats(0), repeats(1), repeats(1)], [4, 1, 0]);
}

#[test]
fn a_released_claim_is_wanted_and_one_that_passes_its_recheck_is_not() {
    let mut rig = muting_rig();
    rig.engine.restore(stored(1, program(&[1]), &[1, 2], 2, 2));
    rig.idle(60);
    assert_eq!(rig.claimed(1), [1]);
    assert_eq!(rig.engine.take_wanted(place(0)), [2]);
}
