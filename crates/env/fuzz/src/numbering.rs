//! Patches are stored and shared with the numbers of a real recording, and run with those of the
//! recording that is adapted to the present build.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use env::recording::Recording;
use patch::{Carried, Crossing, Kind, Message, Patch};
use rustc_hash::FxHashMap;

use crate::Result;
use crate::choice::messages_of;
use crate::surveyed::Surveyed;

/// The crossings of so many processes are kept in each direction.
const KEPT: usize = 64;

/// Carries the patches of all processes in one direction.
struct Way {
    from: Surveyed,
    to: Surveyed,
    /// Both show one run of the command, and not two.
    is_of_one_run: bool,
    /// By the process of `from`.
    crossings: Mutex<FxHashMap<u32, Option<Arc<Crossing>>>>,
}

pub struct Numbering {
    to_present: Way,
    to_stored: Way,
}

impl Way {
    fn new(from: &Surveyed, to: &Surveyed) -> Self {
        let run = |it: &Recording| it.adaptation().map_or(it.name(), |it| it.of.clone());
        Self {
            is_of_one_run: run(&from.recording) == run(&to.recording),
            from: from.clone(),
            to: to.clone(),
            crossings: Mutex::default(),
        }
    }

    /// The process that does the same work: that with its number, unless another runs its program.
    fn counterpart(&self, process: u32) -> Option<u32> {
        let program = |it: &env::recording::Process| {
            let path = Path::new(it.command.first()?);
            path.file_name().map(ToOwned::to_owned)
        };
        let wanted = program(self.from.recording.process(process).ok()?);
        let same = self.to.recording.process(process).ok();
        if self.is_of_one_run || same.is_some_and(|it| program(it) == wanted) {
            return same.map(|it| it.number);
        }
        let mut all = self.to.recording.processes().iter();
        let found = all.find(|it| program(it) == wanted).or(same);
        found.map(|it| it.number)
    }

    fn make(&self, process: u32) -> Result<Option<Crossing>> {
        let Some(other) = self.counterpart(process) else {
            return Ok(None);
        };
        // A change to one build of a library means nothing to another.
        let messages = |side: &Surveyed, process| -> Result<_> {
            let script = side.outline(process)?;
            Ok(Arc::new(messages_of(&script, &side.survey, |it| {
                !it.library
            })))
        };
        let may_be_renamed = |message: &Message| {
            let is_owned = |side: &Surveyed| side.survey.owner(&message.source).is_some();
            match message.kind {
                Kind::File | Kind::Mapping => {
                    !self.is_of_one_run && !is_owned(&self.from) && !is_owned(&self.to)
                }
                _ => !is_of_launch(message),
            }
        };
        let (from, to) = (messages(&self.from, process)?, messages(&self.to, other)?);
        Ok(Some(Crossing::new(from, to, may_be_renamed)))
    }

    fn crossing(&self, process: u32) -> Result<Option<Arc<Crossing>>> {
        let mut all = self
            .crossings
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = all.get(&process) {
            return Ok(known.clone());
        }
        if all.len() == KEPT {
            all.clear();
        }
        let made = self.make(process)?.map(Arc::new);
        Ok(all.entry(process).or_insert(made).clone())
    }

    fn carry(&self, patch: &Patch) -> Result<Option<Carried>> {
        let mut same = Carried {
            patch: patch.clone(),
            unread: None,
        };
        if self.from.is(&self.to) {
            return Ok(Some(same));
        }
        if *patch == Patch::new(patch.process, crate::target::WHOLE) {
            return Ok(self.counterpart(patch.process).map(|process| {
                same.patch.process = process;
                same
            }));
        }
        Ok(self.crossing(patch.process)?.and_then(|it| it.carry(patch)))
    }
}

/// An argument or a variable goes by its name alone.
pub fn is_of_launch(message: &Message) -> bool {
    message.descriptor == patch::Descriptor::Launch
}

impl Numbering {
    pub fn new(stored: &Surveyed, present: &Surveyed) -> Self {
        Self {
            to_present: Way::new(stored, present),
            to_stored: Way::new(present, stored),
        }
    }

    /// For a recording of the campaign in `dir`. It is adapted if the program has changed.
    pub fn of(dir: &Path, recording: Recording, stop: &AtomicBool) -> Result<Self> {
        let adapted = env::adapt::adapted(dir, &recording, stop)?;
        let stored = Surveyed::new(recording, None)?;
        let present = adapted.map(|it| Surveyed::new(it, Some(&stored)));
        Ok(Self::new(
            &stored,
            present.transpose()?.as_ref().unwrap_or(&stored),
        ))
    }

    pub fn stored(&self) -> &Surveyed {
        &self.to_present.from
    }

    pub fn present(&self) -> &Surveyed {
        &self.to_present.to
    }

    /// Whether a patch runs just as it is stored.
    pub fn is_plain(&self) -> bool {
        self.stored().is(self.present())
    }

    /// `None` if its process is gone, or it does not fit.
    pub fn carried(&self, stored: &Patch) -> Result<Option<Carried>> {
        self.to_present.carry(stored)
    }

    /// As much of it as the present build gets to, unless that is nothing.
    pub fn to_present(&self, stored: &Patch) -> Result<Option<Patch>> {
        let carried = self.carried(stored)?.map(|it| it.patch);
        Ok(carried.filter(|it| it.is_empty() == stored.is_empty()))
    }

    pub fn to_stored(&self, patch: &Patch) -> Result<Option<Patch>> {
        let whole = self
            .to_stored
            .carry(patch)?
            .filter(|it| it.unread.is_none());
        Ok(whole.map(|it| it.patch))
    }

    /// What a patch will be once it has been stored and read again.
    pub fn round_trip(&self, patch: &Patch) -> Result<Option<Patch>> {
        let stored = self.to_stored(patch)?;
        stored.map_or(Ok(None), |stored| self.to_present(&stored))
    }

    /// Tells which messages of a process a stored patch can name.
    pub fn storable(&self, process: u32) -> Result<impl Fn(u64) -> bool + use<>> {
        let is_plain = self.is_plain();
        let crossing = (!is_plain).then(|| self.to_stored.crossing(process));
        let crossing = crossing.transpose()?.flatten();
        Ok(move |number| {
            is_plain
                || crossing
                    .as_ref()
                    .is_some_and(|it| it.counterpart(number).is_some())
        })
    }
}
