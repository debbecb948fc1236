use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::BUILT_IN;
use crate::bursts::{parse, with_maker};
use crate::properties::check;

#[test]
fn a_copy_of_a_descriptor_is_the_same_object() {
    let program = parse("r0 = epoll_create1(0)\nr1 = eventfd(0)\nr2 = dup(r0)\ndup2(r2, r1)\n");
    let taken = program.objects_taken(&BUILT_IN);
    let makers = taken
        .iter()
        .map(|it| Vec::from_iter(it.iter().map(|it| it.maker)));
    assert_eq!(Vec::from_iter(makers), [&[][..], &[], &[0], &[0, 1]]);
}

#[test]
fn a_history_keeps_the_calls_that_bear_on_the_object() {
    let program = parse(
        "r0 = epoll_create1(0)\nr1 = eventfd(0)\nfsync(r0)\numask(1)\numask(2)\n\
         r2 = dup(r1)\nfchdir(r2)\nfsync(r1)\nclose(r1)\n",
    );
    assert_eq!(
        program.history_of(&BUILT_IN, 7, |call| call != 3),
        parse("r0 = eventfd(0)\numask(2)\nr1 = dup(r0)\nfchdir(r1)\nfsync(r0)\n")
    );
}

#[test]
fn an_example_is_made_on_an_open_name_of_the_object() {
    let start = parse("r0 = eventfd(1)\neventfd(2)\ndup(r0)\nclose(r0)\n");
    let example = parse("r0 = eventfd(3)\nr1 = dup(r0)\nfsync(r1)\n");
    let program = with_maker(1, |maker| {
        let mut episode = maker.episode(&start, 1);
        let first = episode.objects().into_iter().find(|it| it.maker == 0);
        episode.repeat(&example, first, false);
        episode.into_program()
    });
    assert_eq!(
        program,
        parse("r0 = eventfd(1)\neventfd(2)\nr1 = dup(r0)\nclose(r0)\nfsync(r1)\n")
    );
}

#[test]
fn histories_and_episodes_are_valid() {
    with_maker(1, |maker| {
        for _ in 0..300 {
            let (start, examples) = (maker.generate(), [(); 6].map(|()| maker.generate()));
            let successes = maker.rng.random::<u64>();
            let last = start.calls.len() - 1;
            let history = start.history_of(&BUILT_IN, last, |call| successes >> call & 1 == 1);
            check(&BUILT_IN, &history);
            let start = maker.vary(&history);
            check(&BUILT_IN, &start);
            let mut episode = maker.episode(&start, 12);
            for example in &examples {
                let object = episode.objects().choose(episode.rng()).copied();
                let varies = episode.rng().random();
                episode.repeat(example, object, varies);
                episode.make(example.calls[0].id, object);
            }
            check(&BUILT_IN, &episode.into_program());
        }
    });
}
