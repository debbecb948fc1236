//! The places that hold values, and which of them hold the same ones.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place<'a> {
    /// A variable, or memory from an allocator.
    Local,
    /// A handler's argument, or a number that was parsed from it.
    Input,
    Global(&'a str),
    /// A member of every struct of a name that the kernel keeps.
    Member(&'a str, &'a str),
    /// A member of a struct that the program passes, in the walk that has this argument.
    Field(Slot, &'a str, &'a str),
    /// What a pointer points to, or any element of an array.
    Target(Slot),
    /// A pointer to what follows the target of a pointer.
    Tail(Slot),
    /// The numbers by which a table finds its entries.
    Keys(Slot),
    Attribute(Slot, u16),
    /// Any attribute of a nest.
    Each(Slot),
    /// The size of an attribute's payload.
    Size(Slot),
}

struct Entry<'a> {
    place: Place<'a>,
    is_input: bool,
    /// Leads to the slot that stands for the class.
    parent: Slot,
    is_joined: bool,
}

/// Shared by the walks of one driver, since one command makes the handles that another takes.
#[derive(Default)]
pub struct Slots<'a> {
    entries: Vec<Entry<'a>>,
    by_place: FxHashMap<Place<'a>, Slot>,
}

impl<'a> Slots<'a> {
    /// A new slot each time for [`Place::Local`] and [`Place::Input`].
    pub fn at(&mut self, place: Place<'a>) -> Slot {
        let slot = Slot(self.entries.len());
        if !matches!(place, Place::Local | Place::Input) {
            let known = *self.by_place.entry(place).or_insert(slot);
            if known != slot {
                return known;
            }
        }
        let is_input = match place {
            Place::Input | Place::Field(..) | Place::Attribute(..) | Place::Each(_) => true,
            Place::Target(of) | Place::Tail(of) | Place::Size(of) => self.is_input(of),
            Place::Local | Place::Global(_) | Place::Member(..) | Place::Keys(_) => false,
        };
        self.entries.push(Entry {
            place,
            is_input,
            parent: slot,
            is_joined: false,
        });
        slot
    }

    pub fn find(&self, place: Place<'a>) -> Option<Slot> {
        self.by_place.get(&place).copied()
    }

    pub fn place(&self, slot: Slot) -> Place<'a> {
        self.entries[slot.0].place
    }

    /// Whether it is part of what the program passes or gets back.
    pub fn is_input(&self, slot: Slot) -> bool {
        self.entries[slot.0].is_input
    }

    /// The same for all slots that values move between.
    pub fn class(&self, mut slot: Slot) -> Slot {
        while self.entries[slot.0].parent != slot {
            slot = self.entries[slot.0].parent;
        }
        slot
    }

    pub fn is_joined(&self, slot: Slot) -> bool {
        self.entries[slot.0].is_joined
    }

    pub fn join(&mut self, one: Slot, other: Slot) {
        let class = self.class(one).min(self.class(other));
        for slot in [self.class(one), self.class(other), one, other] {
            self.entries[slot.0].parent = class;
            self.entries[slot.0].is_joined |= one != other;
        }
    }

    /// What the kernel calls each class that it keeps somewhere. A table's name wins.
    pub fn class_names(&self) -> FxHashMap<Slot, String> {
        let mut best = FxHashMap::<Slot, (bool, String)>::default();
        for (&place, &slot) in &self.by_place {
            let (is_plain, place) = match place {
                Place::Keys(table) => (false, self.place(table)),
                _ => (true, place),
            };
            let name = match place {
                Place::Global(name) => name.into(),
                Place::Member(record, member) if record.starts_with('#') => member.into(),
                Place::Member(record, member) => format!("{record}_{member}"),
                _ => continue,
            };
            let new = (is_plain, name);
            let old = best.entry(self.class(slot)).or_insert_with(|| new.clone());
            *old = new.min(old.clone());
        }
        best.into_iter().map(|(class, it)| (class, it.1)).collect()
    }
}
