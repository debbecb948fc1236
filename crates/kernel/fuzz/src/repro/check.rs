//! What it takes for quiet runs of a reproducer to mean that its bug is gone.

use store::Reproduced;

/// The chance of calling a kernel clean that still has the bug.
const DOUBT: f64 = 0.01;
const MOST_GUESTS: u32 = 100;

/// The chance that a bug which is still there shows in none of `guests` more fresh guests. It
/// follows Laplace's rule of succession, so that 10 of 10 is not taken for certainty.
pub fn chance_of_missing(Reproduced { hits, tries }: Reproduced, guests: u32) -> f64 {
    let (misses, tries) = (tries.saturating_sub(hits) as f64, tries as f64);
    let each = (0..guests).map(f64::from);
    each.map(|more| (misses + more + 1.0) / (tries + more + 2.0))
        .product()
}

pub fn guests_needed(reproduced: Reproduced) -> u32 {
    let enough = |guests: &u32| chance_of_missing(reproduced, *guests) <= DOUBT;
    (1..MOST_GUESTS).find(enough).unwrap_or(MOST_GUESTS)
}

/// The option without which a kernel cannot make a report of this title.
pub fn detector(title: &str) -> Option<&'static str> {
    const DETECTORS: &[(&str, &str)] = &[
        ("KASAN:", "CONFIG_KASAN"),
        ("UBSAN: shift-out-of-bounds", "CONFIG_UBSAN_SHIFT"),
        ("UBSAN: array-index-out-of-bounds", "CONFIG_UBSAN_BOUNDS"),
        ("UBSAN:", "CONFIG_UBSAN"),
        ("KMSAN:", "CONFIG_KMSAN"),
        ("KCSAN:", "CONFIG_KCSAN"),
        ("BUG: KFENCE:", "CONFIG_KFENCE"),
        ("WARNING: bad unlock balance", "CONFIG_LOCKDEP"),
        ("WARNING: bad contention", "CONFIG_LOCK_STAT"),
        ("WARNING: held lock freed", "CONFIG_LOCKDEP"),
        ("WARNING: Nested lock was not taken", "CONFIG_LOCKDEP"),
        ("WARNING: still has locks held", "CONFIG_LOCKDEP"),
        ("WARNING: lock held when returning", "CONFIG_LOCKDEP"),
        ("INFO: trying to register non-static key", "CONFIG_LOCKDEP"),
        ("BUG: Invalid wait context", "CONFIG_PROVE_LOCKING"),
        ("possible deadlock", "CONFIG_PROVE_LOCKING"),
        ("inconsistent lock state", "CONFIG_PROVE_LOCKING"),
        ("WARNING: suspicious RCU usage", "CONFIG_PROVE_RCU"),
        ("BUG: sleeping function", "CONFIG_DEBUG_ATOMIC_SLEEP"),
        ("BUG: free page was written to", "CONFIG_PAGE_POISONING"),
        ("Rust panic", "CONFIG_RUST"),
        ("WARNING in", "CONFIG_BUG"),
    ];
    Some(DETECTORS.iter().find(|it| title.starts_with(it.0))?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_sanitiser_and_lockdep_have_their_options() {
        for (title, option) in [
            ("KMSAN: uninit-value in f", Some("CONFIG_KMSAN")),
            (
                "UBSAN: shift-out-of-bounds in f",
                Some("CONFIG_UBSAN_SHIFT"),
            ),
            ("KCSAN: data-race in f / g", Some("CONFIG_KCSAN")),
            ("BUG: KFENCE: invalid free in f", Some("CONFIG_KFENCE")),
            ("WARNING: bad unlock balance in f", Some("CONFIG_LOCKDEP")),
            ("general protection fault in f", None),
        ] {
            assert_eq!(detector(title), option, "{title}");
        }
    }

    #[test]
    fn a_less_reliable_reproducer_needs_more_guests() {
        let needed = |hits, tries| guests_needed(Reproduced { hits, tries });
        // 1/12 * 2/13 is above 1%, and another 3/14 brings it below.
        assert_eq!(needed(10, 10), 3);
        // 2 / (14 * 15) is the first below 1%.
        assert_eq!(needed(1, 1), 13);
        assert!((1..10).all(|hits| needed(hits, 10) >= needed(hits + 1, 10)));
        assert_eq!((needed(1, 10), needed(0, 10)), (95, MOST_GUESTS));
        assert_eq!(needed(u64::MAX, u64::MAX), 1);
    }
}
