//! All that the engine knows about what it has run.

/// What the corpus holds: a program, or a patch. Cloning must be cheap.
pub trait Input: Clone {
    /// The kind of each *part*, of which a run gives one outcome and signal: each call of a
    /// program, or all of a patch. Signal that one kind fails to repeat is still tried for another.
    /// The numbering of kinds may change between runs of a campaign.
    fn kinds(&self) -> impl ExactSizeIterator<Item = u32>;

    /// The `n`-th simpler input with the same parts, counting from 0. `None` past the last.
    fn simplify(&self, n: usize) -> Option<Self>;

    /// Lets triage and minimising drop whole parts as well.
    fn as_sequence(&self) -> Option<&dyn Sequence<Self>> {
        None
    }

    fn parts(&self) -> usize {
        self.kinds().len()
    }

    fn kind(&self, part: usize) -> u32 {
        self.kinds().nth(part).unwrap_or_default()
    }
}

/// An input whose parts run one after another, and may use the results of earlier ones.
pub trait Sequence<I> {
    /// Exactly these parts (ascending, never empty), with defaults in place of the results of
    /// dropped ones. `None` if there is no such input.
    fn keep(&self, parts: &[usize]) -> Option<I>;

    /// The earlier parts that this one uses directly.
    fn dependencies(&self, part: usize) -> Vec<usize>;
}
