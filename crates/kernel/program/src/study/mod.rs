//! Experiments that find out what an ioctl's type does not say, and turn it into [`Lessons`].
//!
//! A study starts from a *bench*: a call that did something new, with the calls that lead up to it.
//! Each experiment is one program that makes that call many times, with one thing changed each
//! time. The caller runs the programs, and shows this module their results and comparisons.

mod bench;
mod commands;
mod handles;
mod outputs;
mod pointers;
mod values;

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use syzlang::{CallId, ResourceId, Target};

use self::bench::Bench;
use crate::hints::Comparison;
use crate::learned::row::Link;
use crate::learned::{Lessons, Role, Span, can_be_studied, takes_any_command};
use crate::tree::{Handle, Program};

const EBADF: u16 = 9;
const EFAULT: u16 = 14;
const ENOTTY: u16 = 25;
/// Studies of a command that has never succeeded go on from the latest few of its failures.
const MOST_FAILED_BENCHES: usize = 4;
const MOST_EXAMPLES: usize = 6;
const MOST_DESCRIPTOR_KINDS: usize = 4;

/// What an experiment is about. The caller shares its time among these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Which commands the call has.
    Commands(CallId),
    /// The index of a lesson.
    Command(usize),
}

/// What came of one call.
#[derive(Clone, Copy)]
pub struct Outcome<'a> {
    /// `None` if it did not return.
    pub result: Option<u64>,
    /// Its program counters, if [`Trace::Code`] was asked for.
    pub code: &'a [u32],
    pub comparisons: &'a [Comparison],
    /// What [`Call::watched`](crate::Call::watched) held after it, if comparisons were traced.
    pub watched: &'a [u8],
}

impl Outcome<'_> {
    fn errno(&self) -> Option<u16> {
        self.result.and_then(kernel_protocol::mailbox::errno)
    }

    fn succeeded(&self) -> bool {
        self.result.is_some() && self.errno().is_none()
    }
}

/// Whether both of `tries` ran some code that none of `others` did. One alone may have been
/// interrupted, or the first to fill a cache.
fn went_beyond(tries: [&Outcome<'_>; 2], others: &[&Outcome<'_>]) -> bool {
    let known = FxHashSet::from_iter(others.iter().flat_map(|it| it.code));
    let mut own = tries[0].code.iter().filter(|it| !known.contains(it));
    own.any(|it| tries[1].code.contains(it))
}

/// What an experiment needs to see besides results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trace {
    Nothing,
    Code,
    Comparisons,
}

pub struct Experiment {
    pub topic: Topic,
    pub program: Program,
    pub trace: Trace,
    pub question: Question,
}

/// What [`Learner::conclude`] needs to know of an experiment.
pub struct Question {
    bench: Arc<Bench>,
    /// The index of the first call that is a try.
    first: usize,
    asked: Asked,
}

enum Asked {
    Commands(commands::Tries),
    /// Nothing: the one try is to be studied.
    Bench,
    Values(Vec<values::Try>),
    Pointers(Vec<Span>),
    Length(pointers::Length),
    Outputs,
    Handles(handles::Tries),
}

#[derive(Default)]
pub struct Conclusion {
    pub experiments: Vec<Experiment>,
    /// The indexes of the calls that are worth a study, whatever else they showed.
    pub benches: Vec<usize>,
}

/// How far the study of one command has got.
#[derive(Default)]
struct Progress {
    /// The latest that succeeded, or else the latest few.
    benches: Vec<Arc<Bench>>,
    /// How often it has given each error, and under `None`, succeeded.
    results: FxHashMap<Option<u16>, u32>,
    length_tries: u32,
    /// Values that have been tried on a bench that succeeded, with the place that suggested them.
    tried: FxHashSet<(Span, u64, u32)>,
    /// The outputs that have been offered to such a bench, by their index.
    offered: FxHashSet<usize>,
}

pub struct Learner {
    /// By call.
    is_studied: Vec<bool>,
    is_hazard: fn(u32) -> bool,
    progress: FxHashMap<usize, Progress>,
    devices: Vec<commands::Device>,
    /// For each kind of descriptor, the call that takes any command.
    untyped: FxHashMap<ResourceId, CallId>,
    outputs: Vec<outputs::Output>,
}

