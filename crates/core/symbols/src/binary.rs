//! The symbol table, and the code that it names.

use std::ops::Range;
use std::path::Path;

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

use crate::module::is_init_or_exit;
use crate::{Elf, Result};

const CALL: u8 = 0xe8;
const CALL_BYTES: usize = 5;
/// Room for some five million symbols.
const MAX_MAP_MEBIBYTES: u64 = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function<'a> {
    pub symbol: &'a str,
    pub range: Range<u64>,
    /// For a local symbol, the name of its source file, without folders.
    pub file: Option<&'a str>,
}

impl<'a> Function<'a> {
    /// The name in the source: the compiler splits `f` into `f.cold`, `f.part.0` and the like.
    pub fn name(&self) -> &'a str {
        self.symbol.split('.').next().unwrap_or_default()
    }

    /// Of functions in order of address, the one that holds this address.
    pub fn at(all: &[Self], address: u64) -> Option<&Self> {
        let earlier = &all[..all.partition_point(|it| it.range.start <= address)];
        earlier.last().filter(|it| it.range.contains(&address))
    }
}

/// Addresses and bytes of sections.
pub(crate) type Sections<'a> = [(u64, &'a [u8])];

/// What lies from an address to the end of its section.
pub(crate) fn bytes_from<'a>(sections: &Sections<'a>, address: u64) -> Option<&'a [u8]> {
    sections.iter().find_map(|(start, bytes)| {
        let rest = bytes.get(usize::try_from(address.checked_sub(*start)?).ok()?..)?;
        (!rest.is_empty()).then_some(rest)
    })
}

/// A linked program or an object file.
pub struct Binary<'a> {
    pub(crate) file: object::File<'a>,
    /// The file that has what was stripped from this one.
    pub(crate) separate: Option<object::File<'a>>,
    pub(crate) elf: Option<&'a Elf>,
    /// The address and the bytes of `.text`, and of a linked module's other lasting code.
    text: Vec<(u64, &'a [u8])>,
}

impl<'a> Binary<'a> {
    /// Where source lines are wanted, use [`Elf::binary`], which finds them in any form.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let file = object::File::parse(bytes)?;
        let (mut text, is_object) = (Vec::new(), file.kind() == ObjectKind::Relocatable);
        for section in file.sections() {
            let name = section.name().unwrap_or_default();
            let is_linked = is_object && section.address() != 0;
            let is_lasting =
                section.kind() == SectionKind::Text && !is_init_or_exit(name.as_bytes());
            if name == ".text" || is_linked && is_lasting {
                text.push((section.address(), section.data()?));
            }
        }
        Ok(Self {
            file,
            separate: None,
            elf: None,
            text,
        })
    }

    pub fn file(&self) -> &object::File<'a> {
        &self.file
    }

    /// Its own, unless they were stripped off into a separate file.
    pub fn symbols(&self) -> object::SymbolIterator<'a, '_> {
        let separate = self
            .separate
            .as_ref()
            .filter(|it| it.symbol_table().is_some());
        separate.unwrap_or(&self.file).symbols()
    }

    /// The sections of these kinds whose names are wanted.
    pub(crate) fn sections(
        &self,
        kinds: &[SectionKind],
        wanted: impl Fn(&str) -> bool,
    ) -> Vec<(u64, &'a [u8])> {
        let chosen = self
            .file
            .sections()
            .filter(|it| kinds.contains(&it.kind()) && wanted(it.name().unwrap_or_default()));
        chosen
            .filter_map(|it| Some((it.address(), it.data().ok()?)))
            .collect()
    }

    /// Every function that has a size, in order of address. Each alias is listed.
    pub fn functions(&self) -> Vec<Function<'a>> {
        let (mut all, mut file) = (Vec::new(), None);
        for symbol in self.symbols() {
            let (start, name) = (symbol.address(), symbol.name().ok());
            match (symbol.kind(), name) {
                (SymbolKind::File, _) => file = name,
                (SymbolKind::Text, Some(name)) if symbol.size() > 0 => all.push(Function {
                    symbol: name,
                    range: start..start.saturating_add(symbol.size()),
                    file: file.filter(|_| symbol.is_local()),
                }),
                _ => {}
            }
        }
        if all.is_empty() {
            all = self.go_functions();
        }
        all.sort_by_key(|function| function.range.start);
        all
    }

    /// Of every symbol, with a size or without, in order.
    pub fn symbol_addresses(&self) -> Vec<u64> {
        let mut all = Vec::from_iter(self.symbols().map(|symbol| symbol.address()));
        all.sort_unstable();
        all
    }

    /// `None` for a function outside `.text`, or outside the lasting code of a module.
    pub fn code(&self, function: &Function<'_>) -> Option<&'a [u8]> {
        let length = function.range.end.checked_sub(function.range.start)?;
        bytes_from(&self.text, function.range.start)?.get(..length as usize)
    }

    /// The return addresses of a function's direct calls to `callee`.
    ///
    /// Nothing is decoded: five bytes of other instructions would have to spell this very call.
    pub fn calls(&self, function: &Function<'_>, callee: u64) -> Vec<u64> {
        let code = self.code(function).unwrap_or_default();
        let windows = code.array_windows::<CALL_BYTES>().enumerate();
        windows
            .filter_map(|(at, &[opcode, distance @ ..])| {
                let next = function.range.start + (at + CALL_BYTES) as u64;
                let to = next.wrapping_add_signed(i32::from_le_bytes(distance).into());
                (opcode == CALL && to == callee).then_some(next)
            })
            .collect()
    }
}

/// Reads a `System.map` for [`functions_of_map`].
pub fn read_map(path: &Path) -> base::Result<String> {
    base::file::read_text(path, MAX_MAP_MEBIBYTES)
}

/// The functions in the output of `nm`. Each ends where the next symbol starts.
pub fn functions_of_map(text: &str) -> Vec<Function<'_>> {
    let mut symbols: Vec<_> = text
        .lines()
        .filter_map(|line| {
            let mut words = line.split_whitespace();
            let address = u64::from_str_radix(words.next()?, 16).ok()?;
            Some((address, words.next()?, words.next()?))
        })
        .collect();
    symbols.sort_unstable();
    let code = symbols
        .iter()
        .filter(|(_, kind, _)| matches!(*kind, "t" | "T" | "W"));
    code.filter_map(|&(start, _, symbol)| {
        let next = symbols.partition_point(|(address, ..)| *address <= start);
        Some(Function {
            symbol,
            range: start..symbols.get(next)?.0,
            file: None,
        })
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_gives_each_function_the_room_up_to_the_next_symbol() {
        let map =
            "\u{feff}10 T one\r\n10 t alias \r\n\r\njunk\r\n40 D data\r\n30 t two.cold\r\n50 T end";
        let file = tempfile::NamedTempFile::new().unwrap();
        for saved in [map, &map.replace('\n', "")] {
            std::fs::write(&file, saved).unwrap();
            let text = read_map(file.path()).unwrap();
            let functions = functions_of_map(&text);
            let found: Vec<_> = (functions.iter())
                .map(|function| (function.name(), function.range.clone()))
                .collect();
            let expected = [("one", 16..48), ("alias", 16..48), ("two", 48..64)];
            assert_eq!(found, expected);
        }
    }
}
