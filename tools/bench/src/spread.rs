//! The median and range of one figure over seeds.

use crate::text::number;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub median: f64,
    pub least: f64,
    pub most: f64,
    pub seeds: usize,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let (least, most, seeds) = (*values.first()?, *values.last()?, values.len());
        Some(Self {
            median: (values[(seeds - 1) / 2] + values[seeds / 2]) / 2.0,
            least,
            most,
            seeds,
        })
    }

    pub fn text(&self) -> String {
        self.text_with(number)
    }

    pub fn text_with(&self, show: impl Fn(f64) -> String) -> String {
        let median = show(self.median);
        if self.least == self.most {
            return median;
        }
        format!("{median} ({} to {})", show(self.least), show(self.most))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_is_the_middle_value_or_halfway_between_two() {
        let text = |values: &[f64]| Spread::of(values.iter().copied()).map(|it| it.text());
        assert_eq!(text(&[9000.0, 1.0, 20.0]).unwrap(), "20 (1 to 9,000)");
        assert_eq!(text(&[30.0, 10.0]).unwrap(), "20 (10 to 30)");
        assert_eq!(text(&[7.0]).unwrap(), "7");
        assert_eq!(text(&[]), None);
    }
}
