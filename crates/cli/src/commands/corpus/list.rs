//! `trapline corpus list`: the stored programs.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use base::text::safe_line;
use patch::Patch;
use serde::Serialize;
use store::{Entry, Mode, Reader};

use crate::output::{json, warn_of_damage};

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// Print JSON, which always has the programs' texts
    #[arg(long)]
    json: bool,
    /// List only dormant programs
    #[arg(long)]
    dormant: bool,
    /// Print each program's text
    #[arg(long)]
    programs: bool,
}

#[derive(Serialize)]
struct Listing {
    id: u64,
    /// For a patch, the messages that it changes.
    calls: usize,
    /// Only for a patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<u64>,
    locations: usize,
    reliability: Option<f64>,
    state: &'static str,
    reason: Option<String>,
    minimised: bool,
    picks: u64,
    wins: u64,
    text: String,
    previous_texts: Vec<String>,
}

impl Listing {
    fn new(entry: Entry, previous_texts: Vec<String>) -> Self {
        let (state, locations, reliability) =
            (entry.state(), entry.locations(), entry.reliability());
        let (program, standing) = (entry.program, entry.standing.unwrap_or_default());
        let is_call = |line: &&str| !line.is_empty() && !line.starts_with('#');
        let calls = || program.text.lines().map(str::trim).filter(is_call).count();
        let patch = program.text.parse::<Patch>().ok();
        Self {
            id: program.id,
            calls: patch.as_ref().map_or_else(calls, Patch::len),
            process: patch.as_ref().map(|it| it.process),
            branch: patch.as_ref().map(|it| it.branch),
            locations,
            reliability,
            state,
            reason: standing.dormant,
            minimised: program.minimised,
            picks: program.usage.picks,
            wins: program.usage.wins,
            text: program.text,
            previous_texts,
        }
    }

    fn write_row(&self, out: &mut impl Write, with_text: bool) -> io::Result<()> {
        let reliability = self
            .reliability
            .map_or("-".into(), |share| format!("{:.0}%", share * 100.0));
        let reason = self
            .reason
            .as_ref()
            .map_or(String::new(), |why| format!(": {}", safe_line(why)));
        writeln!(
            out,
            "{:<7} {:>5}  {:>9}  {reliability:>11}  {}{reason}",
            self.id, self.calls, self.locations, self.state
        )?;
        if with_text {
            for line in self.text.lines() {
                writeln!(out, "    {}", safe_line(line))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reader = Reader::open(&args.dir)?;
    let mut out = BufWriter::new(io::stdout().lock());
    if args.json {
        write!(out, "[")?;
    } else {
        let size = match reader.status()?.mode {
            Some(Mode::Env) => "EDITS",
            _ => "CALLS",
        };
        writeln!(out, "ID      {size}  LOCATIONS  RELIABILITY  STATE")?;
    }
    // Written as it is read, so that a large corpus needs no more memory than a small one.
    let mut separator = "";
    reader.programs(|entry| -> anyhow::Result<()> {
        let previous_texts = reader.previous_texts(entry.program.id)?;
        let listing = Listing::new(entry, previous_texts);
        if args.dormant && listing.reason.is_none() {
            return Ok(());
        }
        if args.json {
            write!(out, "{separator}\n{}", json(&listing)?)?;
            separator = ",";
        } else {
            listing.write_row(&mut out, args.programs)?;
        }
        Ok(())
    })?;
    if args.json {
        writeln!(out, "\n]")?;
    }
    out.flush()?;
    warn_of_damage(&reader);
    Ok(ExitCode::SUCCESS)
}
