//! Makes mutants: a few mutations on top of a parent, at its branch and after it.

mod draft;
mod faults;
mod follow_ups;
mod input;
mod kinds;
mod order;
mod spread;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use draft::{Draft, Spot};
pub use follow_ups::FollowUp;
use follow_ups::{FollowUps, Nearby};
pub use input::{Input, Replacement};
pub use kinds::Used;
use kinds::{Mutation, Picker};
use mutation::Tally;
use rand::RngExt;

use crate::tokens::Word;
use crate::{Message, Messages, Patch, Tokens};

/// How many mutations a mutant gets. A single one spoils the least of what its parent reached.
const STACKS: [usize; 10] = [1, 1, 1, 1, 1, 2, 2, 2, 4, 8];
/// How often a mutation, and a whole mutant, is tried again when it changes nothing.
const TRIES: usize = 8;

#[derive(Clone, Debug)]
pub struct Mutant {
    pub patch: Patch,
    /// For [`Mutator::credit`].
    pub used: Used,
    spot: Option<Spot>,
    /// The sweep that made it.
    sweep: Option<u64>,
}

impl Mutant {
    pub fn is_repaired(&self) -> bool {
        self.used == Used::only(Mutation::Repair)
    }
}

pub struct Mutator {
    tokens: Tokens,
    depth: u64,
    changing_files: bool,
    picker: Picker,
    /// The words that have paid, in order.
    proven: Vec<Word>,
    /// By process and branch.
    follow_ups: BTreeMap<(u32, u64), FollowUps>,
}

impl Mutator {
    /// A mutant changes none but the `depth` messages that start at its branch.
    pub fn new(tokens: Tokens, depth: u64) -> Self {
        Self {
            tokens,
            depth: depth.max(1),
            changing_files: false,
            picker: Picker::new(),
            proven: Vec::new(),
            follow_ups: BTreeMap::new(),
        }
    }

    /// Replaces the depth that it was made with.
    pub fn set_depth(&mut self, depth: u64) {
        self.depth = depth.max(1);
    }

    /// Lets half of the mutants change single reads of a file, and not the file.
    #[must_use]
    pub fn with_changing_files(self, changing_files: bool) -> Self {
        Self {
            changing_files,
            ..self
        }
    }

    /// A patch with the parent's branch, which differs from the parent and from the recording.
    ///
    /// The parent and the donor, which lends bytes and edits, must pass [`Patch::check`].
    pub fn mutate(
        &mut self,
        messages: &Messages,
        parent: &Patch,
        donor: Option<&Patch>,
        rng: &mut impl RngExt,
    ) -> Option<Mutant> {
        let branch = messages.get(parent.branch).filter(|it| it.chosen)?;
        let mutant = (0..TRIES).find_map(|_| {
            let mut draft = self.draft(messages, parent, donor);
            draft.edits_reads = self.changing_files && rng.random();
            let mut used = Used::default();
            let mut left = STACKS[rng.random_range(0..STACKS.len())];
            while left > 0 {
                let mutation = self.step(&mut draft, branch, rng);
                mutation.into_iter().for_each(|it| used.add(it));
                // Combining may leave the branch as recorded, and then one more is due.
                let is_free = mutation == Some(Mutation::Combine) && !draft.changes(branch.number);
                left -= usize::from(!is_free);
            }
            finish(draft, parent, used)
        })?;
        self.picker.count_use(mutant.used);
        Some(mutant)
    }

    /// The mutant for a patch that was worked out from a program's comparisons.
    pub fn adopt(&mut self, patch: Patch) -> Mutant {
        self.worked_out(patch, Mutation::Compare)
    }

    /// Likewise, for another mutant's patch with a checksum or a length put right.
    pub fn adopt_repaired(&mut self, patch: Patch) -> Mutant {
        self.worked_out(patch, Mutation::Repair)
    }

    fn worked_out(&mut self, patch: Patch, mutation: Mutation) -> Mutant {
        let used = Used::only(mutation);
        self.picker.count_use(used);
        Mutant {
            patch,
            used,
            spot: None,
            sweep: None,
        }
    }

    /// Reports that a mutant was worth keeping, so that its kinds of mutation are picked more.
    pub fn credit(&mut self, used: Used) {
        self.picker.count_win(used);
    }

    /// Plans the follow-ups of a mutant that was the first to reach these locations.
    pub fn plan_follow_ups(&mut self, mutant: &Mutant, reached: &[u64]) {
        self.tokens.credit(reached);
        let Some(spot) = (mutant.spot.clone()).filter(|_| FollowUps::can_hold(&mutant.patch))
        else {
            return;
        };
        let patch = Arc::new(mutant.patch.clone());
        let follow_ups = self
            .follow_ups
            .entry((patch.process, patch.branch))
            .or_default();
        if let Some(word) = spot.word {
            let words = self.tokens.siblings(word);
            match mutant.sweep {
                Some(id) => follow_ups.widen_sweep(id, word, words),
                None => follow_ups.begin_sweep(patch.clone(), spot.clone(), word, words),
            }
            if let Err(place) = self.proven.binary_search(&word) {
                self.proven.insert(place, word);
            }
        }
        follow_ups.add_nearby(patch, spot, self.tokens.local(reached), reached.len());
    }

