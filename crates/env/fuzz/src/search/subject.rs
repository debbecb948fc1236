//! A patch as the engine holds it: with the source of its branch as its kind.

use std::sync::Arc;

use engine::{Observation, Outcome, PartResult};
use patch::Patch;

#[derive(Clone, Debug)]
pub struct Subject {
    pub patch: Arc<Patch>,
    pub source: u32,
    /// It came from another worker, or is a smaller form of a patch that did.
    pub delivery: Option<u64>,
}

impl Subject {
    pub fn new(patch: Patch, source: u32) -> Self {
        Self {
            patch: Arc::new(patch),
            source,
            delivery: None,
        }
    }
}

/// A run is not told apart by message, and succeeds if the program accepts the patch.
pub fn observation(signal: Vec<u64>, accepted: bool) -> Observation {
    let outcome = if accepted {
        Outcome::Succeeded
    } else {
        Outcome::Failed
    };
    Observation {
        parts: vec![PartResult { outcome, signal }],
    }
}

impl engine::Input for Subject {
    fn kinds(&self) -> impl ExactSizeIterator<Item = u32> {
        std::iter::once(self.source)
    }

    /// Gives one message back to the recording, the latest first. Mutants of the result then
    /// meet sound input there, and get further.
    fn simplify(&self, n: usize) -> Option<Self> {
        let edits = Some(self.patch.len()).filter(|&edits| edits > 1)?;
        let index = edits.checked_sub(n + 1)?;
        let mut patch = Patch::clone(&self.patch);
        patch.remove(index..index + 1);
        Some(Self {
            delivery: self.delivery,
            ..Self::new(patch, self.source)
        })
    }
}
