//! The kinds of bug that a kernel reports only if it was built to.

use crate::config::Config;
use crate::profile::Profile;

/// An option that makes a kernel report a kind of bug.
struct Detector {
    option: &'static str,
    /// `None` where it only adds to another detector, so that its absence is not worth a word.
    kind: Option<&'static str>,
    /// How the titles start that a kernel cannot give without it.
    titles: &'static [&'static str],
}

const fn of_kind(
    option: &'static str,
    kind: &'static str,
    titles: &'static [&'static str],
) -> Detector {
    Detector {
        option,
        kind: Some(kind),
        titles,
    }
}

const fn lesser(option: &'static str, titles: &'static [&'static str]) -> Detector {
    Detector {
        option,
        kind: None,
        titles,
    }
}

const DETECTORS: &[Detector] = &[
    of_kind(
        "CONFIG_KASAN",
        "use-after-free and out-of-bounds access",
        &["KASAN:"],
    ),
    of_kind("CONFIG_UBSAN", "undefined behaviour", &["UBSAN:"]),
    of_kind(
        "CONFIG_PROVE_LOCKING",
        "locking bugs",
        &[
            "BUG: Invalid wait context",
            "possible deadlock",
            "inconsistent lock state",
        ],
    ),
    of_kind(
        "CONFIG_DEBUG_ATOMIC_SLEEP",
        "sleeping in atomic context",
        &["BUG: sleeping function"],
    ),
    of_kind("CONFIG_DEBUG_LIST", "list corruption", &[]),
    of_kind("CONFIG_DEBUG_KMEMLEAK", "memory leaks", &["memory leak"]),
    of_kind("CONFIG_KCSAN", "data races", &["KCSAN:"]),
    of_kind("CONFIG_KMSAN", "uninitialised memory", &["KMSAN:"]),
    of_kind("CONFIG_BUG", "warnings", &["WARNING in"]),
    of_kind("CONFIG_DETECT_HUNG_TASK", "hung tasks", &[]),
    of_kind("CONFIG_SOFTLOCKUP_DETECTOR", "soft lockups", &[]),
    lesser("CONFIG_UBSAN_SHIFT", &["UBSAN: shift-out-of-bounds"]),
    lesser("CONFIG_UBSAN_BOUNDS", &["UBSAN: array-index-out-of-bounds"]),
    lesser("CONFIG_KFENCE", &["BUG: KFENCE:"]),
    lesser(
        "CONFIG_LOCKDEP",
        &[
            "WARNING: bad unlock balance",
            "WARNING: held lock freed",
            "WARNING: Nested lock was not taken",
            "WARNING: still has locks held",
            "WARNING: lock held when returning",
            "INFO: trying to register non-static key",
        ],
    ),
    lesser("CONFIG_LOCK_STAT", &["WARNING: bad contention"]),
    lesser("CONFIG_PROVE_RCU", &["WARNING: suspicious RCU usage"]),
    lesser("CONFIG_PAGE_POISONING", &["BUG: free page was written to"]),
    lesser("CONFIG_RUST", &["Rust panic"]),
];

/// The option without which a kernel cannot make a report of this title.
pub fn detector(title: &str) -> Option<&'static str> {
    let starts = (DETECTORS.iter()).flat_map(|it| it.titles.iter().map(|start| (start, it.option)));
    let matches = starts.filter(|(start, _)| title.starts_with(*start));
    Some(matches.max_by_key(|(start, _)| start.len())?.1)
}

/// A kind of bug that a kernel cannot show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unseen {
    pub kind: &'static str,
    /// The option that would show it, with its prefix.
    pub option: &'static str,
}

impl Unseen {
    /// A profile whose kernels show it.
    pub fn profile(self) -> Option<Profile> {
        let profiles = ["kasan", "kcsan"].into_iter().flat_map(str::parse);
        { profiles }.find(|it: &Profile| it.options().is_built_in(self.option))
    }
}

pub(crate) fn unseen(config: &Config) -> Vec<Unseen> {
    let lacking = DETECTORS.iter().filter(|it| !config.is_built_in(it.option));
    let unseen = |it: &Detector| {
        Some(Unseen {
            kind: it.kind?,
            option: it.option,
        })
    };
    lacking.filter_map(unseen).collect()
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
            ("UBSAN: invalid-load in f", Some("CONFIG_UBSAN")),
            ("KCSAN: data-race in f / g", Some("CONFIG_KCSAN")),
            ("BUG: KFENCE: invalid free in f", Some("CONFIG_KFENCE")),
            ("WARNING: bad unlock balance in f", Some("CONFIG_LOCKDEP")),
            ("general protection fault in f", None),
        ] {
            assert_eq!(detector(title), option, "{title}");
        }
    }

    #[test]
    fn a_kernel_with_only_kasan_misses_leaks_and_races() {
        let config = Config::parse("CONFIG_KASAN=y\nCONFIG_KCSAN=n").unwrap();
        let kinds = Vec::from_iter(unseen(&config).iter().map(|it| it.kind));
        assert!(kinds.contains(&"memory leaks") && kinds.contains(&"data races"));
        assert!(kinds.iter().all(|it| !it.contains("use-after-free")));
    }
}
