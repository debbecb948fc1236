//! What one run of an input showed.

/// The location of a signal element: its low 32 bits.
pub fn location(element: u64) -> u32 {
    element as u32
}

/// Stands for any element at the location, in a run that cannot tell which. It is never claimed:
/// triage judges the elements that its own runs show there.
pub fn open_edge(location: u32) -> u64 {
    u64::from(u32::MAX) << 32 | u64::from(location)
}

pub(crate) fn is_open(element: u64) -> bool {
    element == open_edge(location(element))
}

/// How much the user cares for a location, from 0 to 1.
pub type Interest = std::sync::Arc<dyn Fn(u32) -> f32 + Send + Sync>;

/// What was new in an exploring run.
#[derive(Clone, Debug, Default)]
pub struct Novelty {
    /// Elements that are worth triage, those that get another chance included.
    pub chased: usize,
    /// Elements that no exploring run had shown, in the order of the parts.
    pub first_seen: Vec<Sighting>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub part: usize,
    pub element: u64,
    /// Its location is new too.
    pub new_location: bool,
}

/// How a part ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    NotRun,
    Failed,
    Succeeded,
}

/// What a run showed of one part of its input.
#[derive(Clone, Debug, Default)]
pub struct PartResult {
    pub outcome: Outcome,
    /// Distinct elements, in any order.
    pub signal: Vec<u64>,
}

/// One run, part by part. Missing parts count as not run, and parts past the
/// end of the input are ignored.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub parts: Vec<PartResult>,
}

impl Observation {
    pub(crate) fn outcome(&self, part: usize) -> Outcome {
        self.parts.get(part).map_or(Outcome::NotRun, |c| c.outcome)
    }

    /// Each element of the first `parts` parts, with the part that showed it.
    pub(crate) fn elements(&self, parts: usize) -> impl Iterator<Item = (usize, u64)> {
        let parts = self.parts.iter().take(parts).enumerate();
        parts.flat_map(|(part, result)| result.signal.iter().map(move |&e| (part, e)))
    }
}
