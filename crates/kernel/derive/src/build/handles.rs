//! What the commands of one driver say about each other's arguments.

use rustc_hash::FxHashMap;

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

/// What all commands together do with the values of one class.
#[derive(Default)]
struct Uses {
    is_reported: bool,
    is_checked: bool,
    /// The program sets one.
    is_chosen: bool,
    /// The kernel makes one up.
    is_fresh: bool,
}

impl Uses {
    /// A setting is reported and checked too, but only ever holds what a program chose.
    fn is_handle(&self) -> bool {
        self.is_reported && self.is_checked && (self.is_fresh || !self.is_chosen)
    }
}

pub fn is_quantity(slots: &Slots<'_>, slot: Slot) -> bool {
    matches!(slots.place(slot), Place::Field(_, _, name)
        if name.rsplit('_').next().is_some_and(|it| QUANTITIES.contains(&it)))
}

impl<'a> Shared<'a> {
    pub fn new<'f>(slots: &Slots<'a>, walks: impl Iterator<Item = &'f Findings<'a>>) -> Self
    where
        'a: 'f,
    {
        let mut uses = FxHashMap::<Slot, Uses>::default();
        let mut shared = Self::default();
        for walk in walks {
            for &result in &walk.results {
                uses.entry(slots.class(result)).or_default().is_reported = true;
            }
            for (&slot, facts) in &walk.facts {
                let class = uses.entry(slots.class(slot)).or_default();
                if !slots.is_input(slot) {
                    class.is_fresh |= facts.is_fresh;
                    let tested = shared.tested.entry(slot).or_default();
                    tested
                        .values
                        .extend(facts.values.iter().chain(&facts.exact));
                    tested.selects |= facts.selects;
                    tested.bits |= facts.bits;
                } else if !is_quantity(slots, slot) {
                    class.is_reported |= facts.is_written;
                    class.is_checked |= facts.is_key || facts.is_matched;
                    class.is_chosen |= facts.is_kept && !facts.is_written;
                }
            }
        }
        shared.handles = slots.class_names();
        shared
            .handles
            .retain(|class, _| uses.get(class).is_some_and(Uses::is_handle));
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
