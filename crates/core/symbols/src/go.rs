//! The table of functions that Go's runtime needs, and that stripping therefore leaves in place.

use std::ffi::CStr;

use object::{Object, ObjectSection};

use crate::{Binary, Function};

/// The first words of the tables of Go 1.18 and of Go 1.20, which agree in all that is read here.
const VERSIONS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
/// The places of the header's fields, in words of 64 bits.
const COUNT: usize = 1;
const TEXT: usize = 3;
const NAMES: usize = 4;
const FUNCTIONS: usize = 8;

impl<'a> Binary<'a> {
    /// In order of address. Empty unless it holds Go code.
    pub(crate) fn go_functions(&self) -> Vec<Function<'a>> {
        let mut sections = self.file.sections();
        let table = sections.find(|it| it.name().is_ok_and(|name| name.ends_with(".gopclntab")));
        let text = self.section(".text").map_or(0, |text| text.start);
        let functions = table.and_then(|table| functions(table.data().ok()?, text));
        functions.unwrap_or_default()
    }
}

/// `text` is where the code starts if the header leaves that to the loader.
fn functions(table: &[u8], text: u64) -> Option<Vec<Function<'_>>> {
    let u32_at =
        |bytes: &[u8], at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
    let field = |place: usize| Some(u64::from_le_bytes(*table.get(place * 8..)?.first_chunk()?));
    VERSIONS.contains(&u32_at(table, 0)?).then_some(())?;
    let text = field(TEXT).filter(|start| *start != 0).unwrap_or(text);
    let names = table.get(field(NAMES)? as usize..)?;
    let list = table.get(field(FUNCTIONS)? as usize..)?;
    // The list has each function's start and the place of its record, and then the last one's end.
    let function = |index: usize| {
        let start = |index: usize| text.checked_add(u32_at(list, index * 8)?.into());
        let name = u32_at(list, u32_at(list, index * 8 + 4)? as usize + 4)?;
        let symbol = CStr::from_bytes_until_nul(names.get(name as usize..)?).ok()?;
        Some(Function {
            symbol: symbol.to_str().ok()?,
            range: start(index)?..start(index + 1)?,
            file: None,
        })
    };
    Some((0..field(COUNT)? as usize).map_while(function).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table() -> Vec<u8> {
        let header = [0xffff_fff1, 1, 0, 0x1000, 72, 0, 0, 0, 80].map(u64::to_le_bytes);
        let list = [0x10, 12, 0x30, 0x10, 1].map(u32::to_le_bytes);
        [header.as_flattened(), b"\0main.f\0", list.as_flattened()].concat()
    }

    #[test]
    fn a_function_has_its_name_and_its_range() {
        let table = table();
        let found = functions(&table, 0).unwrap();
        let found = Vec::from_iter(found.iter().map(|it| (it.symbol, it.range.clone())));
        assert_eq!(found, [("main.f", 0x1010..0x1030)]);
    }

    #[test]
    fn no_damage_to_one_byte_causes_a_panic_or_a_flood() {
        for (at, byte) in (0..table().len()).flat_map(|at| [0, 1, 0x80, 0xff].map(|it| (at, it))) {
            let mut table = table();
            table[at] = byte;
            assert!(functions(&table, 0).unwrap_or_default().len() <= table.len() / 8);
        }
    }
}
