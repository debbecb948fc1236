//! Makes mutants: a few mutations on top of a parent, at its branch and after it.

mod buffer;
mod bytes;
mod draft;
mod faults;
mod leads;
mod numbers;
mod order;
mod weights;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use draft::{Draft, Spot};
pub use leads::Pursuit;
use leads::{Leads, Nearby};
use rand::Rng;
use weights::{Mutation, Weights};
pub use weights::{Tally, Used};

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

pub struct Mutator {
    tokens: Tokens,
    depth: u64,
    changing_files: bool,
    weights: Weights,
    /// The words that have paid, in order.
    proven: Vec<Word>,
    /// By process and branch.
    leads: BTreeMap<(u32, u64), Leads>,
}

impl Mutator {
    /// A mutant changes none but the `depth` messages that start at its branch.
    pub fn new(tokens: Tokens, depth: u64) -> Self {
        Self {
            tokens,
            depth: depth.max(1),
            changing_files: false,
            weights: Weights::new(),
            proven: Vec::new(),
            leads: BTreeMap::new(),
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
        rng: &mut impl Rng,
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
        self.weights.count_use(mutant.used);
        Some(mutant)
    }

    /// Reports that a mutant was worth keeping, so that its kinds of mutation are picked more.
    pub fn credit(&mut self, used: Used) {
        self.weights.count_win(used);
    }

    /// Takes up the leads of a mutant that was the first to reach these locations.
    pub fn pursue(&mut self, mutant: &Mutant, reached: &[u64]) {
        self.tokens.credit(reached);
        let Some(spot) = (mutant.spot.clone()).filter(|_| Leads::can_hold(&mutant.patch)) else {
            return;
        };
        let patch = Arc::new(mutant.patch.clone());
        let leads = self.leads.entry((patch.process, patch.branch)).or_default();
        if let Some(word) = spot.word {
            let words = self.tokens.siblings(word);
            match mutant.sweep {
                Some(id) => leads.widen_sweep(id, word, words),
                None => leads.begin_sweep(patch.clone(), spot.clone(), word, words),
            }
            if let Err(place) = self.proven.binary_search(&word) {
                self.proven.insert(place, word);
            }
        }
        leads.add_nearby(patch, spot, self.tokens.local(reached), reached.len());
    }

    pub fn has_lead(&self, pursuit: Pursuit, process: u32, branch: u64) -> bool {
        (self.leads.get(&(process, branch))).is_some_and(|leads| leads.has(pursuit))
    }

    /// The next mutant that the leads at a branch suggest. A turn may give none.
    pub fn follow(
        &mut self,
        pursuit: Pursuit,
        messages: &Messages,
        branch: u64,
        rng: &mut impl Rng,
    ) -> Option<Mutant> {
        let key = (messages.process(), branch);
        let mut leads = self.leads.remove(&key)?;
        let mutant = match pursuit {
            Pursuit::Sweep => self.sweep(&mut leads, messages, rng),
            Pursuit::Nearby => leads.with_nearby(rng, |it, rng| self.nearby(it, messages, rng)),
        };
        self.leads.insert(key, leads);
        mutant.inspect(|mutant| self.weights.count_use(mutant.used))
    }

    pub fn tallies(&self) -> impl Iterator<Item = Tally> {
        self.weights.tallies.into_iter()
    }

    fn draft<'a>(
        &'a self,
        messages: &'a Messages,
        parent: &Patch,
        donor: Option<&'a Patch>,
    ) -> Draft<'a> {
        Draft {
            patch: match self.changing_files {
                true => parent.clone(),
                false => parent.steadied(messages),
            },
            edits_reads: false,
            messages,
            tokens: &self.tokens,
            donor,
            reach: parent.branch..parent.branch.saturating_add(self.depth),
            proven: &self.proven,
            spot: None,
            stays_near: false,
        }
    }

    fn sweep(&self, leads: &mut Leads, messages: &Messages, rng: &mut impl Rng) -> Option<Mutant> {
        let (sweep, word) = leads.next_sweep()?;
        let mut draft = self.draft(messages, &sweep.patch, None);
        draft.spot = Some(sweep.spot.clone());
        draft.swap_word(messages.get(sweep.spot.message)?, word, rng);
        let mutant = finish(draft, &sweep.patch, Used::only(Mutation::Sweep))?;
        let sweep = Some(sweep.id);
        Some(Mutant { sweep, ..mutant })
    }

    fn nearby(&self, lead: &Nearby, messages: &Messages, rng: &mut impl Rng) -> Option<Mutant> {
        let message = messages.get(lead.spot.message)?;
        let mut draft = self.draft(messages, &lead.patch, None);
        (draft.spot, draft.stays_near) = (Some(lead.spot.clone()), true);
        let fits = draft.fits(message);
        let fits = |mutation: Mutation| mutation.changes_bytes() && fits(mutation);
        (0..TRIES).find(|_| match rng.random() {
            true => draft.put_local(message, &lead.local, rng),
            false => (self.weights.pick(fits, rng)).is_some_and(|it| draft.apply(it, message, rng)),
        })?;
        finish(draft, &lead.patch, Used::only(Mutation::Nearby))
    }

    /// Applies one mutation that changes something.
    fn step<'a>(
        &self,
        draft: &mut Draft<'a>,
        branch: &'a Message,
        rng: &mut impl Rng,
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
            let mutation = self.weights.pick(&fits, rng)?;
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
