//! Chains, resource typing, good arguments and races.

use rand::SeedableRng;
use syzlang::{CallId, Target};
use trapline_program::{CallTable, GoodArguments, Maker, Mutators, Picker, Program, Rng, Typing};

use crate::{BUILT_IN, KINDS, parse, table};

fn with_maker<T>(
    target: &Target,
    table: &CallTable,
    good: &GoodArguments,
    work: impl FnOnce(&mut Maker<'_>) -> T,
) -> T {
    work(&mut Maker {
        target,
        table,
        rng: &mut Rng::seed_from_u64(7),
        picker: &mut (),
        good,
    })
}

fn chains(count: usize, mut typing: Option<&mut Typing>) -> Vec<Program> {
    with_maker(&BUILT_IN, &table(&BUILT_IN), &Default::default(), |maker| {
        Vec::from_iter((0..count).map(|_| maker.chain(typing.as_deref_mut())))
    })
}

fn typing(live: bool) -> Typing {
    Typing::new(BUILT_IN.resources.len(), live, 7)
}

#[test]
fn chains_have_two_three_or_four_calls_and_read_back() {
    let mut lengths = [0i32; 5];
    for chain in chains(4000, Some(&mut typing(true))) {
        chain.validate(&BUILT_IN).unwrap();
        let text = chain.to_text(&BUILT_IN);
        assert_eq!(Program::parse(&BUILT_IN, &text).unwrap(), chain);
        lengths[chain.calls.len()] += 1;
    }
    let off = lengths.iter().zip([0, 0, 1200, 1600, 1200]);
    assert!(off.clone().all(|(a, b)| (a - b).abs() < 100), "{lengths:?}");
}

#[test]
fn shadow_typing_counts_and_generates_exactly_what_off_does() {
    let (mut shadow, mut live) = (typing(false), typing(true));
    let off = chains(2000, None);
    assert_eq!(chains(2000, Some(&mut shadow)), off);
    assert!(shadow.steered.iter().sum::<u64>() > 100);

    let pairs = |chains: &[Program]| {
        let counts = chains.iter().map(|it| it.passed_resources(&BUILT_IN).len());
        counts.sum::<usize>()
    };
    assert!(pairs(&chains(2000, Some(&mut live))) > pairs(&off) + 50);
}

/// Opens each chain with one call, and follows it with `getpid` unless it is steered.
struct Opening(CallId);

impl Picker for Opening {
    fn propose(&mut self, earlier: &[CallId], _: &CallTable, _: &mut Rng) -> Option<CallId> {
        match earlier {
            [] => Some(self.0),
            _ => BUILT_IN.call_named("getpid"),
        }
    }
}

#[test]
fn live_typing_steers_half_of_the_steps_after_any_kind_of_producer() {
    let (target, table) = (&*BUILT_IN, table(&BUILT_IN));
    let mut steered_kinds = Vec::new();
    for producer in target.call_ids().filter(|&id| table.can_generate(id)) {
        let def = &target[producer];
        let Some(kind) = def.returns.filter(|_| def.consumes.is_empty()) else {
            continue;
        };
        if def.produces.len() > 1 || steered_kinds.contains(&target[kind].name) {
            continue;
        }
        let mut typing = typing(true);
        let mut maker = Maker {
            target,
            table: &table,
            rng: &mut Rng::seed_from_u64(7),
            picker: &mut Opening(producer),
            good: &GoodArguments::default(),
        };
        let second_steps = (0..200).map(|_| maker.chain(Some(&mut typing)).calls[1].id);
        let steered = second_steps.filter(|&id| target[id].base_name() != "getpid");
        let steered = steered.count();
        if typing.steered[kind.0 as usize] > 0 {
            assert!((70..130).contains(&steered), "{}: {steered}", def.name);
            steered_kinds.push(target[kind].name.clone());
        }
    }
    for kind in "epoll timerfd eventfd uring tcp bpf".split(' ') {
        assert!(steered_kinds.iter().any(|it| it.contains(kind)), "{kind}");
    }
}

#[test]
fn a_step_that_is_now_disabled_is_generated_afresh() {
    let (target, all) = (&*BUILT_IN, chains(500, None));
    let enabled = Vec::from_iter(target.call_ids().filter(|id| id.0 % 3 > 0));
    let table = CallTable::new(target, &enabled).unwrap();
    with_maker(target, &table, &Default::default(), |maker| {
        for chain in &all {
            let renewed = maker.renew(chain);
            renewed.validate(target).unwrap();
            assert_eq!(renewed.calls.len(), chain.calls.len());
            for (new, old) in renewed.calls.iter().zip(&chain.calls) {
                assert!(enabled.contains(&new.id));
                assert_eq!(new.id == old.id, enabled.contains(&old.id));
            }
        }
    });
}

#[test]
fn good_arguments_come_back_alone_and_spliced() {
    let target = &*BUILT_IN;
    let mut good = GoodArguments::default();
    for text in [
        "setresuid(0x7a7a1, 0x7a7a2, 0x7a7a3)",
        "setresuid(0x7b7b1, 0x7b7b2, 0x7b7b3)",
    ] {
        good.keep(&Program::parse(target, text).unwrap().calls[0]);
    }
    let table = CallTable::new(target, &[target.call_named("setresuid").unwrap()]).unwrap();
    let text = with_maker(target, &table, &good, |maker| {
        String::from_iter((0..200).map(|_| maker.generate().to_text(target)))
    });
    assert!(text.contains("(0x7a7a1, 0x7a7a2, 0x7a7a3)"));
    assert!(text.contains("(0x7b7b1, 0x7a7a2, "));
}

#[test]
fn programs_stay_valid_with_good_arguments_and_races() {
    for target in [&*KINDS, &*BUILT_IN] {
        let (table, mut good) = (table(target), GoodArguments::default());
        let programs = with_maker(target, &table, &Default::default(), |maker| {
            Vec::from_iter((0..1500).map(|n| match n % 2 {
                0 => maker.generate(),
                _ => maker.chain(None),
            }))
        });
        (programs.iter().flat_map(|it| &it.calls)).for_each(|call| good.keep(call));
        let mut races = 0;
        with_maker(target, &table, &good, |maker| {
            for (program, donor) in programs.iter().zip(programs.iter().rev()) {
                let mut mutant = program.clone();
                maker.mutate(&mut mutant, Some(donor), &Mutators([1.0; 6]));
                let race = maker.race(&mutant);
                if let Some((last, earlier)) = race.as_ref().and_then(|it| it.calls.split_last()) {
                    let concurrent = earlier.iter().any(|call| call.properties.concurrent);
                    races += u32::from(concurrent && !last.properties.concurrent);
                }
                for program in [mutant, maker.generate()].into_iter().chain(race) {
                    program.validate(target).unwrap();
                    let text = program.to_text(target);
                    assert_eq!(Program::parse(target, &text).unwrap(), program);
                }
            }
        });
        assert!(races > 500, "{races}");
    }
}

#[test]
fn a_descriptor_is_left_open_unless_its_call_failed_or_it_was_closed() {
    let fd = KINDS
        .resources
        .iter()
        .position(|it| it.name == "fd")
        .unwrap();
    let program = parse("r0 = open$dir(0x0)\nopen$dir(0x0)\nopen$dir(0x0)\nclose(r0)");
    let left =
        |failed| program.left_open(&KINDS, syzlang::ResourceId(fd as u32), |it| it != failed);
    assert_eq!(left(1), [2]);
    assert_eq!(left(3), [0, 1, 2]);
}
