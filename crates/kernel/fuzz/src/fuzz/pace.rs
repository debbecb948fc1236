//! Noticing that a program has left its guest too slow to be of use.

use std::time::Duration;

/// A guest is crawling after so many programs in a row that each took this long. A boot costs less
/// than one more of them.
const CRAWL_PROGRAMS: u32 = 3;
const CRAWL_TIME: Duration = Duration::from_secs(1);
/// It is dragging after so many in a row that each took this many times as long as usual. No series
/// of slow re-runs or mutants is that long.
const DRAG_PROGRAMS: u32 = 192;
const DRAG_FACTOR: u32 = 4;
/// The usual time follows about this many programs.
const MEMORY: u32 = 4096;

/// It outlives a guest, so that each is held to the pace of those before it.
#[derive(Default)]
pub struct Pace {
    usual: Duration,
    programs: u32,
    crawling: u32,
    dragging: u32,
}

impl Pace {
    /// Takes a program's time, and says whether the guest should be replaced.
    pub fn is_lost_after(&mut self, time: Duration) -> bool {
        let count = |run: u32, goes_on: bool| if goes_on { run + 1 } else { 0 };
        self.crawling = count(self.crawling, time > CRAWL_TIME);
        self.dragging = count(self.dragging, time > self.usual * DRAG_FACTOR);
        self.programs = MEMORY.min(self.programs + 1);
        // The cap keeps a slow guest from becoming the norm before it is noticed.
        let sample = match self.programs {
            1 => time,
            _ => time.min(self.usual * DRAG_FACTOR),
        };
        self.usual = (self.usual * (self.programs - 1) + sample) / self.programs;
        let is_lost = self.crawling >= CRAWL_PROGRAMS || self.dragging >= DRAG_PROGRAMS;
        if is_lost {
            (self.crawling, self.dragging) = (0, 0);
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
    fn slow_programs_among_quick_ones_are_no_reason() {
        assert_eq!(given_up_after([3000, 3000, 3].into_iter().cycle()), None);
        let spells = [[40; 100], [3; 100]].concat();
        assert_eq!(given_up_after(spells.into_iter().cycle()), None);
    }
}
