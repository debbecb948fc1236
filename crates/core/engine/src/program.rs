//! All that the engine knows about a program.

/// A sequence of calls that can be made smaller. Cloning must be cheap.
pub trait Program: Clone {
    /// The number of calls.
    fn calls(&self) -> usize;

    /// What sort of call this is. The numbering may change between runs.
    fn kind(&self, call: usize) -> u32;

    /// Exactly these calls (ascending, never empty), with defaults in place of
    /// the results of dropped ones. `None` if there is no such program.
    fn keep(&self, calls: &[usize]) -> Option<Self>;

    /// The earlier calls that this one uses directly.
    fn dependencies(&self, call: usize) -> Vec<usize>;

    /// The same calls with the `n`-th simplification of an argument, counting
    /// from 0 and only those that change something. `None` past the last.
    fn simplify(&self, n: usize) -> Option<Self>;
}
