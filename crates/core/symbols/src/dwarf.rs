//! The sections of DWARF, wherever they are and however they are packed.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::gimli::{self, DwoId, EndianSlice, LittleEndian, SectionId};
use object::CompressionFormat;

use crate::elf::{self, Elf};
use crate::{Binary, Result};

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Sections<'a> = gimli::Dwarf<Reader<'a>>;

/// Where variables are kept. Nothing asks, and it is much to unpack.
const UNUSED: [SectionId; 2] = [SectionId::DebugLoc, SectionId::DebugLocLists];

/// With split DWARF, each unit here is a skeleton: it has lines, and its entries are in a `.dwo` file.
pub struct Dwarf<'a> {
    pub sections: Arc<Sections<'a>>,
    /// `None` for bare bytes, of which only plain sections can be read.
    elf: Option<&'a Elf>,
    /// All `.dwo` files in one.
    package: OnceCell<Option<gimli::DwarfPackage<Reader<'a>>>>,
}

/// A unit with its entries, and the sections that they refer to.
pub struct WholeUnit<'a> {
    sections: Arc<Sections<'a>>,
    unit: gimli::Unit<Reader<'a>>,
}

impl<'a> WholeUnit<'a> {
    pub fn get(&self) -> gimli::UnitRef<'_, Reader<'a>> {
        self.unit.unit_ref(&self.sections)
    }
}

/// Empty if the file does not have it.
fn section<'a>(elf: Option<&'a Elf>, file: &object::File<'a>, id: SectionId) -> Result<Reader<'a>> {
    let found = elf::debug_section(file, id.name()).filter(|_| !UNUSED.contains(&id));
    let bytes = match (found, elf) {
        (Some(section), _) if section.format == CompressionFormat::None => section.data,
        (Some(section), Some(elf)) => elf.keep(section)?,
        _ => &[],
    };
    Ok(Reader::new(bytes, LittleEndian))
}

/// The same of a `.dwo` or `.dwp` file, which need not stay in memory.
fn split_section<'a>(elf: &'a Elf, file: &object::File<'_>, id: SectionId) -> Result<Reader<'a>> {
    let found = id
        .dwo_name()
        .and_then(|name| elf::debug_section(file, name));
    let bytes = found.map(|it| elf.keep(it)).transpose()?;
    Ok(Reader::new(bytes.unwrap_or_default(), LittleEndian))
}

impl<'a> Dwarf<'a> {
    /// `None` if there is none.
    pub fn load(binary: &Binary<'a>) -> Result<Option<Self>> {
        let (elf, file) = (binary.elf, binary.separate.as_ref().unwrap_or(&binary.file));
        let sections = Sections::load(|id| section(elf, file, id))?;
        let is_empty = matches!(sections.units().next(), Ok(None));
        Ok((!is_empty).then(|| Self {
            sections: Arc::new(sections),
            elf,
            package: OnceCell::new(),
        }))
    }

    /// Those that can be read.
    pub fn units(&self) -> impl Iterator<Item = gimli::Unit<Reader<'a>>> {
        let mut headers = self.sections.units();
        std::iter::from_fn(move || headers.next().ok()?).flat_map(|it| self.sections.unit(it))
    }

    /// The file that the compiler was given, as it was spelled.
    pub fn name(&self, unit: &gimli::Unit<Reader<'a>>) -> Option<PathBuf> {
        let path = |text: Reader<'_>| PathBuf::from(&*text.to_string_lossy());
        // Since DWARF 5 it is file 0 of the line table, which saves reading the `.dwo` file.
        let of_lines = || {
            let header = unit.line_program.as_ref()?.header();
            let file = header.file(0).filter(|_| header.version() >= 5)?;
            let text = |value| self.sections.attr_string(unit, value).ok().map(path);
            let folder = file
                .directory(header)
                .filter(|_| file.directory_index() != 0);
            Some((folder.and_then(text).unwrap_or_default()).join(text(file.path_name())?))
        };
        let of_entries = || self.split_unit(unit)?.unit.name.map(path);
        unit.name.map(path).or_else(of_lines).or_else(of_entries)
    }

    /// A skeleton whose `.dwo` file cannot be had stays as it is.
    pub fn whole(&self, unit: gimli::Unit<Reader<'a>>) -> WholeUnit<'a> {
        let sections = self.sections.clone();
        (self.split_unit(&unit)).unwrap_or(WholeUnit { sections, unit })
    }

    fn split_unit(&self, skeleton: &gimli::Unit<Reader<'a>>) -> Option<WholeUnit<'a>> {
        let id = skeleton.dwo_id?;
        let name = self
            .sections
            .attr_string(skeleton, skeleton.dwo_name().ok()??);
        let sections = self.split(id, skeleton.comp_dir, name.ok())?;
        let mut unit = sections.unit(sections.units().next().ok()??).ok()?;
        unit.copy_relocated_attributes(skeleton);
        unit.line_program.clone_from(&skeleton.line_program);
        Some(WholeUnit { sections, unit })
    }

    /// The sections of a skeleton's `.dwo` file, unless that is gone or is of another build.
    pub(crate) fn split(
        &self,
        id: DwoId,
        folder: Option<Reader<'a>>,
        name: Option<Reader<'a>>,
    ) -> Option<Arc<Sections<'a>>> {
        let elf = self.elf?;
        let packaged = self
            .package()
            .and_then(|it| it.find_cu(id, &self.sections).ok()?);
        let mut sections = packaged.or_else(|| {
            let name = Path::new(name?.to_string().ok()?);
            let folder = Path::new(folder.map_or(Ok(""), |it| it.to_string()).ok()?);
            // A build folder may have been moved or copied since.
            let beside = elf.path().ancestors().skip(1).map(|it| it.join(name));
            let places = [folder.join(name)].into_iter().chain(beside);
            places
                .filter(|it| it.is_file())
                .find_map(|it| self.read_split(elf, &it, id))
        })?;
        sections.debug_line_str = self.sections.debug_line_str;
        Some(Arc::new(sections))
    }

    fn read_split(&self, elf: &'a Elf, path: &Path, id: DwoId) -> Option<Sections<'a>> {
        let bytes = fs::read(path).ok()?;
        let file = object::File::parse(&*bytes).ok()?;
        let mut sections = Sections::load(|id| split_section(elf, &file, id)).ok()?;
        sections.make_dwo(&self.sections);
        let unit = sections.unit(sections.units().next().ok()??).ok()?;
        (unit.dwo_id == Some(id)).then_some(sections)
    }

    fn package(&self) -> Option<&gimli::DwarfPackage<Reader<'a>>> {
        let read = || {
            let elf = self.elf?;
            let bytes = fs::read(elf.path().with_added_extension("dwp")).ok()?;
            let file = object::File::parse(&*bytes).ok()?;
            let load = |id| split_section(elf, &file, id);
            gimli::DwarfPackage::load(load, Reader::new(&[], LittleEndian)).ok()
        };
        self.package.get_or_init(read).as_ref()
    }
}
