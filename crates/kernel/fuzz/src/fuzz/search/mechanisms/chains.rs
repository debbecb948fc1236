//! Chains of two to four calls, and a pool of those that found something, to reuse with changes.
//!
//! The pool is no part of the corpus. Whatever a chain finds goes to triage, kept here or not.

use std::collections::{BTreeMap, VecDeque};

use program::{LONGEST_CHAIN, Typing};
use rand::seq::IndexedRandom;
use rustc_hash::FxHashSet;

use super::generate;
use crate::fuzz::search::mechanism::*;
use crate::fuzz::search::windows::Chooser;
use crate::fuzz::search_options::ResourceTyping;

pub const DEFINITION: Definition = Definition {
    build: |state| Box::new(Chains::new(state)),
    ..Definition::named("chains")
};

pub const REUSE: Definition = Definition {
    part_of: Some(DEFINITION.name),
    ..Definition::named("replay")
};

/// The part of the new programs that are chains.
const CHAIN: f64 = 0.4;
/// The part of the chains that come from the pool.
const REUSED: f64 = 0.25;
const REUSED_IF_AMPLIFIED: f64 = 0.75;
const POOL: usize = 512;

/// Why a chain is kept, in order of priority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Reason {
    ProgramCounter,
    Edge,
    Constant,
}

impl Reason {
    fn of(call: &CallRun<'_>) -> Option<Self> {
        if !call.new_code.is_empty() {
            Some(Self::ProgramCounter)
        } else if call.new_edges > 0 {
            Some(Self::Edge)
        } else {
            (call.new_constants > 0).then_some(Self::Constant)
        }
    }

    fn weight(self) -> u32 {
        if self == Self::ProgramCounter { 2 } else { 1 }
    }
}

#[derive(Default, Serialize)]
struct Figures {
    generated: u64,
    saved: BTreeMap<Reason, u64>,
    /// Not saved, since the window already had one for that reason and call.
    capped: u64,
    /// Saved with the same calls, in the same order, as one in the pool.
    repeated_shapes: u64,
    pool: usize,
    replayed: u64,
    won_on_replay: u64,
}

#[derive(Clone, Default, PartialEq, Serialize)]
struct ResourceFigures {
    produced: u64,
    steered: u64,
    /// Saved chains in which one call makes it and another takes it.
    saved: u64,
    won_on_replay: u64,
}

struct Chains {
    typing: Option<Typing>,
    pool: VecDeque<(Reason, Program)>,
    saved_in_window: FxHashSet<(Reason, CallId)>,
    figures: Figures,
    /// By resource.
    resources: Vec<ResourceFigures>,
}

struct Chain {
    is_reused: bool,
}

impl Chains {
    fn new(state: &State<'_>) -> Self {
        let (typing, seed) = (state.options.search.resource_typing, state.options.run.seed);
        let resources = state.target.resources.len();
        Self {
            typing: (typing != ResourceTyping::Off)
                .then(|| Typing::new(resources, typing == ResourceTyping::Live, seed)),
            pool: VecDeque::new(),
            saved_in_window: FxHashSet::default(),
            figures: Figures::default(),
            resources: vec![ResourceFigures::default(); resources],
        }
    }

    fn reuse(&mut self, state: &mut State<'_>) -> Option<Proposal> {
        let pool = self.pool.make_contiguous();
        let chosen = pool.choose_weighted(&mut state.rng, |(reason, _)| reason.weight());
        let ((_, saved), weights) = (chosen.ok()?, state.mutator_weights);
        let (mut chain, mut picked) = state.make(|maker| {
            let mut chain = maker.renew(saved);
            maker.mutate(&mut chain, None, &weights);
            chain
        });
        (chain.calls.iter_mut()).for_each(|call| call.properties = Default::default());
        picked.chooser = Chooser::SavedChain;
        Some(Proposal {
            picked: Some(picked),
            ..Proposal::new(REUSE.name, chain, Chain { is_reused: true })
        })
    }

