//! Studies of a kernel that answers at random, which leads to every kind of lesson in every place.

use std::collections::VecDeque;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use syzlang::{Consts, Source, Target};
use trapline_program::study::{Experiment, Learner, Outcome};
use trapline_program::{Comparison, GoodArguments, Maker, Mutators, Program, Rng};

use crate::properties::check;
use crate::table;

const DESCRIPTIONS: &str = "meta automatic
resource fd[int32]: -1
resource fd_dev[fd]
resource fd_eventfd[fd]
resource ticket[int32]
open() fd_dev
eventfd() fd_eventfd
ioctl$any(fd fd_dev, cmd int32, arg ptr[inout, array[int8]])
ioctl$make(fd fd_dev, cmd const[0xc0186101], arg ptr[inout, making])
ioctl$take(fd fd_dev, cmd const[0x40206102], arg ptr[in, taking])
ioctl$number(fd fd_dev, cmd const[0x6103], arg intptr)
ioctl$bare(fd fd_dev, cmd const[0x6104])
ioctl$either(fd fd_dev, cmd const[0x6105], arg either)
either [
	number	intptr
	memory	ptr[inout, array[int8]]
] [size[8]]
making {
	made	ticket (out)
	low	int16:3
	high	int16:13
	port	int16be
	address	int64
	name	string[\"one\", 8]
}
taking {
	taken	ticket
	size	len[data, int32]
	data	ptr64[out, array[int32]]
	rest	array[int8, 16]
}
";

fn target(more: &str) -> Target {
    let mut consts = Consts::default();
    for (number, name) in (0..).zip(["open", "eventfd", "ioctl"]) {
        consts.insert(&format!("__NR_{name}"), Some(number));
    }
    let source = Source {
        path: "device.txt".into(),
        text: format!("{DESCRIPTIONS}{more}"),
    };
    syzlang::compile(&[source], &consts).unwrap_or_else(|errors| panic!("{errors}\n{more}"))
}

/// A result, comparisons and watched memory for each call.
fn answers(program: &Program, rng: &mut Rng) -> Vec<(u64, Vec<Comparison>, Vec<u8>)> {
    let each = program.calls.iter().map(|call| {
        let comparison = Comparison {
            site: rng.random_range(0..4),
            bytes: 4,
            constant: true,
            first: rng.random_range(0..12) * 0x4008_0001,
            second: *[call.number_at(1).unwrap_or(0), 0x2b].choose(rng).unwrap(),
        };
        let result = *[0i64, 0, 0, 4, 5, -9, -14, -14, -22].choose(rng).unwrap();
        let watched = (0..256).map(|_| rng.random_ratio(1, 8).into());
        (result as u64, vec![comparison], watched.collect())
    });
    each.collect()
}

#[test]
fn whatever_is_learned_gives_sound_programs_and_descriptions() {
    let (target, mut totals) = (&target(""), [0; 6]);
    let table = &table(target);
    for seed in 0..6 {
        let (rng, mut good) = (&mut Rng::seed_from_u64(seed), GoodArguments::default());
        let (mut learner, mut waiting) = (
            Learner::new(target, |_| false),
            VecDeque::<Experiment>::new(),
        );
        for _ in 0..400 {
            let experiment = waiting.swap_remove_back(rng.random_range(0..=waiting.len()));
            let (program, question) = match experiment.filter(|_| rng.random()) {
                Some(it) => (it.program, Some(it.question)),
                None => {
                    let (picker, good) = (&mut (), &good);
                    let mut maker = Maker {
                        target,
                        table,
                        rng,
                        picker,
                        good,
                    };
                    let (mut program, donor) = (maker.generate(), maker.generate());
                    maker.mutate(&mut program, Some(&donor), &Mutators::PRIOR);
                    (program, None)
                }
            };
            check(target, &program);
            let (exported, _) = program.to_syzkaller(target);
            assert!(!exported.contains("ANYPTR64") && !exported.contains(" or "));

            let (answers, lessons) = (answers(&program, rng), &mut good.lessons);
            let outcomes = Vec::from_iter(answers.iter().map(|it| Outcome {
                result: Some(it.0),
                code: &[],
                comparisons: &it.1,
                watched: &it.2,
            }));
            if let Some(question) = question {
                let conclusion = learner.conclude(target, lessons, &question, &program, &outcomes);
                waiting.extend(conclusion.experiments);
            }
            let index = rng.random_range(0..program.calls.len());
            if learner.studies(program.calls[index].id)
                && let Some(topic) =
                    learner.notice(target, lessons, (&program, index), outcomes[index], true)
            {
                let prefix = program.prefix(target, index, |_| true);
                waiting.extend(learner.study(target, lessons, topic, prefix, answers[index].0));
            }
        }
        for (total, (_, count)) in totals.iter_mut().zip(good.lessons.counts(target)) {
            *total += count;
        }
        self::target(&good.lessons.describe(target, |_| true));
    }
    assert!(!totals.contains(&0), "{totals:?}");
}
