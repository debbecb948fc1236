//! An object file that a loader links, such as a kernel module. Its addresses, and the offsets in
//! its debug information, mean nothing until it is linked.

use std::mem::offset_of;

use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as Le, Object, ObjectSection, SectionIndex, SymbolIndex};

use crate::{Error, Result};

type Header = FileHeader64<Le>;

/// More than any instruction asks for, so a section's own alignment need not be trusted.
const ALIGNMENT: u64 = 64;

/// A section of code that stays once the module has started.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CodeSection {
    pub name: String,
    /// From the base that the module is linked at. `.text` is at 0.
    pub offset: u64,
    pub size: u64,
}

pub struct Module<'a> {
    bytes: &'a [u8],
    header: &'a Header,
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
}

impl<'a> Module<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = Header::parse(bytes)?;
        header.endian()?;
        if (header.e_type(Le), header.e_machine(Le)) != (elf::ET_REL, elf::EM_X86_64) {
            return Err(Error::Module("it is no x86-64 object file"));
        }
        let sections = header.sections(Le, bytes)?;
        Ok(Self {
            bytes,
            header,
            symbols: sections.symbols(Le, bytes, elf::SHT_SYMTAB)?,
            sections,
        })
    }

    /// The value of `key=` in `.modinfo`.
    pub fn info(&self, key: &str) -> Option<&'a str> {
        let (_, section) = self.sections.section_by_name(Le, b".modinfo")?;
        let mut items = section.data(Le, self.bytes).ok()?.split(|&byte| byte == 0);
        items.find_map(|item| {
            str::from_utf8(item)
                .ok()?
                .strip_prefix(key)?
                .strip_prefix('=')
        })
    }

    pub fn imports(&self, name: &str) -> bool {
        (self.symbols.iter()).any(|it| it.is_undefined(Le) && self.is_named(it, name))
    }

    fn is_named(&self, symbol: &Sym64<Le>, name: &str) -> bool {
        self.symbols.symbol_name(Le, symbol) == Ok(name.as_bytes())
    }

    fn name(&self, section: &SectionHeader64<Le>) -> &'a [u8] {
        self.sections.section_name(Le, section).unwrap_or_default()
    }

    fn stays_as_code(&self, section: &SectionHeader64<Le>) -> bool {
        section.sh_flags(Le) & u64::from(elf::SHF_EXECINSTR) != 0
            && !is_init_or_exit(self.name(section))
    }

    /// Each section that is loaded, with its offset. Code comes first.
    fn layout(&self) -> Vec<(SectionIndex, &'a SectionHeader64<Le>, u64)> {
        let mut loaded = Vec::from_iter(self.sections.enumerate());
        loaded.retain(|(_, it)| it.sh_flags(Le) & u64::from(elf::SHF_ALLOC) != 0);
        loaded.sort_by_key(|(_, it)| (self.name(it) != b".text", !self.stays_as_code(it)));
        let mut next = 0u64;
        let place = |(index, section): (_, &'a SectionHeader64<Le>)| {
            let end = next.saturating_add(section.sh_size(Le));
            let after = end.checked_next_multiple_of(ALIGNMENT).unwrap_or(end);
            (index, section, std::mem::replace(&mut next, after))
        };
        loaded.into_iter().map(place).collect()
    }

    pub fn code(&self) -> Vec<CodeSection> {
        let code = self.layout().into_iter();
        code.filter(|(_, section, _)| self.stays_as_code(section) && section.sh_size(Le) > 0)
            .map(|(_, section, offset)| CodeSection {
                name: String::from_utf8_lossy(self.name(section)).into(),
                offset,
                size: section.sh_size(Le),
            })
            .collect()
    }

    /// The names of the sections that hold its variables and constants.
    pub fn data(&self) -> Vec<String> {
        let kinds: [&[u8]; 3] = [b".data", b".bss", b".rodata"];
        let loaded = self.layout().into_iter().filter(|it| it.1.sh_size(Le) > 0);
        let names = loaded.map(|(_, section, _)| self.name(section));
        let names = names.filter(|name| kinds.iter().any(|kind| name.starts_with(kind)));
        names.map(|it| String::from_utf8_lossy(it).into()).collect()
    }

    /// A copy in which these sections have these addresses, and nothing is relocated.
    pub fn placed(&self, addresses: &[(&str, u64)]) -> Result<Vec<u8>> {
        let mut out = self.bytes.to_vec();
        for &(name, address) in addresses {
            if let Some((index, _)) = self.sections.section_by_name(Le, name.as_bytes()) {
                let field = offset_of!(SectionHeader64<Le>, sh_addr);
                self.set(&mut out, index, field, address)?;
            }
        }
        Ok(out)
    }

    /// A copy that reads as a program at `base`. `import` names one undefined symbol and its
    /// address. The others are put at zero.
    pub fn link(&self, base: u64, import: (&str, u64)) -> Result<Vec<u8>> {
        let mut out = self.bytes.to_vec();
        let starts = self.unpack_sections(&mut out)?;
        let mut addresses = vec![0; self.sections.len()];
        for (index, _, offset) in self.layout() {
            addresses[index.0] = base.wrapping_add(offset);
            let field = offset_of!(SectionHeader64<Le>, sh_addr);
            self.set(&mut out, index, field, addresses[index.0])?;
        }
        let value = |symbol: &Sym64<Le>| match symbol.st_shndx(Le) {
            elf::SHN_UNDEF if self.is_named(symbol, import.0) => import.1,
            index => {
                let section = addresses.get(usize::from(index)).unwrap_or(&0);
                section.wrapping_add(symbol.st_value(Le))
            }
        };
        let table = self.sections.section(self.symbols.section())?.sh_offset(Le);
        for (index, symbol) in self.symbols.enumerate() {
            let field = index.0 * size_of::<Sym64<Le>>() + offset_of!(Sym64<Le>, st_value);
            put(&mut out, table, field as u64, value(symbol), 8)?;
        }
        for section in self.sections.iter() {
            let Some((relocations, _)) = section.rela(Le, self.bytes)? else {
                continue;
            };
            let index = section.info_link(Le);
            self.sections.section(index)?;
            for relocation in relocations {
                let symbol = SymbolIndex(relocation.r_sym(Le, false) as usize);
                let absolute = (self.symbols.symbol(symbol).map_or(0, value))
                    .wrapping_add_signed(relocation.r_addend.get(Le));
                let offset = relocation.r_offset.get(Le);
                let relative = absolute.wrapping_sub(addresses[index.0].wrapping_add(offset));
                let (result, width) = match relocation.r_type(Le, false) {
                    elf::R_X86_64_64 => (absolute, 8),
                    elf::R_X86_64_32 | elf::R_X86_64_32S => (absolute, 4),
                    elf::R_X86_64_PC64 => (relative, 8),
                    elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => (relative, 4),
                    _ => continue,
                };
                put(&mut out, starts[index.0], offset, result, width)?;
            }
        }
        Ok(out)
    }

    /// Appends a plain copy of each compressed section, since relocations count in that. Returns
    /// where each section now starts.
    fn unpack_sections(&self, out: &mut Vec<u8>) -> Result<Vec<u64>> {
        let mut starts = Vec::from_iter(self.sections.iter().map(|it| it.sh_offset(Le)));
        for (index, section) in self.sections.enumerate() {
            let plain_flags = section.sh_flags(Le) & !u64::from(elf::SHF_COMPRESSED);
            if plain_flags == section.sh_flags(Le) {
                continue;
            }
            let file = object::File::parse(self.bytes)?;
            let plain = crate::elf::unpack(file.section_by_index(index)?.compressed_data()?)?;
            starts[index.0] = out.len() as u64;
            for (field, value) in [
                (offset_of!(SectionHeader64<Le>, sh_flags), plain_flags),
                (offset_of!(SectionHeader64<Le>, sh_offset), starts[index.0]),
                (offset_of!(SectionHeader64<Le>, sh_size), plain.len() as u64),
            ] {
                self.set(out, index, field, value)?;
            }
            out.extend(plain);
        }
        Ok(starts)
    }

    /// Writes a field of eight bytes in a section's header.
    fn set(&self, out: &mut [u8], section: SectionIndex, field: usize, value: u64) -> Result<()> {
        let offset = section.0 * size_of::<SectionHeader64<Le>>() + field;
        put(out, self.header.e_shoff(Le), offset as u64, value, 8)
    }
}

/// Whether a section of this name is used only while the module is loaded or unloaded.
pub(crate) fn is_init_or_exit(name: &[u8]) -> bool {
    name.starts_with(b".init") || name.starts_with(b".exit")
}

fn put(out: &mut [u8], start: u64, offset: u64, value: u64, width: usize) -> Result<()> {
    let at = start
        .checked_add(offset)
        .and_then(|at| usize::try_from(at).ok());
    let room = at.and_then(|at| out.get_mut(at..)?.get_mut(..width));
    room.ok_or(Error::Module("a relocation lies outside the file"))?
        .copy_from_slice(&value.to_le_bytes()[..width]);
    Ok(())
}
