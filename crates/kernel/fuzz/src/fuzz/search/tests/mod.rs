//! The whole search against a made-up kernel. No call is ever made.

mod choosing;
mod following_up;
mod holding;
mod importing;
mod mechanisms;
mod parts;
mod silencing;
mod states;
mod subjects;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use engine::{Engine, Place};
use kernel_protocol::step::{Operand, Step};
use program::{CallTable, Comparison, Program, Rng};
use rand::SeedableRng;
use syzlang::{CallId, Consts, Source};
use vm::{Abilities, CallResult, Execution};

use super::{KernelContext, Mode, Plan, Search};
use crate::fuzz::costs::Costs;
use crate::fuzz::search_options::SearchOptions;
use crate::fuzz::subject::{Subject, TreeCache};
use crate::{Calls, FuzzOptions};

const PLACE: Place = Place {
    executor: 0,
    boot: 0,
};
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

static CALLS: LazyLock<Calls> = LazyLock::new(|| compile(&GROUPS));

fn compile(groups: &[(&str, &str)]) -> Calls {
    let mut consts = Consts::default();
    let lines = groups.iter().flat_map(|group| group.1.lines());
    for (name, _) in lines.filter_map(|line| line.split_once('(')) {
        consts.insert_both(&format!("__NR_{name}"), Some(1), Some(2));
    }
    let sources = Vec::from_iter(groups.iter().map(|&(path, text)| Source {
        path: path.into(),
        text: text.into(),
    }));
    Calls::new(syzlang::compile(&sources, &consts).unwrap())
}

fn id(name: &str) -> CallId {
    CALLS.target.call_named(name).unwrap()
}

fn parse(text: &str) -> Program {
    Program::parse(&CALLS.target, text).unwrap()
}

const WINDOW: Duration = Duration::from_secs(2);

/// How often `event` happens, in per cent.
#[track_caller]
fn assert_percent(expected: u32, mut event: impl FnMut(&mut Rng) -> bool) {
    let mut rng = Rng::seed_from_u64(1);
    let percent = (0..10_000).filter(|_| event(&mut rng)).count() as f64 / 100.0;
    assert!((percent - f64::from(expected)).abs() < 2.0, "{percent}");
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
    fn run(&mut self, plan: &Plan) -> Execution {
        let (program, compares) = (plan.program(), plan.mode() == Mode::Comparisons);
        program.validate(&CALLS.target).unwrap();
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
            let mut result = self.call(&names[..=index], call.properties, first_arguments[index]);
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

    fn call(
        &mut self,
        names: &[&str],
        properties: program::Properties,
        argument: u64,
    ) -> CallResult {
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
            "allocate" if (1..=ALLOCATIONS).contains(&properties.fail_nth) => {
                blocks.push(properties.fail_nth.into());
                result.fault_injected = true;
            }
            "defer" if properties.remote => {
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
        search,
        ..FuzzOptions::plain(campaign::Options {
            dir: "unused".into(),
            jobs: 1,
            seed: 1,
            time: None,
            max_executions: None,
            is_check: false,
            sync: None,
            launched: Instant::now(),
        })
    }
}

fn without(mechanisms: &[&str]) -> FuzzOptions {
    options(SearchOptions {
        without: mechanisms.iter().map(ToString::to_string).collect(),
        ..SearchOptions::default()
    })
}

fn search(options: &FuzzOptions) -> Search<'_> {
    search_of(&CALLS, options)
}

fn search_of<'t>(calls: &'t Calls, options: &'t FuzzOptions) -> Search<'t> {
    let kernel = KernelContext {
        abilities: Abilities {
            comparisons: true,
            faults: true,
            remote: true,
            races: false,
        },
        has_sites: true,
        focus: None,
    };
    let target = &calls.target;
    let costs = Costs::new(target, &Default::default());
    let (engine, trees) = (Engine::new(Default::default()), TreeCache::new(target));
    let table = CallTable::new(target, &Vec::from_iter(target.call_ids())).unwrap();
    Search::new(calls, table, engine, trees, costs, options, kernel)
}

/// Runs this many programs, and shows each to `watch`.
fn fuzz<'t>(options: &'t FuzzOptions, runs: u32, mut watch: impl FnMut(&Program)) -> Search<'t> {
    let (mut search, mut kernel, mut until_reruns) = (search(options), Kernel::default(), 0);
    for _ in 0..runs {
        let plan = search.plan(PLACE, &mut until_reruns).unwrap();
        watch(plan.program());
        let execution = kernel.run(&plan);
        search.finished(plan, execution, 0);
    }
    search
}

/// Of the call's block of this number.
fn address(call: &str, block: u32) -> u32 {
    1000 * (id(call).0 + 1) + 8 * block
}

fn reached(search: &Search<'_>, call: &str, block: u32) -> bool {
    search.state.engine.has_seen(address(call, block))
}

/// The number at this place in `run.search`.
fn counter(search: &Search<'_>, pointer: &str) -> u64 {
    let figures = serde_json::json!(search.figures().search);
    figures.pointer(pointer).and_then(|it| it.as_u64()).unwrap()
}
