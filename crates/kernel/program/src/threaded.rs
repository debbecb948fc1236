//! Threaded results: what one call returned, passed as a number to a later one.

use syzlang::{CallDef, Field, IntValues, Kind, Target};

use crate::tree::{Arg, Handle};
use crate::walk::Site;

/// A result may be the agent's own id, and then a call that takes a process would act on the agent.
const PROCESS_WORDS: [&str; 9] = [
    "pid", "upid", "ppid", "tid", "tgid", "pgid", "pgrp", "sid", "who",
];
/// Pointers that are described as integers.
const ADDRESS_WORDS: [&str; 4] = ["addr", "address", "ptr", "pointer"];

/// Why a call's argument cannot take a threaded result, if it cannot.
pub(crate) fn obstacle(target: &Target, def: &CallDef, field: &Field) -> Option<&'static str> {
    let mut words: Vec<&str> = field.name.split('_').collect();
    let format = match &target[field.ty].kind {
        Kind::Int { format, values } => match values {
            IntValues::Const(_) => return Some("a constant"),
            IntValues::Proc { .. } => return Some("a `proc` value"),
            // A name such as `addr_len` is that of a size, not of an address.
            IntValues::Length { .. } => return None,
            _ => format,
        },
        Kind::Resource { id, format } => {
            let names = target.lineage(*id).map(|id| &target[id].name);
            words.extend(names.filter_map(|name| name.rsplit('_').next()));
            format
        }
        // Whether an ioctl's argument is a pointer depends on its command.
        Kind::Pointer { .. } | Kind::Union(_) if def.base_name() == "ioctl" => return None,
        _ => return Some("a pointer"),
    };
    let named = |list: &[&str]| {
        let mut roots = (words.iter()).map(|word| word.trim_end_matches(char::is_numeric));
        roots.any(|root| list.iter().any(|word| word.eq_ignore_ascii_case(root)))
    };
    if named(&PROCESS_WORDS) {
        Some("a process id")
    } else if named(&ADDRESS_WORDS) {
        Some("a pointer")
    } else {
        format.big_endian.then_some("a big-endian number")
    }
}

impl Arg {
    /// Leaves the fall-back in the place of a threaded result.
    pub fn unthread(&mut self, site: Site<'_>) {
        if let Self::Threaded { fallback, .. } = *self {
            *self = match site.kind() {
                Kind::Resource { .. } => Self::resource(Handle::Plain(fallback)),
                Kind::Pointer { .. } | Kind::Vma { .. } => Self::Address(fallback),
                Kind::Union(_) => {
                    let mut value = self.clone();
                    value.unthread(site.child(0));
                    Self::union(0, value)
                }
                _ => Self::Int(fallback),
            };
        }
    }
}
