//! The part of a focus that lies in loadable modules.

use std::path::Path;

use vm::Module;

use super::code::{Code, TRACER, unreadable};
use super::patch::FileChange;
use super::{Focus, changes, places};
use crate::Result;

/// Adds what the module has of these places and changes. Returns whether each place was in it, and
/// takes its own files out of `patches`.
pub(super) fn add(
    module: &Module,
    places: &[String],
    patches: &mut [Vec<FileChange>],
    focus: &mut Focus,
) -> Result<Vec<bool>> {
    // Any address will do that is in a call's reach, and in no function.
    let tracer = module.base - 1;
    let bytes = module
        .linked((TRACER, tracer))
        .map_err(|cause| unreadable(&module.path, cause))?;
    let code = Code::of_module(&module.path, &bytes, tracer)?;
    let files = code.sources.as_ref().map_or(&[][..], |it| &it.files);
    // A module's header is also the kernel's, and a change to it is left to that.
    let sources = || files.iter().filter(|it| it.ends_with(".c"));
    let mut own = Vec::new();
    for patch in patches {
        let file_of = |change: &FileChange| {
            let path = change
                .path
                .trim_start_matches("a/")
                .trim_start_matches("b/");
            sources().find(|it| Path::new(it).ends_with(path))
        };
        for change in patch.extract_if(.., |it| file_of(it).is_some()) {
            own.extend(file_of(&change).map(|path| FileChange {
                path: path.clone(),
                ..change
            }));
        }
    }
    if !own.is_empty() {
        changes::add(&code, None, vec![own], focus)?;
    }
    let add = |place: &String| {
        let place = place.trim();
        let is_module = place.replace('-', "_") == module.name || module.path.ends_with(place);
        if is_module && !place.is_empty() {
            focus.files.insert(module.name.clone());
            focus.files.extend(sources().cloned());
            return Ok(places::add_all(&code, focus));
        }
        // Its files are known by where they were built, and the user may name any end of that.
        let folders = sources().flat_map(|it| Path::new(it).ancestors());
        let here = Path::new(place).canonicalize().ok();
        let mut named = folders.filter(|it| {
            !place.is_empty() && (it.ends_with(place) || Some(*it) == here.as_deref())
        });
        let full = named.next().and_then(Path::to_str);
        places::add_if_known(&code, full.unwrap_or(place), focus)
    };
    places.iter().map(add).collect()
}
