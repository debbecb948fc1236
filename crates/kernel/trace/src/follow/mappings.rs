//! Each process's mappings. A program says where its own go, so they all get a fixed address.

use super::{Importer, Process};
use crate::Traced;
use crate::fit::AREA_BYTES;
use crate::graph::ObjectId;

const PAGE: u64 = 4096;
/// A fork copies them, so a process that has more has the others forgotten.
const MAX_MAPPINGS: usize = 4096;

#[derive(Clone, Copy)]
pub struct Mapping {
    end: u64,
    object: ObjectId,
}

impl Process {
    /// With the offset of the address in it.
    pub(super) fn mapping(&self, address: u64) -> Option<(ObjectId, u64)> {
        let (start, mapping) = self.mappings.range(..=address).next_back()?;
        (address < mapping.end).then_some((mapping.object, address - start))
    }

    /// Forgets those that lie wholly in the range.
    fn unmap(&mut self, start: u64, length: u64) {
        let end = end_of(start, length);
        let within = self.mappings.extract_if(start..end, |_, it| it.end <= end);
        within.for_each(drop);
    }
}

fn end_of(start: u64, length: u64) -> u64 {
    start.saturating_add(length.div_ceil(PAGE).saturating_mul(PAGE))
}

impl Importer<'_> {
    fn map(&mut self, process: &mut Process, start: u64, length: u64) {
        process.unmap(start, length);
        if process.mappings.len() < MAX_MAPPINGS {
            let (end, object) = (end_of(start, length), self.graph.new_object());
            process.mappings.insert(start, Mapping { end, object });
        }
    }

    pub(super) fn rewrite_mappings(&mut self, process: &mut Process, call: &mut Traced) {
        let (address, has_worked) = (call.result as u64, call.errno() == 0);
        let args = &mut call.args;
        match &*call.name {
            "mmap" => {
                if args[3] & libc::MAP_ANONYMOUS as u64 != 0 {
                    args[4] = u64::MAX;
                }
                if !has_worked {
                    return;
                }
                let is_within = args[3] & libc::MAP_FIXED as u64 != 0;
                if !is_within || process.mapping(address).is_none() {
                    self.map(process, address, args[1]);
                }
                args[0] = address;
                args[3] = args[3] & !libc::MAP_FIXED_NOREPLACE as u64 | libc::MAP_FIXED as u64;
            }
            "mremap" if has_worked && address != args[0] => {
                self.map(process, address, args[2]);
                args[3] |= (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as u64;
                args[4] = address;
            }
            "mremap" => {
                if let Some(mapping) = process.mappings.get_mut(&address) {
                    mapping.end = end_of(address, args[2]);
                }
                args[2] = args[2].min(AREA_BYTES);
                args[4] = 0;
            }
            "shmat" if has_worked => {
                // The call does not tell the segment's size.
                self.map(process, address, PAGE);
                args[1] = address;
                args[2] |= libc::SHM_REMAP as u64;
            }
            _ => {}
        }
    }
}

pub(super) fn follow(process: &mut Process, call: &Traced) {
    if call.name == "munmap" && call.result == 0 {
        process.unmap(call.args[0], call.args[1]);
    }
}

/// Forgets what a call that was left out has mapped.
pub(super) fn lose(process: &mut Process, call: &Traced) {
    if matches!(&*call.name, "mmap" | "mremap") {
        process.mappings.remove(&(call.result as u64));
    }
}
