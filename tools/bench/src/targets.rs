//! The targets of the parts that are measured once.

use serde::Deserialize;

use crate::parts::bare::Bare;
use crate::parts::corpus::{Audit, Rebuild, Restarts};
use crate::parts::dashboard::Dashboard;
use crate::parts::fuzz::Fuzz;
use crate::parts::kills::Kills;
use crate::parts::known_bug::KnownBug;
use crate::parts::scale::Scale;
use crate::peers::baseline::{peer, recorded};
use crate::peers::syzkaller::Syzkaller;
use crate::peers::trinity::Trinity;
use crate::table::Goal::{AtLeast, AtMost};
use crate::table::{Aside, Goal, Reference, Target};
use crate::text::number;

/// The figures of each part that has been measured.
#[derive(Default, Deserialize)]
pub struct Figures {
    fuzz: Option<Fuzz>,
    jobs: Option<Fuzz>,
    bare: Option<Bare>,
    syzkaller: Option<Syzkaller>,
    trinity: Option<Trinity>,
    audit: Option<Audit>,
    restarts: Option<Restarts>,
    rebuild: Option<Rebuild>,
    #[serde(rename = "known-bug")]
    known_bug: Option<KnownBug>,
    kills: Option<Kills>,
    scale: Option<Scale>,
    dashboard: Option<Dashboard>,
}

/// Another of trapline's own figures. While that is missing, no ratio can be taken.
fn own(name: &str, value: Option<f64>) -> Reference {
    Reference {
        name: name.to_owned(),
        value: value.unwrap_or(f64::NAN),
    }
}

fn relative(name: &'static str, figure: Option<f64>, goal: Goal, reference: Reference) -> Target {
    Target {
        name,
        figure,
        reference: Some(reference),
        goal,
    }
}

fn absolute(name: &'static str, figure: Option<f64>, goal: Goal) -> Target {
    Target {
        name,
        figure,
        reference: None,
        goal,
    }
}

pub fn targets(figures: &Figures) -> Vec<Target> {
    let mut targets = fuzzing_targets(figures);
    targets.extend(corpus_targets(figures));
    targets.push(known_bug_target(figures.known_bug.as_ref()));
    targets.extend(dashboard_targets(figures.dashboard.as_ref()));
    targets
}

fn fuzzing_targets(figures: &Figures) -> Vec<Target> {
    let fuzz = figures.fuzz.as_ref();
    let syzkaller = |figure: fn(&Syzkaller) -> f64, recorded| {
        peer(
            "syzkaller",
            figures.syzkaller.as_ref().map(figure),
            recorded,
        )
    };
    let trinity = figures
        .trinity
        .as_ref()
        .map(|trinity| trinity.calls_per_second);
    let bare = figures.bare.as_ref().map(|bare| bare.calls_per_second);
    vec![
        relative(
            "Programs a second",
            fuzz.map(Fuzz::programs_per_second),
            AtLeast(25.0),
            syzkaller(
                |s| s.programs_per_second,
                recorded::SYZKALLER_PROGRAMS_PER_SECOND,
            ),
        ),
        absolute(
            "Calls in a program",
            fuzz.map(Fuzz::calls_per_program),
            AtLeast(4.0),
        ),
        relative(
            "Calls a second (this row or the next)",
            fuzz.map(Fuzz::calls_per_second),
            AtLeast(10.0),
            peer("Trinity", trinity, recorded::TRINITY_CALLS_PER_SECOND),
        ),
        relative(
            "Calls a second",
            fuzz.map(Fuzz::calls_per_second),
            AtLeast(0.11),
            peer("bare loop", bare, recorded::BARE_CALLS_PER_SECOND),
        ),
        relative(
            "Program counters in the corpus",
            fuzz.map(|fuzz| fuzz.status.coverage_corpus as f64),
            AtLeast(2.0),
            syzkaller(
                |s| s.coverage_corpus as f64,
                recorded::SYZKALLER_COVERAGE_CORPUS,
            ),
        ),
        relative(
            "Seconds from launch to the first fuzzed program",
            fuzz.map(|fuzz| fuzz.status.run.startup_seconds),
            AtMost(0.1),
            syzkaller(|s| s.startup_seconds, recorded::SYZKALLER_STARTUP_SECONDS),
        ),
        relative(
            "Host memory in MB, QEMU aside",
            fuzz.map(|fuzz| fuzz.peak_megabytes),
            AtMost(0.5),
            syzkaller(|s| s.peak_megabytes, recorded::SYZKALLER_MEGABYTES),
        ),
        relative(
            "Programs a second with `--jobs 2`",
            figures.jobs.as_ref().map(Fuzz::programs_per_second),
            AtLeast(1.6),
            own("one job", fuzz.map(Fuzz::programs_per_second)),
        ),
        absolute(
            "Per cent of the time in triage and minimising",
            fuzz.and_then(Fuzz::triage_share).map(|share| share * 100.0),
            AtMost(30.0),
        ),
    ]
}

