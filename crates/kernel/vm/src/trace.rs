//! Turns a KCOV trace into signal.

use kernel_protocol::trace::CONTINUES;

use super::text::{LOCATION_BASE, Text};

/// Twice the longest trace that the agent reports, so the table never fills.
const SLOTS: usize = 128 << 10;

/// Finds the distinct edges of a trace. An edge is two program counters: the low half of the
/// earlier one, above the low half of the later one. Nothing is hashed, so nothing collides.
pub struct Edges {
    text: Text,
    /// Open addressing. No edge is zero, since no program counter is.
    table: Vec<u64>,
    used: Vec<u32>,
}

impl Edges {
    pub fn new(text: Text) -> Self {
        Self {
            text,
            table: vec![0; SLOTS],
            used: Vec::new(),
        }
    }

    pub fn of(&mut self, trace: impl ExactSizeIterator<Item = u64>) -> Vec<u64> {
        // A short trace uses only the start of the table, which stays in the cache.
        let slots = (trace.len() * 2).next_power_of_two().clamp(2, SLOTS);
        let mut edge = 0;
        for word in trace.take(SLOTS / 2) {
            let Some(pc) = self.text.place(word | CONTINUES) else {
                continue;
            };
            edge = edge << 32 | (pc & !LOCATION_BASE);
            if word & CONTINUES == 0 {
                continue;
            }
            let mut slot = (edge.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (slots - 1);
            while self.table[slot] != edge {
                if self.table[slot] == 0 {
                    self.table[slot] = edge;
                    self.used.push(slot as u32);
                } else {
                    slot = (slot + 1) & (slots - 1);
                }
            }
        }
        self.used
            .drain(..)
            .map(|slot| std::mem::take(&mut self.table[slot as usize]))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_are_distinct_and_inside_the_kernel() {
        let mut edges = Edges::new(Text::new(LOCATION_BASE + 1..LOCATION_BASE + 9));
        let trace = [1, 2, 1, 2, 77, 3].map(|pc| LOCATION_BASE + pc);
        let expected = [1, 1 << 32 | 2, 2 << 32 | 1, 2 << 32 | 3];
        assert_eq!(edges.of(trace.into_iter()), expected);
        assert_eq!(edges.of(trace.into_iter()), expected);
        assert!(edges.of([0, 5, u64::MAX].into_iter()).is_empty());
    }

    #[test]
    fn a_condensed_trace_has_the_same_edges() {
        use rand::{RngExt, SeedableRng};

        let mut rng = program::Rng::seed_from_u64(1);
        let mut edges = Edges::new(Text::new(LOCATION_BASE + 1..u64::MAX));
        // The last has more edges than the agent has slots for.
        for (places, most_kept) in [(3, 20), (40, 10_000), (300, 60_000)] {
            let place = |_| LOCATION_BASE + 5 * rng.random_range(1..=places);
            let mut trace = Vec::from_iter((0..60_000).map(place));
            let expected = edges.of(trace.iter().copied());
            let kept = kernel_protocol::trace::condense(&mut trace);
            assert!(kept <= most_kept, "{kept} of {places} places");
            assert_eq!(edges.of(trace[..kept].iter().copied()), expected);
        }
    }
}
