//! Studies ioctls whose types say too little. `program::study` makes the experiments and draws the
//! lessons, and this gives each command equal time.

use std::collections::VecDeque;
use std::time::Duration;

use engine::location;
use program::study::{Experiment, Learner, Outcome, Question, Topic, Trace};
use program::{Lessons, Properties};
use rustc_hash::FxHashMap;

use crate::fuzz::search::mechanism::*;
use crate::fuzz::search::seeds::{DEPOSIT, OUT_OF_FOCUS_PRICE};

pub const DEFINITION: Definition = Definition {
    build: |state| Box::new(Layouts::new(state.target)),
    share: Some(0.05),
    share_in_focus: Some(0.12),
    ..Definition::named("layouts")
};

const WAITING_PER_TOPIC: usize = 8;
/// Past this, the oldest are of a bench that later ones have overtaken.
const MOST_EXPERIMENTS: usize = 96;
/// With this many experiments waiting in all, no new study begins.
const MOST_WAITING: usize = 512;

struct Layouts {
    learner: Learner,
    lanes: FxHashMap<Topic, Lane>,
    /// The topics that may have work waiting.
    busy: Vec<Topic>,
    tried: u64,
    won: u64,
}

struct Lane {
    call: CallId,
    /// Each with its call's result. Those that succeeded go first.
    seeds: VecDeque<(Seed, u64)>,
    experiments: VecDeque<Experiment>,
    spent: Duration,
}

struct Asking(Topic, Question);

fn outcome<'a>(call: &'a CallRun<'_>, code: &'a [u32]) -> Outcome<'a> {
    Outcome {
        result: call.result.result,
        code,
        comparisons: &call.result.comparisons,
        watched: &call.result.watched,
    }
}

impl Layouts {
    fn new(target: &Target) -> Self {
        Self {
            learner: Learner::new(target, derive::hazards::is_command),
            lanes: FxHashMap::default(),
            busy: Vec::new(),
            tried: 0,
            won: 0,
        }
    }

    fn lane(&mut self, topic: Topic, call: CallId) -> &mut Lane {
        if !self.busy.contains(&topic) {
            self.busy.push(topic);
        }
        self.lanes.entry(topic).or_insert_with(|| Lane {
            call,
            seeds: VecDeque::new(),
            experiments: VecDeque::new(),
            spent: Duration::ZERO,
        })
    }

    fn queue(&mut self, experiments: Vec<Experiment>) {
        for experiment in experiments {
            let Some(last) = experiment.program.calls.last() else {
                continue;
            };
            let waiting = &mut self.lane(experiment.topic, last.id).experiments;
            if waiting.len() == MOST_EXPERIMENTS {
                waiting.pop_front();
            }
            waiting.push_back(experiment);
        }
    }

    fn sow(&mut self, topic: Topic, run: &Run<'_>, index: usize, is_new: bool) {
        let (call, seed) = (&run.calls[index], Seed::of(run, index));
        let Some(result) = call.result.result else {
            return;
        };
        let seeds = &mut self.lane(topic, call.id).seeds;
        let successes = seeds.iter().take_while(|(it, _)| it.succeeded(it.index));
        // What is only due for another look must not push out what has got further.
        let place = if seed.succeeded(index) {
            0
        } else if is_new {
            successes.count().min(1)
        } else {
            seeds.len()
        };
        seeds.insert(place, (seed, result));
        // One look for a call's commands is as good as another.
        seeds.truncate(match topic {
            Topic::Commands(_) => 1,
            Topic::Command(_) => WAITING_PER_TOPIC,
        });
    }

    fn charge(&mut self, topic: Topic, time: Duration) {
        if let Some(lane) = self.lanes.get_mut(&topic) {
            lane.spent = lane.spent.saturating_add(time);
        }
    }

