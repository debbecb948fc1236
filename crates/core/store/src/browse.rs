//! Listing programs: a few at a time, at a cost that does not grow with the corpus.

use std::collections::HashSet;

use crate::corpus::ID_LIMIT;
use crate::reader::latest_build_id;
use crate::table::{PROGRAMS, int, text};
use crate::{Claim, Entry, Reader, Result};

impl Entry {
    /// `active`, `retriage` or `dormant`.
    pub fn state(&self) -> &'static str {
        match &self.standing {
            None => "retriage",
            Some(standing) if standing.dormant.is_some() => "dormant",
            Some(_) => "active",
        }
    }

    /// How many distinct locations it claims.
    pub fn locations(&self) -> usize {
        HashSet::<u32>::from_iter(self.claims().map(Claim::location)).len()
    }

    /// Hits over runs, summed over its claims.
    pub fn reliability(&self) -> Option<f64> {
        let hits: f64 = self.claims().map(|claim| f64::from(claim.hits)).sum();
        let runs: f64 = self.claims().map(|claim| f64::from(claim.runs)).sum();
        (runs > 0.0).then(|| hits / runs)
    }

    fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.standing.iter().flat_map(|standing| &standing.claims)
    }
}

impl Reader {
    /// Up to `count` programs, newest first.
    pub fn newest(&self, count: usize) -> Result<Vec<Entry>> {
        self.entries_where("ORDER BY id DESC LIMIT ?", count as u64)
    }

    fn entries_where(&self, clause: &str, value: u64) -> Result<Vec<Entry>> {
        self.read(|database| {
            let (mut entries, values) = (Vec::new(), [int(value.min(ID_LIMIT))]);
            database.entries_where(latest_build_id(database)?, clause, &values, |entry| {
                entries.push(entry);
                true
            })?;
            Ok(entries)
        })
    }

    /// In order, and whatever the case of ASCII letters. It takes a pass over all texts.
    pub fn ids_containing(&self, wanted: &str) -> Result<Vec<u64>> {
        let (clause, wanted) = (
            "WHERE instr(lower(text), ?) ORDER BY id",
            wanted.to_ascii_lowercase(),
        );
        self.read(|database| {
            let mut ids = Vec::new();
            database.scan(&PROGRAMS, clause, &[text(&wanted)], |row| {
                ids.push(row.int(0));
                Ok(true)
            })?;
            Ok(ids)
        })
    }

    /// Streams ids and texts from the id `first` on, while `visit` says to go on.
    pub fn texts_from(&self, first: u64, mut visit: impl FnMut(u64, String) -> bool) -> Result<()> {
        let (clause, values) = ("WHERE id >= ? ORDER BY id", [int(first.min(ID_LIMIT))]);
        self.read(|database| {
            database.scan(&PROGRAMS, clause, &values, |row| {
                Ok(visit(row.int(0), row.text(1)))
            })
        })
    }

    pub fn entry(&self, id: u64) -> Result<Option<Entry>> {
        Ok(self.entries_where("WHERE id = ?", id)?.pop())
    }
}
