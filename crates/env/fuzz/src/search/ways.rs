//! How a worker shares its time among the ways to make and to watch mutants.

use super::yields::Yield;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Plain,
    /// Ordinary mutants, with their checksums and lengths put right.
    Repaired,
    /// Mutants that are worked out from what the program compares.
    Study,
}

/// A yield fades to a third in this many seconds.
const MEMORY_SECONDS: f64 = 4.0;
/// What is left of the weight of a way that never pays, where the mean rate adds 1.
const BARREN: f64 = 0.25;
const BEST: f64 = 3.0;
/// The share of the time of plain mutants in which branches are counted. The others are faster, and
/// run the program's code as it is.
const COUNTED_SHARE: f64 = 0.5;
/// Its share once it has brought nothing for as long as it had run before, and for this long.
const STALE_SHARE: f64 = 0.15;
const PATIENCE_SECONDS: f64 = 0.5;
/// Counting goes on or off for at least this many seconds, since that rewrites each branch.
const SHORTEST_TURN: f64 = 0.04;

#[derive(Default)]
pub struct Ways {
    yields: [Yield; 3],
    pub is_counting: bool,
    /// By how many seconds counting is ahead of its share.
    lead: f64,
    /// The seconds of counting so far, and at its last find.
    counted: f64,
    last_find: f64,
}

impl Ways {
    /// The one that is furthest behind its share. Each comes with its weight before anything is known.
    pub fn choose(&self, available: impl Iterator<Item = (Way, f64)>) -> Way {
        let mean_rate = Yield::mean_rate(self.yields.iter());
        let progress = |(way, prior): (Way, f64)| {
            let past = self.yields[way as usize];
            let weight = prior * (BARREN + past.against(mean_rate).min(BEST));
            (way, past.seconds / weight)
        };
        let least = available.map(progress).min_by(|a, b| a.1.total_cmp(&b.1));
        least.map_or(Way::Plain, |(way, _)| way)
    }

    /// A mutant whose branches were counted has shown something new.
    pub fn note_counted_find(&mut self) {
        self.last_find = self.counted;
    }

    pub fn credit(&mut self, way: Way, turn: Yield) {
        let left = (-turn.seconds / MEMORY_SECONDS).exp();
        self.yields.iter_mut().for_each(|past| past.fade(left));
        self.yields[way as usize] += turn;
        if way == Way::Plain {
            self.counted += turn.seconds * f64::from(self.is_counting);
            let is_stale = self.counted > 2.0 * self.last_find + PATIENCE_SECONDS;
            let share = if is_stale { STALE_SHARE } else { COUNTED_SHARE };
            self.lead += turn.seconds * (f64::from(self.is_counting) - share);
            if self.lead.abs() > SHORTEST_TURN / 2.0 {
                self.is_counting = self.lead < 0.0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_way_that_pays_gets_most_of_the_time_and_counting_its_share() {
        let (mut ways, mut turns, mut counted) = (Ways::default(), [0; 3], 0);
        for _ in 0..10_000 {
            let way = ways.choose([(Way::Plain, 1.0), (Way::Study, 1.0)].into_iter());
            turns[way as usize] += 1;
            counted += u32::from(way == Way::Plain && ways.is_counting);
            let (reward, seconds) = (f64::from(way == Way::Study), 0.002);
            ways.credit(way, Yield { reward, seconds });
            ways.note_counted_find();
        }
        let [plain, repaired, study] = turns;
        assert!(
            study > 3 * plain && plain > 500 && repaired == 0,
            "{turns:?}"
        );
        assert!((f64::from(counted) / f64::from(plain) - COUNTED_SHARE).abs() < 0.05);
    }

    #[test]
    fn counting_that_brings_nothing_gets_little_time() {
        let (mut ways, mut counted) = (Ways::default(), 0);
        for _ in 0..10_000 {
            counted += u32::from(ways.is_counting);
            let (reward, seconds) = (0.0, 0.01);
            ways.credit(Way::Plain, Yield { reward, seconds });
        }
        assert!((1400..1700).contains(&counted), "{counted}");
    }
}