    pub fn has_follow_up(&self, follow_up: FollowUp, process: u32, branch: u64) -> bool {
        (self.follow_ups.get(&(process, branch)))
            .is_some_and(|follow_ups| follow_ups.has(follow_up))
    }

    /// The next mutant of the follow-ups at a branch. A turn may give none.
    pub fn follow(
        &mut self,
        follow_up: FollowUp,
        messages: &Messages,
        branch: u64,
        rng: &mut impl RngExt,
    ) -> Option<Mutant> {
        let key = (messages.process(), branch);
        let mut follow_ups = self.follow_ups.remove(&key)?;
        let mutant = match follow_up {
            FollowUp::Sweep => self.sweep(&mut follow_ups, messages, rng),
            FollowUp::Nearby => {
                follow_ups.with_nearby(rng, |it, rng| self.nearby(it, messages, rng))
            }
        };
        self.follow_ups.insert(key, follow_ups);
        mutant.inspect(|mutant| self.picker.count_use(mutant.used))
    }

    /// By the name of the kind of mutation.
    pub fn tallies(&self) -> impl Iterator<Item = (&'static str, Tally)> {
        self.picker.tallies()
    }

    fn draft<'a>(
        &'a self,
        messages: &'a Messages,
        parent: &Patch,
        donor: Option<&'a Patch>,
    ) -> Draft<'a> {
        Draft {
            patch: if self.changing_files {
                parent.clone()
            } else {
                parent.steadied(messages)
            },
            edits_reads: false,
            messages,
            tokens: &self.tokens,
            donor,
            reach: messages.reach(parent.branch, self.depth),
            proven: &self.proven,
            spot: None,
            stays_near: false,
        }
    }

    fn sweep(
        &self,
        follow_ups: &mut FollowUps,
        messages: &Messages,
        rng: &mut impl RngExt,
    ) -> Option<Mutant> {
        let (sweep, word) = follow_ups.next_sweep()?;
        let mut draft = self.draft(messages, &sweep.patch, None);
        draft.spot = Some(sweep.spot.clone());
        draft.swap_word(messages.get(sweep.spot.message)?, word, rng);
        let mutant = finish(draft, &sweep.patch, Used::only(Mutation::Sweep))?;
        let sweep = Some(sweep.id);
        Some(Mutant { sweep, ..mutant })
    }

    fn nearby(
        &self,
        nearby: &Nearby,
        messages: &Messages,
        rng: &mut impl RngExt,
    ) -> Option<Mutant> {
        let message = messages.get(nearby.spot.message)?;
        let mut draft = self.draft(messages, &nearby.patch, None);
        (draft.spot, draft.stays_near) = (Some(nearby.spot.clone()), true);
        let fits = draft.fits(message);
        let fits = |mutation: Mutation| mutation.changes_bytes() && fits(mutation);
        (0..TRIES).find(|_| {
            if rng.random() {
                draft.put_local(message, &nearby.local, rng)
            } else {
                (self.picker.pick(fits, rng)).is_some_and(|it| draft.apply(it, message, rng))
            }
        })?;
        finish(draft, &nearby.patch, Used::only(Mutation::Nearby))
    }

    /// Applies one mutation that changes something.
    fn step<'a>(
        &self,
        draft: &mut Draft<'a>,
        branch: &'a Message,
        rng: &mut impl RngExt,
    ) -> Option<Mutation> {
        let other = match rng.random_range(0..8) {
            _ if !draft.changes(branch.number) => None,
            0..3 => draft.later(rng),
            3 => draft.changed_message(rng),
            _ => None,
        };
        let message = other.filter(|it| it.chosen).unwrap_or(branch);
        let fits = draft.fits(message);
        (0..TRIES).find_map(|_| {
            let mutation = self.picker.pick(&fits, rng)?;
            draft.apply(mutation, message, rng).then_some(mutation)
        })
    }
}

fn finish(draft: Draft, parent: &Patch, used: Used) -> Option<Mutant> {
    // One that leaves its branch alone belongs to a later message.
    let is_new = draft.changes(draft.patch.branch) && draft.patch != *parent;
    let Draft { patch, spot, .. } = draft;
    (is_new && patch.is_within_limits()).then_some(Mutant {
        patch,
        used,
        spot,
        sweep: None,
    })
}