    /// `call` is the one that gave the reason.
    fn offer(&mut self, target: &Target, chain: &Program, reason: Reason, call: CallId) {
        if !self.saved_in_window.insert((reason, call)) {
            self.figures.capped += 1;
            return;
        }
        let same_shape = |(_, other): &(Reason, Program)| shape(other).eq(shape(chain));
        self.figures.repeated_shapes += u64::from(self.pool.iter().any(same_shape));
        *self.figures.saved.entry(reason).or_default() += 1;
        for resource in chain.passed_resources(target) {
            self.resources[resource.0 as usize].saved += 1;
        }
        self.pool.truncate(POOL - 1);
        self.pool.push_front((reason, chain.clone()));
        self.figures.pool = self.pool.len();
    }
}

fn shape(chain: &Program) -> impl Iterator<Item = CallId> {
    chain.calls.iter().map(|call| call.id)
}

impl Mechanism for Chains {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        if !state.rng.random_bool(CHAIN) {
            return Vec::new();
        }
        let reused = if state.windows.amplifies(REUSE.name) {
            REUSED_IF_AMPLIFIED
        } else {
            REUSED
        };
        if state.rng.random_bool(reused)
            && let Some(proposal) = self.reuse(state)
        {
            return vec![proposal];
        }
        let (chain, picked) = state.make(|maker| maker.chain(self.typing.as_mut()));
        vec![Proposal {
            picked: Some(picked),
            ..Proposal::new(generate::DEFINITION.name, chain, Chain { is_reused: false })
        }]
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        let Some(&Chain { is_reused }) = run.proposal.note() else {
            return;
        };
        if is_reused {
            self.figures.replayed += 1;
        } else {
            self.figures.generated += 1;
        }
        let reasons = (run.calls.iter()).filter_map(|call| Some((Reason::of(call)?, call.id)));
        let Some((reason, call)) = reasons.min_by_key(|&(reason, _)| reason) else {
            return;
        };
        let chain = &run.proposal.program;
        if is_reused {
            self.figures.won_on_replay += 1;
            for resource in chain.passed_resources(state.target) {
                self.resources[resource.0 as usize].won_on_replay += 1;
            }
        }
        if state.is_on(REUSE.name) && chain.calls.len() <= LONGEST_CHAIN {
            self.offer(state.target, chain, reason, call);
        }
    }

    fn end_window(&mut self, _: &mut State<'_>) {
        self.saved_in_window.clear();
    }

    fn report(&self, state: &State<'_>, out: &mut SearchFigures) {
        let mut resources = BTreeMap::new();
        for (index, mut it) in self.resources.iter().cloned().enumerate() {
            if let Some(typing) = &self.typing {
                (it.produced, it.steered) = (typing.produced[index], typing.steered[index]);
            }
            if it != ResourceFigures::default() {
                resources.insert(&state.target.resources[index].name, it);
            }
        }
        let typing = state.options.search.resource_typing;
        out.set("resource_typing", typing.name());
        out.set("resources", resources);
        out.set(DEFINITION.name, &self.figures);
    }

    fn save(&self, state: &State<'_>) -> Option<Value> {
        let as_text =
            |(reason, chain): &(Reason, Program)| json!([reason, chain.to_text(state.target)]);
        Some(self.pool.iter().map(as_text).collect())
    }

    fn load(&mut self, saved: &Value, state: &mut State<'_>) {
        if !state.is_on(REUSE.name) {
            return;
        }
        let saved = Vec::<(Reason, &str)>::deserialize(saved).unwrap_or_default();
        let readable = saved.into_iter().filter_map(|(reason, text)| {
            let (mut chain, _) = Program::repair(state.target, text).ok()?;
            chain.refresh_constants(state.target);
            Some((reason, chain))
        });
        self.pool = readable.take(POOL).collect();
        self.figures.pool = self.pool.len();
    }
}
