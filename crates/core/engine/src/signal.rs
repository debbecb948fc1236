//! What one run of a program showed.

/// The location of a signal element: its low 32 bits.
pub fn location(element: u64) -> u32 {
    element as u32
}

/// How much the user cares for a location, from 0 to 1.
pub type Interest = std::sync::Arc<dyn Fn(u32) -> f32 + Send + Sync>;

/// What was new in an exploring run.
#[derive(Clone, Debug, Default)]
pub struct Novelty {
    /// Elements that are worth triage, those that get another chance included.
    pub chased: usize,
    /// Elements that no exploring run had shown, in the order of the calls.
    pub first_seen: Vec<Sighting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub call: usize,
    pub element: u64,
    /// Its location is new too.
    pub new_location: bool,
}

/// How a call ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    NotRun,
    Failed,
    Succeeded,
}

/// One call's part of a run.
#[derive(Clone, Debug, Default)]
pub struct CallResult {
    pub outcome: Outcome,
    /// Distinct elements, in any order.
    pub signal: Vec<u64>,
}

/// One run, call by call. Missing calls count as not run, and calls past the
/// end of the program are ignored.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub calls: Vec<CallResult>,
}

impl Observation {
    pub(crate) fn outcome(&self, call: usize) -> Outcome {
        self.calls.get(call).map_or(Outcome::NotRun, |c| c.outcome)
    }

    /// Each element of the first `calls` calls, with the call that showed it.
    pub(crate) fn elements(&self, calls: usize) -> impl Iterator<Item = (usize, u64)> {
        let calls = self.calls.iter().take(calls).enumerate();
        calls.flat_map(|(call, result)| result.signal.iter().map(move |&e| (call, e)))
    }
}
