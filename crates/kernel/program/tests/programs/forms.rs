//! Properties, twins, threaded results and pinned constants.

use std::sync::LazyLock;

use kernel_protocol::step::{Operand, Step};
use rand::{RngExt, SeedableRng};
use syzlang::{Consts, Source, Target};
use trapline_program::{Program, Properties, Rng, mutate};

use crate::properties::check;
use crate::{BUILT_IN, table};

static TWINS: LazyLock<Target> = LazyLock::new(|| {
    let source = |text: &str| Source {
        path: "twins.txt".into(),
        text: text.into(),
    };
    let numbers = "arches = 386, amd64\n__NR_getpid = 39, 386:20\n__NR_open = 2, 386:5
        __NR_ioctl = 16, 386:54\n__NR_pread64 = 17, 386:180\n__NR_kill = 62, 386:37
        __NR_mmap = 9, 386:90\n__NR_mmap2 = ???, 386:192\nSEND = 0x1001, 386:0x801";
    let mut consts = Consts::default();
    consts.read(&source(numbers)).unwrap();
    let text = "resource fd[int32]: -1\nresource pid[int32]\ngetpid()\nopen() fd\nkill(whom pid)
        ioctl(fd fd, cmd const[SEND], arg ptr[in, part], size bytesize[arg])
        pread64(fd fd, buffer buffer[out], size len[buffer], at int64, ignored int8)
        mmap(a int8, b int8, c int8, d int8, e int8, at int64)
        part {\nbase ptr[in, array[int8]]\nsize len[base, intptr]\n}";
    syzlang::compile(&[source(text)], &consts).unwrap()
});

fn parse(text: &str) -> Program {
    let program = Program::parse(&TWINS, text).unwrap();
    check(&TWINS, &program);
    program
}

fn brief(program: &Program) -> String {
    check(&TWINS, program);
    program.to_text(&TWINS).replace("0x7f0000000", "")
}

fn simplifications(text: &str) -> Vec<String> {
    let program = parse(text);
    let all = (0..).map_while(|step| program.simplified(&TWINS, step));
    all.map(|found| brief(&found)).collect()
}

/// The number and registers of the last call.
fn last_call(text: &str) -> (u32, [Operand; 6]) {
    let mut last = None;
    parse(text).lower(&TWINS, &mut |step| {
        if let Step::Call { number, args, .. } = step {
            last = Some((number, args));
        }
    });
    last.unwrap()
}

#[test]
fn the_new_forms_print_as_they_were_read() {
    let text = "r0 = getpid() (fail_nth: 3, async, rerun: 32, remote, arch: 32)
ioctl(r0 or 0x3, 0x5401!, r0 or 0x1, r0 or 0x0) (async)\n";
    let program = parse(text);
    assert_eq!(brief(&program), text);
    let properties = Properties {
        fail_nth: 3,
        concurrent: true,
        rerun: 32,
        remote: true,
    };
    assert_eq!(program.calls[0].properties, properties);
    assert_eq!(TWINS[program.calls[0].id].name, "getpid@32");
    assert_eq!(
        brief(&parse("getpid()( arch:64 ,rerun : 0, remote ) # why")),
        "getpid() (remote)\n"
    );
}

#[test]
fn threading_into_the_wrong_place_is_refused_and_repaired_to_the_fall_back() {
    let cases = [
        (
            "pread64(1, r0 or 0, 0, 0, 0)",
            "`buffer`, which is a pointer",
        ),
        ("ioctl(1, r0 or 2, 0, 0)", "`cmd`, which is a constant"),
        ("kill(r0 or 0)", "`whom`, which is a process id"),
        ("ioctl(1, 2, &AUTO={0, r0 or 0}, 16)", "threaded here"),
    ];
    for (line, cause) in cases {
        let text = format!("r0 = getpid()\n{line}");
        let error = Program::parse(&TWINS, &text).unwrap_err();
        assert!(error.message.contains(cause), "{error}");
        let (program, repairs) = Program::repair(&TWINS, &text).unwrap();
        assert_eq!((repairs.len(), program.dependencies(1)), (1, Vec::new()));
    }
    let (program, _) = Program::repair(&TWINS, "r0 = getpid()\nkill(r0 or 7)").unwrap();
    assert_eq!(brief(&program), "getpid()\nkill(0x7)\n");
}

#[test]
fn a_threaded_result_is_a_dependency_and_falls_back_when_its_call_goes() {
    let program = parse("r0 = getpid()\nopen()\nioctl(r0 or 3, 0, 0, r0 or 9)");
    assert_eq!(program.dependencies(2), [0]);
    assert_eq!(
        brief(&program.without_call(&TWINS, 0)),
        "open()\nioctl(0x3, 0x0, 0x0, 0x9)\n"
    );
    let expected = Operand::Result {
        slot: 0,
        fallback: 9,
        divide: 0,
        add: 0,
    };
    let (_, registers) = last_call("r0 = getpid()\nioctl(1, 0, 0, r0 or 9)");
    assert_eq!(registers[3], expected);
}

