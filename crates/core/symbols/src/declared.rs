//! Where a unit and its functions stand in the source.

use std::path::Path;

use addr2line::gimli::{self, AttributeValue, UnitOffset};

use crate::{Frame, Result, Unit, normal_path};

/// An inlined copy points to its original, and that may point to a declaration.
const MAX_STEPS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declaration {
    /// An index into [`Unit::files`], unless the unit is damaged.
    pub file: usize,
    pub line: u32,
}

impl Unit<'_, '_> {
    /// Where the compiler ran, as a normal path.
    pub fn folder(&self) -> Option<String> {
        Some(normal_path(&self.lines.comp_dir?.to_string_lossy()))
    }

    /// The file that the compiler was given, as a normal path.
    pub fn path(&self) -> Option<String> {
        let name = self.debug.dwarf().name(&self.lines)?;
        let path = Path::new(&self.folder().unwrap_or_default()).join(name);
        Some(normal_path(&path.to_string_lossy()))
    }

    /// For a frame at an address in this unit. `None` if the unit does not say.
    pub fn declaration(&self, frame: &Frame<'_>) -> Result<Option<Declaration>> {
        let (mut next, mut file, mut line) = (frame.entry.map(UnitOffset), None, None);
        let unit = self.entries();
        for _ in 0..MAX_STEPS {
            let Some(offset) = next.take() else { break };
            let entry = unit.entry(offset)?;
            let mut attributes = entry.attrs();
            while let Some(attribute) = attributes.next()? {
                match (attribute.name(), attribute.value()) {
                    (gimli::DW_AT_decl_file, AttributeValue::FileIndex(index)) => {
                        file = file.or(Some(index));
                    }
                    (gimli::DW_AT_decl_line, value) => line = line.or(value.udata_value()),
                    (
                        gimli::DW_AT_abstract_origin | gimli::DW_AT_specification,
                        AttributeValue::UnitRef(origin),
                    ) => next = Some(origin),
                    _ => {}
                }
            }
        }
        // Files count from one before DWARF 5.
        let lines = self.lines.line_program.as_ref();
        let first = u64::from(lines.is_some_and(|lines| lines.header().version() < 5));
        Ok(file.zip(line).and_then(|(file, line)| {
            Some(Declaration {
                file: file.checked_sub(first)?.try_into().ok()?,
                line: line.try_into().ok()?,
            })
        }))
    }
}
