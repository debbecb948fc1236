//! `trapline env show`: a recording's processes, sources and messages.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;

use base::Error;
use base::text::safe_line;
use env::recording::{Process, Recording};
use env::sources::{self, Direction, Message, SourceKind, Survey, Tally};
use serde_json::json;

use crate::output::{json, note};

/// Without `--all`, each list stops after this many lines.
const SHOWN: usize = 50;
/// Without `--all`, so many sources are named for each reason to leave one alone.
const LEFT_ALONE_NAMED: usize = 4;
/// Bytes shown of each message.
const EXCERPT: usize = 32;

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// Show only this process
    #[arg(long, value_name = "N")]
    process: Option<u32>,
    /// Show only this source; may be repeated
    #[arg(long, value_name = "NAME")]
    source: Vec<String>,
    /// List everything, libraries included, however long it gets
    #[arg(long)]
    all: bool,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
    /// Write the messages to a new pcapng file, for tshark or Wireshark
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    pcap: Option<PathBuf>,
}

impl Args {
    fn chooses(&self, message: &Message) -> bool {
        self.process
            .is_none_or(|process| process == message.process)
            && (self.source.is_empty()
                || self
                    .source
                    .iter()
                    .any(|name| **name == *message.source.name))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let recording = Recording::open(&args.dir)?;
    let processes = match args.process {
        Some(number) => std::slice::from_ref(recording.process(number)?),
        None => recording.processes(),
    };
    let tallies = sources::tally(&recording, |message| args.chooses(message))?;
    if let Some(name) =
        (args.source.iter()).find(|name| !tallies.iter().any(|tally| *tally.source.name == ***name))
    {
        let whose = args.process.map_or("the recording".to_owned(), |number| {
            format!("process {number}")
        });
        let help = "`trapline env show DIR --all` lists the sources";
        return Err(
            Error::bad_input(format!("{whose} has no source named {}", safe_line(name)))
                .help(help)
                .into(),
        );
    }
    let mut out = BufWriter::new(io::stdout().lock());
    if let Some(path) = &args.pcap {
        let packets = env::pcap::write(&recording, path, |message| args.chooses(message))?;
        note(&safe_line(&format!(
            "wrote {packets} packets to {}",
            path.display()
        )));
    } else if args.json {
        write_json(&mut out, &args, &recording, processes, &tallies)?;
    } else {
        write_text(&mut out, &args, &recording, processes, tallies)?;
        out.flush()?;
        for warning in recording.warnings() {
            note(&safe_line(&format!("warning: {warning}")));
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn excerpt(message: &Message) -> String {
    let start: Vec<u8> = message.parts().flatten().copied().take(EXCERPT).collect();
    start.escape_ascii().to_string()
}

fn write_text(
    out: &mut impl Write,
    args: &Args,
    recording: &Recording,
    processes: &[Process],
    tallies: Vec<Tally>,
) -> anyhow::Result<()> {
    let limit = if args.all { usize::MAX } else { SHOWN };
    let every_kind = args.all || !args.source.is_empty();
    let (libraries, tallies): (Vec<_>, Vec<_>) = (tallies.into_iter())
        .partition(|tally| tally.source.kind == SourceKind::Library && !every_kind);

    writeln!(out, "PROCESS  PARENT      PID     CALLS  COMMAND")?;
    for process in processes.iter().take(limit) {
        let parent = process
            .parent
            .map_or("-".to_owned(), |parent| parent.to_string());
        let Process {
            number,
            pid,
            calls,
            ending,
            ..
        } = process;
        let command = safe_line(&process.command.join(" "));
        let shown = if args.all {
            &command
        } else {
            &command[..command.floor_char_boundary(100)]
        };
        let more = if shown.len() < command.len() {
            "..."
        } else {
            ""
        };
        writeln!(
            out,
            "{number:>7}  {parent:>6}  {pid:>7}  {calls:>8}  {shown}{more} ({ending})"
        )?;
    }
    write_rest(
        out,
        processes.len().saturating_sub(limit) as u64,
        "--process",
    )?;

    writeln!(
        out,
        "\nKIND        INPUTS       BYTES  OUTPUTS       BYTES  SOURCE"
    )?;
    for Tally {
        source,
        input,
        output,
    } in tallies.iter().take(limit)
    {
        let kind = source.kind.word();
        let traffic = [input, output]
            .map(|traffic| format!("{:>7}  {:>10}", traffic.messages, traffic.bytes));
        writeln!(out, "{kind:<9}  {}  {}", traffic.join("  "), source.name)?;
    }
    write_rest(out, tallies.len().saturating_sub(limit) as u64, "--process")?;
    if !libraries.is_empty() {
        writeln!(
            out,
            "Libraries are left out ({}); --all shows them.",
            libraries.len()
        )?;
    }
    write_left_alone(out, &Survey::new(recording)?, &tallies, args.all)?;

    let hidden: HashSet<_> = libraries.iter().map(|tally| &tally.source.name).collect();
    let total: u64 = tallies
        .iter()
        .map(|tally| tally.input.messages + tally.output.messages)
        .sum();
    let width = tallies
        .iter()
        .take(limit)
        .map(|tally| tally.source.name.chars().count())
        .max();
    let width = width.unwrap_or(0).clamp(6, 40);
    writeln!(
        out,
        "\nPROCESS  MESSAGE  CALL           BYTES  WAY  {:<width$}  START",
        "SOURCE"
    )?;
    let mut listed = 0;
    let failure = sources::messages(recording, |message| {
        if !args.chooses(message) || hidden.contains(&message.source.name) {
            return ControlFlow::Continue(());
        }
        listed += 1;
        let Message {
            process,
            number,
            length,
            source,
            ..
        } = message;
        let way = if message.direction == Direction::In {
            "in"
        } else {
            "out"
        };
        let (call, name, start) = (message.call(), &source.name, excerpt(message));
        let more = if *length > EXCERPT as u64 { "..." } else { "" };
        match writeln!(
            out,
            "{process:>7}  {number:>7}  {call:<9}  {length:>9}  {way:<3}  {name:<width$}  \"{start}\"{more}"
        ) {
            Ok(()) if listed < limit => ControlFlow::Continue(()),
            last => ControlFlow::Break(last),
        }
    })?;
    failure.transpose()?;
    Ok(write_rest(
        out,
        total.saturating_sub(listed as u64),
        "--process or --source",
    )?)
}

/// Says which of the listed sources `env fuzz` does not change unless it is asked to.
fn write_left_alone(
    out: &mut impl Write,
    survey: &Survey,
    tallies: &[Tally],
    all: bool,
) -> io::Result<()> {
    let mut owned = BTreeMap::<_, Vec<_>>::new();
    for Tally { source, .. } in tallies {
        if let Some(owner) = survey.owner(&source.name) {
            owned.entry(owner).or_default().push(&*source.name);
        }
    }
    if !owned.is_empty() {
        writeln!(
            out,
            "\n`env fuzz` leaves these alone, unless --only names them:"
        )?;
    }
    for (owner, names) in owned {
        let (named, rest) = names.split_at(if all {
            names.len()
        } else {
            names.len().min(LEFT_ALONE_NAMED)
        });
        let more = match rest.len() {
            0 => String::new(),
            rest => format!(" and {rest} more"),
        };
        writeln!(out, "  {}: {}{more}", owner.words(), named.join(", "))?;
    }
    Ok(())
}

fn write_rest(out: &mut impl Write, rest: u64, narrowing: &str) -> io::Result<()> {
    match rest {
        0 => Ok(()),
        _ => writeln!(
            out,
            "... and {rest} more; choose with {narrowing}, or list them with --all."
        ),
    }
}

/// Messages are written as they are read, so that none has to be kept.
fn write_json(
    out: &mut impl Write,
    args: &Args,
    recording: &Recording,
    processes: &[Process],
    tallies: &[Tally],
) -> anyhow::Result<()> {
    let processes = processes.iter().map(|process| {
        let Process { number, pid, parent, command, calls, ending, .. } = process;
        json!({"number": number, "pid": pid, "parent": parent, "command": command, "calls": calls, "ending": ending})
    });
    let survey = Survey::new(recording)?;
    let tallies = tallies.iter().map(
        |Tally {
             source,
             input,
             output,
         }| {
            json!({"name": *source.name, "kind": source.kind.word(), "in": input, "out": output, "left_alone": survey.owner(&source.name)})
        },
    );
    writeln!(
        out,
        "{{\n\"processes\": {},",
        json(&processes.collect::<Vec<_>>())?
    )?;
    writeln!(out, "\"warnings\": {},", json(&recording.warnings())?)?;
    write!(
        out,
        "\"sources\": {},\n\"messages\": [",
        json(&tallies.collect::<Vec<_>>())?
    )?;
    let mut separator = "";
    let failure = sources::messages(recording, |message| {
        if !args.chooses(message) {
            return ControlFlow::Continue(());
        }
        let line = json!({
            "process": message.process,
            "number": message.number,
            "source": *message.source.name,
            "direction": message.direction,
            "call": message.call(),
            "length": message.length,
            "peeked": message.peeked,
            "nanoseconds": message.event.head.time,
            "start": excerpt(message),
        });
        let written = write!(out, "{}\n  {line}", std::mem::replace(&mut separator, ","));
        written.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    })?;
    failure.map_or(Ok(()), Err)?;
    Ok(writeln!(out, "\n]\n}}")?)
}
