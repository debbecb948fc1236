//! The replay pool: chains that found something, to be run again with changes.
//!
//! It is no part of the corpus. Whatever a chain finds goes to triage, kept here or not.

use std::collections::VecDeque;

use program::{Program, Rng};
use rand::seq::IndexedRandom;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use syzlang::{CallId, Target};

const POOL: usize = 512;

/// In order of priority.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    ProgramCounter,
    Edge,
    Constant,
}

impl Reason {
    fn name(self) -> &'static str {
        match self {
            Self::ProgramCounter => "program-counter",
            Self::Edge => "edge",
            Self::Constant => "constant",
        }
    }

    fn weight(self) -> u32 {
        if self == Self::ProgramCounter { 2 } else { 1 }
    }
}

pub struct Chains {
    pool: VecDeque<(Reason, Program)>,
    admitted_in_window: FxHashSet<(Reason, CallId)>,
    /// By resource: chains that pass one on, and were saved, or won on replay.
    resources: Vec<(u64, u64)>,
    pub figures: store::search::Chains,
}

impl Chains {
    pub fn new(target: &Target) -> Self {
        Self {
            pool: VecDeque::new(),
            admitted_in_window: FxHashSet::default(),
            resources: vec![(0, 0); target.resources.len()],
            figures: store::search::Chains::default(),
        }
    }

    pub fn begin_window(&mut self) {
        self.admitted_in_window.clear();
    }

    /// `call` is the one that gave the reason.
    pub fn offer(&mut self, target: &Target, chain: &Program, reason: Reason, call: CallId) {
        if !self.admitted_in_window.insert((reason, call)) {
            self.figures.capped += 1;
            return;
        }
        let same_shape = |(_, other): &(Reason, Program)| shape(other).eq(shape(chain));
        self.figures.repeated_shapes += u64::from(self.pool.iter().any(same_shape));
        *self.figures.saved.entry(reason.name().into()).or_default() += 1;
        for resource in chain.passed_resources(target) {
            self.resources[resource.0 as usize].0 += 1;
        }
        self.pool.truncate(POOL - 1);
        self.pool.push_front((reason, chain.clone()));
    }

    pub fn pick(&mut self, rng: &mut Rng) -> Option<&Program> {
        let pool = self.pool.make_contiguous();
        let (_, chain) = pool.choose_weighted(rng, |it| it.0.weight()).ok()?;
        Some(chain)
    }

    pub fn won_on_replay(&mut self, target: &Target, chain: &Program) {
        self.figures.won_on_replay += 1;
        for resource in chain.passed_resources(target) {
            self.resources[resource.0 as usize].1 += 1;
        }
    }

    pub fn export(&self, target: &Target) -> Vec<(Reason, String)> {
        let as_text = |(reason, chain): &(Reason, Program)| (*reason, chain.to_text(target));
        self.pool.iter().map(as_text).collect()
    }

    pub fn import(&mut self, target: &Target, stored: &[(Reason, String)]) {
        let readable = stored.iter().filter_map(|(reason, text)| {
            let (mut chain, _) = Program::repair(target, text).ok()?;
            chain.refresh_constants(target);
            (!chain.calls.is_empty()).then_some((*reason, chain))
        });
        self.pool = readable.take(POOL).collect();
    }

    pub fn report(&self, target: &Target, out: &mut store::search::Search) {
        out.chains = self.figures.clone();
        out.chains.pool = self.pool.len() as u64;
        let counted = target.resources.iter().zip(&self.resources);
        for (resource, &(saved, won)) in counted.filter(|it| *it.1 != (0, 0)) {
            let figures = out.resources.entry(resource.name.clone()).or_default();
            (figures.saved, figures.won_on_replay) = (saved, won);
        }
    }
}

fn shape(chain: &Program) -> impl Iterator<Item = CallId> {
    chain.calls.iter().map(|call| call.id)
}
