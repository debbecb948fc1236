//! Command and option numbers: which ones the descriptions name, and what a new one needs.

use kernel_protocol::step::DATA_START;
use rustc_hash::FxHashMap;
use syzlang::{BufferKind, IntValues, Kind, Target};

use crate::learned::copied_bytes;
use crate::tree::{Arg, Call, Program};

/// What a number is still worth when it is described for another kind of descriptor.
const OTHER_RESOURCE: f32 = 0.2;

/// The numbers that other variants of the call have in the register at `position`, each with
/// what it is still worth. Only the low half counts: commands are `int`s.
///
/// A variant counts if the numbers before that register agree, since option 5 of one level says
/// nothing about option 5 of another.
pub(super) fn named_elsewhere(target: &Target, call: &Call, position: u32) -> FxHashMap<u32, f32> {
    let mut registers = 0usize;
    let mut passed = 0;
    call.walk(target, |site, _| {
        registers += usize::from(site.depth == 0 && passed < position);
        passed += 1;
    });
    let own = &target[call.id];
    let mut named = FxHashMap::default();
    for other in &target.calls {
        if !own.is_same_system_call(other) || other.name == own.name {
            continue;
        }
        let Some(field) = other.args.get(registers) else {
            continue;
        };
        let mut worth = 0.0f32;
        for ((site, arg), theirs) in call.arguments(target).zip(&other.args).take(registers) {
            match (site.kind(), &target[theirs.ty].kind) {
                (Kind::Resource { id: have, .. }, Kind::Resource { id: want, .. }) => {
                    if !target.satisfies(*have, *want) {
                        worth = worth.max(OTHER_RESOURCE);
                    }
                }
                (_, kind) => {
                    let listed = listed(kind);
                    if !listed.is_empty() && !arg.number().is_some_and(|n| listed.contains(&n)) {
                        worth = 1.0;
                    }
                }
            }
        }
        for value in listed(&target[field.ty].kind) {
            let least = named.entry(*value as u32).or_insert(worth);
            *least = worth.min(*least);
        }
    }
    named
}

/// Empty unless the type names its values.
fn listed(kind: &Kind) -> &[u64] {
    match kind {
        Kind::Int {
            values: IntValues::Const(value),
            ..
        } => std::slice::from_ref(value),
        Kind::Int {
            values: IntValues::Flags { values, .. },
            ..
        } => values,
        _ => &[],
    }
}

/// If a hint gave an ioctl a command that copies memory, gives it that memory as far as the types
/// allow. `None` if there is nothing to do.
pub(super) fn with_room(
    target: &Target,
    before: &Program,
    after: &Program,
    index: usize,
) -> Option<Program> {
    let (old, new) = (&before.calls[index], &after.calls[index]);
    if target[new.id].base_name() != "ioctl" || old.args.get(1) == new.args.get(1) {
        return None;
    }
    let size = copied_bytes(new.args.get(1)?.number()?)?;
    let (site, _) = new.arguments(target).nth(2)?;
    let mut roomy = after.clone();
    match (site.kind(), &mut roomy.calls[index].args[2]) {
        // A number has no pointee, so it gets the address of the data area.
        (Kind::Int { values, .. }, arg) if arg.number().is_some() => {
            *arg = number_for(values, DATA_START);
        }
        (
            Kind::Pointer { .. },
            Arg::Pointer {
                to,
                squashed: false,
                ..
            },
        ) => {
            let buffer = site.child(0);
            let free = matches!(buffer.kind(), Kind::Buffer(BufferKind::Blob { .. }));
            if !free || buffer.ty.size.is_some() || buffer.size_of(to) >= size {
                return None;
            }
            match &mut **to {
                Arg::Data(bytes) => bytes.resize(size as usize, 0),
                space => *space = Arg::Space(size),
            }
            roomy.lay_out(target);
        }
        _ => return None,
    }
    roomy.first_excess(target).is_none().then_some(roomy)
}

/// A number that stays as it is when constants are refreshed.
pub(crate) fn number_for(values: &IntValues, value: u64) -> Arg {
    match values {
        IntValues::Const(described) if *described != value => Arg::pinned(value),
        _ => Arg::Int(value),
    }
}
