//! A patch as the engine holds it: a program of one call, whose kind is the source of its branch.

use std::sync::Arc;

use engine::{CallResult, Observation, Outcome};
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

/// The call succeeds if the program accepts the patch.
pub fn observation(signal: Vec<u64>, accepted: bool) -> Observation {
    let outcome = if accepted {
        Outcome::Succeeded
    } else {
        Outcome::Failed
    };
    Observation {
        calls: vec![CallResult { outcome, signal }],
    }
}

impl engine::Program for Subject {
    fn calls(&self) -> usize {
        1
    }

    fn kind(&self, _: usize) -> u32 {
        self.source
    }

    fn keep(&self, _: &[usize]) -> Option<Self> {
        Some(self.clone())
    }

    fn dependencies(&self, _: usize) -> Vec<usize> {
        Vec::new()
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
