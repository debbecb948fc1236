//! At the end of a run: for each branch that kept it from changed lines, a program that gets
//! there, and what the branch compares then.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use campaign::Supervisor;
use engine::{Engine, EntryId, location};
use kbuild::Kernel;
use program::Program;
use store::Batch;
use vm::{Execution, Guest, Request, Snapshot};

use super::pump::Shared;
use super::subject::Subject;
use crate::focus::{Block, Lead};
use crate::{Calls, Explainer, Focus, Operands, Result, Runner, Witness};

/// For each block, among the entries that claim something in its function.
const CANDIDATES: usize = 4;
/// Only for blocks that no entry reaches.
const MOST_ON_TRIAL: usize = 256;
/// The runs take about a second, unless one hangs.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Unreached<'t> {
    focus: Arc<Focus>,
    explainer: Explainer,
    snapshot: Option<Arc<Snapshot<'t>>>,
}

#[derive(Clone)]
struct Candidate {
    id: Option<EntryId>,
    program: Arc<Program>,
}

/// What is known of one block.
struct Inquiry<'b> {
    block: &'b Block,
    /// The likeliest first.
    candidates: Vec<Candidate>,
    /// The first of them claims the block itself.
    is_claimed: bool,
    /// With the call that got there.
    witness: Option<(Candidate, usize)>,
    comparisons: Vec<Operands>,
}

impl<'t> Unreached<'t> {
    pub fn new(kernel: &Kernel, focus: Option<&Arc<Focus>>, guest: &Guest<'t>) -> Option<Self> {
        let focus = focus.filter(|it| it.report(|_| false).lines > 0)?;
        Some(Self {
            focus: Arc::clone(focus),
            explainer: Explainer::new(kernel),
            snapshot: guest.snapshot().ok(),
        })
    }

    /// Saves the search's figures again, with the explanations. Only that can fail.
    pub fn explain(self, shared: &Shared<'t>, supervisor: &mut Supervisor<'_>) -> Result<()> {
        let search = shared.search();
        let engine = &search.state.engine;
        let reached = |at| engine.has_seen(at);
        let mut report = self.focus.report(reached);
        if report.never_reached.is_empty() || shared.machine.options.blind {
            return Ok(());
        }
        let mut warn = |error| {
            let text = format!("the unreached lines are not fully explained: {error}");
            report.warnings.push(text);
        };
        let leads = (self.explainer).leads(&self.focus, &shared.machine.modules, &reached);
        let leads = leads.map_err(&mut warn).unwrap_or_default();
        let blocks = leads.iter().filter_map(|it| it.block.as_ref());
        let blocks = BTreeMap::from_iter(blocks.map(|it| (it.mark, it)));
        let mut inquiries = Vec::from_iter(blocks.values().map(|it| Inquiry::new(it, engine)));
        if !inquiries.is_empty() {
            let on_trial = engine.on_trial().take(MOST_ON_TRIAL);
            let on_trial = Vec::from_iter(on_trial.filter_map(|it| Candidate::new(None, it)));
            let ran = within(PATIENCE, |stop| {
                let guest = self.snapshot.as_ref().map(Guest::start_from).transpose()?;
                let mut runner = Runner::new(shared.machine, stop).starting_with(guest);
                inquire(&mut runner, shared.calls, &mut inquiries, &on_trial)
            });
            ran.unwrap_or_else(&mut warn);
        }
        let complete = |lead: &Lead| {
            let mut explanation = lead.explanation.clone();
            let inquiry = (inquiries.iter()).find(|it| Some(it.block) == lead.block.as_ref());
            if let Some((nearest, inquiry)) = explanation.nearest.as_mut().zip(inquiry) {
                nearest.program = inquiry.witness(shared.calls);
                if nearest.is_branch {
                    nearest.comparisons.clone_from(&inquiry.comparisons);
                }
            }
            explanation
        };
        report.explanations = leads.iter().map(complete).collect();
        let mut batch = Batch::default();
        batch.search.insert(search.figures()).focus = serde_json::json!(report);
        supervisor.campaign.save(&batch)
    }
}

