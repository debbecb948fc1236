//! `trapline env record`: runs a command, and records it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use base::Error;
use base::text::{count, safe_line, safe_lines};
use env::record::{Check, Options, Target};
use env::recording::Recording;
use env::replay::Outcome;
use envfuzz::Renewed;
use store::{Campaign, Mode, Reader};

use crate::interrupt;
use crate::output::note;

#[derive(clap::Args)]
pub struct Args {
    /// A new campaign folder
    dir: PathBuf,
    /// Replace the folder's recording, and carry its corpus and findings over to the new one
    #[arg(long)]
    again: bool,
    /// End the program after this long, such as 90s or 10m [default: when it ends, or at Ctrl-C]
    #[arg(long, value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// Do not check that the recording replays
    #[arg(long)]
    no_check: bool,
    /// The program and its arguments. It really runs, with all its effects
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let replaces = Recording::exists(&args.dir);
    if replaces && !args.again {
        return Err(env::error::already_recorded(&args.dir).into());
    }
    let target = Target::find(&args.command)?;
    let stop = interrupt::catch_number()?;
    // A campaign without a recording is what a recording that failed leaves behind.
    let mut campaign = match replaces {
        true => Campaign::create_beside_or_open(&args.dir, Mode::Env)?,
        false => Campaign::create_or_open(&args.dir, Mode::Env)?,
    };
    // Patches name messages, and claims name blocks, by their numbers in one recording.
    if !replaces && Reader::open(&args.dir)?.build()?.is_some() {
        Err(Error::bad_input(format!(
            "{} holds the campaign of an earlier recording",
            args.dir.display()
        ))
        .help("name a new folder, or delete this one first"))?;
    }
    let lingering = |left| {
        let left = count(left as u64, "process", "processes");
        note(&format!(
            "the first process has ended; still recording {left}, until Ctrl-C"
        ));
    };
    let options = Options {
        time: args.time,
        check: !args.no_check,
        stop: &stop,
        lingering: &lingering,
    };
    let recorded = match replaces {
        true => env::record::record_again(&args.dir, &target, &options)?,
        false => env::record::record(&args.dir, &target, &options)?,
    };
    for warning in recorded.recording.warnings() {
        note(&safe_line(&format!("warning: {warning}")));
    }
    let processes = recorded.recording.processes();
    let summary = format!(
        "recorded {} of {} in {}",
        count(
            processes.iter().map(|process| process.calls).sum(),
            "call",
            "calls"
        ),
        count(processes.len() as u64, "process", "processes"),
        safe_line(&args.dir.to_string_lossy()),
    );
    note(&safe_lines(
        &(summary + &verdict(recorded.check, processes.len())),
    ));
    if replaces {
        let Renewed { carried, left } =
            envfuzz::renew(&args.dir, &mut campaign, recorded.recording)?;
        let carried = count(carried, "patch", "patches");
        note(&format!(
            "carried {carried} over to the new recording, and kept the old one"
        ));
        if left > 0 {
            note(&format!(
                "warning: {left} more change only what it does not read, and are kept but not used"
            ));
        }
    }
    Ok(recorded.ending.status().into())
}

fn verdict(check: Option<Check>, processes: usize) -> String {
    let Some(Check { faithful, outcome }) = check else {
        return String::new();
    };
    match outcome {
        Ok(Outcome::Faithful) if faithful == processes => "; the replay is faithful".to_owned(),
        Ok(Outcome::Faithful) => {
            format!(
                "; the replay is faithful for the first {faithful}, and `trapline env replay DIR --all` checks the rest"
            )
        }
        Ok(Outcome::Abandoned) => "; the check was interrupted".to_owned(),
        Ok(Outcome::Diverged(divergence)) => format!("\nwarning: {divergence}"),
        Err(error) => format!("\nwarning: the recording does not replay: {error}"),
    }
}
