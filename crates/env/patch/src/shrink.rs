//! Takes from a patch whatever its finding does not need.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::diff::{Hunk, hunks};
use crate::model::MAX_DATA;
use crate::splices::trimmed;
use crate::{Messages, Patch, Splice, Step};

/// Ends the work on a patch that no order of cuts settles soon.
const MAX_CANDIDATES: usize = 5000;
/// Of more pieces than this, only the first and the last are tried.
const MAX_PIECES: usize = 32;

/// One way to come closer to the recording. Edits and steps are named by their index.
enum Cut {
    /// Gives each file one content, which makes the stronger finding.
    Steady,
    /// As [`Patch::remove`] counts them.
    Changes(Range<usize>),
    Splices(usize, Range<usize>),
    /// Gives a rewrite's splice the recorded bytes of `old` in place of its `new`.
    SplicedBytes(usize, usize, Hunk),
    Steps(usize, Range<usize>),
    /// Gives a step the recorded bytes of `old` in place of its `new`.
    Bytes(usize, usize, Hunk),
    /// Stays with the recording up to the first edit.
    Branch,
}

/// Offers ever smaller patches, and is told of each whether the finding recurred.
pub struct Shrinker<'a> {
    messages: &'a Messages,
    best: Patch,
    candidate: Option<Patch>,
    /// What is left to try on `best`, from the back.
    cuts: Vec<Cut>,
    tried: FxHashSet<u64>,
}

impl<'a> Shrinker<'a> {
    /// The patch is taken to give the finding.
    pub fn new(patch: Patch, messages: &'a Messages) -> Self {
        Self {
            messages,
            candidate: None,
            cuts: cuts(&patch, messages),
            tried: FxHashSet::from_iter([FxBuildHasher.hash_one(&patch)]),
            best: patch,
        }
    }

    /// The patch to run next. It stays the same until [`Self::report`].
    pub fn candidate(&mut self) -> Option<&Patch> {
        while self.candidate.is_none() && self.tried.len() <= MAX_CANDIDATES {
            let cut = self.cuts.pop()?;
            self.candidate = self.apply(cut).filter(|patch| {
                patch.check(self.messages).is_ok()
                    && self.tried.insert(FxBuildHasher.hash_one(patch))
            });
        }
        self.candidate.as_ref()
    }

    pub fn report(&mut self, recurred: bool) {
        if let Some(patch) = self.candidate.take().filter(|_| recurred) {
            self.cuts = cuts(&patch, self.messages);
            self.best = patch;
        }
    }

    /// The smallest patch so far that gave the finding.
    pub fn best(&self) -> &Patch {
        &self.best
    }

    fn apply(&self, cut: Cut) -> Option<Patch> {
        let mut patch = self.best.clone();
        let message = |edit: usize| self.messages.get(self.best.edits[edit].message);
        match cut {
            Cut::Steady => patch = patch.with_steady_files(self.messages),
            Cut::Changes(range) => patch.remove(range),
            Cut::Splices(rewrite, range) => {
                let rewrite = &self.best.rewrites[rewrite];
                let mut splices = rewrite.splices.clone();
                splices.drain(range);
                patch.set_splices(rewrite.content, splices);
            }
            Cut::SplicedBytes(rewrite, index, Hunk { old, new }) => {
                let rewrite = &self.best.rewrites[rewrite];
                let content = self.messages.content(rewrite.content)?;
                let mut splices = rewrite.splices.clone();
                let Splice {
                    at,
                    removed,
                    mut bytes,
                } = splices.remove(index);
                bytes.splice(
                    new,
                    content.read(at + old.start as u64..at + old.end as u64),
                );
                splices.splice(index..index, trimmed(content, at..at + removed, &bytes));
                patch.set_splices(rewrite.content, splices);
            }
            Cut::Steps(edit, range) => {
                let message = message(edit)?;
                let delivers = |steps: &[Step]| steps.iter().any(|it| it.bytes(message).is_some());
                patch.edit(message, |steps| {
                    steps.drain(range);
                    // To drop the message would be a new change, and no smaller one.
                    if !delivers(steps) {
                        steps.push(Step::Recorded);
                    }
                });
            }
            Cut::Bytes(edit, step, Hunk { old, new }) => {
                let message = message(edit)?;
                patch.edit(message, |steps| {
                    if let Step::Data(bytes) = &mut steps[step] {
                        bytes.splice(new, message.bytes[old].iter().copied());
                    }
                });
            }
            Cut::Branch => {
                let edited = patch.edits.iter().map(|it| it.message);
                let first = edited
                    .chain(patch.rewrites.iter().map(|it| it.content))
                    .min()?;
                patch.branch = patch.branch.max(first);
            }
        }
        Some(patch)
    }
}

