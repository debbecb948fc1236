//! Changes that are saved together or not at all.

use std::path::Path;

use crate::corpus::{ID_LIMIT, NO_BUILD};
use crate::database::{Database, Result};
use crate::error::Problem;
use crate::search::Figures;
use crate::table::int;
use crate::{Flakiness, Program, Scope, Standing, Status, Usage, findings};

/// The fields are applied in order, and a later item for an id overrides an earlier one.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// New or changed programs. A change of text drops the claims on all other builds.
    pub programs: Vec<Program>,
    /// As `programs`, but the text that each one replaces is kept.
    pub repairs: Vec<Program>,
    /// By program id. An id that is not stored, having been set aside, is passed over.
    pub usage: Vec<(u64, Usage)>,
    /// By program id, on the build in use. Each replaces the whole standing.
    pub standings: Vec<(u64, Standing)>,
    /// Named blobs.
    pub states: Vec<(Scope, String, Vec<u8>)>,
    /// By finding id: how many more times it has occurred.
    pub recurrences: Vec<(String, u64)>,
    pub status: Option<Status>,
    pub flakiness: Option<Flakiness>,
    pub search: Option<Figures>,
}

impl Batch {
    /// Writes the batch within the caller's transaction. Returns the first unused id.
    pub(crate) fn apply(
        &self,
        database: &Database,
        dir: &Path,
        build: u64,
        mut next_id: u64,
    ) -> Result<u64> {
        let build_in_use = || match build {
            NO_BUILD => Err(Problem::Unstorable(
                "claims or state without a build".into(),
            )),
            build => Ok(build),
        };
        for (programs, is_repair) in [(&self.programs, false), (&self.repairs, true)] {
            for program in programs {
                replace(database, build, program, is_repair)?;
                next_id = next_id.max(program.id + 1);
            }
        }
        if !self.programs.is_empty() || !self.repairs.is_empty() {
            database.put_meta("next_id", &next_id)?;
        }
        for &(id, usage) in &self.usage {
            if let Some(program) = database.program(id)? {
                database.put_program(&Program { usage, ..program })?;
            }
        }
        for (id, standing) in &self.standings {
            database.put_standing(*id, build_in_use()?, standing)?;
        }
        for (scope, name, bytes) in &self.states {
            let owner = match scope {
                Scope::Global => NO_BUILD,
                Scope::Build => build_in_use()?,
            };
            database.put_state(owner, name, bytes)?;
        }
        for (id, times) in &self.recurrences {
            findings::recur(database, dir, id, *times)?;
        }
        if let Some(status) = &self.status {
            crate::history::note(database, status)?;
            database.put_meta("status", status)?;
        }
        if let Some(flakiness) = &self.flakiness {
            database.put_meta("flakiness", flakiness)?;
        }
        if let Some(figures) = &self.search {
            database.put_meta("search", figures)?;
        }
        Ok(next_id)
    }
}

fn replace(database: &Database, build: u64, program: &Program, is_repair: bool) -> Result<()> {
    let id = program.id;
    if id >= ID_LIMIT {
        return Err(Problem::Unstorable(format!(
            "program {id}: its id is too large"
        )));
    }
    let old = database.program(id)?;
    match &old {
        Some(old) if old.text == program.text => return database.put_program(program),
        Some(old) if is_repair => database.keep_previous_text(old)?,
        Some(_) => {}
        // A damaged row may be in the way, and its bytes are to be kept.
        None => database.set_aside_damage()?,
    }
    let stale = "DELETE FROM claims WHERE program = ? AND build != ?";
    database.execute(stale, &[int(id), int(build)])?;
    database.put_program(program)
}
