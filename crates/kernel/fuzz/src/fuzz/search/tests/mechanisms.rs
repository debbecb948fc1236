//! Single mechanisms, fed by hand through their interface.

use std::ops::Range;

use program::{Mutator, Mutators};
use serde_json::Value;
use store::search::SearchFigures;

use super::super::mechanism::{CallRun, Mechanism, Mode, Proposal, Run, State};
use super::super::mechanisms::ALL;
use super::super::windows::{Chooser, Force};
use super::*;

struct Rig<'t> {
    mechanism: Box<dyn Mechanism>,
    state: State<'t>,
}

impl<'t> Rig<'t> {
    fn new(name: &str, options: &'t FuzzOptions) -> Self {
        let mut state = search(options).state;
        let mechanism = (ALL.iter().find(|it| it.name == name).unwrap().build)(&mut state);
        Self { mechanism, state }
    }

    /// The next of its proposals that is `wanted`.
    fn propose(&mut self, wanted: impl Fn(&Proposal) -> bool) -> Proposal {
        let mut proposals = (0..10_000).flat_map(|_| match self.mechanism.order(&mut self.state) {
            Some((_, order)) => order(&self.state.workshop, &mut self.state.rng),
            None => self.mechanism.propose(&mut self.state),
        });
        proposals.find(wanted).unwrap()
    }

    /// Each call succeeds, and `fill` gives it the rest of its result.
    fn show(&mut self, proposal: &Proposal, fill: impl Fn(usize, &mut CallRun<'_>)) {
        let mut calls = Vec::from_iter(proposal.program.calls.iter().map(|call| CallRun {
            call,
            id: table().primary(call.id),
            result: CallResult {
                entered: true,
                result: Some(0),
                ..CallResult::default()
            },
            new_edges: 0,
            new_code: Vec::new(),
            new_constants: 0,
        }));
        (calls.iter_mut().enumerate()).for_each(|(index, call)| fill(index, call));
        let run = Run {
            proposal,
            time: WINDOW,
            calls,
        };
        self.mechanism.observe(&run, &mut self.state);
    }

    fn counters(&self, name: &str) -> Value {
        let mut figures = SearchFigures::default();
        self.mechanism.report(&self.state, &mut figures);
        figures.counters.remove(name).unwrap()
    }
}

fn plain(purpose: &'static str, text: &str) -> Proposal {
    Proposal::new(purpose, parse(text), ())
}

fn with_text(proposal: Proposal, text: &str) -> Proposal {
    let program = parse(text).into();
    Proposal {
        program,
        ..proposal
    }
}

#[test]
fn a_plateau_rotates_forced_windows_and_amplifies_what_rescued_it() {
    let options = without(&[]);
    let mut rig = Rig::new("plateau", &options);
    let next = |rig: &mut Rig<'_>, count: usize| {
        let forces = (0..count).filter_map(|_| {
            rig.mechanism.end_window(&mut rig.state);
            rig.state.windows.begin();
            match rig.state.windows.current {
                Chooser::Forced(force) => Some(force),
                _ => None,
            }
        });
        Vec::from_iter(forces)
    };
    assert_eq!(next(&mut rig, 14), []);
    assert_eq!(next(&mut rig, 1), [Force::Uniform]);
    (0..64).for_each(|_| rig.state.history.record(None, id("idle"), 0));
    for purpose in ["hints", "mutate", "hints"] {
        rig.show(&plain(purpose, "idle(0)"), |_, it| it.new_code = vec![1]);
    }
    let rescues = serde_json::json!({"hints": 2, "cold-skipped": 1});
    assert_eq!(rig.counters("rescues"), rescues);
    let rotation = [Force::AntiPrior, Force::Amplify("hints"), Force::Uniform];
    assert_eq!(next(&mut rig, 6), rotation);
    rig.show(&plain("mutate", "arm(0)"), |_, it| {
        it.new_code = vec![1; 500]
    });
    assert_eq!(next(&mut rig, 10), []);
}

