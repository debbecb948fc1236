//! Holding back the calls that keep stopping guests. A boot costs about a thousand programs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use program::Program;
use syzlang::{CallId, Target};
use vm::Execution;

use super::forms::{Form, native};
use crate::figures::HeldBack;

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
/// When a call has met one trouble with this many commands, the kernel does not look at all their
/// bits. Holding them one by one would cost a guest for each.
const MANY_COMMANDS: usize = 8;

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
    fn add(&mut self, mut new: Culprit) {
        let id = new.form.id;
        let is_sibling = |it: &Culprit| it.form.id == id && it.form.is_open;
        let siblings = || self.culprits.iter().filter(|it| is_sibling(it));
        let are_many = siblings().count() + 1 >= MANY_COMMANDS;
        if new.form.is_open && (are_many || siblings().any(|it| it.form.is_wide)) {
            for old in self.culprits.extract_if(.., |it| is_sibling(it)) {
                new.form.widen(&old.form);
                new.crashes = new.crashes.saturating_add(old.crashes);
                new.strikes = MOST_STRIKES.min(new.strikes + old.strikes_at(new.struck));
            }
        }
        self.culprits.push(new);
    }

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
        match culprits.find(|it| it.form.covers(&form, target)) {
            Some(it) => {
                let is_soon = trouble.is_held && now.saturating_duration_since(it.struck) < SOON;
                it.strikes = MOST_STRIKES.min(it.strikes_at(now) + 1 + u32::from(is_soon));
                (it.crashes, it.struck) = (it.crashes.saturating_add(1), now);
                it.form.marks &= form.marks;
            }
            None => trouble.add(Culprit {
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

    /// The indexes of the program's calls that are held back. `draw` is uniform from 0 to 1.
    pub fn barred(
        &self,
        target: &Target,
        program: &Program,
        draw: f64,
        now: Instant,
    ) -> Vec<usize> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let forms = Vec::from_iter(program.calls.iter().map(|call| Form::of(target, call)));
        let is_barred = |form: &Form| {
            self.held().any(|(_, trouble, it)| {
                it.form.covers(form, target)
                    && it.form.marks & !form.marks == 0
                    && draw >= it.chance(now)
                    && (trouble.company(it)).all(|id| forms.iter().any(|other| other.id == id))
            })
        };
        (0..forms.len())
            .filter(|&at| is_barred(&forms[at]))
            .collect()
    }

    pub fn report(&self, target: &Target, now: Instant) -> Vec<HeldBack> {
        let held = self.held().filter(|(.., it)| it.strikes_at(now) > 0);
        held.map(|(title, trouble, it)| HeldBack {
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
