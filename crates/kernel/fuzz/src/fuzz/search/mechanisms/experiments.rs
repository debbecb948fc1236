//! Finds out which earlier calls let a call reach new code, by removing them one at a time. The
//! relations picker uses what it confirms.

use std::collections::VecDeque;

use engine::location;

use crate::fuzz::search::mechanism::*;
use crate::fuzz::search::relations::Relation;
use crate::fuzz::search_options::{PickerKind, Strategy};

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(Experiments::default()),
    has_switch: false,
    share: Some(0.02),
    ..Definition::named("relations")
};

const MAX_WAITING: usize = 256;
/// The latest few, since each costs a run.
const MAX_SUSPECTS: usize = 4;

/// The whole program runs before and after the removals. Without the run after, code that is
/// reached only once or twice in a boot would be put down to whichever call was removed next.
#[derive(Clone, Copy)]
enum Stage {
    Before,
    Without(CallId),
    /// A loss must happen twice, or flaky code would pass for it.
    WithoutAgain(CallId),
    After,
}

#[derive(Clone)]
struct Experiment {
    /// It ends in the call that reached `locations`, which narrow to what the needed calls enable.
    program: Program,
    /// For each call of the program.
    ids: Vec<CallId>,
    locations: Vec<u32>,
    /// What the removal under way has lost.
    lost: Vec<u32>,
    /// The indexes of the calls that may be removed.
    removable: Vec<usize>,
    /// The kinds of call not yet removed, the latest last. All of a kind go together, or one
    /// would stand in for another.
    suspects: Vec<CallId>,
    /// Latest first.
    needed: Vec<CallId>,
    stage: Stage,
}

enum Verdict {
    RunAgain,
    Confirmed(Relation),
    Refuted,
}

impl Experiment {
    /// `None` if no call is suspect. Those that make the call's arguments are not: descriptions
    /// already say so. Nor are those that the kernel does not support.
    fn new(run: &Run<'_>, ids: Vec<CallId>) -> Option<Self> {
        let (program, call) = (&run.proposal.program, ids.len() - 1);
        let producers = program.dependencies(call);
        let is_suspect = |&index: &usize| {
            let result = &run.calls[index].result;
            result.result.is_some()
                && !matches!(result.errno(), Some(libc::ENOSYS | libc::EOPNOTSUPP))
                && !producers.contains(&index)
        };
        let removable: Vec<usize> = (0..call).filter(is_suspect).collect();
        let mut suspects = Vec::new();
        for &index in removable.iter().rev() {
            if suspects.len() < MAX_SUSPECTS && !suspects.contains(&ids[index]) {
                suspects.insert(0, ids[index]);
            }
        }
        (!suspects.is_empty()).then(|| Self {
            program: program.truncated(call + 1),
            ids,
            locations: run.calls[call].new_code.clone(),
            lost: Vec::new(),
            removable,
            suspects,
            needed: Vec::new(),
            stage: Stage::Before,
        })
    }

    fn program(&self, target: &Target) -> Program {
        match self.stage {
            Stage::Without(kind) | Stage::WithoutAgain(kind) => (self.program)
                .with_calls(target, |it| {
                    self.ids[it] != kind || !self.removable.contains(&it)
                }),
            Stage::Before | Stage::After => self.program.clone(),
        }
    }

    /// `signal` is that of the last call.
    fn advance(&mut self, signal: &[u64]) -> Verdict {
        let reached = |wanted: &u32| signal.iter().any(|&edge| location(edge) == *wanted);
        match self.stage {
            Stage::Before => self.locations.retain(reached),
            Stage::Without(kind) => {
                self.lost = self.locations.clone();
                self.lost.retain(|it| !reached(it));
                if !self.lost.is_empty() {
                    self.stage = Stage::WithoutAgain(kind);
                    return Verdict::RunAgain;
                }
            }
            Stage::WithoutAgain(kind) => {
                self.lost.retain(|it| !reached(it));
                if !self.lost.is_empty() {
                    self.needed.push(kind);
                    self.locations = std::mem::take(&mut self.lost);
                }
            }
            Stage::After if !self.locations.iter().all(reached) => return Verdict::Refuted,
            Stage::After => {
                return Verdict::Confirmed(Relation {
                    first: self.needed.get(1).copied(),
                    second: self.needed[0],
                    call: self.ids[self.ids.len() - 1],
                });
            }
        }
        if self.locations.is_empty() || self.needed.len() > 2 {
            return Verdict::Refuted;
        }
        self.stage = match self.suspects.pop() {
            Some(kind) => Stage::Without(kind),
            None if self.needed.is_empty() => return Verdict::Refuted,
            None => Stage::After,
        };
        Verdict::RunAgain
    }
}

