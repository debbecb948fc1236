//! The code that leads to a change, or shares its state. A bug that a change brings in often takes
//! another call to set up or to show, and no call may reach the change at first.

use std::collections::BTreeSet;

use symbols::Function;

use super::Focus;
use super::code::Code;
use super::sources::{FileId, Sources};

/// The callers of a changed function, and then theirs.
const CALLERS: [f32; 2] = [0.1, 0.05];
/// A function with more callers is reached anyway.
const MOST_CALLERS: usize = 12;
const REST_OF_FILE: f32 = 0.05;
/// All the rest of a file counts at most as much as this many changed blocks.
const FILE_IN_BLOCKS: f32 = 30.0;

/// `changed` are the addresses of functions, and `files` are C files.
pub(super) fn add(
    code: &Code<'_>,
    sources: &Sources<'_>,
    changed: BTreeSet<u64>,
    files: &BTreeSet<FileId>,
    focus: &mut Focus,
) {
    let (calls, mut callees) = (code.calls(), changed);
    for closeness in CALLERS {
        let mut next = BTreeSet::new();
        for callee in callees {
            let first = calls.partition_point(|it| it.0 < callee);
            let own = calls[first..].iter().take_while(|it| it.0 == callee);
            let callers = own.filter_map(|it| Function::at(&code.functions, it.1));
            let mut callers = Vec::from_iter(callers);
            callers.dedup_by_key(|it| it.range.start);
            for caller in callers.iter().filter(|_| callers.len() <= MOST_CALLERS) {
                focus.add_whole(code, caller, closeness);
                next.insert(caller.range.start);
            }
        }
        callees = next;
    }
    for file in files {
        let functions = sources.functions_near(|it| it == *file);
        let functions = Vec::from_iter(functions.map(|it| &code.functions[it]));
        let blocks: usize = functions.iter().map(|it| code.sites(it).len()).sum();
        let closeness = REST_OF_FILE.min(FILE_IN_BLOCKS / blocks as f32);
        (functions.iter()).for_each(|it| focus.add_whole(code, it, closeness));
    }
}