#[test]
fn the_pool_takes_one_chain_for_each_reason_and_call_in_a_window() {
    let options = without(&[]);
    let mut rig = Rig::new("chains", &options);
    let mut chain = |text| with_text(rig.propose(|_| true), text);
    let (paired, idle) = (chain("r0 = open(0x0)\nclose(r0)"), chain("idle(0x0)"));
    let closes_anew = |index, it: &mut CallRun<'_>| it.new_code = vec![1; index];
    rig.show(&paired, closes_anew);
    rig.show(&paired, closes_anew);
    rig.show(&idle, |_, it| it.new_edges = 1);
    rig.mechanism.end_window(&mut rig.state);
    rig.show(&paired, closes_anew);

    let figures = rig.counters("chains");
    let counts = ["pool", "capped", "repeated_shapes"].map(|name| &figures[name]);
    assert_eq!(counts, [3, 1, 1]);
    assert_eq!(figures["saved"]["program-counter"], 2);
    assert_eq!(rig.counters("resources")["fd"]["saved"], 2);
    let is_reused = |it: &Proposal| it.purpose == "replay";
    assert_percent(10, |_| {
        (rig.mechanism.propose(&mut rig.state).iter()).any(is_reused)
    });
}

#[test]
fn what_the_first_release_saved_is_read_and_saved_in_the_same_form() {
    let saved = serde_json::json!({
        "relations": [{"enablers": ["first", "second"], "call": "third"}],
        "chains": [["program-counter", "arm(0x1)\nfire(0x2)\n"], ["edge", "idle(0x0)\n"]],
    });
    let options = without(&[]);
    let mut search = search(&options);
    search.take_lessons(&serde_json::from_value(saved.clone()).unwrap());
    assert_eq!(serde_json::json!(search.lessons()), saved);
}

#[test]
fn a_mutator_that_wins_gains_weight_unless_weights_are_fixed() {
    for off in [&[][..], &["mutator-weights"]] {
        let options = without(off);
        let mut rig = Rig::new("mutate", &options);
        rig.state.engine = fuzz(&options, 2000, |_| {}).state.engine;
        for _ in 0..3000 {
            let mutant = rig.propose(|_| true);
            let is_parent = |it: &&engine::Entry<_>| Some(it.id) == mutant.parent;
            let parent = rig.state.engine.entries().find(is_parent).unwrap();
            let is_shorter = mutant.program.calls.len() < engine::Input::parts(&parent.input);
            rig.show(&mutant, |_, it| it.new_edges = is_shorter.into());
        }
        rig.mechanism.end_window(&mut rig.state);
        let gain = |it| rig.state.mutator_weights[it] / Mutators::PRIOR[it];
        assert_eq!(gain(Mutator::Remove) > 1.5, off.is_empty());
        assert_eq!(gain(Mutator::Insert) < 0.7, off.is_empty());
    }
}

const OWN: u64 = 0x51ab37;

/// Offers `magic` as a seed, and answers its trace with comparisons at these sites for each copy.
fn trace_magic(rig: &mut Rig<'_>, sites: [Range<u32>; 2]) {
    rig.show(&plain("mutate", "magic(0x51ab37)"), |_, it| {
        it.new_code = vec![1]
    });
    let trace = rig.propose(|it| it.program.calls[0].id == id("magic"));
    assert!(trace.mode == Mode::Comparisons);
    rig.show(&trace, |index, it| {
        it.result.comparisons = Vec::from_iter(sites[index].clone().map(|site| Comparison {
            site,
            bytes: 4,
            constant: true,
            first: MAGIC + 16 * u64::from(site),
            second: OWN,
        }));
    });
}

fn values(proposal: &Proposal) -> Vec<u64> {
    Vec::from_iter(proposal.program.calls.iter().flat_map(|it| it.number_at(0)))
}

#[test]
fn the_hints_of_a_trace_run_together_and_before_the_next_trace() {
    let options = without(&[]);
    let mut rig = Rig::new("hints", &options);
    // The repeat compares one thing more.
    trace_magic(&mut rig, [0..3, 0..4]);
    rig.show(&plain("mutate", "idle(0)"), |_, _| {});
    let mut next = || rig.propose(|_| true);
    assert_eq!(values(&next())[..3], [MAGIC, MAGIC + 16, MAGIC + 32]);
    assert_eq!(values(&next())[..2], [OWN, MAGIC + 48]);
    assert_eq!(next().program.calls[0].id, id("idle"));
}

#[test]
fn a_hint_that_never_ran_keeps_its_tries() {
    let options = without(&[]);
    let mut rig = Rig::new("hints", &options);
    // Each time, the first copy is held back or stops the guest, and takes the others with it.
    let mut firsts = Vec::new();
    for _ in 0..3 {
        trace_magic(&mut rig, [0..3, 0..3]);
        let hints = rig.propose(|_| true);
        firsts.push(values(&hints)[0]);
        rig.mechanism.abandon(&hints, 0, &mut rig.state);
    }
    assert_eq!(firsts, [MAGIC, MAGIC, MAGIC + 16]);
}
