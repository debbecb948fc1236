//! Where statements begin, from the line table.
//!
//! An optimiser moves a statement's instructions, even ahead of the test that guards it. The row
//! that says where the statement begins stays in its block, so only that is evidence that it ran.

use crate::{Result, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Statement {
    pub address: u64,
    /// An index into [`Unit::files`].
    pub file: usize,
    pub line: u32,
    /// It has no instruction here. Where a block ends at its address, it may be the last of that.
    pub is_empty: bool,
}

impl Unit<'_, '_> {
    /// In order of address.
    pub fn statements(&self) -> Result<Vec<Statement>> {
        let Some(program) = self.lines.line_program.clone() else {
            return Ok(Vec::new());
        };
        // Files count from one before DWARF 5.
        let first_file = u64::from(program.header().version() < 5);
        let (mut rows, mut all) = (program.rows(), Vec::<Statement>::new());
        // The statements at the latest address begin here, and its latest row has this place.
        let (mut group, mut address, mut place) = (0, 0, (0, 0));
        while let Some((_, row)) = rows.next_row()? {
            if row.end_sequence() && row.address() == address {
                all.truncate(group);
            } else if row.end_sequence() || row.address() != address {
                let here = &mut all[group..];
                let owner = here.iter().position(|it| (it.file, it.line) == place);
                (here.iter_mut().skip(owner.unwrap_or(usize::MAX)))
                    .for_each(|it| it.is_empty = false);
                (group, address) = (all.len(), row.address());
            }
            let line = row.line().map_or(0, |line| line.get() as u32);
            place = (row.file_index().wrapping_sub(first_file) as usize, line);
            if row.is_stmt() && !row.end_sequence() && line > 0 {
                all.push(Statement {
                    address,
                    file: place.0,
                    line,
                    is_empty: true,
                });
            }
        }
        all.sort_by_key(|it| it.address);
        Ok(all)
    }
}

/// Of statements in order, those that begin in this code.
pub fn statements_in<'s>(all: &'s [Statement], code: &std::ops::Range<u64>) -> &'s [Statement] {
    let [first, end] = [code.start, code.end].map(|at| all.partition_point(|it| it.address < at));
    &all[first..end.max(first)]
}