/// One step of a study.
struct Step<'a> {
    target: &'a Target,
    lessons: &'a mut Lessons,
    learner: &'a mut Learner,
    out: Conclusion,
}

impl Learner {
    /// It never tries a command of which `is_hazard` is true.
    pub fn new(target: &Target, is_hazard: fn(u32) -> bool) -> Self {
        let calls = target.calls.iter();
        Self {
            is_studied: calls.map(|def| can_be_studied(target, def)).collect(),
            is_hazard,
            progress: FxHashMap::default(),
            devices: Vec::new(),
            untyped: FxHashMap::default(),
            outputs: Vec::new(),
        }
    }

    pub fn studies(&self, call: CallId) -> bool {
        self.is_studied[call.0 as usize]
    }

    /// Sees call `index` of any program that has run, and says whether to study it. `is_new` says
    /// that it showed something that no run had.
    pub fn notice(
        &mut self,
        target: &Target,
        lessons: &mut Lessons,
        (program, index): (&Program, usize),
        outcome: Outcome<'_>,
        is_new: bool,
    ) -> Option<Topic> {
        let (call, errno) = (&program.calls[index], outcome.errno());
        if outcome.result.is_none() || call.descriptor().is_none() || call.has_pinned() {
            return None;
        }
        let lesson = match lessons.of(call) {
            _ if errno == Some(EBADF) && !is_new => return None,
            _ if errno != Some(EBADF) && self.is_unexplored(target, call.id) => {
                return Some(Topic::Commands(call.id));
            }
            Some(lesson) => lesson,
            None if takes_any_command(target, &target[call.id]) => {
                is_new.then(|| self.adopt_command(target, lessons, (program, index), errno))??
            }
            None => lessons.add(target, call.id, call.number_at(1)? as u32, None)?,
        };
        let progress = self.progress.entry(lesson).or_default();
        let is_stuck = !progress.results.contains_key(&None);
        let count = progress.results.entry(errno).or_default();
        *count = count.saturating_add(1);
        let is_first = *count == 1;
        // Most faults are from pointers that are bad on purpose, and some commands can never
        // succeed, so ever fewer are looked into. Each error has its own count, since a rare one
        // comes from further in.
        let is_due = (is_stuck || errno == Some(EFAULT)) && count.is_power_of_two();
        if errno.is_none() && (is_new || is_first) {
            keep_example(target, lessons, lesson, program, index);
        }
        (is_new || is_first || is_due).then_some(Topic::Command(lesson))
    }

    /// `prefix` ends with a call that [`Self::notice`] or a conclusion chose, which gave `result`.
    pub fn study(
        &mut self,
        target: &Target,
        lessons: &mut Lessons,
        topic: Topic,
        prefix: Program,
        result: u64,
    ) -> Vec<Experiment> {
        let errno = kernel_protocol::mailbox::errno(result);
        let Some(bench) = Bench::new(target, topic, prefix, errno).map(Arc::new) else {
            return Vec::new();
        };
        let mut step = self.step(target, lessons);
        match topic {
            Topic::Commands(_) => step.look_for_commands(&bench, None),
            Topic::Command(lesson) => step.study_command(&bench, lesson),
        }
        step.out.experiments
    }