/// The whole of `0..length`, then its halves, its quarters and so on.
fn pieces(length: usize) -> impl Iterator<Item = Range<usize>> {
    let sizes = std::iter::successors(Some(length), |&size| (size > 1).then(|| size.div_ceil(2)));
    sizes.filter(|size| *size > 0).flat_map(move |size| {
        let step = if length / size > MAX_PIECES {
            length - size
        } else {
            size
        };
        let starts = (0..length).step_by(step);
        starts.map(move |start| start..length.min(start + size))
    })
}

/// The largest come last, so that they are tried first.
fn cuts(patch: &Patch, messages: &Messages) -> Vec<Cut> {
    let mut cuts = vec![Cut::Steady];
    cuts.extend(pieces(patch.len()).map(Cut::Changes));
    let mut bytes = Vec::new();
    for (index, rewrite) in patch.rewrites.iter().enumerate() {
        cuts.extend(pieces(rewrite.splices.len()).map(|range| Cut::Splices(index, range)));
        for (place, splice) in rewrite.splices.iter().enumerate() {
            // What is put back must fit in a splice.
            if let Some(content) = messages.content(rewrite.content)
                && splice.removed <= MAX_DATA as u64
            {
                let found = reversions(&content.read(splice.at..splice.end()), &splice.bytes);
                let cut = |hunk: Hunk| (hunk.size(), Cut::SplicedBytes(index, place, hunk));
                bytes.extend(found.into_iter().map(cut));
            }
        }
    }
    for (index, edit) in patch.edits.iter().enumerate() {
        cuts.extend(pieces(edit.steps.len()).map(|range| Cut::Steps(index, range)));
        for (place, step) in edit.steps.iter().enumerate() {
            if let (Step::Data(data), Some(message)) = (step, messages.get(edit.message)) {
                let found = reversions(&message.bytes, data).into_iter();
                bytes.extend(found.map(|hunk| (hunk.size(), Cut::Bytes(index, place, hunk))));
            }
        }
    }
    bytes.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
    cuts.extend(bytes.into_iter().map(|(_, cut)| cut));
    cuts.push(Cut::Branch);
    cuts.reverse();
    cuts
}

fn reversions(recorded: &[u8], data: &[u8]) -> Vec<Hunk> {
    let all = hunks(recorded, data);
    let groups = pieces(all.len()).map(|group| all[group.start].through(&all[group.end - 1]));
    let mut found: Vec<_> = groups.collect();
    let shifted = |piece: &Range<usize>, by: usize| piece.start + by..piece.end + by;
    for Hunk { old, new } in all.iter().take(MAX_PIECES) {
        let common = old.len().min(new.len());
        found.extend(pieces(common).map(|piece| Hunk {
            old: shifted(&piece, old.start),
            new: shifted(&piece, new.start),
        }));
        // Takes out some of what was added, or puts back some of what was removed.
        let (added, removed) = (new.len() - common, old.len() - common);
        let surplus = pieces(new.len()).filter(|piece| piece.len() <= added);
        found.extend(surplus.map(|piece| Hunk {
            old: old.start..old.start,
            new: shifted(&piece, new.start),
        }));
        found.extend(pieces(removed).map(|piece| Hunk {
            old: shifted(&piece, old.start + common),
            new: new.end..new.end,
        }));
    }
    found
}
