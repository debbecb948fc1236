//! `trapline findings`: what a campaign has found.

pub mod markdown;
mod sendable;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use base::text::safe_line;
use store::{BuildName, Finding, Reader};

use self::markdown::markdown;
use super::repro::is_of_kernel;
use crate::output::{json, warn_of_damage};

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print one finding as a report that is ready to send; the start of its id will do
    #[arg(long, value_name = "ID", conflicts_with = "json")]
    markdown: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reader = Reader::open(&args.dir)?;
    let findings = reader.findings()?;
    let mut out = io::stdout().lock();
    if let Some(id) = &args.markdown {
        let is_kernel = is_of_kernel(&reader, &args.dir)?;
        let text = markdown(&args.dir, &reader.finding(id)?, is_kernel)?;
        writeln!(out, "{text}")?;
        crate::private::warn(&args.dir, "read the report before you send it");
    } else if args.json {
        writeln!(out, "{}", json(&findings)?)?;
    } else if findings.is_empty() {
        writeln!(out, "No findings.")?;
    } else {
        write_table(&mut out, &findings)?;
        let report = args.dir.join("findings/ID/report.txt");
        writeln!(
            out,
            "\nReports are in {}",
            safe_line(&report.to_string_lossy())
        )?;
    }
    warn_of_damage(&reader);
    Ok(ExitCode::SUCCESS)
}

fn write_table(out: &mut impl Write, findings: &[Finding]) -> io::Result<()> {
    let all = findings
        .iter()
        .flat_map(|it| [&it.last_seen_on, &it.last_tried_on]);
    let mut builds = Vec::from_iter(all.flatten().map(ToString::to_string));
    builds.sort();
    builds.dedup();
    // A recorded program's findings name no builds.
    let columns = |seen: &str, tried: &str| match builds.is_empty() {
        true => String::new(),
        false => format!("{seen:<12}  {tried:<12}  "),
    };
    let short = |build: &Option<BuildName>| {
        (build.as_ref()).map_or("-".into(), |it| safe_line(&it.short()))
    };
    writeln!(
        out,
        "ID             COUNT  REPRODUCED  STATE  {}KIND      TITLE",
        columns("LAST SEEN", "LAST TRIED")
    )?;
    for finding in findings {
        let reproduced = match finding.reproduced {
            Some(reproduced) => reproduced.to_string(),
            None => "-".into(),
        };
        writeln!(
            out,
            "{}  {:>6}  {reproduced:<10}  {:<5}  {}{:<8}  {}",
            finding.id,
            finding.count,
            finding.state.word(),
            columns(
                &short(&finding.last_seen_on),
                &short(&finding.last_tried_on)
            ),
            safe_line(&finding.kind),
            safe_line(&finding.title)
        )?;
    }
    if !builds.is_empty() {
        writeln!(out, "\nBuilds: {}", safe_line(&builds.join(", ")))?;
    }
    for finding in findings {
        if let Some(why) = &finding.unclear {
            let why = safe_line(why.lines().next().unwrap_or_default());
            writeln!(out, "The last try of {} was unclear: {why}", finding.id)?;
        }
    }
    Ok(())
}
