//! Plain files as other contents for one of a recording's sources, and the way back.

use std::collections::btree_map::{BTreeMap, Entry};
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use base::Context;
use env::probes::Plan;
use env::recording::Recording;
use patch::{Direction, Flow, MAX_TOTAL_DATA, Messages, Patch};
use serde::Serialize;
use store::{Batch, Campaign, Mode, Reader, Record};

use crate::choice::{Chooser, messages_of};
use crate::corpus::{Corpus, Which};
use crate::renewal::Origins;
use crate::stage::{SOURCES_HELP, Stage};
use crate::surveyed::Surveyed;
use crate::{Choice, Conditions, Error, Result};

/// A seed may be this much larger than a patch, if most of it is as recorded.
const MAX_SEED_MEBIBYTES: u64 = 256;

#[derive(Default, Serialize)]
pub struct Imported {
    pub source: String,
    pub imported: u64,
    pub duplicates: u64,
    /// The program has a fault on these. The next run, or a check, makes them findings.
    pub faulty: u64,
    /// The blocks that the corpus covers now.
    pub coverage: u64,
    pub unusable: Vec<Unusable>,
}

#[derive(Serialize)]
pub struct Unusable {
    pub source: String,
    pub reason: String,
}

#[derive(Default, Serialize)]
pub struct Written {
    pub source: String,
    pub exported: u64,
    /// Patches that give the source the same bytes as another does.
    pub duplicates: u64,
}

/// What a process reads from the sources that a word names, as for `--only`.
fn inputs(recording: &Surveyed, process: u32, word: &str) -> Result<(Messages, Vec<Flow>)> {
    let choice = Choice {
        only: vec![word.into()],
        ..Choice::default()
    };
    let (script, mut chooser) = (
        recording.outline(process)?,
        Chooser::new(&choice, &recording.survey),
    );
    let messages = messages_of(&script, &recording.survey, |it| chooser.chooses(it));
    let flows = messages.flows().into_iter();
    let flows = flows
        .filter(|flow| flow.direction == Direction::In)
        .collect();
    Ok((messages, flows))
}

/// In the first process that reads it.
fn source(recording: &Surveyed, word: &str) -> Result<(Messages, Flow)> {
    for process in recording.recording.processes() {
        let (messages, mut flows) = match inputs(recording, process.number, word) {
            Err(error) if error.is::<env::Unfuzzable>() => continue,
            found => found?,
        };
        let names = Vec::from_iter(BTreeSet::from_iter(flows.iter().map(|it| &*it.source)));
        if let [first, second, ..] = names[..] {
            let message =
                format!("--as {word} names several sources, such as {first} and {second}");
            return Err(Error::bad_input(message).help("name one of them"));
        }
        if !flows.is_empty() {
            return Ok((messages, flows.swap_remove(0)));
        }
    }
    let message = format!("--as {word} names no source that the program reads");
    Err(Error::bad_input(message).help(SOURCES_HELP))
}

/// The files in a folder and below it. Of AFL++'s output, only the inputs count.
fn gather(path: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    let is_of_afl = path.join("queue").is_dir();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_note =
            name == "README.txt" && path.parent().is_some_and(|it| it.ends_with("crashes"));
        if name.starts_with('.') || is_note || is_of_afl && !matches!(&*name, "queue" | "crashes") {
            continue;
        }
        // A link to a folder could lead round in a circle.
        match path.is_dir() && !path.is_symlink() {
            true => gather(&path, files)?,
            false => files.push(path),
        }
    }
    Ok(())
}

fn patch_for(path: &Path, flow: &Flow, messages: &Messages) -> std::result::Result<Patch, String> {
    // Opening a pipe would wait for ever.
    if !path.is_file() {
        return Err("it is no regular file".into());
    }
    let bytes = base::file::read_bytes(path, MAX_SEED_MEBIBYTES).map_err(|it| it.to_string())?;
    flow.holding(&bytes, messages)
        .map_err(|error| match bytes.len() > MAX_TOTAL_DATA {
            true => format!(
                "it differs from the recorded content in more than {} MiB",
                MAX_TOTAL_DATA >> 20
            ),
            false => error.to_string(),
        })
}

