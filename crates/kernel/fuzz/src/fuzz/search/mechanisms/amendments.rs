//! Follows up a rejected netlink request: adds the attribute that the kernel misses, and makes
//! anew or drops the one that it finds bad, until the request gets through.

use std::collections::VecDeque;

use program::Rejection;
use rustc_hash::FxHashMap;

use crate::fuzz::search::mechanism::*;

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Amendments::default()),
    share: Some(0.02),
    ..Definition::named("amendments")
};

/// The kernel names one attribute at a time.
const MOST_ROUNDS: u32 = 10;
/// After this many requests of one call, ever fewer are followed up, until one finds something.
const FREE_TRIES: u32 = 8;
const MOST_WAITING: usize = 64;

#[derive(Default)]
struct Amendments {
    waiting: VecDeque<Rejected>,
    /// By call: the requests that have been rejected since an amendment last found an edge.
    fruitless: FxHashMap<CallId, u32>,
    tries: Tries,
}

struct Rejected {
    seed: Seed,
    rejection: Rejection,
    round: u32,
}

/// A program whose last call has been amended this many times.
struct Amended(u32);

/// What the kernel said of call `index`, if it named an attribute.
fn rejected(run: &Run<'_>, index: usize, round: u32) -> Option<Rejected> {
    let rejection = run.calls[index].result.rejection.as_deref()?;
    (rejection.bad_offset.is_some() || rejection.missing_type.is_some()).then(|| Rejected {
        seed: Seed::of(run, index),
        rejection: rejection.clone(),
        round,
    })
}

impl Mechanism for Amendments {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        while let Some(it) = self.waiting.pop_front() {
            let prefix = it.seed.prefix(state);
            let last = prefix.calls.len() - 1;
            let amended =
                state.make_unpicked(|maker, _| maker.amend_request(&prefix, last, &it.rejection));
            if let Some(program) = amended {
                return vec![Proposal::new(
                    DEFINITION.name,
                    program,
                    Amended(it.round + 1),
                )];
            }
        }
        Vec::new()
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        if let Some(&Amended(round)) = run.proposal.note() {
            let index = run.calls.len() - 1;
            let last = &run.calls[index];
            self.tries
                .count(last.result.succeeded(), last.new_edges > 0);
            if last.new_edges > 0 {
                self.fruitless.remove(&last.id);
            }
            if last.result.succeeded() {
                state.good_arguments.keep(last.call);
            } else if let Some(next) = rejected(run, index, round).filter(|_| round < MOST_ROUNDS) {
                self.waiting.push_front(next);
            }
            return;
        }
        for (index, call) in run.calls.iter().enumerate() {
            if call.result.rejection.is_none() || self.waiting.len() >= MOST_WAITING {
                continue;
            }
            let fruitless = self.fruitless.entry(call.id).or_default();
            *fruitless = fruitless.saturating_add(1);
            if call.new_edges > 0 || state.rng.random_range(0..*fruitless) < FREE_TRIES {
                self.waiting.extend(rejected(run, index, 0));
            }
        }
    }

    fn report(&self, _: &State<'_>, out: &mut SearchFigures) {
        out.set(DEFINITION.name, &self.tries);
    }
}
