//! `trapline corpus list`: the stored programs.

use std::collections::HashSet;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use store::{Claim, Entry, Reader};

use crate::output::{json, plain, warn_of_damage};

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
    calls: usize,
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
        let state = match &entry.standing {
            None => "retriage",
            Some(standing) if standing.dormant.is_some() => "dormant",
            Some(_) => "active",
        };
        let (program, standing) = (entry.program, entry.standing.unwrap_or_default());
        let claims = &standing.claims;
        let hits: f64 = claims.iter().map(|claim| f64::from(claim.hits)).sum();
        let runs: f64 = claims.iter().map(|claim| f64::from(claim.runs)).sum();
        let is_call = |line: &&str| !line.is_empty() && !line.starts_with('#');
        Self {
            id: program.id,
            calls: program.text.lines().map(str::trim).filter(is_call).count(),
            locations: claims
                .iter()
                .map(Claim::location)
                .collect::<HashSet<_>>()
                .len(),
            reliability: (runs > 0.0).then(|| hits / runs),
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
            .map_or(String::new(), |why| format!(": {}", plain(why)));
        writeln!(
            out,
            "{:<7} {:>5}  {:>9}  {reliability:>11}  {}{reason}",
            self.id, self.calls, self.locations, self.state
        )?;
        if with_text {
            for line in self.text.lines() {
                writeln!(out, "    {}", plain(line))?;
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
        writeln!(out, "ID      CALLS  LOCATIONS  RELIABILITY  STATE")?;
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
