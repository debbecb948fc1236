//! Finding the fields that take what another command has made.
//!
//! A field gets three values: the output before it has been made, one that is never made, and the
//! output itself. Only a handle does better with the last than with both of the others. A mere
//! bound would not tell the first from it.

use std::sync::Arc;

use kernel_protocol::step::MAX_CALLS;
use rustc_hash::FxHashMap;
use syzlang::Target;

use super::bench::{Bench, unused_var};
use super::{Asked, EFAULT, Outcome, Step, went_beyond};
use crate::learned::row::Link;
use crate::learned::{Lesson, Role, Source, Span};
use crate::tree::{Call, Handle, Var};

/// Smaller handles are taken to be counted up, and larger ones to be scattered.
const SMALL: u64 = 256;
const FAR: u64 = 0x1003;
const MOST_SOURCES: usize = 4;

pub(super) struct Tries {
    source: Source,
    spans: Vec<Span>,
    /// The calls that make the output, between the first round of tries and the second.
    makers: usize,
}

/// A program in which an output is made on the objects of another call's bench.
struct Stage {
    before: Vec<Call>,
    makers: Vec<Call>,
    /// The values to try. Those for a register cannot add to a result.
    in_memory: [Handle; 3],
    in_register: [Handle; 3],
}

impl Step<'_> {
    /// Tries the output with this index in each field of the bench's call.
    pub(super) fn offer(&mut self, bench: &Arc<Bench>, lesson: usize, index: usize) {
        let output = &self.learner.outputs[index];
        let source = output.source.clone();
        if output.bench.device != bench.device
            || bench.succeeded() && !self.progress(lesson).offered.insert(index)
        {
            return;
        }
        let spans = self.takers(bench, &self.lessons[lesson], &source);
        let Some(stage) = (!spans.is_empty())
            .then(|| self.stage(bench, index))
            .flatten()
        else {
            return;
        };
        let room = MAX_CALLS.saturating_sub(stage.before.len() + stage.makers.len()) / 4;
        for spans in spans.chunks(room.max(1)) {
            let round = |round: usize| {
                let (stage, target) = (&stage, self.target);
                spans.iter().map(move |span| {
                    let values = if span.pointers.is_empty() {
                        stage.in_register
                    } else {
                        stage.in_memory
                    };
                    bench.changed(target, |row| match values[round] {
                        Handle::Plain(value) => span.set_number(row, value),
                        value => span.set_link(row, Link::using(span.bytes, value)),
                    })
                })
            };
            let tries = round(0)
                .chain(stage.makers.clone())
                .chain(round(1))
                .chain(round(2))
                .chain(round(2));
            let asked = Tries {
                source: source.clone(),
                spans: spans.to_vec(),
                makers: stage.makers.len(),
            };
            self.ask_after(
                bench,
                stage.before.clone(),
                tries.collect(),
                Asked::Handles(asked),
            );
        }
    }

    /// The spans that may take what `source` gives, and are not yet known to.
    fn takers(&self, bench: &Bench, lesson: &Lesson, source: &Source) -> Vec<Span> {
        let maker = &self.lessons[source.lesson];
        let (bytes, resource) = match &source.span {
            Some(span) => (span.bytes, Some(maker.role(span).clone())),
            None => {
                let returned = maker.id.and_then(|id| self.target[id].returns);
                (
                    4,
                    returned.map(|id| Role::Resource(self.target[id].name.clone())),
                )
            }
        };
        let mut spans = Vec::new();
        for span in lesson.spans(&bench.row) {
            let is_open = match lesson.role(&span) {
                Role::Handle(known) => !known.contains(source) && known.len() < MOST_SOURCES,
                role @ Role::Resource(_) => Some(role) != resource.as_ref(),
                role => !role.is_pointer(),
            };
            let part = |offset, bytes| Span::new(&span.pointers, offset, bytes);
            match (span.bytes, bytes) {
                _ if !is_open => {}
                (1, _) => {}
                (4, 2) => spans.extend([part(span.offset, 2), part(span.offset + 2, 2)]),
                (4, 8)
                    if span.offset % 8 == 0
                        && part(span.offset, 8).number(&bench.row).is_some() =>
                {
                    spans.push(part(span.offset, 8));
                }
                (2 | 4, 8) => {}
                _ => spans.push(span),
            }
        }
        spans
    }

    fn stage(&self, bench: &Bench, index: usize) -> Option<Stage> {
        let (target, output) = (self.target, &self.learner.outputs[index]);
        let (span, times) = (output.source.span.as_ref(), output.values.len());
        let is_maker = |call: &Call| self.lessons.of(call) == Some(output.source.lesson);
        let count = |calls: &[Call]| calls.iter().filter(|it| is_maker(it)).count() as u64;
        let (mut before, maker) = joined(target, bench, &output.bench);
        let (last, made) = (output.values[times - 1], count(&before));
        let (step, expected) = match last {
            ..SMALL => (1, (last + made).saturating_sub(count(&output.bench.before))),
            _ => (FAR, last.wrapping_add(FAR)),
        };
        let next = unused_var(&before);
        let mut makers = vec![maker; times];
        let own = before
            .iter_mut()
            .rfind(|it| is_maker(it))
            .filter(|_| times == 1);
        let is_made = own.is_some();
        let result = own.or(makers.last_mut())?.define(target, span, || next)?;
        if is_made {
            makers.clear();
        }
        let early = if is_made {
            expected.wrapping_add(2 * step)
        } else {
            expected
        };
        let in_register = [
            Handle::Plain(early),
            Handle::Plain(expected.wrapping_add(step)),
            Handle::of(result),
        ];
        let mut in_memory = in_register;
        let plus = |var, add| Handle::Result {
            var,
            divide: 0,
            add,
        };
        in_memory[1] = plus(result, step);
        if times > 1 {
            let mut first = makers.remove(0);
            let var = first.define(target, span, || Var(next.0 + 1))?;
            in_memory[0] = plus(var, step * (times as u64 - 1));
            before.push(first);
        }
        Some(Stage {
            before,
            makers,
            in_memory,
            in_register,
        })
    }

    pub(super) fn take_handles(&mut self, lesson: usize, asked: &Tries, outcomes: &[Outcome<'_>]) {
        let count = asked.spans.len();
        for (index, span) in asked.spans.iter().enumerate() {
            let last = 2 * count + asked.makers + index;
            let Some((right, again)) = outcomes.get(last).zip(outcomes.get(last + count)) else {
                return;
            };
            let wrong = [&outcomes[index], &outcomes[last - count]];
            // A fault speaks of a pointer, and the way to it depends on the address.
            let is_refused = wrong
                .iter()
                .all(|it| it.errno().is_some_and(|it| it != EFAULT));
            let is_better = right.succeeded()
                || wrong[0].errno() == wrong[1].errno() && went_beyond([right, again], &wrong)
                || wrong.iter().all(|it| it.errno() != right.errno());
            if !is_refused || !is_better || right.result.is_none() {
                continue;
            }
            match &mut self.lessons[lesson].field_mut(span).role {
                Role::Handle(known) if known.contains(&asked.source) => continue,
                Role::Handle(known) => known.push(asked.source.clone()),
                role if role.is_pointer() => continue,
                role => *role = Role::Handle(vec![asked.source.clone()]),
            }
            self.out.benches.push(last);
        }
    }
}

