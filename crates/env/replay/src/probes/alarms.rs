//! Finding the functions with which Rust, Go and UBSan begin to report a failure.

use env_protocol::probes::Alarm;
use symbols::{Binary, demangle};

use super::module::Module;

/// Every panic passes through this function, whatever its hook and its strategy.
const RUST_FUNCTIONS: [&str; 2] = [
    "std::panicking::panic_with_hook",
    "std::panicking::rust_panic_with_hook",
];
const RUST_TEXT: &[u8] = b"thread caused non-unwinding panic. aborting.\n";
/// The first two print their message before they get to the third.
const GO_FUNCTIONS: [&str; 3] = ["runtime.throw", "runtime.fatal", "runtime.startpanic_m"];
const UBSAN_TEXT: &[u8] = b"%s runtime error: %s%s\0";

/// The start of each such function, in order of address.
pub(super) fn find(module: &Module, binary: &Binary) -> Vec<(u64, Alarm)> {
    let printing = |text| {
        let users = binary.users_of(text).into_iter();
        Vec::from_iter(users.filter_map(|at| module.unwind.function(at)))
    };
    let mut rust = module.starts_of(|symbol| {
        symbol.contains("panic_with_hook") && RUST_FUNCTIONS.contains(&&*demangle(symbol))
    });
    if rust.is_empty() {
        rust = printing(RUST_TEXT);
    }
    let go = module.starts_of(|symbol| GO_FUNCTIONS.contains(&symbol));
    let kinds = [
        (rust, Alarm::RustPanic),
        (go, Alarm::GoFailure),
        (printing(UBSAN_TEXT), Alarm::UndefinedBehavior),
    ];
    let mut all = Vec::new();
    for (starts, alarm) in kinds {
        all.extend(starts.into_iter().map(|start| (start, alarm)));
    }
    all.sort_by_key(|(start, _)| *start);
    all.dedup();
    all
}
