//! Names for frames, and which of them are the program's own doing.

use base::text::safe_line;
use rustc_hash::FxHashMap;
use symbols::{Binary, DebugInfo, demangle, normal_path};

use super::stack::Frame;
use crate::probes::Plan;
use crate::probes::module::{Module, is_tool};

/// A longer name, such as a template's, is cut.
pub(super) const MAX_NAME: usize = 120;

/// The functions that only pass a fault on, where they are linked into the program itself. Leading
/// underscores do not count, and a last `*` stands for any end.
const PLUMBING: &[&str] = &[
    "abort",
    "raise",
    "gsignal",
    "kill",
    "pthread_kill*",
    "assert_fail*",
    "libc_*",
    "GI_*",
    "fortify_fail",
    "chk_fail",
    "stack_chk_fail*",
    "malloc",
    "calloc",
    "realloc",
    "free",
    "malloc_printerr",
    "malloc_consolidate",
    "int_malloc",
    "int_free*",
    "int_realloc",
    "unlink_chunk",
    "munmap_chunk",
    "operator new*",
    "operator delete*",
    "cxa_*",
    "cxxabiv1::*",
    "gnu_cxx::*",
    "Unwind_*",
    "clang_call_terminate",
    "std::*",
    "core::*",
    "alloc::*",
    "rust_*",
    "rustc::*",
    "start_thread",
    "clone",
    "clone3",
    "restore_rt",
];
/// These come in many variants, such as `__memcpy_avx_unaligned` and `__strcpy_chk`.
const STRING_FUNCTIONS: &[&str] = &[
    "memcpy", "mempcpy", "memmove", "memset", "memcmp", "memchr", "strlen", "strnlen", "strcpy",
    "stpcpy", "strncpy", "strcat", "strncat", "strcmp", "strncmp", "strchr", "strrchr", "strdup",
];

/// Parts of the paths of the standard libraries' sources, from which code is inlined.
const LIBRARY_SOURCES: [&str; 3] = ["/include/c++/", "-linux-gnu/bits/", "/rustc/"];

fn is_plumbing(function: &str) -> bool {
    let name = function
        .trim_start_matches(['_', '<', '&'])
        .trim_start_matches("dyn ");
    let family = match function.starts_with("__") {
        true => name.split('_').next().unwrap_or(name),
        false => name,
    };
    let matches = |pattern: &&str| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *pattern,
    };
    // Such as `<usize as core::slice::index::SliceIndex<[T]>>::index`.
    let is_standard_method = (name.split_once(" as "))
        .is_some_and(|(kind, method)| !kind.contains("::") && is_plumbing(method));
    is_tool(function)
        || is_standard_method
        || STRING_FUNCTIONS.contains(&family)
        || PLUMBING.iter().any(matches)
}

/// A function that is running in a frame.
pub(super) struct Name {
    /// Without symbols, the module and the address at which the function starts.
    pub function: String,
    pub has_symbol: bool,
    /// The file and line, or else the module and address.
    pub place: String,
    pub is_own: bool,
}

pub(super) struct Names<'a> {
    plan: &'a Plan,
    debug: FxHashMap<usize, Option<DebugInfo<'a>>>,
}

impl<'a> Names<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        Self {
            plan,
            debug: FxHashMap::default(),
        }
    }

    /// The innermost first: what is inlined, and last the function itself. None outside any file.
    pub fn of(&mut self, frame: &Frame) -> Vec<Name> {
        let Some((number, address)) = frame.place else {
            return Vec::new();
        };
        let module = self.plan.module(number);
        let debug = self
            .debug
            .entry(number)
            .or_insert_with(|| DebugInfo::load(&Binary::parse(&module.bytes).ok()?).ok()?);
        let frames = debug.as_ref().and_then(|debug| debug.frames(address).ok());
        let mut names: Vec<_> = (frames.unwrap_or_default().iter())
            .map(|frame| {
                let line = (frame.line != 0)
                    .then(|| format!("{}:{}", normal_path(frame.file), frame.line));
                name(module, address, frame.function, line)
            })
            .collect();
        if names.is_empty() {
            names.push(name(module, address, "", None));
        }
        names
    }
}

/// `function` is empty if the debug information has none.
fn name(module: &Module, address: u64, function: &str, line: Option<String>) -> Name {
    let (outer, start) = (module.symbol(address), module.function(address));
    let symbol = Some(function).filter(|name| !name.is_empty()).or(outer);
    let function = symbol.map_or_else(|| format!("{}+{start:#x}", module.name), demangle);
    let passes_on = module.is_runtime()
        || (module.region.is_program && start == module.entry)
        || outer.is_some_and(is_tool)
        || is_plumbing(&function)
        || (line.as_ref()).is_some_and(|line| LIBRARY_SOURCES.iter().any(|it| line.contains(it)));
    Name {
        function: safe_line(&function).chars().take(MAX_NAME).collect(),
        has_symbol: symbol.is_some(),
        place: line.map_or_else(
            || format!("{}+{address:#x}", module.name),
            |line| safe_line(&line),
        ),
        is_own: !passes_on,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_that_only_pass_a_fault_on_are_told_from_their_likes() {
        for name in [
            "raise",
            "__assert_fail_base",
            "__memcpy_avx_unaligned",
            "_int_free",
            "core::panicking::panic",
            "<usize as core::slice::index::SliceIndex<[T]>>::index",
        ] {
            assert!(is_plumbing(name), "{name}");
        }
        for name in [
            "raise_limit",
            "free_list",
            "memcpy_checked",
            "string_length",
            "main",
            "<app::Table as core::ops::index::Index<usize>>::index",
        ] {
            assert!(!is_plumbing(name), "{name}");
        }
    }
}
