//! Where a message's new bytes differ from the recorded ones.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

/// Aligning takes time that grows with the square of this.
const MAX_ALIGNED: usize = 8192;
/// Equal bytes are passed over so many at a time.
const BLOCK: usize = 64;

fn equal_count<T: PartialEq>(
    one: impl Iterator<Item = T>,
    other: impl Iterator<Item = T>,
) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).count()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

impl Hunk {
    pub fn size(&self) -> usize {
        self.old.len().max(self.new.len())
    }

    /// From the first difference to the last.
    pub fn between(old: &[u8], new: &[u8]) -> Self {
        let whole = Self {
            old: 0..old.len(),
            new: 0..new.len(),
        };
        whole.trimmed(old, new)
    }

    /// Without the bytes that are equal at its start and at its end.
    fn trimmed(self, old: &[u8], new: &[u8]) -> Self {
        let (old, new) = (&old[self.old.clone()], &new[self.new.clone()]);
        let blocks = equal_count(old.chunks_exact(BLOCK), new.chunks_exact(BLOCK)) * BLOCK;
        let head = blocks + equal_count(old[blocks..].iter(), new[blocks..].iter());
        let (old, new) = (&old[head..], &new[head..]);
        let blocks = equal_count(old.rchunks_exact(BLOCK), new.rchunks_exact(BLOCK)) * BLOCK;
        let [old, new] = [old, new].map(|bytes| bytes.iter().rev().skip(blocks));
        let tail = blocks + equal_count(old, new);
        Self {
            old: self.old.start + head..self.old.end - tail,
            new: self.new.start + head..self.new.end - tail,
        }
    }

    /// From the start of this one to the end of a later one.
    pub fn through(&self, last: &Self) -> Self {
        Self {
            old: self.old.start..last.old.end,
            new: self.new.start..last.new.end,
        }
    }
}

/// In order, and as small as they can be.
pub(crate) fn hunks(old: &[u8], new: &[u8]) -> Vec<Hunk> {
    let whole = Hunk::between(old, new);
    let start = whole.old.start;
    let (old, new) = (&old[whole.old], &new[whole.new]);

    let mut ways = vec![in_place(old, new, true), in_place(old, new, false)];
    if old.len() + new.len() <= MAX_ALIGNED {
        let operations = capture_diff_slices(Algorithm::Myers, old, new).into_iter();
        ways.push(aligned(operations.map(|it| it.as_tag_tuple())));
    }
    let cost = |way: &Vec<Hunk>| -> usize { way.iter().map(|it| 1 + it.size()).sum() };
    let ways = ways.into_iter().map(|way| joined(way, |_, _| 0));
    let moved = |range: Range<usize>| range.start + start..range.end + start;
    let best = ways.min_by_key(cost).unwrap_or_default().into_iter();
    best.map(|Hunk { old, new }| Hunk {
        old: moved(old),
        new: moved(new),
    })
    .collect()
}

/// Without the splits at bytes that match by chance, as some of a changed word's letters do.
pub(crate) fn readable_hunks(old: &[u8], new: &[u8]) -> Vec<Hunk> {
    let all = joined(hunks(old, new), |a, b| a.size().min(b.size()).clamp(3, 16));
    all.into_iter().map(|it| it.trimmed(old, new)).collect()
}

/// Compares byte by byte, with the whole difference in length at the end or at the start.
fn in_place(old: &[u8], new: &[u8], at_end: bool) -> Vec<Hunk> {
    let common = old.len().min(new.len());
    let (skip_old, skip_new) = if at_end {
        (0, 0)
    } else {
        (old.len() - common, new.len() - common)
    };
    let head = Hunk {
        old: 0..skip_old,
        new: 0..skip_new,
    };
    let tail = Hunk {
        old: skip_old + common..old.len(),
        new: skip_new + common..new.len(),
    };
    let places = (0..common).map(|at| (skip_old + at, skip_new + at));
    let changed = places.filter(|&(a, b)| old[a] != new[b]);
    let bytes = changed.map(|(a, b)| Hunk {
        old: a..a + 1,
        new: b..b + 1,
    });
    joined([head].into_iter().chain(bytes).chain([tail]), |_, _| 0)
}

/// Only lengths are taken from the operations, whose empty ranges may lie anywhere.
fn aligned(operations: impl Iterator<Item = (DiffTag, Range<usize>, Range<usize>)>) -> Vec<Hunk> {
    let mut ends = (0, 0);
    let changes = operations.filter_map(|(tag, old, new)| {
        let starts = ends;
        ends = (starts.0 + old.len(), starts.1 + new.len());
        (tag != DiffTag::Equal).then_some(Hunk {
            old: starts.0..ends.0,
            new: starts.1..ends.1,
        })
    });
    changes.collect()
}

/// Joins neighbours with at most `gap` equal bytes between them.
fn joined(hunks: impl IntoIterator<Item = Hunk>, gap: fn(&Hunk, &Hunk) -> usize) -> Vec<Hunk> {
    let mut all: Vec<Hunk> = Vec::new();
    for hunk in hunks {
        match all.last_mut() {
            _ if hunk.old.is_empty() && hunk.new.is_empty() => {}
            Some(last) if hunk.old.start - last.old.end <= gap(last, &hunk) => {
                *last = last.through(&hunk)
            }
            _ => all.push(hunk),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_removal_shows_as_one_even_if_its_letters_recur() {
        let old =
            b"size=150\naddn-hosts=hosts\naddress=/shop/\nmx-host=test\ncname=www,mail.test\n";
        let new = b"size=999\naddn-hosts=hil.test\n";
        let found = readable_hunks(old, new);
        let added: Vec<_> = found.iter().map(|it| &new[it.new.clone()]).collect();
        assert_eq!(added, [&b"999"[..], b""]);
    }
}
