//! A binary's memory and symbols, by address.

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

const MAX_TEXT_BYTES: usize = 256;
/// No table of operations is larger.
const MAX_TABLE_BYTES: u64 = 1024;

#[derive(Clone, Copy)]
pub struct Symbol<'b> {
    pub name: &'b str,
    pub address: u64,
    pub size: u64,
    pub is_code: bool,
    /// Empty for a global one.
    pub file: &'b str,
}

impl<'b> Symbol<'b> {
    /// Without what the compiler adds to the names of copies and of a function's own variables.
    pub fn plain_name(&self) -> &'b str {
        self.name.split('.').next().unwrap_or_default()
    }
}

pub struct Image<'b> {
    sections: Vec<(u64, &'b [u8])>,
    /// In order of address.
    symbols: Vec<Symbol<'b>>,
}

impl<'b> Image<'b> {
    pub fn new(binary: &symbols::Binary<'b>) -> Self {
        let loaded = binary.file().sections().filter(|it| it.address() != 0);
        let sections = loaded.filter_map(|it| Some((it.address(), it.data().ok()?)));
        let (mut symbols, mut source) = (Vec::new(), "");
        for symbol in binary.symbols() {
            match (symbol.kind(), symbol.name()) {
                (SymbolKind::File, Ok(name)) => source = name.rsplit('/').next().unwrap_or(name),
                (kind @ (SymbolKind::Text | SymbolKind::Data), Ok(name))
                    if symbol.size() > 0 && !name.starts_with("__pfx_") =>
                {
                    symbols.push(Symbol {
                        name,
                        address: symbol.address(),
                        size: symbol.size(),
                        is_code: kind == SymbolKind::Text,
                        file: if symbol.is_local() { source } else { "" },
                    });
                }
                _ => {}
            }
        }
        symbols.sort_by_key(|it| it.address);
        Self {
            sections: sections.collect(),
            symbols,
        }
    }

    /// At most `size` bytes: fewer at the end of a section, and none outside of all.
    pub fn bytes(&self, address: u64, size: u64) -> &'b [u8] {
        let found = self.sections.iter().find_map(|(start, bytes)| {
            let rest = bytes.get(usize::try_from(address.checked_sub(*start)?).ok()?..)?;
            (!rest.is_empty()).then(|| &rest[..rest.len().min(size as usize)])
        });
        found.unwrap_or_default()
    }

    pub fn number(&self, address: u64, size: u64) -> u64 {
        let bytes = self.bytes(address, size.min(8)).iter().rev();
        bytes.fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn text(&self, address: u64) -> Option<&'b str> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.bytes(address, MAX_TEXT_BYTES as u64));
        text.ok()?.to_str().ok()
    }

    /// The symbol whose bytes include the address.
    pub fn around(&self, address: u64) -> Option<Symbol<'b>> {
        let after = self.symbols.partition_point(|it| it.address <= address);
        Some(self.symbols[after.checked_sub(1)?]).filter(|it| address - it.address < it.size)
    }

    pub fn at(&self, address: u64) -> Option<Symbol<'b>> {
        self.around(address).filter(|it| it.address == address)
    }

    /// Small variables that hold the address of a wanted function, each with that function.
    pub fn pointers_to(
        &self,
        is_wanted: impl Fn(&Symbol<'b>) -> bool,
    ) -> Vec<(Symbol<'b>, Symbol<'b>)> {
        let tables = self
            .symbols
            .iter()
            .filter(|it| !it.is_code && (16..=MAX_TABLE_BYTES).contains(&it.size));
        let found = tables.filter_map(|table| {
            let words = self
                .bytes(table.address, table.size)
                .as_chunks::<8>()
                .0
                .iter();
            let mut functions = words.filter_map(|&word| self.at(u64::from_le_bytes(word)));
            Some((*table, functions.find(|it| it.is_code && is_wanted(it))?))
        });
        found.collect()
    }
}
