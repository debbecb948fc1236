//! Runs programs, given as text, in one guest.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;

use kbuild::{Kernel, Profile};
use program::Program;
use trapline_kernel::{Calls, Runner};
use vm::{Abilities, CallResult, GuestOptions, Machine, Request};

pub const CANARY: &str =
    "r0 = openat$canary(0xffffffffffffff9c, &AUTO='/dev/canary\\x00', 0x2, 0x0)\n";

static CALLS: LazyLock<Calls> = LazyLock::new(|| {
    let own = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/properties/calls.txt");
    Calls::new(syzlang::descriptions::load(&[own]).unwrap())
});

fn parse(text: &str) -> Program {
    Program::parse(&CALLS.target, text).unwrap()
}

/// As the search explores: in whatever worker there is.
pub fn request(text: &str) -> Request {
    CALLS.request(&parse(text), false)
}

pub fn comparing(text: &str) -> Request {
    CALLS.request_comparisons(&parse(text))
}

/// The agent waits only briefly for deferred work, so any one run may miss it.
pub const REMOTE_TRIES: usize = 50;

pub struct Rig<'m>(Runner<'m>);

pub fn with_guest(options: GuestOptions, test: impl FnOnce(&mut Rig<'_>)) {
    let machine = Machine::new(&Kernel::open(None).unwrap(), &options).unwrap();
    test(&mut Rig(Runner::new(&machine, &AtomicBool::new(false))));
}

impl Rig<'_> {
    pub fn abilities(&mut self) -> Abilities {
        self.0.abilities().unwrap()
    }

    /// Queues them all at once. The guest must survive.
    pub fn all(&mut self, requests: &[Request]) -> Vec<Vec<CallResult>> {
        let mut runs = Vec::new();
        let keep = |at, run: vm::Execution, stop: Option<_>| {
            if let Some(vm::Stop { cause, console, .. }) = stop {
                panic!("at request {at}, the guest {cause}\n{console}");
            }
            runs.push(run.calls);
        };
        self.0
            .run(requests.len(), |at| &requests[at], keep)
            .unwrap();
        runs
    }

    pub fn run(&mut self, text: &str) -> Vec<CallResult> {
        self.all(&[request(text)]).remove(0)
    }

    pub fn results(&mut self, text: &str) -> Vec<i64> {
        results(&self.run(text))
    }
}

/// Errors are negative. Every call must have returned.
#[track_caller]
pub fn results(calls: &[CallResult]) -> Vec<i64> {
    let result = |call: &CallResult| call.result.expect("the call returned") as i64;
    calls.iter().map(result).collect()
}

/// The low halves of a function's addresses.
pub fn function(name: &str) -> Range<u32> {
    let map = kbuild::cached(Profile::Fast).unwrap().join("System.map");
    let map = std::fs::read_to_string(map).unwrap();
    let is_named = |line: &str| line[19..].split('.').next() == Some(name);
    let mut lines = map.lines().skip_while(|line| !is_named(line));
    let mut address = || u32::from_str_radix(&lines.next().unwrap()[8..16], 16).unwrap();
    address()..address()
}

pub fn reaches(call: &CallResult, function: &Range<u32>) -> bool {
    let mut pcs = call.signal.iter().map(|&edge| edge as u32);
    pcs.any(|pc| function.contains(&pc))
}
