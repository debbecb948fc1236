//! `trapline env replay`: runs a recorded program again, without its environment.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use base::Error;
use base::text::{count, safe_line, safe_lines};
use env::recording::{Ending, Recording};
use env::replay::{Outcome, Player, Shown};
use envfuzz::{Recurrence, Reproducer};

use crate::interrupt;
use crate::output::{Results, note};

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// Replay this finding instead of the recording: its id, or the start of it
    #[arg(conflicts_with_all = ["process", "all"])]
    finding: Option<String>,
    /// The process to replay, by its number in `env show`
    #[arg(long, value_name = "N", default_value_t = 1)]
    process: u32,
    /// Replay every process, and print their output in the recorded order
    #[arg(long, conflicts_with_all = ["process", "gdb"])]
    all: bool,
    /// Print each call to standard error; for a finding, with a hash of its coverage
    #[arg(long)]
    trace: bool,
    /// Replay under gdb, stopped at the program's entry point
    #[arg(long)]
    gdb: bool,
    /// More arguments for gdb
    #[arg(last = true, requires = "gdb")]
    gdb_args: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.gdb {
        interrupt::leave_to_child()?;
    }
    if let Some(id) = &args.finding {
        return play_finding(&args, id);
    }
    let recording = Recording::open(&args.dir)?;
    let recording = env::adapt::adapted(&args.dir, &recording, &false.into())?.unwrap_or(recording);
    if let Some(adaptation) = recording.adaptation() {
        note(&safe_line(&adaptation.summary()));
        if let Some(fatal) = adaptation.shortfalls.iter().find(|it| it.is_fatal) {
            Err(Error::failed(&fatal.text).help(env::adapt::RECORD_AGAIN))?;
        }
        (adaptation.warnings()).for_each(|text| note(&safe_lines(&format!("warning: {text}"))));
    }
    let outcome = match args.all {
        true => play_all(&recording, args.trace)?,
        false => {
            let gdb = args.gdb.then_some(args.gdb_args.as_slice());
            Player::new(&mut show, args.trace, gdb).play(&recording, args.process)?
        }
    };
    match outcome {
        Outcome::Diverged(divergence) => bail!("{divergence}"),
        Outcome::Abandoned => {}
        Outcome::Faithful => summarise(&recording, &args)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn play_finding(args: &Args, id: &str) -> anyhow::Result<ExitCode> {
    let reproducer = Reproducer::open(&args.dir, id, &Arc::default())?;
    if args.trace && args.gdb {
        Err(Error::bad_input("a finding cannot be traced under gdb")
            .help("leave out --trace or --gdb"))?;
    }
    let gdb = args.gdb.then_some(args.gdb_args.as_slice());
    let recurrence = match reproducer.replay(&mut show_escaped, args.trace, gdb) {
        // The user left gdb before the program had ended.
        Err(error) if error.is_interrupted() && args.gdb => return Ok(ExitCode::SUCCESS),
        recurrence => recurrence?,
    };
    let instead = match recurrence {
        Recurrence::Recurred(report) => {
            note(&safe_lines(&format!("\n{}", report.text)));
            reproducer.caveat().lines().for_each(note);
            note(&safe_line(&format!(
                "the finding recurred: {}",
                report.title
            )));
            return Ok(ExitCode::SUCCESS);
        }
        // The user may have ended or changed the run.
        _ if args.gdb => return Ok(ExitCode::SUCCESS),
        Recurrence::Other(report) => format!("another fault came instead: {}", report.title),
        Recurrence::Missed(how) => format!("the program {how}"),
    };
    let id = &reproducer.finding.id;
    Err(
        Error::failed(format!("the finding did not recur: {instead}"))
            .help(format!("`trapline repro DIR {id}` tries it several times")),
    )?
}

fn show(shown: Shown) -> io::Result<()> {
    match shown {
        Shown::Trace(line) => note(line),
        Shown::Output {
            to_stderr: true,
            bytes,
            ..
        } => drop(io::stderr().write_all(bytes)),
        Shown::Output { bytes, .. } => Results.write_all(bytes).and_then(|()| Results.flush())?,
    }
    Ok(())
}

/// A mutant may echo any bytes, and a terminal would act on some of them.
fn show_escaped(shown: Shown) -> io::Result<()> {
    let Shown::Output {
        to_stderr,
        time,
        bytes,
    } = shown
    else {
        return show(shown);
    };
    let text = base::text::safe_bytes(bytes, base::text::safe_lines);
    show(Shown::Output {
        to_stderr,
        time,
        bytes: text.as_bytes(),
    })
}

/// Processes are replayed one after another, so their output waits in a file to be put in order.
fn play_all(recording: &Recording, trace: bool) -> anyhow::Result<Outcome> {
    let mut spool = tempfile::tempfile().map_err(env::error::output)?;
    let (mut parts, mut offset) = (Vec::new(), 0);
    let mut keep = |shown: Shown| match shown {
        Shown::Output {
            to_stderr,
            time,
            bytes,
        } => {
            parts.push((time, offset, bytes.len(), to_stderr));
            offset += bytes.len() as u64;
            spool.write_all(bytes)
        }
        line => show(line),
    };
    let mut player = Player::new(&mut keep, trace, None);
    let mut outcome = Outcome::Faithful;
    for process in recording.processes() {
        if matches!(outcome, Outcome::Faithful) {
            if trace {
                note(&format!("process {}", process.number));
            }
            outcome = player.play(recording, process.number)?;
        }
    }
    parts.sort_unstable();
    for (time, offset, length, to_stderr) in parts {
        let bytes = read_part(&mut spool, offset, length);
        bytes
            .and_then(|bytes| {
                show(Shown::Output {
                    to_stderr,
                    time,
                    bytes: &bytes,
                })
            })
            .map_err(env::error::output)?;
    }
    Ok(outcome)
}

fn read_part(spool: &mut File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    spool.seek(SeekFrom::Start(offset))?;
    spool.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn summarise(recording: &Recording, args: &Args) -> anyhow::Result<()> {
    let process = recording.process(args.process)?;
    note(&format!(
        "the replay is faithful: process {} {}",
        process.number, process.ending
    ));
    if process.ending == Ending::Lost {
        recording
            .warnings()
            .iter()
            .for_each(|warning| note(&safe_line(&format!("warning: {warning}"))));
    }
    let others = recording
        .processes()
        .iter()
        .filter(|other| other.printed > 0 && other.number != process.number);
    if let Some(first) = others.clone().next().filter(|_| !args.all) {
        let others = count(others.count() as u64, "other process", "other processes");
        note(&format!(
            "  help: {others} printed output too; see it with --process {} or --all",
            first.number
        ));
    }
    Ok(())
}