/// A relation as it is saved and reported.
#[derive(Serialize, Deserialize)]
struct Named {
    /// One or two, in order.
    enablers: Vec<String>,
    call: String,
}

impl Named {
    fn all(state: &State<'_>) -> Vec<Self> {
        let name = |id: CallId| state.target[id].name.clone();
        let named = |it: &Relation| Self {
            enablers: it.first.into_iter().chain([it.second]).map(name).collect(),
            call: name(it.call),
        };
        state.relations.all().iter().map(named).collect()
    }

    /// `None` if one of its calls is not described now.
    fn resolve(&self, target: &Target) -> Option<Relation> {
        let (second, first) = self.enablers.split_last()?;
        let first = match first {
            [] => None,
            [first, ..] => Some(target.call_named(first)?),
        };
        Some(Relation {
            first,
            second: target.call_named(second)?,
            call: target.call_named(&self.call)?,
        })
    }
}

#[derive(Default)]
struct Experiments {
    /// The newest goes first, so an experiment that has begun ends soon.
    waiting: VecDeque<Experiment>,
    tested: u64,
}

impl Experiments {
    fn queue(&mut self, experiment: Experiment) {
        self.waiting.truncate(MAX_WAITING - 1);
        self.waiting.push_front(experiment);
    }
}

impl Mechanism for Experiments {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        Vec::from_iter(self.waiting.pop_front().map(|experiment| Proposal {
            mode: Mode::Edges,
            is_repeat: true,
            must_run: true,
            ..Proposal::new(
                DEFINITION.name,
                experiment.program(state.target),
                experiment,
            )
        }))
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        if let Some(mut experiment) = run.proposal.note::<Experiment>().cloned() {
            match experiment.advance(run.calls.last().map_or(&[], |it| &it.result.signal)) {
                Verdict::RunAgain => return self.queue(experiment),
                Verdict::Confirmed(relation) => state.relations.add(relation),
                Verdict::Refuted => {}
            }
            self.tested += 1;
        }
        // Experiments are wasted unless the relations picker gets windows.
        let is_wasted = matches!(state.options.search.strategy,
            Strategy::Only(picker) if picker != PickerKind::Relations);
        if is_wasted || run.proposal.is_repeat {
            return;
        }
        for (index, call) in run.traced().filter(|(_, it)| !it.new_code.is_empty()) {
            let ids = Vec::from_iter(run.calls[..=index].iter().map(|it| it.id));
            if !state.relations.explains(&ids[..index], call.id)
                && let Some(experiment) = Experiment::new(run, ids)
            {
                self.queue(experiment);
            }
        }
    }

    fn report(&self, state: &State<'_>, out: &mut SearchFigures) {
        let mut figures = json!({ "tested": self.tested });
        if !state.relations.all().is_empty() {
            figures["confirmed"] = json!(Named::all(state));
        }
        out.set(DEFINITION.name, figures);
    }

    fn save(&self, state: &State<'_>) -> Option<Value> {
        Some(json!(Named::all(state)))
    }

    fn load(&mut self, saved: &Value, state: &mut State<'_>) {
        let saved = Vec::<Named>::deserialize(saved).unwrap_or_default();
        for relation in saved.iter().filter_map(|it| it.resolve(state.target)) {
            state.relations.add(relation);
        }
    }
}
