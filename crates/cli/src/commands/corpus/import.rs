//! `trapline corpus import`: adds programs from elsewhere, for the next run to triage.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base::Error;
use base::text::{count, safe_line};
use kbuild::Kernel;
use kernel::{Calls, DerivedTexts, Setting};
use program::{Program, RepairKind};
use store::{Batch, Campaign, Mode, Reader, Record};

use super::gather;
use super::report::{Change, Dormant, Repaired, Report};
use super::sources::{Found, Text};
use crate::options::DescriptionsArg;
use crate::output::{Results, note, print_json};
use crate::{described, private};

#[derive(clap::Args)]
#[command(after_help = "Without --descriptions, those of the campaign's last run are used.")]
pub struct Args {
    /// The campaign's folder, which is made if need be
    dir: PathBuf,
    /// A program, a folder of them, a corpus.db, a recording, strace's output, another campaign, or
    /// the URL of a fleet's storage
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// For a recording: take plain files, or an AFL++ or libFuzzer corpus, as contents of this source
    #[arg(long = "as", value_name = "NAME", conflicts_with = "descriptions")]
    as_source: Option<String>,
    #[command(flatten)]
    described: DescriptionsArg,
    /// Print JSON, which names every repair and every program that was left out
    #[arg(long)]
    json: bool,
}

