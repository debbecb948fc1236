//! Noticing that a program has left its guest too slow to be of use.

use std::time::Duration;

/// A guest is crawling after so many programs in a row that each took this long.
const CRAWL_PROGRAMS: u32 = 3;
const CRAWL_TIME: Duration = Duration::from_secs(1);
/// It is dragging after so many in a row that each took this many times as long as usual, and this
/// long together. In a fast guest one sleep is enough to make a program that slow, and the mutants
/// of such a program come in series of hundreds, which are over sooner.
const DRAG_PROGRAMS: u32 = 192;
const DRAG_FACTOR: u32 = 4;
const DRAG_TIME: Duration = Duration::from_secs(5);
/// The usual time follows about this many programs.
const MEMORY: u32 = 4096;

/// It outlives a guest, so that each is held to the pace of those before it.
#[derive(Default)]
pub struct Pace {
    usual: Duration,
    programs: u32,
    crawling: u32,
    dragging: u32,
    dragged: Duration,
}

impl Pace {
    /// Takes a program's time, and says whether the guest should be replaced.
    pub fn is_lost_after(&mut self, time: Duration) -> bool {
        let count = |run: u32, goes_on: bool| if goes_on { run + 1 } else { 0 };
        self.crawling = count(self.crawling, time > CRAWL_TIME);
        self.dragging = count(self.dragging, time > self.usual * DRAG_FACTOR);
        self.dragged = match self.dragging {
            0 => Duration::ZERO,
            _ => self.dragged + time,
        };
        self.programs = MEMORY.min(self.programs + 1);
        // A slow guest must not become the norm before it is noticed.
        let sample = match self.programs {
            1 => time,
            _ if self.dragging >= DRAG_PROGRAMS => self.usual,
            _ => time.min(self.usual * DRAG_FACTOR),
        };
        self.usual = (self.usual * (self.programs - 1) + sample) / self.programs;
        let is_dragging = self.dragging >= DRAG_PROGRAMS && self.dragged >= DRAG_TIME;
        let is_lost = self.crawling >= CRAWL_PROGRAMS || is_dragging;
        if is_lost {
            (self.crawling, self.dragging, self.dragged) = (0, 0, Duration::ZERO);
        }
        is_lost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After how many of these times, in milliseconds, a guest with a steady past is given up.
    fn given_up_after(times: impl Iterator<Item = u64>) -> Option<usize> {
        let mut pace = Pace::default();
        let mut is_lost = |time| pace.is_lost_after(Duration::from_millis(time));
        assert!(![3; 5000].into_iter().any(&mut is_lost));
        times.take(5000).position(is_lost).map(|index| index + 1)
    }

    #[test]
    fn a_guest_that_stays_slow_is_given_up() {
        assert_eq!(given_up_after(std::iter::repeat(5000)), Some(3));
        assert_eq!(given_up_after(std::iter::repeat(50)), Some(192));
    }

    #[test]
    fn a_series_of_short_sleeps_is_no_reason_in_a_fast_guest() {
        let mut pace = Pace::default();
        let mut is_lost = |time| pace.is_lost_after(Duration::from_micros(time));
        assert!(
            ![100; 5000]
                .into_iter()
                .chain([1000; 2000])
                .chain([100])
                .any(&mut is_lost)
        );
        assert_eq!(std::iter::repeat(1000).position(is_lost), Some(4999));
    }

    #[test]
    fn slow_programs_among_quick_ones_are_no_reason() {
        assert_eq!(given_up_after([3000, 3000, 3].into_iter().cycle()), None);
        let spells = [[40; 100], [3; 100]].concat();
        assert_eq!(given_up_after(spells.into_iter().cycle()), None);
    }
}