fn corpus_targets(figures: &Figures) -> Vec<Target> {
    let (audit, rebuild) = (figures.audit.as_ref(), figures.rebuild.as_ref());
    let (restarts, scale) = (figures.restarts.as_ref(), figures.scale.as_ref());
    vec![
        relative(
            "Program counters that an audit regains",
            audit.map(|audit| audit.regained as f64),
            AtLeast(0.99),
            own("claimed", audit.map(|audit| audit.claimed as f64)),
        ),
        absolute(
            "Programs lost in ten restarts",
            restarts.map(|restarts| restarts.programs_lost as f64),
            AtMost(0.0),
        ),
        absolute(
            "Retriage executions in ten restarts",
            restarts.map(|restarts| restarts.retriage_executions as f64),
            AtMost(0.0),
        ),
        relative(
            "Program counters after a rebuild",
            rebuild.map(|rebuild| rebuild.after.coverage_corpus as f64),
            AtLeast(0.95),
            own(
                "before",
                rebuild.map(|rebuild| rebuild.before.coverage_corpus as f64),
            ),
        ),
        absolute(
            "Losses, damage or stray guests after `kill -9`",
            figures
                .kills
                .as_ref()
                .map(|kills| kills.faults.len() as f64),
            AtMost(0.0),
        ),
        relative(
            "Seconds to open 200,000 programs",
            scale.map(|scale| scale.large.load_seconds),
            AtMost(12.0),
            own("20,000", scale.map(|scale| scale.small.load_seconds)),
        ),
        relative(
            "MB to open 200,000 programs",
            scale.map(|scale| scale.large.peak_megabytes),
            AtMost(12.0),
            own("20,000", scale.map(|scale| scale.small.peak_megabytes)),
        ),
    ]
}

fn known_bug_target(runs: Option<&KnownBug>) -> Target {
    relative(
        "Programs a second with the easiest bug enabled",
        runs.map(|it| it.with.programs_per_second()),
        AtLeast(0.7),
        own("without", runs.map(|it| it.without.programs_per_second())),
    )
}

fn dashboard_targets(dashboard: Option<&Dashboard>) -> [Target; 2] {
    [
        absolute(
            "Milliseconds for the slowest page, with 200,000 programs",
            dashboard.map(|it| it.slowest_page_seconds() * 1e3),
            AtMost(100.0),
        ),
        absolute(
            "Per cent of a core for an open dashboard",
            dashboard.map(|it| it.processor_share * 100.0),
            AtMost(5.0),
        ),
    ]
}