/// A program as it is to be stored.
struct Arrival {
    given: Text,
    text: String,
    changes: Vec<Change>,
    /// Why no kernel can run it.
    obstacle: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(source) = &args.as_source {
        return super::seeds::import(&args.dir, &args.sources, source, args.json);
    }
    let urls = Vec::from_iter(args.sources.iter().filter_map(|it| as_url(it)));
    let paths = Vec::from_iter(args.sources.iter().filter(|it| as_url(it).is_none()));
    let described = &args.described;
    if paths.is_empty() && (described.no_builtin_descriptions || !described.descriptions.is_empty())
    {
        note(
            "note: a fleet's programs are stored as they are; give the descriptions to the run that retriages them",
        );
    }
    let mut report = Report::default();
    if !paths.is_empty() {
        let mut found = Found::default();
        paths.iter().try_for_each(|path| found.add(path))?;
        import(&args, found, &mut report)?;
    }
    for url in urls {
        report.gathered.push(gather::gather(&args.dir, url)?);
    }
    if args.json {
        print_json(&report)?;
    } else {
        report.write(&mut Results, !paths.is_empty())?;
    }
    let dropped = RepairKind::Call.as_str();
    let mut changes = report.repaired.iter().flat_map(|it| &it.repairs);
    let is_fruitless = !paths.is_empty() && report.imported + report.duplicates == 0;
    if changes.any(|it| it.kind == dropped) || (is_fruitless && !report.unusable.is_empty()) {
        note("note: programs written for other descriptions need those, with --descriptions");
    }
    if report.traced.is_some() && is_fruitless {
        Err(Error::bad_input("the trace holds no call that can be used")
            .help("trace the program from its start, with `strace -f -v -s 4096 -o FILE`"))?;
    }
    if let Some(incomplete @ 1..) = report.traced.as_ref().map(|it| it.incomplete) {
        note(&format!(
            "note: the trace shows only a part of the arguments of {}, and the rest is filled in; \
             `strace -v -s 4096` shows more",
            count(incomplete, "used call", "used calls")
        ));
    }
    if is_fruitless {
        Err(Error::bad_input(
            "the files hold no program that can be used",
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_url(source: &Path) -> Option<&str> {
    let text = source.to_str()?;
    let (scheme, _) = text.split_once("://")?;
    let is_part = |it: char| it.is_ascii_alphanumeric() || "+-.".contains(it);
    (scheme.starts_with(|it: char| it.is_ascii_alphabetic()) && scheme.chars().all(is_part))
        .then_some(text)
}

/// Saves everything in one transaction, and makes no campaign for nothing.
fn import(args: &Args, mut found: Found, report: &mut Report) -> anyhow::Result<()> {
    let open = || Campaign::create_or_open(&args.dir, Mode::Kernel);
    let mut existing = Campaign::check_new(&args.dir)
        .is_err()
        .then(open)
        .transpose()?;
    let stored = match &mut existing {
        Some(campaign) => campaign.state(Setting::SCOPE, Setting::NAME)?,
        None => None,
    };
    let has_setting = stored.is_some();
    let setting = args.described.over(Setting::decode(stored));
    let stored = existing.as_mut().map(DerivedTexts::load).transpose()?;
    let DerivedTexts(mut derived) = stored.unwrap_or_default();
    let programs = String::from_iter(found.texts.iter().flat_map(|it| [&it.text, "\n"]));
    derived.fill_from(&found.derived.needed_by(&programs));
    let kernel = || {
        let build = Reader::open(&args.dir)
            .and_then(|it| it.build())
            .ok()
            .flatten();
        Kernel::open(build.as_ref().map(|it| it.path.as_ref()))
    };
    let calls = described::for_programs(&setting, derived, &programs, kernel)?;

    let mut arrivals = Vec::new();
    for given in std::mem::take(&mut found.texts) {
        match Program::repair(&calls.target, &given.text) {
            Ok((program, repairs)) => {
                let changes = repairs.into_iter().map(Change::from).collect();
                arrivals.push(Arrival::new(&calls, given, program, changes));
            }
            Err(error) => {
                found.refuse(
                    given.source,
                    format!("line {}: {}", error.line, error.message),
                );
            }
        }
    }
    if !found.traces.is_empty() {
        let (programs, traced) = found.traces.import(&calls.target)?;
        found.is_private |= !programs.is_empty();
        for (index, program) in programs.into_iter().enumerate() {
            let given = Text {
                source: format!("traced program {}", index + 1),
                text: program.to_text(&calls.target),
            };
            arrivals.push(Arrival::new(&calls, given, program, Vec::new()));
        }
        report.traced = Some(traced);
    }
    report.unusable = found.unusable;
    if arrivals.is_empty() {
        return Ok(());
    }

    let mut campaign = existing.map_or_else(open, Ok)?;
    if found.is_private {
        private::mark(&args.dir)?;
        private::warn(
            &args.dir,
            "only you can read the campaign now, and --sync sends nothing of it",
        );
    }
    let mut batch = new_programs(&mut campaign, arrivals, report)?;
    if !has_setting {
        setting.absolute().save(&mut batch);
    }
    DerivedTexts::update(&mut campaign, &calls.derived.texts, &mut batch)?;
    campaign.save(&batch)?;
    for damage in campaign.take_damage() {
        note(&safe_line(&format!("warning: {damage}")));
    }
    Ok(())
}

impl Arrival {
    fn new(calls: &Calls, given: Text, mut program: Program, mut changes: Vec<Change>) -> Self {
        let target = &calls.target;
        // The next run would do this too, and the same program would then seem new to an import.
        changes.extend(program.refresh_constants(target).then(Change::of_constants));
        let obstacle = program.calls.iter().find_map(|call| {
            let def = &target[call.id];
            let disabled = (def.attributes.disabled).then_some("its description disables it");
            Some(format!(
                "{}: {}",
                def.name,
                disabled.or(kernel::impossible(def))?
            ))
        });
        Self {
            given,
            text: program.to_text(target),
            changes,
            obstacle,
        }
    }
}

fn new_programs(
    campaign: &mut Campaign,
    arrivals: Vec<Arrival>,
    report: &mut Report,
) -> anyhow::Result<Batch> {
    let (mut known, mut batch) = (HashSet::new(), Batch::default());
    campaign.load(|entry| known.extend([entry.program.text]))?;
    for arrival in arrivals {
        if !known.insert(arrival.text.clone()) {
            report.duplicates += 1;
            continue;
        }
        report.imported += 1;
        let (id, Text { source, text }) = (campaign.next_id(), arrival.given);
        let record = |text| store::Program {
            id,
            text,
            ..store::Program::default()
        };
        if let Some(reason) = arrival.obstacle {
            let source = source.clone();
            report.dormant.push(Dormant { source, id, reason });
        }
        if arrival.changes.is_empty() {
            batch.programs.push(record(arrival.text));
        } else {
            // Stored first as it came, so that the campaign keeps that as its previous text.
            batch.programs.push(record(text));
            batch.repairs.push(record(arrival.text));
            let repairs = arrival.changes;
            report.repaired.push(Repaired {
                source,
                id,
                repairs,
            });
        }
    }
    Ok(batch)
}
