//! What a whole recording shows of its sources: what each is, and which are the program's input.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;

use patch::Descriptor;

use super::descriptors::Common;
use super::installed::{Layout, Owner, real};
use super::mentions::Mentions;
use super::{Direction, Message, SourceKind, Transfer, join, kinds, walk_with};
use crate::Result;
use crate::recording::{Ending, Recording, flag};

/// The statuses with which loaders and shells say that a program could not be started.
const NOT_STARTED: [u8; 2] = [126, 127];
/// So much is kept of what a process last wrote to its standard error.
const COMPLAINT_BYTES: usize = 400;

pub struct Survey {
    /// Where the recording began.
    folder: String,
    /// By process: the working folder at the start of each image.
    pub(crate) folders: HashMap<u32, Vec<String>>,
    /// By process, and then in order of message.
    descriptors: HashMap<u32, Vec<Descriptor>>,
    /// Libraries are not among them.
    owners: BTreeMap<String, Owner>,
    failed_launches: BTreeMap<u32, String>,
    complaints: HashMap<u32, Vec<u8>>,
}

impl Survey {
    pub fn new(recording: &Recording) -> Result<Self> {
        Self::visiting(recording, |_| {})
    }

    /// It shows `visit` each message, which spares that a walk of its own.
    pub(crate) fn visiting(recording: &Recording, mut visit: impl FnMut(&Message)) -> Result<Self> {
        let (mut common, mut complaints) = (Common::default(), HashMap::<_, Vec<u8>>::new());
        let mut messages = HashMap::<_, Vec<_>>::new();
        // Whether each file was mapped as code.
        let mut files = HashMap::<Rc<str>, bool>::new();
        let mut written_memory = HashSet::new();
        let mut mentions = Mentions::default();
        walk_with(recording, &mut common, |transfer| {
            if let Transfer::Message(message) = transfer {
                visit(&message);
                mentions.follow(&message);
                if message.direction == Direction::Out && message.event.head.has(flag::STDERR) {
                    let kept = complaints.entry(message.process).or_default();
                    message.parts().for_each(|part| kept.extend(part));
                    kept.drain(..kept.len().saturating_sub(COMPLAINT_BYTES));
                }
                let mut source = message.source;
                if source.name.starts_with("memfd:") {
                    let file = (message.process, source.name.clone());
                    if message.direction == Direction::Out {
                        written_memory.insert(file);
                    } else if written_memory.contains(&file) {
                        source.descriptor = Descriptor::Loop;
                    }
                }
                let is_library = source.kind == SourceKind::Library;
                if is_library
                    || source.kind == SourceKind::File
                        && source.descriptor != Descriptor::MemoryFile
                {
                    *files.entry(source.name.clone()).or_default() |= is_library;
                }
                messages.entry(message.process).or_default().push(source);
            }
            ControlFlow::<()>::Continue(())
        })?;

        recording.code.get_or_init(|| common.code);
        let libraries = files.iter().filter(|file| *file.1).map(|file| &**file.0);
        let folder = &recording.surroundings().folder;
        let mut layout = Layout::new(folder, &common.launches.all, libraries);
        mentions.name_files(&mut layout);
        let (mut owners, mut on_disk) = (BTreeMap::new(), HashMap::new());
        for (name, is_library) in &files {
            if let Some(owner) = layout.owner(name).filter(|_| !is_library) {
                owners.insert(name.to_string(), owner);
            }
            // A program need not ask what it has opened, and a FIFO or a device is still there.
            if let Ok(status) = layout.path(name).metadata() {
                let found = kinds::with_status(Descriptor::File, status.mode(), status.rdev());
                on_disk.insert(name, found);
            }
        }
        let descriptor = |source: super::Source| match on_disk.get(&source.name) {
            Some(found) if source.descriptor == Descriptor::File => *found,
            _ => source.descriptor,
        };
        let descriptors = (messages.into_iter())
            .map(|(process, sources)| (process, sources.into_iter().map(descriptor).collect()));
        let mut folders = HashMap::<_, Vec<_>>::new();
        for launch in &common.launches.all {
            folders
                .entry(launch.process)
                .or_default()
                .push(match &*launch.folder {
                    "" => folder.clone(),
                    own => join(folder, own),
                });
        }
        Ok(Self {
            folders,
            folder: folder.clone(),
            descriptors: descriptors.collect(),
            owners,
            failed_launches: common.launches.failed,
            complaints,
        })
    }

    /// For a recording that was adapted from `other`'s, whose files keep their owners.
    #[must_use]
    pub fn with_owners_of(mut self, other: &Self) -> Self {
        self.owners.clone_from(&other.owners);
        self
    }

    /// What the descriptor of a message referred to.
    pub fn descriptor(&self, process: u32, message: u64) -> Descriptor {
        let all = self.descriptors.get(&process);
        let found = all.and_then(|all| all.get(message.checked_sub(1)? as usize));
        found.copied().unwrap_or(Descriptor::Unknown)
    }

    /// A file's name as an absolute path, and the same with links followed.
    pub fn paths(&self, name: &str) -> [String; 2] {
        let path = join(&self.folder, name);
        let real = real(Path::new(&path)).to_string_lossy().into_owned();
        [path, real]
    }

    /// Whose a source is, if it is a file and not the program's input.
    pub fn owner(&self, source: &str) -> Option<Owner> {
        self.owners.get(source).copied()
    }

    /// The last line that a process wrote to its standard error.
    pub fn complaint(&self, process: u32) -> Option<String> {
        let bytes = self.complaints.get(&process)?.trim_ascii_end();
        (bytes.rsplit(|byte| *byte == b'\n').next()).map(super::address::text)
    }

    /// Says why, if a process seems to have ended because its program could not be started.
    pub fn false_start(&self, process: &crate::recording::Process) -> Option<String> {
        let status = match process.ending {
            Ending::Exited(status) if status != 0 => status,
            _ => return None,
        };
        let failed = self.failed_launches.get(&process.number);
        if failed.is_none() && !NOT_STARTED.contains(&status) {
            return None;
        }
        let why = self.complaint(process.number);
        let why = why.or_else(|| failed.map(|path| format!("{path} could not be executed")));
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        Some(format!(
            "process {} {}{why}",
            process.number, process.ending
        ))
    }
}
