//! Pseudo-calls are C inside the agent, and get whatever arguments the search comes up with.

use std::fmt::Write;

use kbuild::Profile;
use kernel_protocol::Effects;
use kernel_protocol::pseudo::ALL;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use trapline_kernel::{Calls, Runner};

use crate::cases::{self, Case};
use crate::{NEVER, machine, parse, run};

const NUMBERS: [u64; 17] = [
    0,
    1,
    3,
    0xc,
    0xffff_ffff,
    1 << 63,
    u64::MAX,
    // The agent's image, its mailbox, its KCOV counters and its stacks.
    0x20_0000,
    0x40_0000,
    0x1000_0000,
    0x1100_0000,
    0x1200_0000,
    // Just before the data area, a long text at its start, the end of that text, and its last byte.
    0x1fff_ffff,
    0x2000_0000,
    0x2000_0500,
    0x2000_07f0,
    0x20ff_ffff,
];

/// Every pseudo-call with bare numbers for its arguments, and a call that only fills memory.
fn untyped_calls() -> Calls {
    let mut text = "syz_create_resource$fill(text ptr[in, array[int8]])\n".to_owned();
    for (pseudo, it) in ALL {
        let args = Vec::from_iter((0..it.arguments).map(|index| format!("a{index} intptr")));
        writeln!(
            text,
            "{}${pseudo:?}({}) (timeout[4000])",
            it.name,
            args.join(", ")
        )
        .unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("untyped.txt");
    std::fs::write(&path, text).unwrap();
    Calls::new(syzlang::descriptions::load_alone(&[path]).unwrap_or_else(|error| panic!("{error}")))
}

#[test]
fn each_returns_whatever_its_arguments_are() {
    let (untyped, machine) = (untyped_calls(), machine(Profile::Kasan));
    let mut rng = program::Rng::seed_from_u64(1);
    let mut texts = Vec::new();
    // As with `clone` itself, flags can make the caller wait or give away its child.
    for (pseudo, it) in ALL.iter().filter(|(_, it)| !it.effects.has(Effects::FORKS)) {
        for _ in 0..2 {
            let filler = format!("{:02x}", rng.random_range(b'#'..=b'z')).repeat(0x800);
            let mut text = format!("syz_create_resource$fill(&AUTO=\"{filler}\")\n");
            for _ in 0..30 {
                let number = |_| format!("{:#x}", NUMBERS.choose(&mut rng).unwrap());
                let args = Vec::from_iter((0..it.arguments).map(number));
                writeln!(text, "{}${pseudo:?}({})", it.name, args.join(", ")).unwrap();
            }
            texts.push(text);
        }
    }
    let request = |index: usize| untyped.request(&parse(&untyped, &texts[index]), false);
    let mut runner = Runner::new(&machine, &NEVER);
    let ran = runner.run(texts.len(), request, |index, execution, stop| {
        assert!(stop.is_none(), "{}", stop.unwrap().console);
        for (line, call) in texts[index].lines().zip(&execution.calls) {
            assert!(call.result.is_some(), "{line:.200} did not return");
        }
    });
    ran.unwrap();
    let ordinary: Vec<Case> = [cases::memory(), cases::rings()].concat();
    run(&mut runner, &crate::calls(), &ordinary);
}
