//! What a patch is.

use std::ops::Range;

use crate::{Kind, Message};

pub const MAX_EDITS: usize = 256;
/// In one edit.
pub const MAX_STEPS: usize = 64;
/// In one step or splice.
pub const MAX_DATA: usize = 1 << 20;
/// In a patch.
pub const MAX_SPLICES: usize = 4096;
/// In all the steps and splices of a patch.
pub const MAX_TOTAL_DATA: usize = 2 << 20;

/// How one mutant's environment differs from the recording.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Patch {
    pub process: u32,
    /// The message at which the mutant leaves the recording. No edit lies before it.
    pub branch: u64,
    /// In order of message, with at most one for each.
    pub edits: Vec<Edit>,
    /// In order of content, with at most one for each.
    pub rewrites: Vec<Rewrite>,
}

/// How a file, or a long message, differs from the recorded one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rewrite {
    /// The number of the first message that reads it.
    pub content: u64,
    /// In order, and apart. Never none.
    pub splices: Vec<Splice>,
}

/// These bytes take the place of `removed` recorded ones, from the offset `at` on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Splice {
    pub at: u64,
    pub removed: u64,
    pub bytes: Vec<u8>,
}

impl Splice {
    pub fn end(&self) -> u64 {
        self.at.saturating_add(self.removed)
    }
}

/// What takes one message's place on its source.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    /// Its number in `env show`.
    pub message: u64,
    /// None drops the message, and two that hold data repeat it.
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// These bytes arrive. Only for an incoming message.
    Data(Vec<u8>),
    /// The message goes as it was recorded.
    Recorded,
    /// The next transfer moves at most this many bytes, and the rest stays queued. Never zero.
    Short(u32),
    /// The call fails once, with this positive error number.
    Error(i32),
}

impl Step {
    /// The bytes that it delivers in place of `message`, if it is of a kind that does.
    pub fn bytes<'a>(&'a self, message: &'a Message) -> Option<&'a [u8]> {
        match self {
            Self::Data(bytes) => Some(bytes),
            Self::Recorded => Some(&message.bytes),
            Self::Short(_) | Self::Error(_) => None,
        }
    }
}

impl Patch {
    /// The patch that leaves the recording at `branch`, and changes nothing.
    pub fn new(process: u32, branch: u64) -> Self {
        Self {
            process,
            branch,
            edits: Vec::new(),
            rewrites: Vec::new(),
        }
    }

    /// How many messages and contents it changes.
    pub fn len(&self) -> usize {
        self.edits.len() + self.rewrites.len()
    }

    /// Whether it leaves the recording as it is.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Takes back some of its changes, of which the rewrites count first.
    pub fn remove(&mut self, changes: Range<usize>) {
        let count = self.rewrites.len();
        self.rewrites
            .drain(changes.start.min(count)..changes.end.min(count));
        self.edits
            .drain(changes.start.saturating_sub(count)..changes.end.saturating_sub(count));
    }

    pub(crate) fn splices(&self, content: u64) -> &[Splice] {
        let rewrite = self.rewrites.iter().find(|it| it.content == content);
        rewrite.map_or(&[], |it| &it.splices)
    }

    pub(crate) fn set_splices(&mut self, content: u64, splices: Vec<Splice>) {
        self.rewrites.retain(|it| it.content != content);
        if !splices.is_empty() {
            let index = self.rewrites.partition_point(|it| it.content < content);
            self.rewrites.insert(index, Rewrite { content, splices });
        }
    }

    fn all_splices(&self) -> impl Iterator<Item = &Splice> {
        self.rewrites.iter().flat_map(|it| &it.splices)
    }

    pub(crate) fn is_within_limits(&self) -> bool {
        self.len() <= MAX_EDITS
            && self.data_bytes() <= MAX_TOTAL_DATA
            && self.all_splices().count() <= MAX_SPLICES
            && self.all_splices().all(|it| it.bytes.len() <= MAX_DATA)
    }

    /// What replaces a message, if this patch edits it.
    pub fn steps(&self, message: u64) -> Option<&[Step]> {
        let index = self.position(message).ok()?;
        Some(&self.edits[index].steps)
    }

    /// Roughly its bytes in memory.
    pub fn size(&self) -> usize {
        let steps: usize = self.edits.iter().map(|edit| edit.steps.len()).sum();
        let splices = self.all_splices().count() * size_of::<Splice>();
        self.len() * size_of::<Edit>() + steps * size_of::<Step>() + splices + self.data_bytes()
    }

    fn data_bytes(&self) -> usize {
        let steps = self.edits.iter().flat_map(|edit| &edit.steps);
        let length = |step: &Step| match step {
            Step::Data(bytes) => bytes.len(),
            _ => 0,
        };
        let spliced = self.all_splices().map(|it| it.bytes.len());
        steps.map(length).chain(spliced).sum()
    }

    /// Lets `change` work on a message's steps, and then removes whatever has no effect. So a
    /// patch that has an edit differs from the recording.
    pub(crate) fn edit<T>(
        &mut self,
        message: &Message,
        change: impl FnOnce(&mut Vec<Step>) -> T,
    ) -> T {
        let index = self.position(message.number).unwrap_or_else(|index| {
            let edit = Edit {
                message: message.number,
                steps: vec![Step::Recorded],
            };
            self.edits.insert(index, edit);
            index
        });
        let steps = &mut self.edits[index].steps;
        let result = change(steps);
        tidy(steps, message);
        if *steps == [Step::Recorded] {
            self.edits.remove(index);
        }
        result
    }

    fn position(&self, message: u64) -> Result<usize, usize> {
        self.edits
            .binary_search_by_key(&message, |edit| edit.message)
    }
}

fn tidy(steps: &mut Vec<Step>, message: &Message) {
    for step in steps.iter_mut() {
        if matches!(step, Step::Data(bytes) if *bytes == message.bytes) {
            *step = Step::Recorded;
        }
    }
    if message.kind != Kind::Datagram {
        steps.retain(|step| !matches!(step, Step::Data(bytes) if bytes.is_empty()));
    }
    // A limit that is not below what is left of the next bytes cuts nothing short.
    let (mut index, mut moved) = (0, 0);
    while let Some(step) = steps.get(index) {
        match *step {
            Step::Short(most) => {
                let next = steps[index..].iter().find_map(|step| step.bytes(message));
                if moved + most as usize >= next.map_or(0, <[u8]>::len) {
                    steps.remove(index);
                    continue;
                }
                moved += most as usize;
            }
            Step::Error(_) => {}
            Step::Data(_) | Step::Recorded => moved = 0,
        }
        index += 1;
    }
}
