//! What a salvage has lost: a true count, or the word that it is unknown.

use std::path::Path;

use crate::database::{Database, Result};
use crate::table::{FINDINGS, PROGRAMS, SET_ASIDE, TABLES, Table};
use crate::{folder, pages};

pub struct Losses {
    /// How many rows each table had, for those that SQLite can still count.
    before: Vec<(&'static str, u64)>,
    /// Otherwise the newest saves are gone, and nothing that is left knows of them.
    is_log_whole: bool,
    finding_folders: u64,
}

impl Losses {
    pub fn before_salvage(dir: &Path) -> Result<Self> {
        let is_log_whole = !pages::is_log_damaged(dir)?;
        let damaged = Database::open_damaged(dir).ok().filter(|_| is_log_whole);
        let count = |table: &&Table| Some((table.name, damaged.as_ref()?.count_if_whole(table)?));
        let folders = dir.join(folder::FINDINGS).read_dir();
        Ok(Self {
            before: TABLES.iter().filter_map(count).collect(),
            is_log_whole,
            finding_folders: folders.map_or(0, Iterator::count) as u64,
        })
    }

    /// For the user. `unsound` has the table of each row that the salvage set aside.
    pub fn account(&self, salvaged: &Database, unsound: &[&str]) -> Result<String> {
        let programs = salvaged.count(&PROGRAMS)?;
        let traced = "SELECT count(DISTINCT program) FROM claims
            WHERE program NOT IN (SELECT id FROM programs)
            AND program NOT IN (SELECT source_row FROM set_aside WHERE source = 'programs')";
        let set_aside = unsound.iter().filter(|it| **it == PROGRAMS.name).count();
        let at_least = salvaged.number(traced, &[])? + set_aside as u64;
        // There have never been more programs than ids.
        let is_all = self.is_log_whole && salvaged.meta("next_id")? == Some(programs + at_least);
        let programs_lost = self
            .lost(&PROGRAMS, programs)
            .or(is_all.then_some(at_least));
        let programs_lost = in_words(programs_lost, at_least);

        let findings = salvaged.count(&FINDINGS)?;
        let findings_lost = in_words(
            self.lost(&FINDINGS, findings),
            self.finding_folders.saturating_sub(findings),
        );

        let (mut others, mut others_lost, mut is_known) = (0, 0, true);
        let is_other = |table: &&&Table| ![PROGRAMS.name, FINDINGS.name].contains(&table.name);
        for table in TABLES.iter().filter(is_other) {
            let added = match table.name == SET_ASIDE.name {
                true => unsound.len() as u64,
                false => 0,
            };
            let count = salvaged.count(table)? - added;
            let lost = self.lost(table, count);
            others += count;
            others_lost += lost.unwrap_or(0);
            is_known &= lost.is_some();
        }
        let others_lost = in_words(is_known.then_some(others_lost), others_lost);
        Ok(format!(
            "programs salvaged: {programs}, lost: {programs_lost}; \
             findings salvaged: {findings}, lost: {findings_lost}; \
             other entries salvaged: {others}, lost: {others_lost}; entries set aside: {}",
            unsound.len()
        ))
    }

    fn lost(&self, table: &Table, salvaged: u64) -> Option<u64> {
        let (_, before) = self.before.iter().find(|(name, _)| *name == table.name)?;
        before.checked_sub(salvaged)
    }
}

fn in_words(exactly: Option<u64>, at_least: u64) -> String {
    match (exactly, at_least) {
        (Some(count), _) => count.to_string(),
        (None, 0) => "unknown".into(),
        (None, count) => format!("unknown, at least {count}"),
    }
}