pub fn asides(figures: &Figures) -> Vec<Aside> {
    let mut asides = Vec::new();
    let mut add = |name, figure, reference: Option<Reference>| {
        let peer = reference.map(|r| format!("{}: {}", r.name, number(r.value)));
        asides.push(Aside {
            name,
            figure,
            peer: peer.unwrap_or_default(),
        });
    };
    if let Some(fuzz) = &figures.fuzz {
        let trinity = figures.trinity.as_ref();
        let percent = trinity.map(|trinity| trinity.success_share * 100.0);
        add(
            "Per cent of calls that succeed",
            number(fuzz.success_share() * 100.0),
            Some(peer("Trinity", percent, recorded::TRINITY_SUCCESS_PERCENT)),
        );
        let seen = trinity
            .and_then(|trinity| trinity.coverage_seen)
            .map(|seen| seen as f64);
        add(
            "Program counters seen",
            number(fuzz.status.coverage_seen as f64),
            Some(peer("Trinity", seen, recorded::TRINITY_COVERAGE_SEEN)),
        );
        let backlog = &fuzz.status.run.backlog;
        add("Backlog of triage", number(backlog.triage as f64), None);
        add(
            "Backlog of minimising",
            number(backlog.minimise as f64),
            None,
        );
    }
    if let Some(restarts) = &figures.restarts {
        add(
            "Program counters after ten restarts",
            number(restarts.coverage_after as f64),
            Some(own("before", Some(restarts.coverage_before as f64))),
        );
    }
    if let Some(Kills {
        kills,
        while_saving,
        ..
    }) = &figures.kills
    {
        add(
            "Kills",
            format!("{kills}, {while_saving} of them while saving"),
            None,
        );
    }
    asides
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::Verdict;

    fn fuzzed(executions: u64) -> Option<Fuzz> {
        let mut fuzz = Fuzz::default();
        (fuzz.status.run.executions, fuzz.status.run.seconds) = (executions, 10.0);
        Some(fuzz)
    }

    fn find(figures: &Figures, name: &str) -> Target {
        targets(figures)
            .into_iter()
            .find(|target| target.name.contains(name))
            .unwrap()
    }

    #[test]
    fn nothing_is_met_that_was_not_measured() {
        let targets = targets(&Figures::default());
        assert!(
            targets
                .iter()
                .all(|target| target.verdict() == Verdict::NotMeasured)
        );
    }

    #[test]
    fn a_measured_peer_replaces_its_recorded_baseline() {
        let mut figures = Figures {
            fuzz: fuzzed(3_000),
            ..Figures::default()
        };
        let speed = find(&figures, "Programs a second");
        assert_eq!(speed.verdict(), Verdict::Met);
        assert_eq!(
            speed.reference.unwrap().name,
            "syzkaller, recorded baseline"
        );

        figures.syzkaller = Some(Syzkaller {
            programs_per_second: 20.0,
            ..Syzkaller::default()
        });
        let speed = find(&figures, "Programs a second");
        assert_eq!(speed.verdict(), Verdict::Short);
        assert_eq!(speed.reference.unwrap().name, "syzkaller, measured");
    }

    #[test]
    fn two_jobs_are_judged_only_against_one() {
        let mut figures = Figures {
            jobs: fuzzed(1_700),
            ..Figures::default()
        };
        assert_eq!(find(&figures, "--jobs").verdict(), Verdict::NotMeasured);
        figures.fuzz = fuzzed(1_000);
        assert_eq!(find(&figures, "--jobs").verdict(), Verdict::Met);
        figures.fuzz = fuzzed(1_100);
        assert_eq!(find(&figures, "--jobs").verdict(), Verdict::Short);
    }

    #[test]
    fn rechecks_count_as_triage_and_a_missing_purpose_is_not_zero() {
        let with = |seconds: &[(&str, f64)]| {
            let mut fuzz = fuzzed(1).unwrap();
            fuzz.status.run.seconds_by_purpose =
                seconds.iter().map(|&(p, s)| (p.into(), s)).collect();
            find(
                &Figures {
                    fuzz: Some(fuzz),
                    ..Figures::default()
                },
                "in triage",
            )
            .verdict()
        };
        assert_eq!(
            with(&[("triage", 1.0), ("minimise", 1.5), ("recheck", 0.0)]),
            Verdict::Met
        );
        assert_eq!(
            with(&[("triage", 1.0), ("minimise", 1.5), ("recheck", 1.0)]),
            Verdict::Short
        );
        assert_eq!(with(&[("triage", 1.0)]), Verdict::NotMeasured);
    }
}
