//! The host's speed alone, against made-up guests that answer at once.

use std::time::{Duration, Instant};

use anyhow::Result;
use kernel::{Calls, FuzzOptions};
use serde::{Deserialize, Serialize};

use crate::bench::Bench;
use crate::options::Part;
use crate::results;
use crate::table::{Goal, Reference, Target, render};

const TIME: Duration = Duration::from_secs(10);

/// Programs a second.
#[derive(Deserialize, Serialize)]
pub struct Host {
    one_job: f64,
    two_jobs: f64,
}

pub fn measure(bench: &Bench) -> Result<Host> {
    let calls = Calls::new(syzlang::descriptions::load(&[])?);
    let speed = |jobs| -> Result<f64> {
        let options = FuzzOptions::plain(campaign::Options {
            dir: bench.folder(Part::Host),
            jobs,
            seed: bench.options.seed,
            time: None,
            max_executions: None,
            is_check: false,
            sync: None,
            launched: Instant::now(),
        });
        Ok(kernel::simulate(&calls, &options, TIME)? as f64 / TIME.as_secs_f64())
    };
    Ok(Host {
        one_job: speed(1)?,
        two_jobs: speed(2)?,
    })
}

pub fn report(bench: &Bench) -> Option<String> {
    let host: Host = serde_json::from_value(results::load(bench, Part::Host)?.figures).ok()?;
    let one = Target {
        name: "Programs a second, one job",
        figure: Some(host.one_job),
        reference: None,
        goal: Goal::AtLeast(30_000.0),
    };
    let two = Target {
        name: "Programs a second, two jobs",
        figure: Some(host.two_jobs),
        reference: Some(Reference {
            name: "one job".into(),
            value: host.one_job,
        }),
        goal: Goal::AtLeast(1.8),
    };
    Some(render(&[one, two], &[]))
}
