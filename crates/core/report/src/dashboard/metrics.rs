//! `/metrics`, for Prometheus. Anyone who can connect may read it, so it holds only figures and
//! trapline's own words: nothing from a target or a recording.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use store::{Mode, Reader, Status};

use super::{Failure, HalfFigures};

pub const TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;

pub fn encode(reader: &Reader, status: &Status, half: &HalfFigures) -> Result<String, Failure> {
    let (mut registry, run) = (Registry::with_prefix("trapline"), &status.run);
    for (name, help, value) in [
        ("live", "Whether a run is going on", status.live.into()),
        ("corpus", "Stored programs", status.corpus),
        (
            "dormant",
            "Stored programs that are not in use",
            status.dormant,
        ),
        ("findings", "Distinct findings", status.findings),
        (
            "coverage_seen",
            "Locations reached at least once",
            status.coverage_seen,
        ),
        (
            "coverage_corpus",
            "Locations that the corpus reaches",
            status.coverage_corpus,
        ),
        ("jobs", "Guests or workers", run.jobs),
    ] {
        registry.register(name, help, ConstGauge::new(value as f64));
    }
    let counts = reader.findings()?.into_iter().map(|finding| finding.count);
    let occurrences = counts.fold(0, u64::saturating_add);
    for (name, help, value) in [
        (
            "executions",
            "Programs run in the latest run",
            run.executions,
        ),
        ("calls", "Calls made in the latest run", run.calls),
        (
            "finding_occurrences",
            "Occurrences of all findings",
            occurrences,
        ),
    ]
    .iter()
    .chain(&half.counters)
    {
        registry.register(*name, *help, ConstCounter::new(*value));
    }
    let seconds = ConstCounter::new(run.seconds);
    registry.register("run_seconds", "The latest run's length", seconds);

    let backlog = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for (work, waiting) in [
        ("triage", run.backlog.triage),
        ("minimise", run.backlog.minimise),
        ("retriage", run.backlog.retriage),
    ] {
        (backlog.get_or_create(&labels("work", work))).set(waiting as f64);
    }
    registry.register("backlog", "Programs that wait", backlog);

    let mut add = |name, help, label, values: Vec<(&String, f64)>| {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (key, value) in values {
            family.get_or_create(&labels(label, key)).inc_by(value);
        }
        registry.register(name, help, family);
    };
    let counted = |(key, count): (_, &u64)| (key, *count as f64);
    let executions = run.executions_by_purpose.iter().map(counted).collect();
    add("purpose_executions", "Programs run", "purpose", executions);
    let times = run.seconds_by_purpose.iter().map(|(key, it)| (key, *it));
    add("purpose_seconds", "Time spent", "purpose", times.collect());
    if status.mode == Some(Mode::Env) {
        let endings = half.endings.iter().map(counted).collect();
        add("mutants", "Mutants, by how they ended", "ending", endings);
    }
    if let Some(figures) = reader.search()? {
        let choosers = figures.search.choosers.iter();
        let rewards = choosers.map(|(key, it)| (key, it.reward)).collect();
        add("picker_reward", "Reward earned", "picker", rewards);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(text)
}

/// A value comes from the campaign's database, and must not be able to end its quotes.
fn labels(name: &'static str, value: &str) -> Labels {
    let is_odd = |c: char| !c.is_ascii_alphanumeric() && !" -".contains(c);
    vec![(name, value.replace(is_odd, "_"))]
}
