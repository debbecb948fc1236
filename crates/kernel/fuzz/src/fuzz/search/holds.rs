//! Holding back the calls that keep stopping guests. A boot costs about a thousand programs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use program::{Call, Program};
use syzlang::{CallId, IntValues, Kind, Target};

use crate::guest::Execution;

/// A quick crash is let be until it has occurred this often, which gives a finding all its logs.
const RECURRED: u32 = 3;
/// Each strike makes a call this much rarer. Even a call in every one of 1,000 programs a second
/// then waits a quarter of an hour for its turn at the last strike.
const STRIKE_FACTOR: f64 = 0.25;
const MOST_STRIKES: u32 = 10;
/// A held call that gets through again within this time earns two strikes.
const SOON: Duration = Duration::from_secs(60);
/// One strike lapses in this time, so a common call that seldom crashes comes back, and one that
/// always does costs about one guest in it.
const PARDON: Duration = Duration::from_secs(600);

/// What else sets a call apart. A hold needs those that all of its crashes had.
const FAILED_ALLOCATION: u8 = 1;
const CHANGED_CONSTANT: u8 = 2;
const ENTRY_32: u8 = 4;

/// A call as the kernel sees it. Hints change constants, so any `ioctl` can become any other.
#[derive(Clone, Copy)]
struct Form {
    id: CallId,
    /// The low halves of the arguments that are plain numbers: commands are `int`s.
    numbers: [Option<u32>; 6],
    /// Which of them stand in the place of a described constant.
    changed: [bool; 6],
    marks: u8,
}

impl Form {
    fn of(target: &Target, call: &Call) -> Self {
        let described = &target[call.id];
        let changed = std::array::from_fn(|index| {
            let kind = described.args.get(index).map(|arg| &target[arg.ty].kind);
            matches!(kind, Some(Kind::Int { values: IntValues::Const(value), .. })
                if call.number_at(index).is_some_and(|number| number != *value))
        });
        let deep = call.has_pinned() && !changed.contains(&true);
        Self {
            id: native(target, call.id),
            numbers: std::array::from_fn(|index| call.number_at(index).map(|it| it as u32)),
            changed,
            marks: (u8::from(call.manner.fail_nth > 0) * FAILED_ALLOCATION)
                | (u8::from(deep) * CHANGED_CONSTANT)
                | (u8::from(described.compat) * ENTRY_32),
        }
    }

    fn is_like(&self, other: &Self, target: &Target) -> bool {
        let changed = || (0..6).filter(|&index| self.changed[index] || other.changed[index]);
        match changed().next() {
            None => self.id == other.id,
            Some(_) => {
                changed().all(|index| self.numbers[index] == other.numbers[index])
                    && target[self.id].base_name() == target[other.id].base_name()
            }
        }
    }

    fn name(&self, target: &Target) -> String {
        let mut name = target[self.id].plain_name().to_owned();
        if let Some(last) = self.changed.iter().rposition(|&changed| changed) {
            let argument = |index: usize| match self.numbers[index] {
                Some(number) if self.changed[index] => format!("{number:#x}"),
                _ => "_".into(),
            };
            let arguments = Vec::from_iter((0..=last).map(argument)).join(", ");
            name = format!("{}({arguments})", target[self.id].base_name());
        }
        for (mark, words) in [
            (FAILED_ALLOCATION, " with a failed allocation"),
            (CHANGED_CONSTANT, " with a changed constant"),
            (ENTRY_32, " by the 32-bit entry"),
        ] {
            name.extend((self.marks & mark != 0).then_some(words));
        }
        name
    }
}

fn native(target: &Target, id: CallId) -> CallId {
    target[id].twin.filter(|_| target[id].compat).unwrap_or(id)
}

struct Culprit {
    form: Form,
    crashes: u32,
    strikes: u32,
    struck: Instant,
}

impl Culprit {
    fn strikes_at(&self, now: Instant) -> u32 {
        let lapsed = now.saturating_duration_since(self.struck).as_secs() / PARDON.as_secs();
        u64::from(self.strikes).saturating_sub(lapsed) as u32
    }

    fn chance(&self, now: Instant) -> f64 {
        STRIKE_FACTOR.powi(self.strikes_at(now) as i32)
    }
}