    /// `outcomes` has one for each call of `program`, which is the experiment's.
    pub fn conclude(
        &mut self,
        target: &Target,
        lessons: &mut Lessons,
        question: &Question,
        program: &Program,
        outcomes: &[Outcome<'_>],
    ) -> Conclusion {
        let Question {
            bench,
            first,
            asked,
        } = question;
        let tries = outcomes.get(*first..).unwrap_or_default();
        let mut step = self.step(target, lessons);
        match (asked, bench.topic) {
            (Asked::Commands(asked), _) => step.take_commands(bench, asked, tries),
            (Asked::Bench, _) => step.out.benches.push(0),
            (_, Topic::Commands(_)) => {}
            (Asked::Values(asked), Topic::Command(it)) => step.take_values(bench, it, asked, tries),
            (Asked::Pointers(asked), Topic::Command(it)) => {
                step.take_pointers(bench, it, asked, tries)
            }
            (Asked::Length(asked), Topic::Command(it)) => step.take_length(it, asked, tries),
            (Asked::Outputs, Topic::Command(it)) => {
                let calls = program.calls.get(*first..).unwrap_or_default();
                step.take_outputs(bench, it, calls, tries);
            }
            (Asked::Handles(asked), Topic::Command(it)) => step.take_handles(it, asked, tries),
        }
        step.out.benches.retain(|&index| index < tries.len());
        step.out
            .benches
            .iter_mut()
            .for_each(|index| *index += first);
        step.out
    }

    /// What is still worth running of an experiment whose call `culprit` cannot be made.
    pub fn without(
        &mut self,
        target: &Target,
        lessons: &mut Lessons,
        question: &Question,
        culprit: usize,
    ) -> Vec<Experiment> {
        let mut step = self.step(target, lessons);
        if let (Asked::Commands(asked), Some(culprit)) =
            (&question.asked, culprit.checked_sub(question.first))
        {
            step.try_other_commands(&question.bench, asked, culprit);
        }
        step.out.experiments
    }

    fn step<'a>(&'a mut self, target: &'a Target, lessons: &'a mut Lessons) -> Step<'a> {
        Step {
            target,
            lessons,
            learner: self,
            out: Conclusion::default(),
        }
    }
}

impl Step<'_> {
    fn progress(&mut self, lesson: usize) -> &mut Progress {
        self.learner.progress.entry(lesson).or_default()
    }

    fn study_command(&mut self, bench: &Arc<Bench>, lesson: usize) {
        if bench.errno == Some(EFAULT) {
            return self.look_for_pointers(bench, lesson);
        }
        let kept = &mut self.progress(lesson).benches;
        let had_succeeded = kept.first().is_some_and(|it| it.succeeded());
        if bench.succeeded() {
            *kept = vec![Arc::clone(bench)];
        } else if !had_succeeded && bench.errno != Some(EBADF) {
            kept.truncate(MOST_FAILED_BENCHES - 1);
            kept.insert(0, Arc::clone(bench));
        }
        if bench.succeeded() {
            self.look_for_outputs(bench);
        }
        self.look_for_values(bench, lesson);
        if bench.succeeded() || !had_succeeded {
            self.look_for_lengths(bench, lesson);
            (0..self.learner.outputs.len()).for_each(|output| self.offer(bench, lesson, output));
        }
        if bench.succeeded() && !had_succeeded {
            self.look_for_later_commands(bench, lesson);
        }
    }
}

/// Takes note of the values with which a call succeeded.
fn keep_example(
    target: &Target,
    lessons: &mut Lessons,
    lesson: usize,
    program: &Program,
    index: usize,
) {
    let (lesson, Some(row)) = (&mut lessons[lesson], program.calls[index].row(target)) else {
        return;
    };
    for field in &mut lesson.fields {
        match (&mut field.role, field.span.link(&row)) {
            (
                Role::Descriptor(kinds),
                Some(&Link::Resource {
                    value: Handle::Result { var, .. },
                    ..
                }),
            ) => {
                let maker = program.calls.iter().find(|it| it.result == Some(var));
                let kind = maker.and_then(|it| Some(target[target[it.id].returns?].name.clone()));
                let is_wanted =
                    |it: &String| kinds.len() < MOST_DESCRIPTOR_KINDS && !kinds.contains(it);
                let kind = kind.filter(is_wanted);
                kinds.extend(kind);
            }
            // Any other number may be there by chance.
            (Role::Number, _) if field.free_bits.is_some() => {
                field
                    .span
                    .number(&row)
                    .into_iter()
                    .for_each(|it| field.accept(it));
            }
            _ => {}
        }
    }
    lesson.examples.truncate(MOST_EXAMPLES - 1);
    lesson.examples.push_front(row);
}
