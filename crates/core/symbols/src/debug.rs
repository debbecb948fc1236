//! Source files, lines and inlined functions, from DWARF. A unit is read when first asked about.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;

use addr2line::gimli::{self, DwoId};
use addr2line::{Context, LookupContinuation, LookupResult};

use crate::dwarf::Reader;
use crate::{Binary, Dwarf, Result};

type UnitRef<'d, 'a> = gimli::UnitRef<'d, Reader<'a>>;

pub struct DebugInfo<'a> {
    dwarf: Dwarf<'a>,
    context: Context<Reader<'a>>,
    skeletons: OnceCell<HashMap<DwoId, gimli::Unit<Reader<'a>>>>,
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
pub struct Unit<'d, 'a> {
    /// It has the line table. With split DWARF it has little else: see [`Self::entries`].
    pub(crate) lines: UnitRef<'d, 'a>,
    pub(crate) debug: &'d DebugInfo<'a>,
    /// Of some code in it.
    address: u64,
}

impl<'a> DebugInfo<'a> {
    /// `None` if there is none.
    pub fn load(binary: &Binary<'a>) -> Result<Option<Self>> {
        let Some(dwarf) = Dwarf::load(binary)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            context: Context::from_arc_dwarf(dwarf.sections.clone())?,
            dwarf,
            skeletons: OnceCell::new(),
        }))
    }

    pub(crate) fn dwarf(&self) -> &Dwarf<'a> {
        &self.dwarf
    }

    /// It reads no `.dwo` file, since callers ask about every function.
    pub fn unit_at(&self, address: u64) -> Option<Unit<'_, 'a>> {
        let lines = match self.context.find_dwarf_and_unit(address) {
            LookupResult::Load { load, .. } => self.skeleton(load.dwo_id)?,
            LookupResult::Output(unit) => match unit?.dwo_id {
                Some(id) => self.skeleton(id)?,
                None => unit?,
            },
        };
        Some(Unit {
            lines,
            debug: self,
            address,
        })
    }

    fn skeleton(&self, id: DwoId) -> Option<UnitRef<'_, 'a>> {
        let all = || (self.dwarf.units().filter_map(|it| Some((it.dwo_id?, it)))).collect();
        let unit = self.skeletons.get_or_init(all).get(&id)?;
        Some(unit.unit_ref(&self.dwarf.sections))
    }

    /// Reads the `.dwo` files that a lookup asks for.
    fn finish<L: LookupContinuation<Buf = Reader<'a>>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            lookup = match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    continuation.resume(self.dwarf.split(load.dwo_id, load.comp_dir, load.path))
                }
            };
        }
    }

    /// The innermost first: an inlined function, then the place of its call, and so on.
    pub fn frames(&self, address: u64) -> Result<Vec<Frame<'_>>> {
        let mut frames = self.finish(self.context.find_frames(address))?;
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

impl<'d, 'a> Unit<'d, 'a> {
    /// The part that has its functions and types.
    pub(crate) fn entries(&self) -> UnitRef<'d, 'a> {
        let lookup = self.debug.context.find_dwarf_and_unit(self.address);
        self.debug.finish(lookup).unwrap_or(self.lines)
    }

    /// Tells units apart.
    pub fn id(&self) -> usize {
        let offset = self.lines.header.offset().as_debug_info_offset();
        offset.map_or(0, |offset| offset.0)
    }

    /// The files that gave it code or declarations, as normal paths.
    pub fn files(&self) -> Result<Vec<String>> {
        let Some(program) = &self.lines.line_program else {
            return Ok(Vec::new());
        };
        let header = program.header();
        let mut files = Vec::new();
        for file in header.file_names() {
            let folder = file
                .directory(header)
                .filter(|_| file.directory_index() != 0);
            let folder = folder
                .map(|name| self.lines.attr_string(name))
                .transpose()?;
            let name = self.lines.attr_string(file.path_name())?;
            let mut path = String::new();
            for part in [self.lines.comp_dir, folder, Some(name)]
                .into_iter()
                .flatten()
            {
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
        let (unit, mut names) = (self.entries(), Vec::new());
        let mut tree = unit.entries_tree(None)?;
        let mut children = tree.root()?.children();
        while let Some(child) = children.next()? {
            let entry = child.entry();
            if entry.tag() == gimli::DW_TAG_subprogram
                && entry.attr_value(gimli::DW_AT_declaration)?.is_none()
                && let Some(name) = entry.attr_value(gimli::DW_AT_name)?
            {
                names.extend(unit.attr_string(name)?.to_string());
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