/// A finding, or one way of losing a guest.
#[derive(Default)]
struct Trouble {
    count: u32,
    is_held: bool,
    /// The calls that every program which met it had made.
    common: BTreeSet<CallId>,
    culprits: Vec<Culprit>,
}

impl Trouble {
    /// What a program must also call to be held back. One or two programs say too little.
    fn company(&self, culprit: &Culprit) -> impl Iterator<Item = CallId> {
        let (is_known, own) = (self.count >= RECURRED, culprit.form.id);
        (self.common.iter().copied()).filter(move |&id| is_known && id != own)
    }
}

/// For one run alone: the next may be on a kernel with the fix.
#[derive(Default)]
pub struct Holds(BTreeMap<String, Trouble>);

impl Holds {
    /// The guest stopped in this program. `at_once` is for what is not worth meeting again.
    pub fn strike(
        &mut self,
        target: &Target,
        title: &str,
        at_once: bool,
        (program, execution): (&Program, &Execution),
        now: Instant,
    ) {
        let made = || (program.calls.iter().zip(&execution.calls)).filter(|(_, it)| it.entered);
        let Some((last, _)) = made().next_back() else {
            return;
        };
        let ids = BTreeSet::from_iter(made().map(|(call, _)| native(target, call.id)));
        let trouble = self.0.entry(title.to_owned()).or_default();
        match trouble.count {
            0 => trouble.common = ids,
            _ => trouble.common.retain(|id| ids.contains(id)),
        }
        trouble.count = trouble.count.saturating_add(1);
        // With no call under way the report came late, or from closing what the program opened.
        let guilty = (made().rfind(|(_, result)| result.result.is_none()))
            .or_else(|| made().rfind(|it| trouble.common.contains(&native(target, it.0.id))));
        let form = Form::of(target, guilty.map_or(last, |(call, _)| call));
        let mut culprits = trouble.culprits.iter_mut();
        match culprits.find(|it| it.form.is_like(&form, target)) {
            Some(it) => {
                let is_soon = trouble.is_held && now.saturating_duration_since(it.struck) < SOON;
                it.strikes = MOST_STRIKES.min(it.strikes_at(now) + 1 + u32::from(is_soon));
                (it.crashes, it.struck) = (it.crashes.saturating_add(1), now);
                it.form.marks &= form.marks;
            }
            None => trouble.culprits.push(Culprit {
                form,
                crashes: 1,
                strikes: 1,
                struck: now,
            }),
        }
        trouble.is_held = at_once || trouble.count >= RECURRED;
    }

    fn held(&self) -> impl Iterator<Item = (&str, &Trouble, &Culprit)> {
        let held = self.0.iter().filter(|(_, trouble)| trouble.is_held);
        held.flat_map(|(title, it)| it.culprits.iter().map(move |one| (&**title, it, one)))
    }

    /// The indexes of the program's calls that are held back. `luck` is uniform from 0 to 1.
    pub fn barred(
        &self,
        target: &Target,
        program: &Program,
        luck: f64,
        now: Instant,
    ) -> Vec<usize> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let forms = Vec::from_iter(program.calls.iter().map(|call| Form::of(target, call)));
        let is_barred = |form: &Form| {
            self.held().any(|(_, trouble, it)| {
                it.form.is_like(form, target)
                    && it.form.marks & !form.marks == 0
                    && luck >= it.chance(now)
                    && (trouble.company(it)).all(|id| forms.iter().any(|other| other.id == id))
            })
        };
        (0..forms.len())
            .filter(|&at| is_barred(&forms[at]))
            .collect()
    }

    pub fn report(&self, target: &Target, now: Instant) -> Vec<store::HeldBack> {
        let held = self.held().filter(|(.., it)| it.strikes_at(now) > 0);
        held.map(|(title, trouble, it)| store::HeldBack {
            call: it.form.name(target),
            beside: (trouble.company(it))
                .map(|id| target[id].plain_name().to_owned())
                .collect(),
            cause: title.to_owned(),
            crashes: it.crashes.into(),
            one_in: it.chance(now).recip().round() as u64,
        })
        .collect()
    }
}
