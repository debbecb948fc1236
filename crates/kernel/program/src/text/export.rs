//! Writing a program for syzkaller to read.

use std::mem;
use std::ops::AddAssign;

use syzlang::{Dir, IntValues, Kind, Target};

use super::print::Dialect;
use crate::defaults::{Defaults, NO_PROC};
use crate::tree::{Arg, Handle, Program, Var};
use crate::walk::Site;

/// syzkaller has only a few bad addresses, and takes any other number for one of them or for null.
const BAD_ADDRESS: u64 = u64::MAX;
/// It numbers them downwards from the top.
const LOWEST_BAD_ADDRESS: u64 = u64::MAX - 3;

/// How often each of trapline's extensions was taken out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stripped {
    /// Threaded results, which leave their fall-backs.
    pub threaded: usize,
    /// Pinned numbers, which keep their values, and given checksums, which do not.
    pub pinned: usize,
    /// Pointers in a squashed value, which become null.
    pub pointers: usize,
    pub remote: usize,
    /// Calls through the 32-bit entry, which now take the other.
    pub arch: usize,
    /// It is syzkaller's own, but its manager deletes a program that has it from the corpus.
    pub fail_nth: usize,
}

impl AddAssign for Stripped {
    fn add_assign(&mut self, other: Self) {
        self.threaded += other.threaded;
        self.pinned += other.pinned;
        self.pointers += other.pointers;
        self.remote += other.remote;
        self.arch += other.arch;
        self.fail_nth += other.fail_nth;
    }
}

impl Program {
    /// The program in syzkaller's own form, with the values that its checks demand.
    pub fn to_syzkaller(&self, target: &Target) -> (String, Stripped) {
        let (mut program, mut stripped) = (self.clone(), Stripped::default());
        for index in 0..program.calls.len() {
            stripped.arch += usize::from(target[program.calls[index].id].compat);
            program = (program.through_64_bit_entry(target, index)).unwrap_or(program);
        }
        let untyped = program
            .calls
            .iter()
            .filter(|call| target[call.id].returns.is_none());
        let untyped = Vec::from_iter(untyped.filter_map(|call| call.result));
        for call in &mut program.calls {
            stripped.remote += usize::from(mem::take(&mut call.properties.remote));
            stripped.fail_nth += usize::from(mem::take(&mut call.properties.fail_nth) > 0);
            call.walk_mut(target, |site, arg| {
                strip(site, arg, &untyped, &mut stripped)
            });
        }
        program.renumber();
        let text = program.settled(target).text_in(Dialect::Syzkaller, target);
        (text, stripped)
    }
}

/// `untyped` has the results of the calls that return no resource.
fn strip(site: Site<'_>, arg: &mut Arg, untyped: &[Var], stripped: &mut Stripped) {
    let was_pinned = matches!(arg, Arg::Pinned(_));
    stripped.pinned += usize::from(was_pinned);
    stripped.threaded += usize::from(matches!(arg, Arg::Threaded { .. }));
    arg.unthread(site);
    match (site.kind(), arg.number(), arg) {
        (Kind::Int { values, .. }, Some(number), arg) => {
            *arg = match values {
                IntValues::Length { .. } => Arg::Int(number),
                _ if site.dir == Dir::Out => Defaults::Omitted.int(values),
                IntValues::Proc { count, .. } if number != NO_PROC => Arg::Int(number % count),
                IntValues::Checksum { .. } => {
                    stripped.pinned += usize::from(number != 0 && !was_pinned);
                    Arg::Int(0)
                }
                _ => Arg::Int(number),
            };
        }
        (Kind::Resource { id, .. }, _, Arg::Resource { value, .. })
            if site.dir == Dir::Out && *value != Handle::Plain(0) =>
        {
            *value = Handle::default_for(site.target, *id);
        }
        (Kind::Resource { id, .. }, _, Arg::Resource { value, .. }) if matches!(*value, Handle::Result { var, .. } if untyped.contains(&var)) =>
        {
            stripped.threaded += 1;
            *value = Handle::default_for(site.target, *id);
        }
        (Kind::Union(options), _, Arg::Union { option, value })
            if options[*option].name == "ANYPTR64" =>
        {
            stripped.pointers += 1;
            // The first option is plain bytes.
            (*option, **value) = (0, Arg::Data(vec![0; 8]));
        }
        (_, _, Arg::Address(address @ 1..LOWEST_BAD_ADDRESS)) => *address = BAD_ADDRESS,
        _ => {}
    }
}
