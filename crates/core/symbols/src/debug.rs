//! Source files, lines and inlined functions, from DWARF. A unit is read when first asked about.

use std::ops::Range;

use addr2line::Context;
use addr2line::gimli::{self, EndianSlice, LittleEndian};
use object::{CompressionFormat, Object, ObjectSection};

use crate::{Binary, Result};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

pub struct DebugInfo<'a> {
    context: Context<Reader<'a>>,
}

/// A function that is running at an address, and where in it.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'d> {
    /// Empty if unknown, as is `file`.
    pub function: &'d str,
    /// As the compiler spelled it: see [`normal_path`].
    pub file: &'d str,
    /// 0 if unknown.
    pub line: u32,
    /// Tells this copy of the function from the others in its unit.
    pub entry: Option<usize>,
}

/// What was compiled in one go: a source file, with all that it includes.
pub struct Unit<'d, 'a>(pub(crate) gimli::UnitRef<'d, Reader<'a>>);

impl<'a> DebugInfo<'a> {
    /// `None` if there is none, or if it is compressed.
    pub fn load(binary: &Binary<'a>) -> Result<Option<Self>> {
        let section = |name| {
            let data = binary.file.section_by_name(name)?.compressed_data().ok()?;
            (data.format == CompressionFormat::None).then_some(data.data)
        };
        if section(".debug_info").is_none() {
            return Ok(None);
        }
        let dwarf = gimli::Dwarf::load(|id| -> Result<_> {
            let bytes = section(id.name()).unwrap_or_default();
            Ok(Reader::new(bytes, LittleEndian))
        })?;
        let context = Context::from_dwarf(dwarf)?;
        Ok(Some(Self { context }))
    }

    pub fn unit_at(&self, address: u64) -> Option<Unit<'_, 'a>> {
        let found = self.context.find_dwarf_and_unit(address);
        found.skip_all_loads().map(Unit)
    }

    /// The innermost first: an inlined function, then the place of its call, and so on.
    pub fn frames(&self, address: u64) -> Result<Vec<Frame<'_>>> {
        let mut frames = self.context.find_frames(address).skip_all_loads()?;
        let mut all = Vec::new();
        while let Some(frame) = frames.next()? {
            let name = frame.function.and_then(|name| name.name.to_string().ok());
            let location = frame.location.as_ref();
            all.push(Frame {
                function: name.unwrap_or_default(),
                file: location.and_then(|at| at.file).unwrap_or_default(),
                line: location.and_then(|at| at.line).unwrap_or_default(),
                entry: frame.dw_die_offset.map(|offset| offset.0),
            });
        }
        Ok(all)
    }

    /// Cuts code into stretches that each come from one place in the source.
    pub fn stretches(&self, code: Range<u64>) -> Result<Vec<Range<u64>>> {
        let rows = self.context.find_location_range(code.start, code.end)?;
        let clip = |address: u64| address.clamp(code.start, code.end);
        Ok(rows
            .map(|(start, length, _)| clip(start)..clip(start.saturating_add(length)))
            .filter(|range| !range.is_empty())
            .collect())
    }
}

impl<'a> Unit<'_, 'a> {
    /// Tells units apart.
    pub fn id(&self) -> usize {
        let offset = self.0.header.offset().as_debug_info_offset();
        offset.map_or(0, |offset| offset.0)
    }

    /// The files that gave it code or declarations, as normal paths.
    pub fn files(&self) -> Result<Vec<String>> {
        let Some(program) = &self.0.line_program else {
            return Ok(Vec::new());
        };
        let header = program.header();
        let mut files = Vec::new();
        for file in header.file_names() {
            let folder = file
                .directory(header)
                .filter(|_| file.directory_index() != 0);
            let folder = folder.map(|name| self.0.attr_string(name)).transpose()?;
            let name = self.0.attr_string(file.path_name())?;
            let mut path = String::new();
            for part in [self.0.comp_dir, folder, Some(name)].into_iter().flatten() {
                if part.starts_with(b"/") {
                    path.clear();
                } else if !path.is_empty() {
                    path.push('/');
                }
                path.push_str(&part.to_string_lossy());
            }
            files.push(normal_path(&path));
        }
        Ok(files)
    }

    /// The functions that it defines, those that exist only as inlined copies included.
    pub fn function_names(&self) -> Result<Vec<&'a str>> {
        let mut names = Vec::new();
        let mut tree = self.0.entries_tree(None)?;
        let mut children = tree.root()?.children();
        while let Some(child) = children.next()? {
            let entry = child.entry();
            if entry.tag() == gimli::DW_TAG_subprogram
                && entry.attr_value(gimli::DW_AT_declaration)?.is_none()
                && let Some(name) = entry.attr_value(gimli::DW_AT_name)?
            {
                names.extend(self.0.attr_string(name)?.to_string());
            }
        }
        Ok(names)
    }
}

/// The path without `.`, `..` or doubled slashes, worked out from its text alone.
pub fn normal_path(path: &str) -> String {
    let mut normal = String::with_capacity(path.len());
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if !normal.is_empty() && !normal.ends_with("/..") => {
                normal.truncate(normal.rfind('/').unwrap_or(0));
            }
            _ => normal.extend(["/", part]),
        }
    }
    if !path.starts_with('/') && !normal.is_empty() {
        normal.remove(0);
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_a_path_become_one() {
        for (given, normal) in [
            ("/build/./../src//fs/a.c", "/src/fs/a.c"),
            ("./fs/", "fs"),
            ("../../fs/x/../a.c", "../../fs/a.c"),
            (".", ""),
        ] {
            assert_eq!(normal_path(given), normal);
        }
    }
}