/// The calls before `taker`, then those before `maker`, and apart from them the maker's own call.
/// The maker works on the taker's objects, wherever those come from the same kind of call.
fn joined(target: &Target, taker: &Bench, maker: &Bench) -> (Vec<Call>, Call) {
    let kind = |call: &Call| match target[call.id].base_name() {
        "ioctl" => (Some(call.id), call.number_at(1), None),
        _ if target[call.id].returns.is_some() => (None, None, target[call.id].returns),
        _ => (Some(call.id), None, None),
    };
    let results = |call: &Call| {
        let mut all = Vec::new();
        call.each_definition(|var| all.push(var));
        all
    };
    let needed = [&taker.before[..], std::slice::from_ref(&taker.call)].concat();
    let needed = crate::Program { calls: needed }.dependencies(taker.before.len());
    let (mut calls, shift) = (taker.before.clone(), unused_var(&taker.before).0);
    let mut names = FxHashMap::default();
    let renamed = |names: &FxHashMap<Var, Var>, call: &Call| {
        let mut call = call.clone();
        call.rename_uses(|var| names.get(&var).copied().unwrap_or(Var(var.0 + shift)));
        call.rename_definitions(|var| Some(Var(var.0 + shift)));
        call
    };
    for call in &maker.before {
        let (own, call) = (results(call), renamed(&names, call));
        let likes = (0..taker.before.len()).filter(|&at| kind(&calls[at]) == kind(&call));
        let like = likes.max_by_key(|at| needed.contains(at));
        let mut takes_only_descriptor = true;
        call.each_use(|var| {
            takes_only_descriptor &= like.and_then(|at| calls[at].descriptor()) == Some(var)
        });
        match like.map(|at| (at, results(&calls[at]))) {
            Some((_, theirs)) if !own.is_empty() && theirs.len() == own.len() => {
                names.extend(own.into_iter().zip(theirs));
            }
            // It may succeed only once, so one call must serve both.
            Some((at, theirs)) if !own.is_empty() && theirs.is_empty() && takes_only_descriptor => {
                calls[at] = call;
            }
            _ => calls.push(call),
        }
    }
    (calls, renamed(&names, &maker.call))
}
