//! Noticing that the search has stopped finding new code.

use std::collections::VecDeque;

/// The windows that are judged together.
const SPAN: usize = 15;
/// New locations in a span. The gap between the two keeps a rate near either from flapping.
const ENTER_BELOW: u64 = 30;
const LEAVE_FROM: u64 = 90;

#[derive(Default)]
pub struct Plateau {
    recent: VecDeque<u64>,
    active: bool,
    entered: u64,
}

impl Plateau {
    pub fn end_window(&mut self, new_locations: u64) {
        self.recent.truncate(SPAN - 1);
        self.recent.push_front(new_locations);
        let found: u64 = self.recent.iter().sum();
        if self.active {
            self.active = found < LEAVE_FROM;
        } else if self.recent.len() == SPAN && found < ENTER_BELOW {
            self.active = true;
            self.entered += 1;
        }
    }

    pub fn is_active(&self) -> bool {
        self.active
    }

    /// How many plateaus have begun.
    pub fn entered(&self) -> u64 {
        self.entered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_middling_rate_neither_begins_nor_ends_a_plateau() {
        let mut plateau = Plateau::default();
        let mut after = |windows: usize, each: u64| {
            (0..windows).for_each(|_| plateau.end_window(each));
            (plateau.is_active(), plateau.entered())
        };
        assert_eq!(after(SPAN - 1, 0), (false, 0), "too early to tell");
        assert_eq!(after(1, 100), (false, 0));
        assert_eq!(after(40, 4), (false, 0));
        assert_eq!(after(SPAN, 1), (true, 1));
        assert_eq!(after(40, 4), (true, 1));
        assert_eq!(after(1, 100), (false, 1));
        assert_eq!(after(SPAN, 0), (true, 2));
    }
}
