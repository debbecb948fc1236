//! Recordings and strace's output as sources of an import. Here the two halves meet.

mod recording;
mod report;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use base::Error;
use env::recording::Recording;
use program::Program;
use syzlang::Target;
use trace::Importer;
use trace::strace::{Names, Reader};

pub use self::report::Traced;

#[derive(Default)]
pub struct Traces {
    recordings: Vec<PathBuf>,
    /// Each has its files by pid. Only one of `strace -ff` has several.
    straces: BTreeMap<PathBuf, BTreeMap<u32, Input>>,
}

struct Input {
    path: PathBuf,
    /// A pipe, which cannot be opened again, with what has been read of it.
    begun: Option<(Vec<u8>, File)>,
}

/// Splits the name that `strace -ff -o PREFIX` gives a task's file.
pub fn prefix_and_pid(path: &Path) -> Option<(PathBuf, u32)> {
    let pid = path.extension()?.to_str()?.parse().ok()?;
    Some((path.with_extension(""), pid))
}

impl Traces {
    pub fn is_empty(&self) -> bool {
        self.recordings.is_empty() && self.straces.is_empty()
    }

    /// Takes a recording's campaign, or the `recording` folder in it. False for any other folder.
    pub fn add_recording(&mut self, dir: &Path) -> bool {
        let outer = dir.parent().filter(|_| dir.ends_with("recording"));
        let campaign = match outer.filter(|_| dir.join("index").is_file()) {
            Some(outer) => Path::new(".").join(outer),
            None => dir.into(),
        };
        // A folder of programs may have any folder in it.
        let has_files = ["campaign.db", "recording/index"].map(|it| campaign.join(it).exists());
        let is_recording = Recording::exists(&campaign) && has_files.contains(&true);
        self.recordings.extend(is_recording.then_some(campaign));
        is_recording
    }

    /// `start` is what has been read of `file`.
    pub fn add_strace(&mut self, path: &Path, start: Vec<u8>, file: File) {
        let (name, pid) = prefix_and_pid(path).unwrap_or((path.into(), 0));
        let input = Input {
            path: path.into(),
            begun: (!path.is_file()).then_some((start, file)),
        };
        self.straces.entry(name).or_default().insert(pid, input);
    }

    /// Only reads: nothing of a trace runs here.
    pub fn import(self, target: &Target) -> base::Result<(Vec<Program>, Traced)> {
        let mut importer = Importer::new(target, |def| kernel::impossible(def).is_none());
        let mut sources = Vec::new();
        for dir in &self.recordings {
            importer.begin_trace();
            recording::feed(&Recording::open(dir)?, &mut importer)?;
            sources.push(dir.display().to_string());
        }
        let names = Names::new(target);
        for (name, mut inputs) in self.straces {
            let only = inputs.values().next().filter(|_| inputs.len() == 1);
            sources.push(only.map_or(&name, |it| &it.path).display().to_string());
            importer.begin_trace();
            let tasks = inputs.keys().copied().collect();
            let open = |pid| events(inputs.remove(&pid), &names, pid);
            trace::merge(tasks, open, |event| importer.take(event))?;
        }
        let (programs, summary) = importer.finish();
        let traced = Traced::new(sources, programs.len(), summary);
        Ok((programs, traced))
    }
}

fn events<'a>(
    input: Option<Input>,
    names: &'a Names<'a>,
    pid: u32,
) -> base::Result<impl Iterator<Item = base::Result<trace::Event>> + 'a> {
    let Input { path, begun } = input.ok_or_else(|| Error::failed("a task is read twice"))?;
    let opened = begun.map_or_else(|| File::open(&path).map(|it| (Vec::new(), it)), Ok);
    let unreadable =
        move |cause| Error::bad_input(format!("cannot read {}", path.display())).cause(cause);
    let (start, file) = opened.map_err(&unreadable)?;
    let reader = Reader::new(BufReader::new(Cursor::new(start).chain(file)), names, pid);
    Ok(reader.map(move |event| event.map_err(&unreadable)))
}
