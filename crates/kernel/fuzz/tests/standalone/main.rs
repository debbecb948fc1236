//! C reproducers. They are compiled here, and run only in guests.

mod compiling;
mod memory;
mod results;
mod titles;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use kbuild::Kernel;
use program::{CallTable, Program, Rng};
use rand::SeedableRng;
use syzlang::CallDef;
use trapline_kernel::Calls;
use trapline_kernel::standalone::{self, Binary, End, Options, Outcome};
use vm::{GuestOptions, Machine};

/// Only ends a test that would otherwise never end.
const PATIENCE: Duration = Duration::from_secs(300);
static NEVER: AtomicBool = AtomicBool::new(false);

static CALLS: LazyLock<Calls> = LazyLock::new(|| {
    let tests = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests");
    let own = ["properties/calls.txt", "standalone/odd.txt"].map(|name| tests.join(name));
    Calls::new(syzlang::descriptions::load(&own).unwrap_or_else(|error| panic!("{error}")))
});

fn parse(text: &str) -> Program {
    let program = Program::parse(&CALLS.target, text);
    program.unwrap_or_else(|error| panic!("{}", error.render("test", text)))
}

/// New and mutated programs of the wanted calls.
fn generated(seed: u64, count: usize, wanted: impl Fn(&CallDef) -> bool) -> Vec<Program> {
    let target = &CALLS.target;
    let is_wanted = |call: &CallDef| call.number.is_some() && wanted(call);
    let enabled = Vec::from_iter(target.call_ids().filter(|&id| is_wanted(&target[id])));
    let table = CallTable::new(target, &enabled).unwrap();
    let mut rng = Rng::seed_from_u64(seed);
    let programs = (0..count).map(|index| {
        let mut program = program::generate(target, &table, &mut rng);
        for _ in 0..index % 3 {
            program::mutate(target, &table, &mut rng, &mut program, None);
        }
        program
    });
    programs.collect()
}

fn source(programs: &[Program], options: &Options) -> String {
    standalone::source(&CALLS, programs, options).unwrap()
}

#[track_caller]
fn compile(source: &str) -> Binary {
    let binary = standalone::compile(source).unwrap_or_else(|error| panic!("{error}"));
    assert!(binary.warnings.is_empty(), "{}", binary.warnings);
    binary
}

fn machine(options: &GuestOptions) -> Machine {
    Machine::new(&Kernel::open(None).unwrap(), options).unwrap()
}

/// What it prints. It must end cleanly.
#[track_caller]
fn output(machine: &Machine, source: &str) -> String {
    let outcome = standalone::run(machine, &compile(source), PATIENCE, &NEVER);
    let Outcome {
        end,
        console,
        output,
    } = outcome.unwrap();
    assert!(matches!(end, End::Exited(0)), "{console}");
    output
}
