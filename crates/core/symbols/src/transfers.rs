//! The ways into code that its own function's jumps do not show: calls, jumps between the parts
//! that a compiler splits a function into, pointers, and Linux's tables of patched jumps and faults.

use memchr::memmem;
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use crate::binary::bytes_from;
use crate::{Binary, Function};

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
/// A conditional jump is this byte, and then one from 0x80 to 0x8f.
const ESCAPE: u8 = 0x0f;
/// With the size of an entry. Each begins with the distances to an instruction and to where it may go.
const TABLES: [(&str, usize); 2] = [("__jump_table", 16), ("__ex_table", 12)];
const DATA: [SectionKind; 2] = [SectionKind::Data, SectionKind::ReadOnlyData];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Transfer {
    pub to: u64,
    pub from: u64,
    /// It need not be taken.
    pub forks: bool,
}

impl<'a> Binary<'a> {
    /// In order of where they lead, and without those to `ignored`.
    ///
    /// Nothing is decoded, so only what leads to the start of a function, or into another part of
    /// the same one, is believed.
    pub(crate) fn transfers(&self, functions: &[Function<'_>], ignored: u64) -> Vec<Transfer> {
        let mut all = Vec::from_iter(TABLES.iter().flat_map(|it| self.table(it.0, it.1)));
        for function in functions {
            let code = self.code(function).unwrap_or_default();
            let transfer =
                |at: usize| {
                    let forks = code[at] == ESCAPE;
                    if forks && code.get(at + 1)? >> 4 != 8 {
                        return None;
                    }
                    let (from, opcode) = (function.range.start + at as u64, 1 + usize::from(forks));
                    let to = relative(from + opcode as u64 + 4, &code[at + opcode..])?;
                    if to == ignored || function.range.contains(&to) {
                        return None;
                    }
                    let other = Function::at(functions, to)?;
                    (to == other.range.start || other.name() == function.name())
                        .then_some(Transfer { to, from, forks })
                };
            all.extend(memchr::memchr3_iter(CALL, JUMP, ESCAPE, code).filter_map(transfer));
        }
        all.sort_unstable();
        all
    }

    /// Calls and jumps from one function to another: where to, and where from, in order.
    pub fn direct_calls(&self, functions: &[Function<'_>], ignored: u64) -> Vec<(u64, u64)> {
        let all = self.transfers(functions, ignored).into_iter();
        all.map(|it| (it.to, it.from)).collect()
    }

    fn table(&self, name: &str, entry_bytes: usize) -> Vec<Transfer> {
        let own_section = self.file.section_by_name(name);
        let own_section = own_section.and_then(|it| Some((it.address(), it.data().ok()?)));
        let between_symbols = || {
            let edge = |prefix| self.file.symbol_by_name(&format!("{prefix}{name}"));
            let (start, stop) = (edge("__start_")?.address(), edge("__stop_")?.address());
            let bytes = bytes_from(&self.sections(&DATA, |_| true), start)?;
            Some((start, bytes.get(..stop.checked_sub(start)? as usize)?))
        };
        let (start, bytes) = own_section.or_else(between_symbols).unwrap_or_default();
        let entries = bytes.chunks_exact(entry_bytes).enumerate();
        Vec::from_iter(entries.filter_map(|(index, entry)| {
            let address = start.wrapping_add((index * entry_bytes) as u64);
            Some(Transfer {
                to: relative(address.wrapping_add(4), &entry[4..])?,
                from: relative(address, entry)?,
                forks: true,
            })
        }))
    }

    /// The variables that start out with a pointer to this address in them.
    pub fn holders_of(&self, address: u64) -> Vec<&'a str> {
        let (pointer, mut places) = (address.to_le_bytes(), Vec::new());
        for (start, bytes) in self.sections(&DATA, |name| !name.starts_with(".discard")) {
            let found = memmem::find_iter(bytes, &pointer);
            places.extend(found.map(|at| start.wrapping_add(at as u64)));
        }
        let variables = self.symbols().filter(|it| it.kind() == SymbolKind::Data);
        let holders = variables
            .filter(|it| (places.iter()).any(|at| at.wrapping_sub(it.address()) < it.size()));
        // Linux makes such variables for its own lists of functions.
        let names = holders.filter_map(|it| it.name().ok());
        names.filter(|name| !name.starts_with('_')).collect()
    }
}

/// `bytes` begin with a distance of 32 bits.
fn relative(base: u64, bytes: &[u8]) -> Option<u64> {
    Some(base.wrapping_add_signed(i32::from_le_bytes(*bytes.first_chunk()?).into()))
}
