//! Telling a run that lost a guest now and then from one in which none would stay up.

use std::time::Duration;

use vm::Cause;

/// A guest that ran programs for this long has done real work, however it ended.
const FULL_LIFE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Lives {
    lost: u32,
    longest_lost: Duration,
    /// Of the guests that were still up when they were no longer needed.
    longest_kept: Option<Duration>,
    has_report: bool,
}

impl Lives {
    /// `cause` is `None` for a guest that did not stop by itself.
    pub fn end(&mut self, length: Duration, cause: Option<&Cause>) {
        match cause {
            Some(Cause::Lost(_)) => {
                self.lost += 1;
                self.longest_lost = self.longest_lost.max(length);
            }
            Some(Cause::Report(_)) => self.has_report = true,
            None => self.longest_kept = self.longest_kept.max(Some(length)),
        }
    }

    /// A run can end just before its last guest would have been lost too. So after several losses,
    /// that guest counts only if it has clearly outlived them.
    pub fn are_all_lost(&self) -> bool {
        let has_survivor =
            (self.longest_kept).is_some_and(|kept| self.lost == 1 || kept > 2 * self.longest_lost);
        self.lost > 0 && self.longest_lost < FULL_LIFE && !self.has_report && !has_survivor
    }
}

#[cfg(test)]
mod tests {
    use vm::loss;

    use super::*;

    #[test]
    fn a_run_lost_every_guest_if_none_stayed_up() {
        for (lost, kept, are_all_lost) in [
            (&[][..], None, false),
            (&[4], None, true),
            (&[4, 4, 4], Some(5), true),
            (&[4, 4, 4], Some(9), false),
            (&[4], Some(1), false),
            (&[4, 50], None, false),
        ] {
            let mut lives = Lives::default();
            for &seconds in lost {
                lives.end(
                    Duration::from_secs(seconds),
                    Some(&Cause::Lost(loss::RESET)),
                );
            }
            kept.inspect(|&seconds| lives.end(Duration::from_secs(seconds), None));
            assert_eq!(lives.are_all_lost(), are_all_lost, "{lost:?} {kept:?}");
        }
    }
}
