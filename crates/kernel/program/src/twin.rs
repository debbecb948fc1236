//! Moving a call between the 64-bit and the 32-bit entry.

use syzlang::{IntValues, Kind, Target};

use crate::defaults::Defaults;
use crate::limits::Budget;
use crate::tree::{Arg, Call};
use crate::walk::Site;

impl Call {
    /// The same call through the other entry, if it has one that can hold its values. Results keep
    /// their variables. A pointee that grows loses its address, until the program is finished.
    pub(crate) fn through_twin(&self, target: &Target) -> Option<Self> {
        let id = target[self.id].twin?;
        let mut twin = self.clone();
        twin.forget_right_lengths(target);
        twin.id = id;
        let fields = target[self.id].args.iter().zip(&target[id].args);
        let mut budget = Budget::default();
        for ((from, to), arg) in fields.zip(&mut twin.args) {
            let (from, to) = (Site::argument(target, from), Site::argument(target, to));
            carry(from, to, arg, &mut budget)?;
        }
        twin.fill_pending_lengths(target);
        // A shorter array may have lost a result that a later call needs.
        let definitions = |call: &Self| {
            let mut count = 0;
            call.each_definition(|_| count += 1);
            count
        };
        (definitions(&twin) == definitions(self)).then_some(twin)
    }

    /// Lengths that are wrong on purpose stay as they are.
    pub(crate) fn forget_right_lengths(&mut self, target: &Target) {
        let mut measured = self.clone();
        measured.update_lengths(target);
        let mut right = Vec::new();
        measured.walk(target, |_, arg| right.push(arg));
        let mut right = right.into_iter();
        self.walk_mut(target, |site, arg| {
            if let (Some(right), Kind::Int { values, .. }) = (right.next(), site.kind())
                && matches!((values, &*arg), (IntValues::Length { .. }, Arg::Int(_)))
                && arg == right
            {
                *arg = Arg::PendingLength;
            }
        });
    }
}

/// The two types come from one description, so they differ only in sizes and constants.
fn carry(from: Site<'_>, to: Site<'_>, arg: &mut Arg, budget: &mut Budget) -> Option<()> {
    match arg {
        Arg::Int(value)
        | Arg::Threaded {
            fallback: value, ..
        } => {
            let (old, new) = (named_values(from), named_values(to));
            if old.len() == new.len()
                && let Some(at) = old.iter().position(|known| known == value)
            {
                *value = new[at];
            }
        }
        Arg::Pointer {
            offset,
            to: inner,
            squashed,
        } => {
            let (from, to) = (from.pointee(*squashed), to.pointee(*squashed));
            let room = from.size_of(inner);
            carry(from, to, inner, budget)?;
            if to.size_of(inner) > room {
                *offset = Arg::UNPLACED;
            }
        }
        Arg::Data(bytes) => {
            if let Some(size) = to.ty.size {
                budget.spend(size)?;
                bytes.resize(size as usize, 0);
            }
        }
        Arg::Space(length) => *length = to.ty.size.unwrap_or(*length),
        Arg::Group(members) => {
            let count = to.fixed_count().map_or(members.len(), |n| n as usize);
            members.truncate(count);
            for (at, member) in members.iter_mut().enumerate() {
                carry(from.child(at), to.child(at), member, budget)?;
            }
            for at in members.len()..count {
                members.push(Defaults::Plain.value(to.child(at), budget)?);
            }
        }
        Arg::Union { option, value } => {
            carry(from.child(*option), to.child(*option), value, budget)?;
        }
        Arg::Pinned(_)
        | Arg::PendingLength
        | Arg::PendingOption
        | Arg::Resource { .. }
        | Arg::Area(_)
        | Arg::Address(_) => {}
    }
    Some(())
}

fn named_values(site: Site<'_>) -> &[u64] {
    match site.kind() {
        Kind::Int { values, .. } => match values {
            IntValues::Const(value) => std::slice::from_ref(value),
            IntValues::Flags { values, .. } => values,
            _ => &[],
        },
        _ => &[],
    }
}
