//! lcov's tracefile format. A count is 1 or 0: the corpus knows what is reached, not how often.

use std::io::{self, Write};

use base::text::safe_line;

use super::{Blocks, Coverage, File, FileKind, tally};

impl Coverage {
    /// Returns notes for the user, beside those of [`Self::notes`].
    pub fn write_lcov(&self, out: &mut impl Write) -> io::Result<Vec<String>> {
        let mut notes = Vec::new();
        let listed = self.files.iter().filter(|file| match file.kind {
            FileKind::Source => !file.lines.is_empty(),
            FileKind::Binary => true,
            FileKind::Rest => false,
        });
        let (mut files, missing): (Vec<_>, Vec<_>) = listed.partition(|file| file.path.is_file());
        if !files.iter().any(|file| file.kind == FileKind::Source) {
            files.extend(missing);
        } else if !missing.is_empty() {
            notes
                .push("files that were not found are left out, since genhtml stops at them".into());
        }
        if files.iter().any(|file| file.kind == FileKind::Binary) {
            notes.push(
                "each function without debug information stands as one line of its binary; \
                 give genhtml --no-source"
                    .into(),
            );
        }
        files
            .into_iter()
            .try_for_each(|file| write_record(out, file))?;
        Ok(notes)
    }
}

fn write_record(out: &mut impl Write, file: &File) -> io::Result<()> {
    let mut functions: Vec<_> = (file.functions.iter())
        .map(|(name, (line, blocks))| (*line, safe_line(name).replace(',', ";"), blocks))
        .collect();
    let lines: Vec<(u32, &Blocks)> = match file.kind {
        FileKind::Source => file.lines.iter().map(|(line, it)| (*line, it)).collect(),
        _ => {
            (1..).zip(&mut functions).for_each(|(line, it)| it.0 = line);
            functions.iter().map(|(line, _, it)| (*line, *it)).collect()
        }
    };
    functions.sort_by_key(|(line, ..)| *line);
    writeln!(out, "TN:\nSF:{}", safe_line(&file.path.to_string_lossy()))?;
    for (line, name, _) in &functions {
        writeln!(out, "FN:{line},{name}")?;
    }
    for (_, name, blocks) in &functions {
        writeln!(out, "FNDA:{},{name}", blocks.reached.min(1))?;
    }
    let [reached, all] = tally(file.function_blocks());
    writeln!(out, "FNF:{all}\nFNH:{reached}")?;
    for (line, blocks) in &lines {
        writeln!(out, "DA:{line},{}", blocks.reached.min(1))?;
    }
    let [reached, all] = tally(lines.iter().map(|(_, blocks)| *blocks));
    writeln!(out, "LF:{all}\nLH:{reached}\nend_of_record")
}
