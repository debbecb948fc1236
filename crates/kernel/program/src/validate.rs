//! Checking what every other operation takes for granted.

use syzlang::{Dir, Kind, Target};

use crate::threaded::obstacle;
use crate::tree::{Arg, Call, Handle, Program, Properties, Var};
use crate::walk::Site;

impl Program {
    /// Checks that arguments have the shapes of their types, that results are made before they
    /// are used, and that the program is within the limits. Values may be as wrong as they like.
    pub fn validate(&self, target: &Target) -> Result<(), String> {
        let mut used = Vec::new();
        for (index, call) in self.calls.iter().enumerate() {
            check_shapes(target, call)
                .and_then(|()| check_results(call, &mut used))
                .map_err(|cause| format!("call {index}: {cause}"))?;
        }
        if let Some(var) = used.iter().position(|used| !used) {
            return Err(format!("r{var} is never used"));
        }
        match self.first_excess(target) {
            Some((index, excess)) => Err(format!("call {index}: {excess}")),
            None => Ok(()),
        }
    }
}

fn check_results(call: &Call, used: &mut Vec<bool>) -> Result<(), String> {
    let mut outcome = Ok(());
    call.each_use(|var| match used.get_mut(var.index()) {
        Some(used) => *used = true,
        None => outcome = Err(format!("no earlier call makes r{}", var.0)),
    });
    call.each_definition(|var| {
        if var != Var(used.len() as u32) {
            outcome = Err(format!("r{} is out of order", var.0));
        }
        used.push(false);
    });
    outcome
}

fn check_shapes(target: &Target, call: &Call) -> Result<(), String> {
    let def = target
        .calls
        .get(call.id.0 as usize)
        .ok_or("no such call is described")?;
    if call.args.len() != def.args.len() {
        return Err(format!("{} takes {} arguments", def.name, def.args.len()));
    }
    if call.properties.fail_nth > Properties::MAX_FAIL_NTH
        || call.properties.rerun > Properties::MAX_RERUN
    {
        return Err("`fail_nth` or `rerun` is past its limit".into());
    }
    let mut arguments = call.arguments(target).zip(&def.args);
    match arguments.position(|((site, arg), field)| match arg {
        Arg::Threaded { .. } => obstacle(target, def, field).is_some(),
        _ => !fits(site, arg),
    }) {
        Some(index) => Err(format!(
            "`{}` of {} does not fit its type",
            def.args[index].name, def.name
        )),
        None => Ok(()),
    }
}

fn fits(site: Site<'_>, arg: &Arg) -> bool {
    let sized = |length| site.ty.size.is_none_or(|size| size == length);
    match (site.kind(), arg) {
        (Kind::Int { .. }, Arg::Int(_) | Arg::Pinned(_))
        | (Kind::Pointer { .. } | Kind::Vma { .. }, Arg::Address(_))
        | (Kind::Vma { .. }, Arg::Area(_)) => true,
        (Kind::Resource { .. }, Arg::Resource { value, defines }) => match site.dir {
            Dir::In => defines.is_none(),
            Dir::Out => matches!(value, Handle::Plain(_)),
            Dir::InOut => true,
        },
        (Kind::Pointer { .. }, Arg::Pointer { to, squashed, .. }) => {
            fits(site.pointee(*squashed), to)
        }
        (Kind::Buffer(_), Arg::Data(bytes)) => site.dir != Dir::Out && sized(bytes.len() as u64),
        (Kind::Buffer(_), Arg::Space(length)) => site.dir == Dir::Out && sized(*length),
        (Kind::Array { .. } | Kind::Struct(_), Arg::Group(members)) => {
            site.fixed_count()
                .is_none_or(|count| count == members.len() as u64)
                && members
                    .iter()
                    .enumerate()
                    .all(|(index, arg)| fits(site.child(index), arg))
        }
        (Kind::Union(options), Arg::Union { option, value }) => {
            *option < options.len() && fits(site.child(*option), value)
        }
        _ => false,
    }
}
