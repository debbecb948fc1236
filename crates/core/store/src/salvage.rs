//! Rebuilds a database whose pages are damaged, and keeps the damaged one beside it.

use std::fs;
use std::path::Path;

use rusqlite::types::ValueRef;

use crate::campaign::require_mode;
use crate::database::{Database, Result};
use crate::error::Problem;
use crate::folder::{self, DAMAGED, DATABASE, LOG, LOG_INDEX, SALVAGED, unless_missing};
use crate::losses::Losses;
use crate::pages::{self, Pages};
use crate::table::{META, PROGRAMS, TABLES, Table, text};
use crate::{APPLICATION_ID, Damage, FORMAT, Mode};

/// Refuses a file that SQLite cannot vouch for, unless its header or one of its rows is ours.
pub fn recognise(dir: &Path) -> Result<()> {
    let pages = Pages::open(dir)?;
    match pages.header() {
        Some((APPLICATION_ID, format)) if format > FORMAT => return Err(Problem::Newer(format)),
        Some((APPLICATION_ID, _)) => return Ok(()),
        _ => {}
    }
    let mut ours = false;
    pages.rows(|row_id, stored| {
        ours = identify(row_id, stored).is_some();
        Ok(!ours)
    })?;
    if !ours {
        return Err(Problem::NotACampaign("its campaign.db is some other file"));
    }
    Ok(())
}

/// Fails if SQLite would drop saves from the log, so that a salvage keeps it and reports the loss.
pub fn check_log(dir: &Path) -> Result<()> {
    match pages::is_log_damaged(dir)? {
        true => Err(Problem::Damaged("its log is damaged".into())),
        false => Ok(()),
    }
}

/// The table whose checksum a row passes, and the row's values without that checksum.
fn identify<'a>(
    row_id: i64,
    stored: &[ValueRef<'a>],
) -> Option<(&'static Table, Vec<ValueRef<'a>>)> {
    let mut fitting = TABLES.iter().filter(|table| table.width() == stored.len());
    fitting.find_map(|&table| {
        let mut values = stored.to_vec();
        if table.is_keyed_by_row_id() {
            values[0] = ValueRef::Integer(row_id);
        }
        table.verify(&values).ok()?;
        values.pop();
        Some((table, values))
    })
}

/// Replaces the database with one that holds every row that can still be read.
pub fn run(dir: &Path, mode: Option<Mode>, reason: &str) -> Result<Vec<Damage>> {
    let pages = Pages::open(dir)?;
    let mut recorded_mode = None;
    pages.rows(|row_id, stored| {
        if let [name, ValueRef::Text(json), _] = stored
            && *name == text("mode")
            && identify(row_id, stored).is_some_and(|(table, _)| table.name == META.name)
        {
            recorded_mode = serde_json::from_slice(json).ok();
        }
        Ok(recorded_mode.is_none())
    })?;
    require_mode(recorded_mode, mode)?;

    let losses = Losses::before_salvage(dir)?;
    let outcome = folder::write_database(dir, SALVAGED, recorded_mode.or(mode), |database| {
        let unsound = copy_rows(&pages, database)?;
        losses.account(database, &unsound)
    })?;
    let kept = swap(dir)?;
    Ok(vec![Damage {
        what: DATABASE.into(),
        reason: format!("{reason}; {outcome}; the damaged file is kept as {kept}"),
    }])
}

/// Returns the table of each row that it set aside.
fn copy_rows(pages: &Pages, database: &Database) -> Result<Vec<&'static str>> {
    let mut unsound = Vec::new();
    pages.rows(|row_id, stored| {
        let is_schema = stored.len() == 5 && [text("table"), text("index")].contains(&stored[0]);
        match identify(row_id, stored) {
            Some((table, values)) => database.put(table, &values)?,
            None if is_schema => {}
            None => {
                let is_program = stored.len() == PROGRAMS.width() && stored[0] == ValueRef::Null;
                let source = if is_program { PROGRAMS.name } else { "unknown" };
                database.put_aside(source, row_id, "its checksum does not match", stored)?;
                unsound.push(source);
            }
        }
        Ok(true)
    })?;
    Ok(unsound)
}

/// Completes a salvage that was killed after its new database was whole.
pub fn finish_interrupted(dir: &Path) -> Result<Vec<Damage>> {
    if !dir.join(SALVAGED).is_file() {
        return Ok(Vec::new());
    }
    swap(dir)?;
    Ok(vec![Damage {
        what: DATABASE.into(),
        reason: "its interrupted salvage is now finished; how much was lost is unknown; \
                 the damaged file is kept beside it"
            .into(),
    }])
}

/// Puts the salvaged database in place, in steps that may be repeated after a kill. Returns the
/// damaged file's new name.
fn swap(dir: &Path) -> Result<String> {
    let mut number = 1u64;
    while dir.join(format!("{DAMAGED}{number}.db")).exists() {
        number += 1;
    }
    let kept = format!("{DAMAGED}{number}.db");
    unless_missing(fs::rename(dir.join(LOG), dir.join(format!("{kept}-wal"))))?;
    unless_missing(fs::remove_file(dir.join(LOG_INDEX)))?;
    unless_missing(fs::rename(dir.join(DATABASE), dir.join(&kept)))?;
    // The old log must be gone for good before the new database could meet it.
    folder::sync(dir)?;
    fs::rename(dir.join(SALVAGED), dir.join(DATABASE))?;
    folder::sync(dir)?;
    Ok(kept)
}
