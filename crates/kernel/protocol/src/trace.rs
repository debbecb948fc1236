//! Shortens a long trace in place, and keeps all of its edges.
//!
//! One mount can trace a hundred thousand program counters, nearly all of them repeats. A few such
//! calls would fill KCOV's buffer, and hide the calls after them.

/// Set in every program counter of the kernel's. One without it is the start of the next edge, and
/// makes no edge with what comes before it.
pub const CONTINUES: u64 = 1 << 63;
/// An edge that has lost its slot is kept once more, which does no harm.
const SLOTS: usize = 8 << 10;

/// Returns the new length.
pub fn condense(trace: &mut [u64]) -> usize {
    let mut seen = [0u64; SLOTS];
    let (mut kept, mut previous, mut has_gap) = (0, 0u64, false);
    for index in 0..trace.len() {
        let pc = trace[index];
        let edge = previous << 32 | u64::from(pc as u32);
        let hash = edge.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOTS.ilog2());
        if seen[hash as usize] == edge {
            has_gap = true;
        } else {
            seen[hash as usize] = edge;
            if has_gap {
                trace[kept] = previous & !CONTINUES;
                (kept, has_gap) = (kept + 1, false);
            }
            trace[kept] = pc;
            kept += 1;
        }
        previous = pc;
    }
    kept
}
