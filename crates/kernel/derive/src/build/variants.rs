//! Commands that do different things, depending on a field of their argument.

use std::collections::BTreeSet;

use super::Reader;
use crate::c::Ty;
use crate::flow::{Choice, Findings, Place, Slots, Walk};

const MAX_VARIANTS: usize = 48;

pub struct Variant<'a> {
    /// That of the field, if there is one.
    pub value: Option<u64>,
    pub found: Findings<'a>,
}

/// The first field of a struct, or of one in it, that a `switch` goes by.
fn choices<'a>(ty: Ty<'a>, found: &Findings<'a>, slots: &Slots<'a>) -> Option<Vec<Choice<'a>>> {
    let Ty::Record(record) = ty else { return None };
    record
        .members
        .iter()
        .filter(|_| !record.union)
        .find_map(|member| {
            let slot = slots.find(Place::Field(found.argument, record.name, member.name));
            let Some(facts) = slot
                .and_then(|it| found.facts.get(&it))
                .filter(|it| it.selects)
            else {
                return choices(member.ty, found, slots);
            };
            let values = BTreeSet::from_iter(facts.values.iter().copied());
            let choice = |&value| Choice {
                record: record.name,
                member: member.name,
                value,
            };
            (2..=MAX_VARIANTS)
                .contains(&values.len())
                .then(|| values.iter().map(choice).collect())
        })
}

/// Which fields a walk uses, and how.
fn usage<'a>(found: &Findings<'a>, slots: &Slots<'a>) -> BTreeSet<(&'a str, &'a str, [bool; 4])> {
    let fields = found
        .facts
        .iter()
        .filter_map(|(&slot, it)| match slots.place(slot) {
            Place::Field(_, record, member) => Some((
                record,
                member,
                [it.is_read, it.is_written, it.is_key, it.is_pointer],
            )),
            _ => None,
        });
    fields.collect()
}

impl<'a> Reader<'a> {
    /// One walk, or one for each value of a field that decides what the other fields mean.
    pub fn variants(
        &mut self,
        slots: &mut Slots<'a>,
        start: impl Fn(Walk<'_, 'a>) -> Findings<'a>,
    ) -> Vec<Variant<'a>> {
        let mut attempt = |slots: &mut Slots<'a>, choice| {
            let mut walk = Walk::new(&mut self.program, slots);
            walk.choose(choice);
            start(walk)
        };
        // Trials must not join what only one variant or another uses.
        let mut trial = Slots::default();
        let whole = attempt(&mut trial, None);
        let target = whole.facts.get(&whole.argument).and_then(|it| it.target);
        let choices = target
            .and_then(|it| choices(it, &whole, &trial))
            .unwrap_or_default();
        let usages = BTreeSet::from_iter(
            choices
                .iter()
                .map(|&it| usage(&attempt(&mut trial, Some(it)), &trial)),
        );
        // One description serves all if some value does all that the others do.
        let fullest = usages.iter().max_by_key(|it| it.len());
        let choices = match fullest.is_none_or(|all| usages.iter().all(|it| it.is_subset(all))) {
            true => vec![None],
            false => choices.into_iter().map(Some).collect(),
        };
        let variant = |choice: Option<Choice<'a>>| Variant {
            value: choice.map(|it| it.value as u64),
            found: attempt(slots, choice),
        };
        choices.into_iter().map(variant).collect()
    }
}
