//! Shows in guests that each marker can be reached, and only by the whole of its program.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use base::Error;
use regex::{Captures, Regex};

use super::{MarkedKernel, console};
use crate::bench::{Bench, PATIENCE, remove_folder};
use crate::process::Process;

pub fn check(bench: &Bench, kernel: MarkedKernel) -> Result<()> {
    let name = kernel.profile().name();
    eprintln!("checking the markers of {name}");
    let folder = bench.options.out.join("marked").join(name);
    remove_folder(&folder)?;
    let own = BTreeSet::from_iter(kernel.markers().map(|it| it.name.clone()));
    let list = |names: Vec<&String>| Vec::from_iter(names.into_iter().cloned()).join(", ");
    let help = |run: &Path| format!("the programs and their results are in {}", run.display());

    let run = folder.join("whole");
    let programs = (kernel.markers()).map(|it| (it.name.clone(), it.program.clone()));
    let missed = list(
        own.difference(&reached(bench, kernel, &run, programs)?)
            .collect(),
    );
    ensure!(
        missed.is_empty(),
        Error::failed(format!("these markers were not reached: {missed}")).help(help(&run))
    );

    // This guest also shows what the boot and the agent's set-up reach.
    let run = folder.join("shortened");
    let programs = kernel.markers().flat_map(|marker| {
        let texts = shortened(&marker.program).enumerate();
        texts.map(|(call, text)| (format!("{}-without-{call}", marker.name), text))
    });
    let early = list(
        own.intersection(&reached(bench, kernel, &run, programs)?)
            .collect(),
    );
    ensure!(
        early.is_empty(),
        Error::failed(format!(
            "these markers need less than their programs: {early}"
        ))
        .help(help(&run))
    );
    Ok(())
}

/// The program without each of its calls in turn. What a missing call made becomes -1.
pub fn shortened(program: &str) -> impl Iterator<Item = String> {
    let result = Regex::new(r"\b(r\d+)\b( ?=)?").expect("the pattern is well formed");
    let calls = program.lines().enumerate();
    let shorter = calls.map(move |(gone, call)| {
        let made = result.captures_iter(call).filter(|it| it.get(2).is_some());
        let made: Vec<_> = made.map(|it| it[1].to_owned()).collect();
        let mend = |found: &Captures<'_>| {
            let is_gone = made.iter().any(|name| *name == found[1]);
            String::from(if is_gone {
                "0xffffffffffffffff"
            } else {
                &found[0]
            })
        };
        let kept = program.lines().enumerate().filter(|it| it.0 != gone);
        kept.map(|(_, line)| result.replace_all(line, mend).into_owned() + "\n")
            .collect::<String>()
    });
    shorter.filter(|text| !text.is_empty())
}

/// Runs named programs in one guest, and returns the markers that it printed.
fn reached(
    bench: &Bench,
    kernel: MarkedKernel,
    folder: &Path,
    programs: impl Iterator<Item = (String, String)>,
) -> Result<BTreeSet<String>> {
    fs::create_dir_all(folder)?;
    let log = folder.join("console.log");
    let mut command = bench.trapline.command(["kernel", "run"]);
    command.args(["--accel", "tcg", "--no-derive", "--fail-on-finding"]);
    command.arg("--kernel").arg(bench.kernel(kernel.profile())?);
    command.arg("--console-log").arg(&log);
    // A program must have a call, so one that touches nothing stands for the empty one. It comes
    // last, since what a program leaves may be released only when another begins.
    let idle = ("idle".to_owned(), "getpid()\n".to_owned());
    for (name, text) in programs.chain([idle]) {
        let file = folder.join(name + ".prog");
        fs::write(&file, text)?;
        command.arg(file);
    }
    Process::start(&mut command, &folder.join("trapline.log"))?.finish(PATIENCE)?;
    let text = fs::read_to_string(log)?;
    Ok(console::names(&text).map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_results_of_the_missing_call_are_replaced() {
        let shorter = Vec::from_iter(shortened("r1 = a()\nb(r1, <r10=>0x0)\nc(r1, r10)\n"));
        let shorter = shorter.join("|").replace("0xffffffffffffffff", "-1");
        assert_eq!(
            shorter,
            "b(-1, <r10=>0x0)\nc(-1, r10)\n|r1 = a()\nc(r1, -1)\n|r1 = a()\nb(r1, <r10=>0x0)\n"
        );
    }
}
