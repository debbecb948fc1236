//! What can be named in a file even if it is stripped: dynamic symbols, sections and segments.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::Binary;

/// What compilers append to the names of the parts and copies of a function.
const PARTS: [&str; 6] = [
    ".cold",
    ".part.",
    ".isra.",
    ".constprop.",
    ".lto_priv.",
    ".llvm.",
];

#[derive(Clone, Debug)]
pub struct Definition<'a> {
    pub symbol: &'a str,
    pub range: Range<u64>,
    pub is_code: bool,
}

impl<'a> Binary<'a> {
    /// What both symbol tables define, or in a stripped Go program its own table, in order of address.
    pub fn definitions(&self) -> Vec<Definition<'a>> {
        let symbols = self.file.symbols().chain(self.file.dynamic_symbols());
        let mut all: Vec<_> = symbols
            .filter(|symbol| symbol.is_definition())
            .filter_map(|symbol| {
                Some(Definition {
                    symbol: symbol.name().ok()?,
                    range: symbol.address()..symbol.address().checked_add(symbol.size())?,
                    is_code: symbol.kind() == SymbolKind::Text,
                })
            })
            .collect();
        if self.file.symbol_table().is_none() {
            all.extend(self.go_functions().into_iter().map(|function| Definition {
                symbol: function.symbol,
                range: function.range,
                is_code: true,
            }));
        }
        all.sort_by_key(|definition| definition.range.start);
        all
    }

    pub fn section(&self, name: &str) -> Option<Range<u64>> {
        let section = self.file.section_by_name(name)?;
        Some(section.address()..section.address().checked_add(section.size())?)
    }

    pub fn entry(&self) -> u64 {
        self.file.entry()
    }

    /// The address at which the start of this range of the file is loaded, when it is mapped as code.
    pub fn address_of(&self, mapped: Range<u64>) -> Option<u64> {
        let code = self.file.segments().find(|segment| {
            let (offset, length) = segment.file_range();
            matches!(segment.flags(), object::SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0)
                && offset < mapped.end
                && mapped.start < offset.saturating_add(length)
        })?;
        let shift = code.address().wrapping_sub(code.file_range().0);
        Some(mapped.start.wrapping_add(shift))
    }
}

/// A symbol as the source spells it, without parameters.
pub fn demangle(symbol: &str) -> String {
    let cut = PARTS.iter().filter_map(|part| symbol.find(part)).min();
    let symbol = &symbol[..cut.unwrap_or(symbol.len())];
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let options = cpp_demangle::DemangleOptions::new();
    let options = options.no_params().no_return_type();
    let mangled = symbol.starts_with("_Z").then_some(symbol);
    mangled
        .and_then(|symbol| {
            cpp_demangle::Symbol::new(symbol)
                .ok()?
                .demangle(&options)
                .ok()
        })
        .unwrap_or_else(|| symbol.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, name) in [
            ("f", "f"),
            ("parse.part.0.cold", "parse"),
            ("main.handler", "main.handler"),
            ("_ZN4json6Parser4nextEPKci.cold", "json::Parser::next"),
            ("_ZN3app5parse17h0123456789abcdefE", "app::parse"),
            ("_Zbroken", "_Zbroken"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}
