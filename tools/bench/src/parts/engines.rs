//! trapline on syzkaller's descriptions alone, which leaves only the engines to compare.

use crate::bench::Bench;
use crate::peers::baseline::Peers;
use crate::seeded::{Outcome, Setting, conditions, kept};
use crate::spread::Spread;
use crate::table::Goal::AtLeast;
use crate::table::{Target, render_spreads};
use crate::trapline::Profile;

pub fn setting(bench: &Bench) -> Option<Setting> {
    let folder = bench.options.syzkaller.as_ref()?.join("sys/linux");
    let descriptions = format!("--descriptions={}", folder.display());
    let flags = ["--arch", "64", "--no-builtin-descriptions", &descriptions];
    let time = bench.options.time;
    Some(Setting::new("engines", Profile::Reference, time, &flags))
}

pub fn report(bench: &Bench, peers: &Peers) -> Option<String> {
    let setting = setting(bench)?;
    let runs = kept::outcomes(bench, &setting);
    let coverage = Spread::of(runs.iter().map(Outcome::coverage_corpus))?;
    let speed = Spread::of(runs.iter().map(Outcome::programs_per_second))?;
    let target = Target {
        name: "Program counters in the corpus",
        figure: Some(coverage.median),
        reference: Some(peers.syzkaller_coverage_in_an_hour()),
        goal: AtLeast(1.0),
    };
    Some(format!(
        "The reference kernel, with `--arch 64` and syzkaller's descriptions. {}\n\n{}\n\
         Programs a second: {}.\n",
        conditions(&runs, setting.time),
        render_spreads(&[(target, coverage)]),
        speed.text()
    ))
}
