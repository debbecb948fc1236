//! The table: one line a call, one file a family.

mod files;
mod io;
mod ipc;
mod memory;
mod network;
mod signals;
mod system;
mod tasks;
mod time;

use crate::Call;

/// One past the highest number in Linux 6.12.
pub(crate) const LIMIT: usize = 463;

static TABLE: [Option<Call>; LIMIT] = index(&[
    files::CALLS,
    io::CALLS,
    ipc::CALLS,
    memory::CALLS,
    network::CALLS,
    signals::CALLS,
    system::CALLS,
    tasks::CALLS,
    time::CALLS,
]);

/// The call with this number, if Linux 6.12 has one.
pub fn lookup(number: u32) -> Option<&'static Call> {
    TABLE.get(number as usize)?.as_ref()
}

/// For constants, so that a misspelt name stops the build.
pub(crate) const fn number_of(name: &str) -> u32 {
    let mut number = 0;
    loop {
        if let Some(call) = &TABLE[number]
            && call.is_named(name)
        {
            return call.number;
        }
        number += 1;
    }
}

const fn index(mut families: &[&[Call]]) -> [Option<Call>; LIMIT] {
    let mut table = [None; LIMIT];
    while let [family, later @ ..] = families {
        let mut calls = *family;
        while let [call, rest @ ..] = calls {
            assert!(
                table[call.number as usize].is_none(),
                "two calls share a number"
            );
            table[call.number as usize] = Some(*call);
            calls = rest;
        }
        families = later;
    }
    table
}

/// Empty if the call is unknown.
pub fn args_of(number: u32) -> &'static [crate::Arg] {
    lookup(number).map_or(&[], Call::args)
}
