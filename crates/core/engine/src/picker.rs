//! Weighted choice among entries, in logarithmic time.

use rand::RngExt;

/// A Fenwick tree of weights. They are integers, so that sums never drift.
#[derive(Default)]
pub(crate) struct Picker {
    weights: Vec<u64>,
    /// Node `n`, counted from 1, sums the `lowest_bit(n)` weights that end at it.
    sums: Vec<u64>,
    total: u64,
}

fn lowest_bit(n: usize) -> usize {
    n & n.wrapping_neg()
}

impl Picker {
    /// Adds an index of weight zero.
    pub fn grow(&mut self) {
        let node = self.sums.len() + 1;
        let children = (0..node.trailing_zeros()).map(|bit| self.sums[node - (1 << bit) - 1]);
        self.sums.push(children.sum());
        self.weights.push(0);
    }

    pub fn set(&mut self, index: usize, weight: u64) {
        let old = std::mem::replace(&mut self.weights[index], weight);
        self.total = self.total - old + weight;
        let mut node = index + 1;
        while let Some(sum) = self.sums.get_mut(node - 1) {
            *sum = *sum - old + weight;
            node += lowest_bit(node);
        }
    }

    pub fn pick(&self, rng: &mut (impl RngExt + ?Sized)) -> Option<usize> {
        (self.total > 0).then(|| self.find(rng.random_range(0..self.total)))
    }

    /// Takes linear time.
    pub fn pick_among(
        &self,
        mut indexes: impl Iterator<Item = usize> + Clone,
        rng: &mut (impl RngExt + ?Sized),
    ) -> Option<usize> {
        let total: u64 = indexes.clone().map(|index| self.weights[index]).sum();
        let point = (total > 0).then(|| rng.random_range(0..total))?;
        let mut passed = 0;
        indexes.find(|&index| {
            passed += self.weights[index];
            passed > point
        })
    }

    fn find(&self, mut point: u64) -> usize {
        let mut index = 0;
        for bit in (0..=self.sums.len().ilog2()).rev() {
            let node = index + (1 << bit);
            if let Some(&sum) = self.sums.get(node - 1)
                && sum <= point
            {
                point -= sum;
                index = node;
            }
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn each_index_owns_as_many_points_as_its_weight() {
        let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        let mut picker = Picker::default();
        for len in 1..100 {
            picker.grow();
            for _ in 0..3 {
                picker.set(rng.random_range(0..len), rng.random_range(0..5));
            }
            let mut owned = vec![0; len];
            (0..picker.total).for_each(|point| owned[picker.find(point)] += 1);
            assert_eq!(owned, picker.weights);
        }
    }
}
