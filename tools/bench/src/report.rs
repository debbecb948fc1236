//! The Markdown tables of whatever is finished, and the raw figures behind them.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use base::Error;
use clap::ValueEnum;
use serde::Deserialize;
use serde_json::Value;

use crate::bench::Bench;
use crate::markers::MarkedKernel;
use crate::options::Part;
use crate::parts::{
    ablation, canary, depth, engines, env, focus, host, markers, record, repro, soak,
};
use crate::peers::baseline::Peers;
use crate::targets::Figures;
use crate::{results, table, targets};

/// Prints the tables and writes them to files. `earlier` are the parts that were finished already.
pub fn write(bench: &Bench, earlier: &[Part]) -> Result<()> {
    let mut finished = BTreeMap::new();
    let mut kept = Vec::new();
    let is_single = |it: &Part| {
        !it.is_seeded() && !it.profiles().is_empty() && !it.is_soak() && *it != Part::Repro
    };
    let mut has_single_runs = bench.options.parts().iter().any(is_single);
    for &part in Part::value_variants() {
        if let Some(result) = results::load(bench, part) {
            if earlier.contains(&part) {
                kept.push(format!("{} ({})", part.name(), result.finished_at));
            }
            has_single_runs |= part.peer().is_none() && is_single(&part);
            finished.insert(part.name(), result);
        }
    }
    let figures: Value = finished
        .iter()
        .map(|(name, part)| (name, part.figures.clone()))
        .collect();
    let peers = Peers::deserialize(&figures).map_err(unreadable)?;
    let figures = Figures::deserialize(&figures).map_err(unreadable)?;

    let mut sections = Vec::new();
    if has_single_runs {
        sections.push(single_runs(bench, &figures));
    }
    for (heading, section) in [
        ("Depth", depth::report(bench, &peers)),
        ("Engines", engines::report(bench, &peers)),
        ("The host alone", host::report(bench)),
        (
            "Markers on the reference kernel",
            markers::report(bench, MarkedKernel::Reference),
        ),
        (
            "Markers on the wide kernel",
            markers::report(bench, MarkedKernel::Wide),
        ),
        ("Ablation", ablation::report(bench)),
        ("Focus", focus::report(bench)),
        ("Canary", canary::report(bench)),
        ("Reproducers", repro::report(bench)),
        ("Recording", record::report(bench)),
        ("Fuzzing a recording", env::report::report(bench)),
        (
            "A long kernel run",
            soak::report::report(bench, Part::SoakKernel),
        ),
        (
            "A long run on a recording",
            soak::report::report(bench, Part::SoakEnv),
        ),
        ("Peers", peers.report()),
    ] {
        sections.extend(section.map(|text| format!("## {heading}\n\n{text}")));
    }
    if !kept.is_empty() {
        sections.push(format!("Kept from earlier runs: {}.\n", kept.join(", ")));
    }
    let (text, out) = (sections.join("\n"), &bench.options.out);
    std::fs::write(out.join("results.md"), &text)?;
    results::write_json(out.join("results.json"), &finished)?;
    std::io::stdout().write_all(text.as_bytes())?;
    eprintln!(
        "the raw figures are in {}, and those of each run in the folders beside it",
        out.join("results.json").display()
    );
    Ok(())
}

fn single_runs(bench: &Bench, figures: &Figures) -> String {
    format!(
        "{}\nEach fuzzer ran for {}, emulated. \
         Recorded baselines are for 10m, and were not measured in this run.\n",
        table::render(&targets::targets(figures), &targets::asides(figures)),
        humantime::format_duration(bench.options.time)
    )
}

fn unreadable(cause: serde_json::Error) -> Error {
    let error = Error::failed("cannot read the kept figures").cause(cause);
    error.help("measure them again with --fresh")
}
