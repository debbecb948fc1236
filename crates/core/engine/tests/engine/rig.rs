//! A fake target, and the loop that a caller of the engine would write.

use std::sync::Arc;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use trapline_engine::*;

pub const MS: Duration = Duration::from_millis(1);

pub fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub kind: u32,
    pub arg: u32,
    pub uses: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fake(pub Arc<[Call]>);

pub fn program(kinds: &[u32]) -> Fake {
    Fake(
        kinds
            .iter()
            .map(|&kind| Call {
                kind,
                arg: 0,
                uses: None,
            })
            .collect(),
    )
}

impl Fake {
    pub fn kinds(&self) -> Vec<u32> {
        self.0.iter().map(|call| call.kind).collect()
    }

    pub fn with(&self, call: usize, change: impl FnOnce(&mut Call)) -> Self {
        let mut calls = self.0.to_vec();
        change(&mut calls[call]);
        Self(calls.into())
    }
}

impl Input for Fake {
    fn kinds(&self) -> impl ExactSizeIterator<Item = u32> {
        self.0.iter().map(|call| call.kind)
    }

    fn simplify(&self, n: usize) -> Option<Self> {
        let call = (0..self.parts())
            .filter(|&call| self.0[call].arg != 0)
            .nth(n)?;
        Some(self.with(call, |call| call.arg = 0))
    }

    fn as_sequence(&self) -> Option<&dyn Sequence<Self>> {
        Some(self)
    }
}

impl Sequence<Self> for Fake {
    fn keep(&self, calls: &[usize]) -> Option<Self> {
        let keep = |&call: &usize| {
            let uses = self.0[call]
                .uses
                .and_then(|used| calls.binary_search(&used).ok());
            Call {
                uses,
                ..self.0[call]
            }
        };
        Some(Self(calls.iter().map(keep).collect()))
    }

    fn dependencies(&self, call: usize) -> Vec<usize> {
        Vec::from_iter(self.0[call].uses)
    }
}

/// What the target knows when it executes one call.
pub struct CallContext<'a> {
    pub call: Call,
    pub before: &'a [Call],
    pub place: Place,
    rng: &'a mut Xoshiro256PlusPlus,
}

impl CallContext<'_> {
    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    pub fn follows(&self, kind: u32) -> bool {
        self.before.iter().any(|call| call.kind == kind)
    }
}

pub fn ok(signal: impl IntoIterator<Item = u64>) -> PartResult {
    PartResult {
        outcome: Outcome::Succeeded,
        signal: signal.into_iter().collect(),
    }
}

pub fn failed(signal: impl IntoIterator<Item = u64>) -> PartResult {
    PartResult {
        outcome: Outcome::Failed,
        ..ok(signal)
    }
}

/// A target in which each kind of call always shows the element of its number.
pub fn steady(step: &mut CallContext) -> PartResult {
    ok([step.call.kind.into()])
}

pub fn run_of(calls: impl IntoIterator<Item = PartResult>) -> Observation {
    Observation {
        parts: calls.into_iter().collect(),
    }
}

pub fn place(guest: u32) -> Place {
    Place {
        executor: guest,
        boot: 0,
    }
}

/// An entry whose last call earned these elements, and whose calls succeed.
pub fn stored(id: EntryId, program: Fake, elements: &[u64], hits: u32, runs: u32) -> Entry<Fake> {
    let evidence = Evidence { hits, runs };
    let calls = program.parts();
    Entry {
        claims: elements
            .iter()
            .map(|&element| Claim { element, evidence })
            .collect(),
        succeeded: vec![true; calls],
        earned: (0..calls).map(|call| call + 1 == calls).collect(),
        minimised: true,
        confirmed: true,
        cost: MS,
        ..Entry::new(id, program, State::Active)
    }
}

pub type Target = Box<dyn Fn(&mut CallContext) -> PartResult>;

pub struct Rig {
    pub engine: Engine<Fake>,
    pub target: Target,
    pub rng: Xoshiro256PlusPlus,
    pub places: Vec<Place>,
    /// Every request so far, and the guest that got it.
    pub log: Vec<(Purpose, Fake, u32)>,
}

impl Rig {
    pub fn new(target: impl Fn(&mut CallContext) -> PartResult + 'static) -> Self {
        Self::with(Config::default(), target)
    }

    pub fn with(config: Config, target: impl Fn(&mut CallContext) -> PartResult + 'static) -> Self {
        Self {
            engine: Engine::new(config),
            target: Box::new(target),
            rng: rng(1),
            places: vec![place(0)],
            log: Vec::new(),
        }
    }

    pub fn execute(&mut self, program: &Fake, place: Place) -> Observation {
        run_of(program.0.iter().enumerate().map(|(index, &call)| {
            let before = &program.0[..index];
            (self.target)(&mut CallContext {
                call,
                before,
                place,
                rng: &mut self.rng,
            })
        }))
    }

    pub fn explore(&mut self, program: &Fake) -> usize {
        let run = self.execute(program, self.places[0]);
        self.engine.spend(MS);
        self.engine.observe(program, &run, MS, 0, None).chased
    }

    /// Reports a run in which a single call showed these elements.
    pub fn sight(&mut self, kind: u32, signal: &[u64]) -> usize {
        let (program, run) = (program(&[kind]), run_of([ok(signal.to_vec())]));
        self.engine.spend(MS);
        self.engine.observe(&program, &run, MS, 0, None).chased
    }

    /// Serves requests until none is left, adding just the time to pay for them.
    pub fn settle(&mut self) {
        loop {
            self.engine.spend(20 * MS);
            let before = self.log.len();
            for place in self.places.clone() {
                self.serve(place);
            }
            if self.log.len() == before && self.engine.summary().triage_backlog == 0 {
                return;
            }
        }
    }

    /// Lets this much exploring find nothing, while requests are served.
    pub fn idle(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.engine.spend(1000 * MS);
            self.settle();
        }
    }

    fn serve(&mut self, place: Place) {
        if let Some(request) = self.engine.next(place, Scope::All) {
            let run = self.execute(&request.input, place);
            self.engine.complete(request.ticket, &run, MS);
            self.log
                .push((request.purpose, request.input, place.executor));
        }
    }

    /// Loses every request for a while, and returns how many there were.
    pub fn lose_all(&mut self, loss: Loss) -> usize {
        let mut lost = 0;
        for _ in 0..100 {
            self.engine.spend(100 * MS);
            if let Some(request) = self.engine.next(self.places[0], Scope::All) {
                self.engine.lost(request.ticket, loss, MS);
                lost += 1;
            }
        }
        lost
    }

    pub fn runs(&self, purpose: Purpose) -> Vec<Vec<u32>> {
        self.log
            .iter()
            .filter(|run| run.0 == purpose)
            .map(|run| run.1.kinds())
            .collect()
    }

    pub fn entry(&self, id: EntryId) -> &Entry<Fake> {
        self.engine.entries().find(|entry| entry.id == id).unwrap()
    }

    pub fn claimed(&self, id: EntryId) -> Vec<u64> {
        self.entry(id)
            .claims
            .iter()
            .map(|claim| claim.element)
            .collect()
    }
}
