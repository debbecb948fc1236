//! What `--focus` gains inside one subsystem, counted without the fuzzer's help.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use base::Error;

use crate::bench::{Bench, fingerprint};
use crate::results::write_json;
use crate::seeded::{Outcome, Setting, conditions, kept};
use crate::sources::Sources;
use crate::spread::Spread;
use crate::table::Goal::AtLeast;
use crate::table::{Reference, Target, render_spreads};
use crate::trapline::Profile;

/// Without a focus, and with it.
pub fn settings(bench: &Bench) -> [Setting; 2] {
    let default = Setting::new("default", Profile::Fast, bench.options.short_time, &[]);
    let focused = Setting {
        name: format!("focus-{}", file_name(bench)),
        flags: vec!["--focus".to_owned(), bench.options.focus_on.clone()],
        ..default.clone()
    };
    [default, focused]
}

pub fn vmlinux(bench: &Bench) -> Result<PathBuf> {
    let vmlinux = bench.kernel(Profile::Fast)?.join("vmlinux");
    ensure!(
        vmlinux.is_file(),
        Error::failed(format!(
            "`focus` needs {}, which does not exist",
            vmlinux.display()
        ))
        .help("give --fast-kernel a build folder")
    );
    Ok(vmlinux)
}

/// Counts each finished run's program counters inside the path, unless that has been done.
pub fn count(bench: &Bench) -> Result<()> {
    let vmlinux = vmlinux(bench)?;
    let build = fingerprint(&vmlinux)?;
    let mut uncounted = Vec::new();
    for setting in settings(bench) {
        for run in kept::outcomes(bench, &setting) {
            if counted(bench, &setting, &run).is_some() {
                continue;
            }
            ensure!(
                run.kernel_build.as_ref() == Some(&build),
                Error::failed(format!(
                    "{} was rebuilt after the run in {}",
                    vmlinux.display(),
                    kept::folder(bench, &setting, run.seed).display()
                ))
                .help("measure again with --fresh")
            );
            let campaign = kept::campaign(bench, &setting, run.seed);
            let coverage = bench.trapline.coverage(&campaign)?;
            uncounted.push((count_file(bench, &setting, &run), coverage));
        }
    }
    if uncounted.is_empty() {
        return Ok(());
    }
    let all: BTreeSet<u64> = uncounted.iter().flat_map(|it| &it.1).copied().collect();
    let sources = Sources::open(&vmlinux, &bench.options.out.join("runs/addresses.txt"))?;
    let inside = sources.inside(bench.options.focus_on.as_ref(), &all)?;
    for (file, coverage) in uncounted {
        write_json(file, &coverage.intersection(&inside).count())?;
    }
    Ok(())
}

pub fn report(bench: &Bench) -> Option<String> {
    let mut runs = Vec::new();
    let [unfocused, focused] = settings(bench).map(|setting| {
        let outcomes = kept::outcomes(bench, &setting);
        let counts = outcomes
            .iter()
            .filter_map(|run| counted(bench, &setting, run));
        let spread = Spread::of(counts);
        runs.extend(outcomes);
        spread
    });
    let (unfocused, focused) = (unfocused?, focused?);
    let target = Target {
        name: "Program counters of the corpus inside the focus",
        figure: Some(focused.median),
        reference: Some(Reference {
            name: "no focus".to_owned(),
            value: unfocused.median,
        }),
        goal: AtLeast(1.3),
    };
    Some(format!(
        "The `fast` profile, with `--focus {}`. {}\n\n{}\nWithout a focus: {}, seeds: {}.\n",
        bench.options.focus_on,
        conditions(&runs, bench.options.short_time),
        render_spreads(&[(target, focused)]),
        unfocused.text(),
        unfocused.seeds
    ))
}

fn counted(bench: &Bench, setting: &Setting, run: &Outcome) -> Option<f64> {
    serde_json::from_slice(&fs::read(count_file(bench, setting, run)).ok()?).ok()
}

fn count_file(bench: &Bench, setting: &Setting, run: &Outcome) -> PathBuf {
    kept::folder(bench, setting, run.seed).join(format!("inside-{}.json", file_name(bench)))
}

/// No two paths get the same name, since `--focus-on` takes no `+`.
fn file_name(bench: &Bench) -> String {
    bench.options.focus_on.replace('/', "+")
}
