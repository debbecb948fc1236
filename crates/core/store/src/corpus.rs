//! Programs, builds, claims and state as rows.

use rusqlite::types::ValueRef;

use crate::database::{Database, Result};
use crate::table::{BUILDS, CLAIMS, PREVIOUS_TEXTS, PROGRAMS, Row, STATES, int, text};
use crate::{Build, Claim, Entry, Generation, Program, Standing, Usage};

/// Ids stay below this, where JSON numbers are exact. A larger one can only be damage.
pub const ID_LIMIT: u64 = 1 << 53;

/// Stands for the build of a global state blob. Real builds count from 1.
pub const NO_BUILD: u64 = 0;

/// An element, its hits and its runs, little-endian.
const CLAIM_BYTES: usize = 12;

fn decode_program(row: Row) -> Program {
    Program {
        id: row.int(0),
        text: row.text(1),
        minimised: row.int(2) != 0,
        succeeded_calls: row.int(3),
        claiming_calls: row.int(4),
        usage: Usage {
            picks: row.int(5),
            wins: row.int(6),
            cost_micros: row.int(7),
        },
    }
}

pub fn decode_standing(row: Row) -> Standing {
    let (claims, _) = row.blob(3).as_chunks::<CLAIM_BYTES>();
    let decode = |&[element @ .., hits0, hits1, runs0, runs1]: &[u8; CLAIM_BYTES]| Claim {
        element: u64::from_le_bytes(element),
        hits: u16::from_le_bytes([hits0, hits1]),
        runs: u16::from_le_bytes([runs0, runs1]),
    };
    Standing {
        claims: claims.iter().map(decode).collect(),
        dormant: row.text_or_null(2),
    }
}

impl Database {
    pub fn program(&self, id: u64) -> Result<Option<Program>> {
        self.first(&PROGRAMS, "WHERE id = ?", &[int(id)], decode_program)
    }

    pub fn put_program(&self, program: &Program) -> Result<()> {
        let values = [
            int(program.id),
            text(&program.text),
            int(program.minimised.into()),
            int(program.succeeded_calls),
            int(program.claiming_calls),
            int(program.usage.picks),
            int(program.usage.wins),
            int(program.usage.cost_micros),
        ];
        self.put(&PROGRAMS, &values)
    }

    pub fn previous_texts(&self, id: u64) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        let clause = "WHERE program = ? ORDER BY number";
        self.scan(&PREVIOUS_TEXTS, clause, &[int(id)], |row| {
            texts.push(row.text(1));
            Ok(true)
        })?;
        Ok(texts)
    }

    pub fn keep_previous_text(&self, old: &Program) -> Result<()> {
        let last = "SELECT max(number) FROM previous_texts WHERE program = ?";
        let number = self.number(last, &[int(old.id)])?.wrapping_add(1);
        self.put(
            &PREVIOUS_TEXTS,
            &[int(old.id), text(&old.text), int(number)],
        )
    }

    pub fn put_standing(&self, id: u64, build: u64, standing: &Standing) -> Result<()> {
        let mut bytes = Vec::with_capacity(standing.claims.len() * CLAIM_BYTES);
        for claim in &standing.claims {
            bytes.extend(claim.element.to_le_bytes());
            bytes.extend(claim.hits.to_le_bytes());
            bytes.extend(claim.runs.to_le_bytes());
        }
        let dormant = standing.dormant.as_deref().map_or(ValueRef::Null, text);
        self.put(
            &CLAIMS,
            &[int(id), int(build), dormant, ValueRef::Blob(&bytes)],
        )
    }

    /// Streams the programs in order of id, while `visit` says to go on.
    pub fn entries(&self, build: u64, visit: impl FnMut(Entry) -> bool) -> Result<()> {
        self.entries_where(build, "ORDER BY id", &[], visit)
    }

    pub fn entries_where(
        &self,
        build: u64,
        clause: &str,
        values: &[ValueRef],
        mut visit: impl FnMut(Entry) -> bool,
    ) -> Result<()> {
        self.scan(&PROGRAMS, clause, values, |row| {
            let program = decode_program(row);
            let key = [int(program.id), int(build)];
            let clause = "WHERE program = ? AND build = ?";
            let standing = self.first(&CLAIMS, clause, &key, decode_standing)?;
            let elsewhere = "WHERE program = ? AND length(claims) > 0
                ORDER BY (SELECT used FROM builds WHERE id = build) DESC";
            let earlier = match &standing {
                Some(standing) if !standing.claims.is_empty() => None,
                _ => self.first(&CLAIMS, elsewhere, &key[..1], decode_standing)?,
            };
            Ok(visit(Entry {
                program,
                standing,
                earlier_claims: earlier.unwrap_or_default().claims,
            }))
        })
    }

    /// One more than every id that has left a trace, in case the counter itself was damaged.
    pub fn first_unused_id(&self) -> Result<u64> {
        let highest = "SELECT max(id) + 1 FROM (
            SELECT max(id) AS id FROM programs WHERE id BETWEEN 0 AND ?1
            UNION ALL SELECT max(program) FROM claims WHERE program BETWEEN 0 AND ?1
            UNION ALL SELECT max(source_row) FROM set_aside
                WHERE source = 'programs' AND source_row BETWEEN 0 AND ?1)";
        let traced = self.number(highest, &[int(ID_LIMIT - 1)])?;
        Ok(traced.max(self.meta("next_id")?.unwrap_or(0)))
    }

    /// The build that was used last, and its id.
    pub fn latest_build(&self) -> Result<Option<(u64, Build)>> {
        self.first(&BUILDS, "ORDER BY used DESC", &[], |row| {
            let build = Build {
                identity: row.text(1),
                release: row.text(2),
                path: row.text(3),
                location_base: row.int(4),
            };
            (row.int(0), build)
        })
    }

    /// Makes `build` the latest. Returns its id, and whether it was there before.
    pub fn use_build(&self, build: &Build, generation: Generation) -> Result<(u64, bool)> {
        let (mut known, mut last_use) = (None, 0);
        self.scan(&BUILDS, "ORDER BY used", &[], |row| {
            if generation == Generation::Latest && row.text(1) == build.identity {
                known = Some(row.int(0));
            }
            last_use = row.int(5);
            Ok(true)
        })?;
        // The claims and state of a lost build remain, and must not pass to a new one.
        let highest = "SELECT max(id) FROM (SELECT id FROM builds
            UNION ALL SELECT build FROM claims UNION ALL SELECT build FROM states)
            WHERE typeof(id) = 'integer' AND id BETWEEN 0 AND ?";
        let id = match known {
            Some(id) => id,
            None => self.number(highest, &[int(ID_LIMIT / 2)])? + 1,
        };
        let values = [
            int(id),
            text(&build.identity),
            text(&build.release),
            text(&build.path),
            int(build.location_base),
            int(last_use.wrapping_add(1)),
        ];
        self.put(&BUILDS, &values)?;
        Ok((id, known.is_some()))
    }

    pub fn state(&self, build: u64, name: &str) -> Result<Option<Vec<u8>>> {
        let key = [text(name), int(build)];
        let clause = "WHERE name = ? AND build = ?";
        self.first(&STATES, clause, &key, |row| row.blob(2).to_vec())
    }

    pub fn put_state(&self, build: u64, name: &str, bytes: &[u8]) -> Result<()> {
        self.put(&STATES, &[text(name), int(build), ValueRef::Blob(bytes)])
    }
}
