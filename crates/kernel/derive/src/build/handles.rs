//! What the commands of one driver say about each other's arguments.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::flow::{Facts, Findings, Place, Slot, Slots};

/// A field of such a name is no handle, even if one command reports it and another checks it.
const QUANTITIES: &[&str] = &[
    "len", "length", "size", "count", "cnt", "flags", "mode", "type", "offset", "version", "state",
];

#[derive(Default)]
pub struct Shared<'a> {
    /// The names of the classes that one command hands out, and another looks things up by.
    handles: FxHashMap<Slot, String>,
    /// What any command tests the kernel's own slots for.
    tested: FxHashMap<Slot, Facts<'a>>,
    /// The key of each driver, by the name of its operations.
    pub drivers: FxHashMap<&'a str, String>,
}

fn is_quantity(slots: &Slots<'_>, slot: Slot) -> bool {
    matches!(slots.place(slot), Place::Field(_, _, name)
        if name.rsplit('_').next().is_some_and(|it| QUANTITIES.contains(&it)))
}

impl<'a> Shared<'a> {
    pub fn new<'f>(slots: &Slots<'a>, runs: impl Iterator<Item = &'f Findings<'a>>) -> Self
    where
        'a: 'f,
    {
        let (mut made, mut taken) = (FxHashSet::default(), FxHashSet::default());
        let mut shared = Self::default();
        for run in runs {
            made.extend(run.results.iter().map(|&it| slots.class(it)));
            for (&slot, facts) in &run.facts {
                if !slots.is_input(slot) {
                    let tested = shared.tested.entry(slot).or_default();
                    tested
                        .values
                        .extend(facts.values.iter().chain(&facts.exact));
                    tested.selects |= facts.selects;
                    tested.bits |= facts.bits;
                } else if !is_quantity(slots, slot) {
                    made.extend(facts.is_written.then(|| slots.class(slot)));
                    // `if (old != new) old = new;` looks nothing up.
                    let is_checked = facts.is_matched && facts.kept_in.is_empty();
                    taken.extend((facts.is_key || is_checked).then(|| slots.class(slot)));
                }
            }
        }
        shared.handles = slots.class_names();
        (shared.handles).retain(|class, _| made.contains(class) && taken.contains(class));
        shared
    }

    pub fn handle(&self, slots: &Slots<'a>, slot: Slot) -> Option<&str> {
        let name = self.handles.get(&slots.class(slot))?;
        (!is_quantity(slots, slot)).then_some(name)
    }

    /// Adds what later commands do with a value that the kernel has kept.
    pub fn extend(&self, facts: &mut Facts<'a>) {
        for tested in facts.kept_in.iter().filter_map(|it| self.tested.get(it)) {
            facts.values.extend(&tested.values);
            facts.selects |= tested.selects;
            facts.bits |= tested.bits;
        }
    }
}