#[test]
fn a_pinned_constant_is_not_refreshed() {
    let mut program = parse("ioctl(1, 5!, 0, 0)\nioctl(1, 5, 0, 0)");
    assert!(program.calls[0].has_pinned() && !program.calls[1].has_pinned());
    assert!(program.refresh_constants(&TWINS));
    assert_eq!(
        brief(&program),
        "ioctl(0x1, 0x5!, 0x0, 0x0)\nioctl(0x1, 0x1001, 0x0, 0x0)\n"
    );
    assert_eq!(last_call("ioctl(1, 5!, 0, 0)").1[1], Operand::Const(5));
}

#[test]
fn twins_split_wide_arguments_and_count_offsets_in_pages() {
    let constants = |values: [u64; 6]| values.map(Operand::Const);
    assert_eq!(
        last_call("pread64(1, 0, 2, 0x700000005, 9) (arch: 32)"),
        (180, constants([1, 0, 2, 0x7_0000_0005, 7, 0]))
    );
    assert_eq!(
        last_call("mmap(1, 2, 3, 4, 5, 0x3000) (arch: 32)"),
        (192, constants([1, 2, 3, 4, 5, 3]))
    );
}

#[test]
fn minimising_tries_each_property_the_64_bit_entry_and_unthreading() {
    let expected = [
        "open() (async, rerun: 2, remote, arch: 32)\n",
        "open() (fail_nth: 1, rerun: 2, remote, arch: 32)\n",
        "open() (fail_nth: 1, async, remote, arch: 32)\n",
        "open() (fail_nth: 1, async, rerun: 2, arch: 32)\n",
        "open() (fail_nth: 1, async, rerun: 2, remote)\n",
    ];
    let text = "open() (fail_nth: 1, async, rerun: 2, remote, arch: 32)";
    assert_eq!(simplifications(text), expected);
    assert_eq!(
        simplifications("r0 = getpid()\nioctl(r0 or 3, 0, 0, 0)"),
        ["getpid()\nioctl(0x3, 0x0, 0x0, 0x0)\n"]
    );
}

#[test]
fn changing_the_entry_carries_constants_right_lengths_wrong_lengths_and_results() {
    let text = "r0 = open()\nioctl(r0, 0x801, &AUTO={&AUTO='ab', 7}, 8) (arch: 32)";
    assert_eq!(
        simplifications(text)[0],
        "r0 = open()\nioctl(r0, 0x1001, &(010)={&(008)='ab', 0x7}, 0x10)\n"
    );
}

#[test]
fn every_twin_with_any_properties_survives_its_text_and_returns_to_its_call() {
    let (target, mut rng) = (&*BUILT_IN, Rng::seed_from_u64(3));
    let twins = Vec::from_iter(target.call_ids().filter(|&id| target[id].compat));
    assert!(twins.len() > 1000);
    for id in twins {
        let mut program = Program::minimal(target, id);
        if !target[id].attributes.no_minimize {
            let back = program.simplified(target, 0).unwrap();
            assert_eq!(Some(back.calls[0].id), target[id].twin);
            assert!(!back.clone().refresh_constants(target));
            check(target, &back);
        }
        program.calls[0].properties = Properties {
            fail_nth: rng.random_range(0..=1) * rng.random_range(1..=Properties::MAX_FAIL_NTH),
            concurrent: rng.random(),
            rerun: rng.random_range(0..=1) * rng.random_range(1..=Properties::MAX_RERUN),
            remote: rng.random(),
        };
        check(target, &program);
    }
}

#[test]
fn mutants_of_threaded_and_pinned_programs_stay_sound() {
    let donor = parse(
        "r0 = getpid() (async)\nr1 = open() (arch: 32)\nr2 = ioctl(r0 or 3, 5!, &AUTO, r1 or 16)
         pread64(r1, &AUTO=\"\"/4, r2 or 4, r0 or 0, 0) (arch: 32)",
    );
    let (table, mut rng) = (table(&TWINS), Rng::seed_from_u64(4));
    let mut counts = Vec::new();
    for _ in 0..300 {
        let mut program = donor.clone();
        for _ in 0..8 {
            mutate(&TWINS, &table, &mut rng, &mut program, Some(&donor));
            counts.push(brief(&program).matches(" or ").count());
        }
    }
    assert!(counts.iter().any(|&count| count < 4) && counts.iter().any(|&count| count > 4));
}
