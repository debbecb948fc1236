//! The whole search against a made-up kernel. No call is ever made.

mod choosing;
mod following_up;
mod holding;
mod importing;
mod parts;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use engine::{Engine, Place};
use program::{CallTable, Comparison, Program};
use syzlang::{CallId, Consts, Source};
use wire::step::{Operand, Step};

use super::{Ground, Mechanism, Plan, Search, SearchOptions};
use crate::fuzz::costs::Costs;
use crate::fuzz::subject::Subject;
use crate::guest::{Abilities, CallResult, Execution};
use crate::{Calls, FuzzOptions};

const MAGIC: u64 = 0x1234_abcd;
const ALLOCATIONS: u32 = 3;

/// What each call does is in [`Kernel::call`].
const GROUPS: [(&str, &str); 2] = [
    (
        "locks.txt",
        "arm(a int8)\nfire(a int8)\nfirst(a int8)\nsecond(a int8)\nthird(a int8)\n\
         missing(a int8)\nafter_missing(a int8)\nwarm_up(a int8)\n",
    ),
    (
        "others.txt",
        "resource fd[int32]: -1\nopen(a int8) fd\nclose(file fd)\nmagic(value int32)\n\
         allocate(a int8)\ndefer(a int8)\nslow(a int8)\nidle(a int8)\n",
    ),
];

static CALLS: LazyLock<Calls> = LazyLock::new(|| {
    let mut consts = Consts::default();
    let lines = GROUPS.iter().flat_map(|group| group.1.lines());
    for (name, _) in lines.filter_map(|line| line.split_once('(')) {
        consts.insert_both(&format!("__NR_{name}"), Some(1), Some(2));
    }
    let sources = GROUPS.map(|(path, text)| Source {
        path: path.into(),
        text: text.into(),
    });
    Calls::new(syzlang::compile(&sources, &consts).unwrap())
});

fn id(name: &str) -> CallId {
    CALLS.target.call_named(name).unwrap()
}

fn table() -> CallTable {
    CallTable::new(&CALLS.target, &Vec::from_iter(CALLS.target.call_ids())).unwrap()
}

#[derive(Default)]
struct Kernel {
    /// Calls of `warm_up` since the boot.
    warmth: u64,
}

impl Kernel {
    fn run(&mut self, program: &Program, compares: bool) -> Execution {
        let mut first_arguments = Vec::new();
        program.lower(&CALLS.target, &mut |step| match step {
            Step::Call { args, .. } => first_arguments.push(match args[0] {
                Operand::Const(value) => value & 0xffff_ffff,
                Operand::Result { .. } => 3,
            }),
            _ => unreachable!("no call takes memory"),
        });
        let names = program
            .calls
            .iter()
            .map(|it| CALLS.target[it.id].plain_name());
        let names: Vec<&str> = names.collect();
        let mut calls = Vec::new();
        for (index, call) in program.calls.iter().enumerate() {
            let mut result = self.call(&names[..=index], call.manner, first_arguments[index]);
            for block in &mut result.signal {
                *block = address(names[index], *block as u32).into();
            }
            match compares {
                true => result.signal.clear(),
                false => result.comparisons.clear(),
            }
            calls.push(result);
        }
        Execution {
            duration: calls.iter().map(|call| call.duration).sum(),
            calls,
        }
    }

    fn call(&mut self, names: &[&str], manner: program::Manner, argument: u64) -> CallResult {
        let (&name, earlier) = names.split_last().unwrap();
        let mut result = CallResult {
            entered: true,
            result: Some(0),
            duration: Duration::from_millis(if name == "slow" { 100 } else { 1 }),
            signal: vec![0],
            ..CallResult::default()
        };
        let blocks = &mut result.signal;
        match name {
            "fire" if earlier.contains(&"arm") => blocks.push(1),
            "third" if earlier.contains(&"first") && earlier.contains(&"second") => blocks.push(1),
            "missing" => result.result = Some(-libc::ENOSYS as u64),
            "after_missing" if earlier.contains(&"missing") => blocks.push(1),
            // Code that is reached a few times and then never again, whatever comes before.
            "warm_up" => {
                self.warmth += 1;
                blocks.push((self.warmth / 6).min(99));
            }
            "magic" => {
                blocks.extend((argument == MAGIC).then_some(1));
                result.comparisons.push(Comparison {
                    site: 7,
                    bytes: 4,
                    constant: true,
                    first: MAGIC,
                    second: argument,
                });
            }
            "allocate" if (1..=ALLOCATIONS).contains(&manner.fail_nth) => {
                blocks.push(manner.fail_nth.into());
                result.fault_injected = true;
            }
            "defer" if manner.remote => {
                blocks.push(1);
                result.deferred_work = true;
            }
            _ => {}
        }
        result
    }
}

fn options(search: SearchOptions) -> FuzzOptions {
    FuzzOptions {
        campaign: "unused".into(),
        setting: Default::default(),
        choice: Default::default(),
        search,
        focus: Default::default(),
        rule: Default::default(),
        jobs: 1,
        seed: 1,
        time: None,
        max_executions: None,
        ignored: Vec::new(),
        repro_percent: 0,
        cold: false,
        retriage_only: false,
        recheck: false,
        sync: None,
        launched: Instant::now(),
    }
}

fn without(mechanisms: &[Mechanism]) -> FuzzOptions {
    options(SearchOptions {
        without: mechanisms.to_vec(),
        ..SearchOptions::default()
    })
}

fn search(options: &FuzzOptions) -> Search<'_> {
    let ground = Ground {
        abilities: Abilities {
            comparisons: true,
            faults: true,
            remote: true,
        },
        focus: None,
    };
    let costs = Costs::new(&CALLS.target, &Default::default());
    let engine = Engine::new(Default::default());
    Search::new(&CALLS, table(), engine, costs, options, ground)
}

/// Runs this many programs, and shows each to `watch`.
fn fuzz<'t>(options: &'t FuzzOptions, runs: u32, mut watch: impl FnMut(&Program)) -> Search<'t> {
    let (mut search, mut kernel, mut stretch) = (search(options), Kernel::default(), 0);
    for _ in 0..runs {
        let (origin, program) = match search.plan(Place { guest: 0, boot: 0 }, &mut stretch) {
            Some(Plan::Explore(origin, program)) => (origin, program),
            Some(Plan::Rerun(origin, subject)) => (origin, subject.program()),
            None => unreachable!("there is no limit"),
        };
        program.validate(&CALLS.target).unwrap();
        watch(&program);
        let execution = kernel.run(&program, origin.compares());
        let subject = Subject::new(&CALLS.target, &program);
        search.finished(origin, &subject, program, execution, 0);
    }
    search
}

/// Of the call's block of this number.
fn address(call: &str, block: u32) -> u32 {
    1000 * (id(call).0 + 1) + 8 * block
}

fn reached(search: &Search<'_>, call: &str, block: u32) -> bool {
    search.engine.has_seen(address(call, block))
}
