//! From the state in which a mutant stopped to a finding: its kind, its title and its report.

mod alarms;
mod cause;
mod evidence;
mod names;
mod report;
mod sanitizer;
mod stack;
mod traceback;
mod wanted;

use std::hash::{DefaultHasher, Hash, Hasher};

use cause::Cause;
pub(crate) use evidence::Evidence;
use rustc_hash::FxHashSet;
use stack::{Frame, Unwinder};

use crate::probes::Plan;

/// So many frames tell faults apart before they have names. A title skips those of the runtimes,
/// which are therefore not counted.
const KEY_FRAMES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Crash,
    /// The program stopped itself: by `abort`, an assertion, a panic or a trap of its own.
    Abort,
    Hang,
    /// It exited with a status, or wrote something, that the user counts as a finding.
    Exit,
    Output,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Crash => "crash",
            Self::Abort => "abort",
            Self::Hang => "hang",
            Self::Exit => "exit",
            Self::Output => "output",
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
    /// It is only how the program ended after a fault that it has reported, as by `abort` after a
    /// panic.
    pub is_sequel: bool,
    cause: Box<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub kind: Kind,
    /// One line, with no address that depends on where things were loaded.
    pub title: String,
    /// The title with the place of the fault, which tells apart two bugs in one function.
    pub exact_title: String,
    pub text: String,
}

impl Fault {
    /// The fault that ended a mutant.
    pub(crate) fn last(evidence: &Evidence, plan: &Plan) -> Option<Self> {
        let cause = Cause::find(evidence, plan)?;
        Some(Self {
            is_misuse: evidence.misuse.is_some(),
            is_sequel: alarms::is_sequel(&cause, evidence, plan),
            ..Self::new(cause, plan)
        })
    }

    /// The faults that a mutant reported on its way, each once.
    pub(crate) fn reported(evidence: &Evidence, plan: &Plan) -> Vec<Self> {
        let mapped = &evidence.mapped;
        let unwinder = Unwinder { plan, mapped };
        let alarms = (evidence.alarms.iter()).filter_map(|it| alarms::cause(it, &unwinder));
        let survived = (evidence.survived.iter())
            .filter_map(|report| sanitizer::cause(report, Vec::new(), false, &unwinder));
        let outputs = wanted::of_output(evidence, &plan.wanted().outputs);
        let causes = alarms.chain(survived).chain(outputs);
        let mut keys = FxHashSet::default();
        let faults = causes.map(|cause| Self::new(cause, plan));
        faults.filter(|fault| keys.insert(fault.key)).collect()
    }

    fn new(cause: Cause, plan: &Plan) -> Self {
        let mut hasher = DefaultHasher::new();
        (&cause.what, cause.style, &cause.source).hash(&mut hasher);
        let places = cause.blamed.iter().filter_map(|frame: &Frame| frame.place);
        let mut own = 0;
        for place in places {
            place.hash(&mut hasher);
            own += usize::from(!plan.module(place.0).is_runtime());
            if own == KEY_FRAMES {
                break;
            }
        }
        Self {
            kind: cause.kind,
            key: hasher.finish(),
            is_misuse: false,
            is_sequel: false,
            cause: Box::new(cause),
        }
    }
}

impl Plan {
    pub fn explain(&self, fault: &Fault) -> Report {
        report::write(&fault.cause, self)
    }
}