    /// The index in `busy` of the topic that has had the least time.
    fn next_topic(&self, state: &State<'_>) -> Option<usize> {
        let lanes = self.busy.iter().map(|topic| &self.lanes[topic]);
        let waiting: usize = lanes.clone().map(|lane| lane.experiments.len()).sum();
        let is_open = |lane: &Lane| waiting < MOST_WAITING || !lane.experiments.is_empty();
        let open = lanes.enumerate().filter(|(_, lane)| is_open(lane));
        let least = open.min_by_key(|(_, lane)| {
            let is_in_focus = state.weights.is_in_focus(lane.call);
            (lane.spent + DEPOSIT).saturating_mul(if is_in_focus { 1 } else { OUT_OF_FOCUS_PRICE })
        });
        least.map(|(at, _)| at)
    }
}

impl Mechanism for Layouts {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        while let Some(at) = self.next_topic(state) {
            let topic = self.busy[at];
            let lane = self.lanes.get_mut(&topic).expect("a busy topic has a lane");
            if let Some(it) = lane.experiments.pop_front() {
                self.charge(topic, DEPOSIT);
                return vec![Proposal {
                    mode: match it.trace {
                        Trace::Nothing => Mode::NewCode,
                        Trace::Code => Mode::Edges,
                        Trace::Comparisons => Mode::Comparisons,
                    },
                    must_run: true,
                    ..Proposal::new(DEFINITION.name, it.program, Asking(topic, it.question))
                }];
            }
            let Some((seed, result)) = lane.seeds.pop_front() else {
                self.busy.swap_remove(at);
                continue;
            };
            let (target, prefix) = (state.target, seed.prefix(state));
            let experiments = (self.learner).study(
                target,
                &mut state.good_arguments.lessons,
                topic,
                prefix,
                result,
            );
            self.queue(experiments);
        }
        Vec::new()
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        let (target, lessons, program) = (
            state.target,
            &mut state.good_arguments.lessons,
            &*run.proposal.program,
        );
        let mut chosen = Vec::new();
        if let Some(Asking(topic, question)) = run.proposal.note() {
            self.tried += 1;
            self.won += u64::from(run.has_new_edges() || run.has_new_constants());
            self.charge(*topic, run.time);
            let code =
                |it: &CallRun<'_>| Vec::from_iter(it.result.signal.iter().copied().map(location));
            let code = Vec::from_iter(run.calls.iter().map(code));
            let outcomes = run
                .calls
                .iter()
                .zip(&code)
                .map(|(it, code)| outcome(it, code));
            let outcomes = Vec::from_iter(outcomes);
            let conclusion = (self.learner).conclude(target, lessons, question, program, &outcomes);
            self.queue(conclusion.experiments);
            chosen = conclusion.benches;
        }
        for (index, it) in run.calls.iter().enumerate() {
            // What follows a failed allocation or a race need not happen again.
            if it.call.properties != Properties::default() {
                break;
            }
            if !self.learner.studies(it.call.id) {
                continue;
            }
            let is_new = !it.new_code.is_empty() || it.new_constants > 0 || chosen.contains(&index);
            let noticed =
                (self.learner).notice(target, lessons, (program, index), outcome(it, &[]), is_new);
            if let Some(topic) = noticed {
                self.sow(topic, run, index, is_new);
            }
        }
    }

    fn abandon(&mut self, proposal: &Proposal, culprit: usize, state: &mut State<'_>) {
        if let Some(Asking(_, question)) = proposal.note() {
            let rest = (self.learner).without(
                state.target,
                &mut state.good_arguments.lessons,
                question,
                culprit,
            );
            self.queue(rest);
        }
    }

    fn report(&self, state: &State<'_>, out: &mut SearchFigures) {
        let mut figures = json!({ "tried": self.tried, "won": self.won });
        for (name, count) in state.good_arguments.lessons.counts(state.target) {
            figures[name] = count.into();
        }
        out.set(DEFINITION.name, figures);
    }

    fn save(&self, state: &State<'_>) -> Option<Value> {
        let saved = serde_json::to_value(&state.good_arguments.lessons).ok();
        saved.filter(|it| *it != json!([]))
    }

    fn load(&mut self, saved: &Value, state: &mut State<'_>) {
        state.good_arguments.lessons = Lessons::read(saved, state.target).unwrap_or_default();
    }
}
