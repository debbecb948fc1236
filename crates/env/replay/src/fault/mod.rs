//! From the state in which a mutant stopped to a finding: its kind, its title and its report.

mod cause;
mod evidence;
mod names;
mod report;
mod sanitizer;
mod stack;

use std::hash::{DefaultHasher, Hash, Hasher};

use cause::Cause;
pub(crate) use evidence::Evidence;
use stack::Frame;

use crate::probes::Plan;

/// So many frames tell faults apart before they have names. A title skips those of the runtimes,
/// which are therefore not counted.
const KEY_FRAMES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Crash,
    /// The program stopped itself: by `abort`, an assertion or a trap of its own.
    Abort,
    Hang,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::Abort => "abort",
            Self::Hang => "hang",
        }
    }
}

/// A fault that has not been looked up in any symbols. [`Plan::explain`] does that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: Kind,
    /// Faults with one key have one title. It means nothing outside this process.
    pub key: u64,
    /// The heap guard caught it, so a recording may hold it and yet have run well.
    pub is_misuse: bool,
    cause: Box<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub kind: Kind,
    /// One line, with no address that depends on where things were loaded.
    pub title: String,
    pub text: String,
}

impl Fault {
    pub(crate) fn from_evidence(evidence: Evidence, plan: &Plan) -> Option<Self> {
        let cause = Cause::find(&evidence, plan)?;
        let mut hasher = DefaultHasher::new();
        (&cause.what, cause.style).hash(&mut hasher);
        let places = cause.blamed.iter().filter_map(|frame: &Frame| frame.place);
        let mut own = 0;
        for place in places {
            place.hash(&mut hasher);
            own += usize::from(!plan.module(place.0).is_runtime());
            if own == KEY_FRAMES {
                break;
            }
        }
        Some(Self {
            kind: cause.kind,
            key: hasher.finish(),
            is_misuse: evidence.misuse.is_some(),
            cause: Box::new(cause),
        })
    }
}

impl Plan {
    pub fn explain(&self, fault: &Fault) -> Report {
        report::write(&fault.cause, self)
    }
}
