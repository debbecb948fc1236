//! One queue for the runs of all the seeded parts.
//!
//! Seeds are its outer loop, so that a benchmark that stops early has a balanced table, and so that
//! slow drift of the machine falls on every setting alike.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use super::running::Running;
use super::{Setting, kept};
use crate::bench::Bench;
use crate::text::print_error;

const POLL: Duration = Duration::from_millis(50);

/// Measures every run of `settings` that is not kept, and returns the names of those that failed.
/// It asks for them before each run, since the ablation's rows are known only once a default run
/// has ended.
///
/// One thread watches all the runs, since a child dies with the thread that started it.
pub fn measure(bench: &Bench, settings: impl Fn() -> Vec<Setting>) -> Vec<String> {
    let (mut running, mut failed) = (Vec::<Running>::new(), Vec::new());
    let mut fail = |name: String, error: anyhow::Error| {
        print_error(&error.context(name.clone()));
        failed.push(name);
    };
    let mut tried = BTreeSet::new();
    loop {
        while running.len() < bench.options.at_once.into()
            && let Some((setting, seed)) = next(bench, &settings(), &tried)
        {
            let name = run_name(&setting, seed);
            eprintln!("measuring {name}");
            tried.insert(name.clone());
            match Running::start(bench, setting, seed) {
                Ok(run) => running.push(run),
                Err(error) => fail(name, error),
            }
        }
        let count = running.len();
        if count == 0 {
            return failed;
        }
        while running.len() == count {
            sleep(POLL);
            running.retain_mut(|run| {
                run.goes_on(bench).unwrap_or_else(|error| {
                    fail(run_name(&run.setting, run.seed), error);
                    false
                })
            });
        }
    }
}

fn next(bench: &Bench, settings: &[Setting], tried: &BTreeSet<String>) -> Option<(Setting, u64)> {
    bench.options.each_seed().find_map(|seed| {
        let is_due = |setting: &&Setting| {
            !tried.contains(&run_name(setting, seed)) && kept::load(bench, setting, seed).is_none()
        };
        Some((settings.iter().find(is_due)?.clone(), seed))
    })
}

fn run_name(setting: &Setting, seed: u64) -> String {
    format!("{}/seed-{seed}", setting.name)
}
