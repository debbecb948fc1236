//! The search against made-up guests that answer at once, which shows what the host alone can do.
//! No call is ever made.

use std::hash::BuildHasher;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use engine::{Engine, Place};
use program::{CallTable, Comparison};
use rustc_hash::{FxBuildHasher, FxHashSet};
use vm::{Abilities, CallResult, Execution};

use super::FuzzOptions;
use super::costs::Costs;
use super::feeder::{Feeder, lock};
use super::search::{KernelContext, Mode, Plan, Role, Search};
use super::subject::TreeCache;
use crate::repro::history::History;
use crate::{Calls, Result, Selection};

// The proportions are those of the reference kernel, at ten times its emulated speed.
const EDGES_PER_CALL: u32 = 160;
const COMPARISONS_PER_CALL: u32 = 40;
/// Each call has this many branches, of which its first argument chooses one.
const BRANCHES: u64 = 3;
const SILENT_CALL: Duration = Duration::from_micros(6);
const TRACED_CALL: Duration = Duration::from_micros(25);
const CLEAN_UP: Duration = Duration::from_micros(300);
/// As often as the run loop saves.
const REWEIGH_INTERVAL: Duration = Duration::from_millis(500);

/// Returns how many programs `options.run.jobs` jobs got through in `time`.
pub fn simulate(calls: &Calls, options: &FuzzOptions, time: Duration) -> Result<u64> {
    let target = &calls.target;
    let table = CallTable::new(target, &Selection::new(target, &options.choice)?.enabled()?)?;
    let kernel = KernelContext {
        abilities: Abilities {
            comparisons: true,
            ..Abilities::default()
        },
        has_sites: true,
        focus: None,
    };
    let (engine, trees) = (
        Engine::new(super::resume::engine_config()),
        TreeCache::new(target),
    );
    let costs = Costs::new(target, &Default::default());
    let search = &Mutex::new(Search::new(
        calls, table, engine, trees, costs, options, kernel,
    ));
    let end = Instant::now() + time;
    std::thread::scope(|scope| {
        for executor in 0..options.run.jobs {
            scope.spawn(move || job(calls, search, Place { executor, boot: 0 }, end));
        }
        while Instant::now() < end {
            std::thread::sleep(REWEIGH_INTERVAL);
            let mut search = lock(search);
            search.reweigh();
            let changed = search.state.engine.take_changes();
            drop(search);
            changed.iter().for_each(|entry| drop(entry.input.save()));
        }
    });
    Ok(lock(search)
        .counters
        .by_purpose
        .values()
        .map(|it| it.0)
        .sum())
}

fn job<'t>(calls: &'t Calls, search: &Mutex<Search<'t>>, place: Place, end: Instant) {
    let (mut feeder, mut role) = (Feeder::new(calls, search), Role::NewCode);
    let (mut silent, mut waste) = (FxHashSet::default(), 0);
    let mut history = History::default();
    while Instant::now() < end {
        feeder.plan(role, place);
        if feeder.flights.is_empty() {
            role = role.next();
            continue;
        }
        feeder.unsent.clear();
        let executions = feeder.flights.iter().map(|plan| run(plan, &silent));
        (feeder.flights.iter()).for_each(|plan| history.push(&calls.target, plan.program()));
        waste += feeder.finish(executions.collect(), place);
        if waste > super::seats::WASTE_LIMIT || history.is_full() {
            history = History::default();
            (silent, waste) = (lock(search).known_locations(), 0);
        }
    }
}

fn run(plan: &Plan, silent: &FxHashSet<u32>) -> Execution {
    let mode = plan.mode();
    let result = |call: &program::Call| {
        let choice = FxBuildHasher.hash_one((call.id, call.number_at(0), call.number_at(1)));
        // Calls come in families that share most of their code.
        let (shared, own) = (call.id.0 % 64 * 4096, (64 + call.id.0) * 4096);
        let branch = own + 8 * (choice % BRANCHES) as u32;
        let mut result = CallResult {
            entered: true,
            result: Some(if choice % 10 < 7 {
                0
            } else {
                -libc::EINVAL as u64
            }),
            duration: if mode == Mode::NewCode {
                SILENT_CALL
            } else {
                TRACED_CALL
            },
            ..CallResult::default()
        };
        let sites = (1..=EDGES_PER_CALL).map(|block| shared + 8 * block);
        let edge = |site: u32| u64::from(site - 8) << 32 | u64::from(site);
        match mode {
            Mode::NewCode if silent.contains(&branch) => {}
            Mode::NewCode if silent.contains(&(shared + 8)) => result.signal.push(edge(branch)),
            Mode::Comparisons => {
                let compared = sites
                    .take(COMPARISONS_PER_CALL as usize)
                    .map(|site| Comparison {
                        site,
                        bytes: 4,
                        constant: true,
                        first: site.into(),
                        second: call.number_at(site as usize / 8 % 8).unwrap_or(0) & 0xffff_ffff,
                    });
                result.comparisons = compared.collect();
            }
            _ => result.signal = sites.chain([branch]).map(edge).collect(),
        }
        result
    };
    let calls = Vec::from_iter(plan.program().calls.iter().map(result));
    let outside = CLEAN_UP * u32::from(mode == Mode::CleanEdges);
    Execution {
        duration: outside + calls.iter().map(|call| call.duration).sum::<Duration>(),
        calls,
    }
}
