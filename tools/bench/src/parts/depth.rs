//! How far the search gets on the reference kernel, against the peers.

use crate::bench::Bench;
use crate::peers::baseline::Peers;
use crate::seeded::{Outcome, Setting, conditions, kept};
use crate::spread::Spread;
use crate::table::Goal::AtLeast;
use crate::table::{Target, render_spreads};
use crate::trapline::Profile;

/// syzkaller makes only 64-bit calls. Trinity makes both, so this can only lower our ratio to it.
pub fn setting(bench: &Bench) -> Setting {
    let time = bench.options.time;
    Setting::new("depth", Profile::Reference, time, &["--arch", "64"])
}

pub fn report(bench: &Bench, peers: &Peers) -> Option<String> {
    let setting = setting(bench);
    let runs = kept::outcomes(bench, &setting);
    let row = |name, figure: fn(&Outcome) -> f64, goal, reference| {
        let spread = Spread::of(runs.iter().map(figure))?;
        let target = Target {
            name,
            figure: Some(spread.median),
            reference,
            goal,
        };
        Some((target, spread))
    };
    let rows = [
        row(
            "Program counters in the corpus",
            Outcome::coverage_corpus,
            AtLeast(1.2),
            Some(peers.syzkaller_coverage_in_an_hour()),
        )?,
        row(
            "Program counters seen",
            Outcome::coverage_seen,
            AtLeast(1.5),
            Some(peers.trinity_coverage_seen()),
        )?,
        row(
            "Programs a second",
            Outcome::programs_per_second,
            AtLeast(25.0),
            Some(peers.syzkaller_programs_per_second()),
        )?,
        row(
            "Variants that succeed or reach code of their own",
            |run| run.working_variants as f64,
            AtLeast(1000.0),
            None,
        )?,
    ];
    Some(format!(
        "The reference kernel, with `--arch 64`. {}\n\n{}",
        conditions(&runs, setting.time),
        render_spreads(&rows)
    ))
}
