//! Each process's table of descriptors. A program has one task, so it closes a descriptor only when
//! the last process does.

use super::{Importer, Notes, Process};
use crate::graph::VariableId;
use crate::{LeftOut, Traced};

/// A fork copies the table, so a process that holds more has the others forgotten.
const MAX_DESCRIPTORS: usize = 4096;

#[derive(Clone, Copy)]
pub enum Slot {
    Open(VariableId),
    /// The call that made it was left out, and so are those on it, for this reason.
    Lost(LeftOut),
}

impl Process {
    pub(super) fn variable(&self, number: u64) -> Option<VariableId> {
        match self.descriptors.get(&(number as u32))? {
            Slot::Open(variable) => Some(*variable),
            Slot::Lost(_) => None,
        }
    }
}

pub(super) fn closed_by(process: &Process, call: &Traced) -> Vec<u32> {
    let [first, last, flags, ..] = call.args.map(|it| it as u32);
    match &*call.name {
        "close" => vec![first],
        "close_range" if call.result == 0 && flags & libc::CLOSE_RANGE_CLOEXEC == 0 => {
            let open = process.descriptors.keys().copied();
            open.filter(|it| (first..=last).contains(it)).collect()
        }
        _ => Vec::new(),
    }
}

pub fn duplicates(call: &Traced) -> bool {
    match &*call.name {
        "fcntl" => matches!(call.args[1] as i32, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC),
        name => matches!(name, "dup" | "dup2" | "dup3"),
    }
}

/// Whether it surely returns a descriptor, whatever its description says.
pub fn opens(call: &Traced) -> bool {
    let names = [
        "open", "openat", "openat2", "creat", "socket", "accept", "accept4",
    ];
    names.contains(&&*call.name) || duplicates(call)
}

impl Importer<'_> {
    pub(super) fn hold(&mut self, slot: Slot) {
        if let Slot::Open(variable) = slot {
            self.graph.variables[variable].holders += 1;
        }
    }

    pub(super) fn release(&mut self, slot: Slot) {
        if let Slot::Open(variable) = slot {
            self.graph.variables[variable].holders -= 1;
        }
    }

    pub(super) fn close(&mut self, process: &mut Process, number: u32) {
        if let Some(slot) = process.descriptors.remove(&number) {
            self.release(slot);
        }
    }

    pub(super) fn install(&mut self, process: &mut Process, number: u32, slot: Slot) {
        self.hold(slot);
        self.close(process, number);
        if process.descriptors.len() < MAX_DESCRIPTORS {
            process.descriptors.insert(number, slot);
        }
    }

    /// False if a program has no such call to make.
    pub(super) fn rewrite_descriptors(
        &mut self,
        process: &Process,
        call: &mut Traced,
        notes: &mut Notes,
    ) -> bool {
        let holders = |number| Some(self.graph.variables[process.variable(number)?].holders);
        let [old, new, ..] = call.args;
        if duplicates(call) {
            notes.like = process.variable(old);
            notes.opened = notes.like.and_then(|it| self.graph.variables[it].object);
        }
        match &*call.name {
            "close" => return holders(old).is_none_or(|count| count == 1),
            // The number that it asks for may be in use in a guest.
            "dup2" | "dup3" if holders(new) != Some(1) => {
                *call = Traced::new("dup", &[old], call.result);
            }
            _ => {}
        }
        true
    }

    /// Notes what a call that was left out has opened.
    pub(super) fn lose_descriptor(
        &mut self,
        process: &mut Process,
        call: &Traced,
        reason: LeftOut,
    ) {
        if let Ok(number) = u32::try_from(call.result)
            && opens(call)
        {
            let reason = match reason {
                LeftOut::Startup | LeftOut::Inherited => reason,
                _ => LeftOut::Dependent,
            };
            self.install(process, number, Slot::Lost(reason));
        }
    }

    /// Opens a file that the process had before the trace began. Its standard streams are noise.
    pub(super) fn open_inherited(&mut self, process: &mut Process, number: u32, path: &[u8]) {
        if number > 2 && !process.descriptors.contains_key(&number) {
            let args = [libc::AT_FDCWD as u64, 0, libc::O_RDWR as u64];
            let open = Traced::new("openat", &args, number.into());
            self.add_call(process, open.pointing(1, path), Notes::added());
        }
    }
}
