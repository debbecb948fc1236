//! Joins the calls that were compiled for i386 to those for x86-64, as their twins.

use super::Compiler;
use crate::i386::{self, Condition};
use crate::{
    BufferKind, CallDef, CallId, Consts, Dir, Kind, Struct, TWIN_SUFFIX, Target, TypeId,
    size_constant,
};

impl Compiler<'_> {
    /// A struct that C makes another size was described for x86-64 alone, say with `int64` for
    /// a `long`.
    pub(super) fn check_sizes(&mut self) {
        let mut wrong = Vec::new();
        for (&(name, ref args), &id) in &self.records {
            if args.is_empty()
                && let Some(actual) = self.consts.get_32(&size_constant(name))
                && self.target[id].size.is_some_and(|size| size != actual)
            {
                wrong.push(id);
            }
        }
        for id in wrong {
            let mistake = self.note(id).span.mistake("C gives this another size");
            self.notes[id.0 as usize].missing = self.excuse(mistake).ok();
        }
    }
}

/// Both targets come from the same declarations, so they number their resources alike.
pub(super) fn join(target: &mut Target, narrow: Target, consts: &Consts) {
    let first_type = target.types.len() as u32;
    let mut twins = Vec::new();
    for mut ty in narrow.types {
        for id in children_mut(&mut ty.kind) {
            id.0 += first_type;
        }
        target.types.push(ty);
    }
    for mut twin in narrow.calls {
        twin.args.iter_mut().for_each(|arg| arg.ty.0 += first_type);
        if let Some(id) = target.call_named(&twin.name)
            && let Some((number, substitute)) = number(target, &target[id], &twin, consts)
        {
            let twin_id = CallId((target.calls.len() + twins.len()) as u32);
            target.calls[id.0 as usize].twin = Some(twin_id);
            twins.push(CallDef {
                name: format!("{}{TWIN_SUFFIX}", twin.name),
                number: Some(number),
                compat: true,
                twin: Some(id),
                registers: i386::registers(twin.base_name()),
                substitute,
                ..twin
            });
        }
    }
    if twins.is_empty() {
        target.types.truncate(first_type as usize);
    }
    target.calls.extend(twins);
}

/// Of the i386 call that takes the arguments as `twin` lays them out, with its name if that differs.
fn number(
    target: &Target,
    call: &CallDef,
    twin: &CallDef,
    consts: &Consts,
) -> Option<(u64, Option<String>)> {
    call.number?;
    let name = call.base_name();
    let pointee = |call: &CallDef, at: usize| match target[call.args.get(at)?.ty].kind {
        Kind::Pointer { dir, to } => Some((dir, target[to].size?)),
        _ => None,
    };
    let shrinks = |at| Some(pointee(twin, at)?.1 < pointee(call, at)?.1);
    if let Some(at) = i386::long_times(name)
        && pointee(call, at).is_some_and(|(dir, _)| dir != Dir::Out)
        && shrinks(at) == Some(false)
    {
        return None;
    }
    let substitute = i386::substitute(name).filter(|other| match other.condition {
        Condition::Always => true,
        Condition::Wide(at) => shrinks(at) != Some(true),
        Condition::Holds(at, bytes) => pointee(twin, at).is_some_and(|(_, size)| size >= bytes),
    });
    let name = substitute.as_ref().map_or(name, |other| &other.name);
    let number = consts.get_32(&format!("__NR_{name}"))?;
    Some((number, substitute.map(|other| other.name)))
}

fn children_mut(kind: &mut Kind) -> Vec<&mut TypeId> {
    match kind {
        Kind::Pointer { to: inner, .. }
        | Kind::Array { element: inner, .. }
        | Kind::Buffer(BufferKind::Formatted { value: inner, .. }) => vec![inner],
        Kind::Struct(Struct { fields, .. }) | Kind::Union(fields) => {
            fields.iter_mut().map(|field| &mut field.ty).collect()
        }
        Kind::Int { .. } | Kind::Resource { .. } | Kind::Vma { .. } | Kind::Buffer(_) => Vec::new(),
    }
}
