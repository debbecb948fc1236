//! Short names for the draws that this module makes all the time.

use rand::RngExt;

use super::Rng;

pub(super) trait Dice {
    /// Inclusive. `min` if the range is empty.
    fn between(&mut self, min: u64, max: u64) -> u64;
    /// An index below `len`, or 0.
    fn index(&mut self, len: usize) -> usize;
    fn percent(&mut self, chance: usize) -> bool;
    /// `items` must not be empty.
    fn pick<T: Copy>(&mut self, items: &[T]) -> T;
    /// `None` if no item has any weight.
    fn weighted<T>(&mut self, items: impl Iterator<Item = (T, f64)> + Clone) -> Option<T>;
    /// At most `max`, with each order of magnitude as likely as another.
    fn magnitude(&mut self, max: u64) -> u64;
}

impl Dice for Rng {
    fn between(&mut self, min: u64, max: u64) -> u64 {
        self.random_range(min..=max.max(min))
    }

    fn index(&mut self, len: usize) -> usize {
        self.random_range(0..len.max(1))
    }

    fn percent(&mut self, chance: usize) -> bool {
        self.index(100) < chance
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.index(items.len())]
    }

    fn weighted<T>(&mut self, items: impl Iterator<Item = (T, f64)> + Clone) -> Option<T> {
        let mut left = self.random::<f64>() * items.clone().map(|(_, weight)| weight).sum::<f64>();
        let mut chosen = None;
        for (item, weight) in items.filter(|(_, weight)| *weight > 0.0) {
            chosen = Some(item);
            left -= weight;
            if left < 0.0 {
                break;
            }
        }
        chosen
    }

    fn magnitude(&mut self, max: u64) -> u64 {
        let shift = self.index((u64::BITS - max.leading_zeros()) as usize);
        self.between(0, max >> shift)
    }
}
