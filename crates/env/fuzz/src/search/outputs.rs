//! Output feedback: for one message, a bounded set of patches whose outputs lie far apart.

use std::hash::BuildHasher;
use std::sync::Arc;

use patch::Patch;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use tlsh::generate::GeneratorOptions;
use tlsh::prelude::*;

use crate::target::Run;

/// TLSH mostly puts texts that differ in a word or two within this distance.
const FIRST_THRESHOLD: u32 = 30;
/// The distance that a different ending adds, and that lies between a short output and a long one.
const FAR: u32 = 200;
/// Of a longer output only the start and the end are hashed, since TLSH takes 5 ns for each byte.
const HASHED_BYTES: usize = 1024;
/// A larger patch is slow to mutate and to save, which its output alone does not make up for.
const MAX_PATCH_BYTES: usize = 64 << 10;

/// The hash of what a mutant sent, and of how it ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    ending: u64,
    body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Body {
    /// For output that is too short or too uniform for TLSH.
    Exact {
        hash: u64,
        length: u32,
    },
    Tlsh(#[serde(with = "as_text")] Tlsh),
}

impl Digest {
    pub fn of(run: &Run) -> Self {
        let output = &run.output;
        let (start, rest) = output.split_at(output.len().min(HASHED_BYTES / 2));
        let end = &rest[rest.len().saturating_sub(HASHED_BYTES / 2)..];
        let fuzzy = (output.len() >= TlshGenerator::MIN as usize).then(|| {
            let mut generator = TlshGenerator::new();
            generator.update(start);
            generator.update(end);
            let options = GeneratorOptions::new().allow_statistically_weak_buckets_quarter(true);
            generator.finalize_with_options(options).ok()
        });
        let exact = || Body::Exact {
            hash: FxBuildHasher.hash_one((start, end)),
            length: (start.len() + end.len()) as u32,
        };
        Self {
            ending: FxBuildHasher.hash_one(&run.end),
            body: fuzzy.flatten().map_or_else(exact, Body::Tlsh),
        }
    }

    fn distance(&self, other: &Self) -> u32 {
        let bodies = match (&self.body, &other.body) {
            (a, b) if a == b => 0,
            (Body::Tlsh(a), Body::Tlsh(b)) => a.compare(b),
            // Each is new at first. Once the set is full, only their lengths tell them apart.
            (Body::Exact { length: a, .. }, Body::Exact { length: b, .. }) => {
                FIRST_THRESHOLD + a.abs_diff(*b).saturating_mul(4).min(FAR)
            }
            _ => FAR,
        };
        bodies + if self.ending == other.ending { 0 } else { FAR }
    }
}

/// The outputs that a worker has lately hashed. Most mutants repeat one of them.
pub struct Recent(Box<[u64; 4096]>);

impl Recent {
    pub fn new() -> Self {
        Self(Box::new([0; _]))
    }

    pub fn is_repeat(&mut self, site: usize, run: &Run) -> bool {
        let hash = FxBuildHasher.hash_one((site, &run.end, &run.output));
        let slot = &mut self.0[hash as usize % self.0.len()];
        std::mem::replace(slot, hash) == hash
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Member {
    digest: Digest,
    #[serde(with = "as_text::shared")]
    patch: Arc<Patch>,
}

/// A newcomer must be at least the threshold away from every member.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outputs {
    threshold: u32,
    members: Vec<Member>,
}

impl Default for Outputs {
    fn default() -> Self {
        Self {
            threshold: FIRST_THRESHOLD,
            members: Vec::new(),
        }
    }
}

/// Eight members at first, and four more each time that the number of passes doubles.
pub fn capacity(passes: u64) -> usize {
    8 + 4 * passes.saturating_add(1).ilog2().min(14) as usize
}

impl Outputs {
    pub fn patches(&self) -> impl ExactSizeIterator<Item = &Arc<Patch>> {
        self.members.iter().map(|member| &member.patch)
    }

    pub fn retain(&mut self, usable: impl Fn(&Patch) -> bool) {
        self.members.retain(|member| usable(&member.patch));
    }

    fn is_far(&self, digest: &Digest) -> bool {
        let mut members = self.members.iter();
        members.all(|member| member.digest.distance(digest) >= self.threshold)
    }

    /// Returns whether the set changed. The patch may be the one that then had to go.
    pub fn offer(&mut self, digest: Digest, patch: &Patch, capacity: usize) -> bool {
        if !self.is_far(&digest) || patch.size() > MAX_PATCH_BYTES {
            return false;
        }
        let patch = Arc::new(patch.clone());
        self.members.push(Member { digest, patch });
        if self.members.len() > capacity {
            self.thin_out();
        }
        true
    }

    /// Drops the larger patch of the nearest pair, and raises the threshold past their distance.
    fn thin_out(&mut self) {
        let members = &self.members;
        let pairs = (0..members.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let distances = pairs.map(|(a, b)| (members[a].digest.distance(&members[b].digest), a, b));
        if let Some((distance, a, b)) = distances.min() {
            self.threshold = self.threshold.max(distance + 1);
            let larger = std::cmp::max_by_key(b, a, |&it| members[it].patch.size());
            self.members.remove(larger);
        }
    }
}

/// Stores a value as the text that it prints and parses.
mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(value: &impl Display, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(value)
    }

    pub fn deserialize<'de, T, D>(stored: D) -> Result<T, D::Error>
    where
        T: FromStr<Err: Display>,
        D: Deserializer<'de>,
    {
        let text = String::deserialize(stored)?;
        text.parse().map_err(de::Error::custom)
    }

    pub mod shared {
        use super::super::{Arc, Patch};
        pub use super::serialize;

        pub fn deserialize<'de, D: super::Deserializer<'de>>(
            stored: D,
        ) -> Result<Arc<Patch>, D::Error> {
            super::deserialize(stored).map(Arc::new)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::target::End;

    fn digest(status: u8, output: impl Into<Vec<u8>>) -> Digest {
        Digest::of(&Run {
            reported: Vec::new(),
            end: End::Exit(status),
            fault: None,
            output: output.into(),
            signal: Vec::new(),
            compared: Vec::new(),
            calls: 1,
            differs: true,
        })
    }

    fn listing(line: u32) -> String {
        let rows = (0..30).map(|row| format!("row {row} holds {} items\n", row * row));
        format!("error in line {line}\n{}", rows.collect::<String>())
    }

    #[test]
    fn like_outputs_share_a_place_and_an_unlike_one_or_another_status_gets_its_own() {
        let (mut set, patch) = (Outputs::default(), Patch::new(1, 1));
        let mut offer = |digest| set.offer(digest, &patch, 64);
        let kept = (10..60).filter(|&line| offer(digest(0, listing(line))));
        assert!((1..=5).contains(&kept.count()));
        assert!(offer(digest(1, listing(10))));
        assert!(offer(digest(0, listing(10).to_uppercase())));
        assert!(offer(digest(0, "yes")) && offer(digest(0, "not")));
        assert!(!offer(digest(0, "yes")));
    }

    #[test]
    fn the_set_grows_slowly_with_the_passes() {
        assert_eq!([0, 1, 100, u64::MAX].map(capacity), [8, 12, 32, 64]);
    }

    #[test]
    fn a_set_of_format_1_is_read_and_written_the_same() {
        let stored = include_str!("tests/outputs-1.json").trim_end();
        let set: Outputs = serde_json::from_str(stored).unwrap();
        assert_eq!((set.threshold, set.patches().len()), (41, 2));
        assert_eq!(serde_json::to_string(&set).unwrap(), stored);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32,
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn members_stay_few_and_far_apart_as_the_threshold_rises(
            outputs in prop::collection::vec((0..2u8, "[a-z ]{0,200}"), 40..80),
        ) {
            let mut set = Outputs::default();
            for (status, output) in outputs {
                let before = set.threshold;
                set.offer(digest(status, output), &Patch::new(1, 1), 4);
                prop_assert!((1..=4).contains(&set.members.len()) && set.threshold >= before);
                for (index, a) in set.members.iter().enumerate() {
                    for b in &set.members[..index] {
                        prop_assert!(a.digest.distance(&b.digest) >= FIRST_THRESHOLD);
                    }
                }
            }
            prop_assert!(set.threshold > FIRST_THRESHOLD && set.members.len() == 4);
        }
    }
}