/// Stores each file as a patch, and runs it once to learn what it covers.
pub fn import_seeds(
    dir: &Path,
    paths: &[PathBuf],
    word: &str,
    stop: &Arc<AtomicBool>,
) -> Result<Imported> {
    let mut files = Vec::new();
    for path in paths {
        let unreadable = |why| Error::bad_input(format!("cannot read {}: {why}", path.display()));
        match path.is_file() {
            true => files.push(path.clone()),
            false => gather(path, &mut files).map_err(unreadable)?,
        }
    }
    if !Recording::exists(dir) {
        return Err(env::error::no_recording(dir));
    }
    let mut campaign = Campaign::create_beside_or_open(dir, Mode::Env)?;
    let conditions = Conditions::load(&mut campaign)?;
    let stage = Stage::open(dir, &conditions, Plan::new, stop)?;
    let (messages, flow) = source(stage.numbering.stored(), word)?;
    let (mut known, mut batch) = (HashSet::new(), Batch::default());
    campaign.load(|entry| known.extend([entry.program.text]))?;
    let mut add = |patch: Patch| {
        let text = patch.to_string();
        let is_new = known.insert(text.clone());
        batch.programs.extend(is_new.then(|| store::Program {
            id: campaign.next_id(),
            text,
            minimised: true,
            claiming_calls: 1,
            ..store::Program::default()
        }));
        is_new
    };
    // The unchanged recording claims what needs no seed.
    add(Patch::new(messages.process(), crate::target::WHOLE));
    let mut report = Imported {
        source: flow.source.to_string(),
        ..Imported::default()
    };
    for path in files {
        match patch_for(&path, &flow, &messages) {
            Ok(patch) if !patch.is_empty() && add(patch.clone()) => report.imported += 1,
            Ok(_) => report.duplicates += 1,
            Err(reason) => report.unusable.push(Unusable {
                source: path.display().to_string(),
                reason,
            }),
        }
    }
    if report.imported + report.duplicates > 0 {
        campaign.save(&batch)?;
        let (mut corpus, _) = Corpus::load(&mut campaign, &stage, &conditions)?;
        let ran = corpus.run(&mut campaign, &stage, &conditions, Which::New)?;
        let faulty = ran
            .faulty
            .iter()
            .map(|(patch, _)| patch)
            .filter(|it| !it.is_empty());
        (report.faulty, report.coverage) = (
            HashSet::<_>::from_iter(faulty).len() as u64,
            corpus.blocks(),
        );
    }
    Ok(report)
}

/// Writes the recorded content, and each other one that the corpus gives the source.
pub fn export_seeds(dir: &Path, out: &Path, word: &str) -> Result<Written> {
    let recording = Surveyed::new(Recording::open(dir)?, None)?;
    let (messages, flow) = source(&recording, word)?;
    crate::export::create_empty(out)?;
    let mut written = Written {
        source: flow.source.to_string(),
        ..Written::default()
    };
    let mut seen = HashSet::new();
    let mut write = |name: String, bytes: Vec<u8>| {
        if !seen.insert(blake3::hash(&bytes)) {
            written.duplicates += 1;
            return Ok(());
        }
        written.exported += 1;
        fs::write(out.join(name), bytes).cannot("write a seed")
    };
    write(
        "recorded".into(),
        flow.bytes(&Patch::new(messages.process(), 0), &messages),
    )?;
    if Campaign::exists(dir) {
        let reader = Reader::open(dir)?;
        let (origins, mut processes) = (Origins::read(&reader)?, BTreeMap::new());
        reader.programs(|entry| -> Result<()> {
            let id = entry.program.id;
            let patch = entry.program.text.parse::<Patch>().ok();
            let Some(patch) =
                patch.filter(|it| !it.is_empty() && !origins.entries.contains_key(&id))
            else {
                return Ok(());
            };
            let (messages, flows) = match processes.entry(patch.process) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(inputs(&recording, patch.process, word)?),
            };
            let steady = patch.with_steady_files(messages);
            let mut own = flows.iter().filter(|it| it.source == flow.source);
            let changed = own.find(|it| it.is_touched_by(&steady) && it.fits(&steady, messages));
            changed.map_or(Ok(()), |it| {
                write(format!("patch-{id:06}"), it.bytes(&steady, messages))
            })
        })?;
    }
    Ok(written)
}