/// The run's own flag will not do, since Ctrl-C is the usual way to end one.
fn within(limit: Duration, work: impl FnOnce(&AtomicBool) -> Result<()>) -> Result<()> {
    let (stop, (done, is_done)) = (&AtomicBool::new(false), mpsc::channel::<()>());
    let result = std::thread::scope(|scope| {
        let _done = done;
        scope.spawn(move || {
            let _ = is_done.recv_timeout(limit);
            stop.store(true, Ordering::Relaxed);
        });
        work(stop)
    });
    result.map_err(|error| match error.is_interrupted() {
        true => crate::Error::failed(format!("its programs took over {} s", limit.as_secs())),
        false => error,
    })
}

fn inquire(
    runner: &mut Runner<'_>,
    calls: &Calls,
    inquiries: &mut [Inquiry<'_>],
    on_trial: &[Candidate],
) -> Result<()> {
    for round in 0..=CANDIDATES {
        let open = inquiries.iter().filter(|it| it.witness.is_none());
        let next = open.flat_map(|it| match round {
            CANDIDATES => on_trial,
            _ => it.candidates.get(round..=round).unwrap_or_default(),
        });
        let next = Vec::from_iter(next.cloned());
        let request = |program: &Program| calls.request(program, true);
        run_each(runner, next, request, |candidate, execution| {
            for inquiry in inquiries.iter_mut().filter(|it| it.witness.is_none()) {
                let is_mark = |&edge: &u64| location(edge) == inquiry.block.mark;
                let call = (execution.calls.iter()).position(|it| it.signal.iter().any(is_mark));
                inquiry.witness = call.map(|call| (candidate.clone(), call));
            }
        })?;
    }
    let witnesses = inquiries.iter().filter_map(|it| it.witness.clone());
    let witnesses = witnesses.map(|it| it.0).collect();
    let request = |program: &Program| calls.request(program, true).for_comparisons();
    run_each(runner, witnesses, request, |candidate, execution| {
        (inquiries.iter_mut()).for_each(|it| it.take_comparisons(candidate, execution));
    })
}

/// Runs each program once, however often it is named.
fn run_each(
    runner: &mut Runner<'_>,
    all: Vec<Candidate>,
    request: impl Fn(&Program) -> Request,
    mut done: impl FnMut(&Candidate, &Execution),
) -> Result<()> {
    let mut distinct = Vec::<Candidate>::new();
    for candidate in all {
        if !distinct.iter().any(|it| it.is(&candidate)) {
            distinct.push(candidate);
        }
    }
    runner.run(
        distinct.len(),
        |index| request(&distinct[index].program),
        |index, execution, _| done(&distinct[index], &execution),
    )
}

impl Candidate {
    fn new(id: Option<EntryId>, input: &Subject<'_>) -> Option<Self> {
        input.program().map(|program| Self { id, program })
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.program, &other.program)
    }
}

impl<'b> Inquiry<'b> {
    fn new(block: &'b Block, engine: &Engine<Subject<'_>>) -> Self {
        let mut ranked = Vec::from_iter(engine.entries().filter_map(|entry| {
            let claimed = || entry.claims.iter().map(|it| location(it.element));
            claimed().find(|it| block.function.contains(it))?;
            Some((claimed().any(|it| it == block.mark), entry))
        }));
        ranked.sort_by_key(|(claims_it, entry)| (Reverse(*claims_it), entry.succeeded.len()));
        let best = ranked.iter().take(CANDIDATES);
        Self {
            block,
            candidates: (best.filter_map(|(_, it)| Candidate::new(Some(it.id), &it.input)))
                .collect(),
            is_claimed: ranked.first().is_some_and(|it| it.0),
            witness: None,
            comparisons: Vec::new(),
        }
    }

    fn take_comparisons(&mut self, candidate: &Candidate, execution: &Execution) {
        let witness = self.witness.as_ref().filter(|it| it.0.is(candidate));
        if let Some(call) = witness.and_then(|it| execution.calls.get(it.1)) {
            // A comparison's site is the address after its call.
            let is_here = |site: u32| (self.block.code.iter()).any(|it| it.contains(&(site - 1)));
            let here = call.comparisons.iter().filter(|it| is_here(it.site));
            self.comparisons = here.map(Operands::new).collect();
        }
    }

    fn witness(&self, calls: &Calls) -> Option<Witness> {
        let (candidate, call) = match &self.witness {
            Some((candidate, call)) => (candidate, Some(*call)),
            None => (self.candidates.first().filter(|_| self.is_claimed)?, None),
        };
        Some(Witness {
            id: candidate.id,
            text: candidate.program.to_text(&calls.target),
            call,
        })
    }
}
