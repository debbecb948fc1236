use rand::{RngExt, SeedableRng};
use trapline_program::{GoodArguments, Maker, Program, Rng};

use crate::properties::check;
use crate::{BUILT_IN, table};

pub fn parse(text: &str) -> Program {
    Program::parse(&BUILT_IN, text).unwrap_or_else(|error| panic!("{}", error.render("test", text)))
}

pub fn with_maker<T>(seed: u64, make: impl FnOnce(&mut Maker<'_>) -> T) -> T {
    make(&mut Maker {
        target: &BUILT_IN,
        table: &table(&BUILT_IN),
        rng: &mut Rng::seed_from_u64(seed),
        picker: &mut (),
        good: &GoodArguments::default(),
    })
}

#[test]
fn a_prefix_drops_failed_calls_and_those_on_other_objects() {
    let program = parse(
        "r0 = epoll_create1(0)\nr1 = epoll_create1(0)\nfsync(r0)\numask(1)\numask(2)\n\
         r2 = dup(r1)\nfchdir(r2)\nfsync(r1)\nclose(r1)\n",
    );
    assert_eq!(
        program.prefix(&BUILT_IN, 7, |call| call != 3 && call != 1),
        parse("r0 = epoll_create1(0)\numask(2)\ndup(r0)\nfsync(r0)\n")
    );
}

#[test]
fn a_prefix_keeps_the_start_and_the_end_of_a_long_history() {
    let calls = |masks: &[u32]| String::from_iter(masks.iter().map(|it| format!("umask({it})\n")));
    let program = parse(&calls(&Vec::from_iter(0..30)));
    assert_eq!(
        program.prefix(&BUILT_IN, 29, |_| true),
        parse(&calls(&[0, 1, 2, 3, 4, 5, 6, 7, 25, 26, 27, 28, 29]))
    );
}

#[test]
fn prefixes_and_bursts_are_valid_and_begin_alike() {
    let (mut varied, mut followed) = (0, 0);
    with_maker(1, |maker| {
        for _ in 0..1000 {
            let program = maker.generate();
            let (index, successes) = (program.calls.len() - 1, maker.rng.random::<u64>());
            let prefix = program.prefix(&BUILT_IN, index, |call| successes >> call & 1 == 1);
            check(&BUILT_IN, &prefix);
            let last = prefix.calls.len() - 1;
            assert_eq!(prefix.calls[last].id, program.calls[index].id);
            let copies = vec![prefix.calls[last].clone(); 70];
            check(&BUILT_IN, &prefix.followed_by(&BUILT_IN, last, copies));
            let Some(burst) = maker.burst(&prefix, 8, |_| true) else {
                continue;
            };
            check(&BUILT_IN, &burst);
            assert!(
                burst
                    .calls
                    .iter()
                    .zip(&prefix.calls)
                    .all(|(a, b)| a.id == b.id)
            );
            match burst.calls[last..]
                .iter()
                .all(|it| it.id == prefix.calls[last].id)
            {
                true => varied += 1,
                false => followed += 1,
            }
        }
    });
    assert!(varied > 300 && followed > 100, "{varied} {followed}");
}

#[test]
fn a_burst_adds_no_unwelcome_call_and_needs_something_to_try() {
    with_maker(2, |maker| {
        let prefix = parse("r0 = epoll_create1(0)\nfsync(r0)\n");
        assert!(maker.burst(&prefix, 8, |_| true).is_some());
        assert_eq!(maker.burst(&prefix, 8, |_| false), None);
        assert_eq!(maker.burst(&parse("sched_yield()\n"), 8, |_| true), None);
    });
}
