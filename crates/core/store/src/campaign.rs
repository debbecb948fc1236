//! The one writer of a campaign.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::corpus::NO_BUILD;
use crate::database::{self, Database};
use crate::error::{Problem, Result, in_folder};
use crate::folder::{self, Contents, DATABASE, FINDINGS, LOG, SALVAGED};
use crate::lock::WriterLock;
use crate::table::{PROGRAMS, SET_ASIDE, TABLES};
use crate::{Batch, Build, Case, Damage, Entry, Finding, Mode, Occurrence, Scope};
use crate::{Heard, PeerFinding, findings, peers, salvage};

/// Which of a build's stored claims and state to work with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    /// Those of the last run on this build, if there was one.
    Latest,
    /// None. The earlier ones stay in the database.
    Fresh,
}

/// The outcome of [`Campaign::check`].
#[derive(Clone, Debug, Default, Serialize)]
pub struct Check {
    /// Sound programs.
    pub programs: u64,
    /// All entries that are set aside, by this check or before it.
    pub set_aside: u64,
    /// What this check found.
    pub damage: Vec<Damage>,
}

/// Whatever a method has written by the time that it returns `Ok` is on the disk.
/// Damage is set aside as it is met, and waits in [`Campaign::take_damage`].
/// Only its owner can read the campaign of a recording.
pub struct Campaign {
    dir: PathBuf,
    database: Database,
    build: u64,
    next_id: u64,
    damage: Vec<Damage>,
    /// Last, so that it is released after the database is closed.
    _lock: WriterLock,
}

impl Campaign {
    /// Opens the campaign in `dir`, or starts one if `dir` is missing or empty.
    pub fn create_or_open(dir: &Path, mode: Mode) -> Result<Self> {
        in_folder(dir, || {
            let (lock, _) = lock_and_create(dir, mode)?;
            Self::open(dir, lock, Some(mode))
        })
    }

    /// As [`Self::create_or_open`], in a folder whose other files the caller knows to be its own.
    pub fn create_beside_or_open(dir: &Path, mode: Mode) -> Result<Self> {
        in_folder(dir, || {
            let lock = WriterLock::take(dir)?;
            // A log whose database is gone may still be of use to its owner.
            if [DATABASE, LOG, SALVAGED]
                .iter()
                .all(|it| !dir.join(it).exists())
            {
                create_database(dir, mode)?;
            }
            folder::require_database(dir)?;
            Self::open(dir, lock, Some(mode))
        })
    }

    /// Starts a campaign, and refuses a folder that already has one.
    pub fn create_new(dir: &Path, mode: Mode) -> Result<Self> {
        in_folder(dir, || match lock_and_create(dir, mode)? {
            (lock, Contents::Empty) => Self::open(dir, lock, Some(mode)),
            _ => Err(Problem::AlreadyACampaign),
        })
    }

    /// Refuses what [`Self::create_new`] would, and creates nothing.
    pub fn check_new(dir: &Path) -> Result<()> {
        in_folder(dir, || match folder::contents(dir)? {
            Contents::Missing | Contents::Empty => Ok(()),
            _ => Err(Problem::AlreadyACampaign),
        })
    }

    /// Whether `dir` has a campaign's database, sound or not.
    pub fn exists(dir: &Path) -> bool {
        folder::require_database(dir).is_ok()
    }

    /// Says so if `dir` has no database, and holds what is only ever made beside one.
    pub fn lost_database(dir: &Path) -> Option<Damage> {
        let left = [FINDINGS, LOG].into_iter().find(|it| dir.join(it).exists());
        left.filter(|_| !Self::exists(dir)).map(|left| Damage {
            what: DATABASE.into(),
            reason: format!("it is missing, though {left} is there; restore it from a copy"),
        })
    }

    pub fn open_existing(dir: &Path, mode: Mode) -> Result<Self> {
        Self::open_existing_as(dir, Some(mode))
    }

    fn open_existing_as(dir: &Path, mode: Option<Mode>) -> Result<Self> {
        in_folder(dir, || {
            folder::require_database(dir)?;
            Self::open(dir, WriterLock::take(dir)?, mode)
        })
    }

    fn open(dir: &Path, lock: WriterLock, mode: Option<Mode>) -> database::Result<Self> {
        let mut damage = salvage::finish_interrupted(dir)?;
        let inspected = folder::inspect(dir).and_then(|database| {
            require_mode(database.meta("mode")?, mode)?;
            salvage::check_log(dir)?;
            database.check_pages()
        });
        match inspected {
            Err(Problem::Damaged(reason)) => damage.extend(salvage::run(dir, mode, &reason)?),
            other => other?,
        }
        let database = Database::open_for_writing(dir)?;
        let next_id = database.transaction(|| {
            let recorded = database.meta::<Mode>("mode")?;
            let next_id = database.first_unused_id()?;
            database.set_aside_damage()?;
            if let (None, Some(mode)) = (recorded, mode) {
                database.put_meta("mode", &mode)?;
            }
            Ok(next_id)
        })?;
        if database.meta("mode")? == Some(Mode::Env) {
            folder::make_contents_private(dir)?;
        }
        damage.extend(database.take_damage());
        Ok(Self {
            dir: dir.to_owned(),
            database,
            build: NO_BUILD,
            next_id,
            damage,
            _lock: lock,
        })
    }

    /// Verifies every page and row of the campaign in `dir`, and deals with what is damaged.
    pub fn check(dir: &Path) -> Result<Check> {
        let mut campaign = Self::open_existing_as(dir, None)?;
        campaign.write(|database| {
            TABLES
                .iter()
                .filter(|table| table.name != SET_ASIDE.name)
                .try_for_each(|table| database.scan(table, "", &[], |_| Ok(true)))
        })?;
        let damage = campaign.take_damage();
        campaign.write(|database| {
            Ok(Check {
                programs: database.count(&PROGRAMS)?,
                set_aside: database.count(&SET_ASIDE)?,
                damage,
            })
        })
    }

    /// Runs `work` as one transaction, which also sets aside the damage that it meets.
    fn write<T>(&mut self, work: impl FnOnce(&Database) -> database::Result<T>) -> Result<T> {
        let done = in_folder(&self.dir, || {
            self.database.transaction(|| {
                let done = work(&self.database)?;
                self.database.set_aside_damage()?;
                Ok(done)
            })
        })?;
        self.damage.extend(self.database.take_damage());
        Ok(done)
    }

    /// Chooses the build for all later loads and saves, and makes it the latest.
    /// Returns whether it resumes an earlier run on that build.
    pub fn use_build(&mut self, build: &Build, generation: Generation) -> Result<bool> {
        let (id, resumed) = self.write(|database| database.use_build(build, generation))?;
        self.build = id;
        Ok(resumed)
    }

    /// Streams every sound program in order of id, with its standing on the build in use.
    pub fn load(&mut self, mut visit: impl FnMut(Entry)) -> Result<()> {
        let build = self.build;
        self.write(|database| {
            database.entries(build, |entry| {
                visit(entry);
                true
            })
        })
    }

    /// For each other build that has a blob of this name.
    pub fn earlier_claims(&mut self, state: &str) -> Result<Vec<crate::EarlierClaims>> {
        let build = self.build;
        self.write(|database| database.earlier_claims(build, state))
    }

    /// Hands out an id above all that were saved or handed out, set-aside programs included.
    /// A caller may also count upwards from it.
    pub fn next_id(&mut self) -> u64 {
        let id = self.next_id;
        self.next_id = id.saturating_add(1);
        id
    }

    /// A blob from [`Batch::states`]. A damaged one is absent.
    pub fn state(&mut self, scope: Scope, name: &str) -> Result<Option<Vec<u8>>> {
        match (scope, self.build) {
            (Scope::Global, _) => self.write(|database| database.state(NO_BUILD, name)),
            (Scope::Build, NO_BUILD) => Ok(None),
            (Scope::Build, build) => self.write(|database| database.state(build, name)),
        }
    }

    /// Saves all of `batch` or, on an error, none of it.
    pub fn save(&mut self, batch: &Batch) -> Result<()> {
        let (dir, build, next_id) = (self.dir.clone(), self.build, self.next_id);
        self.next_id = self.write(|database| batch.apply(database, &dir, build, next_id))?;
        Ok(())
    }

    /// Counts an occurrence under its title. The finding is new if its `count` is 1.
    pub fn record_finding(&mut self, occurrence: &Occurrence) -> Result<Finding> {
        let dir = self.dir.clone();
        self.write(|database| findings::record(database, &dir, occurrence))
    }

    /// As [`Self::record_finding`]. The first case of a title is kept, for its owner alone to read.
    pub fn record_case(&mut self, case: &Case) -> Result<Finding> {
        let dir = self.dir.clone();
        self.write(|database| findings::record_case(database, &dir, case))
    }

    /// Adds what another worker tells of a finding.
    pub fn record_peer_finding(&mut self, peer: &PeerFinding) -> Result<Heard> {
        let dir = self.dir.clone();
        self.write(|database| peers::record(database, &dir, peer))
    }

    /// Adds or replaces a file in the campaign's folder. Returns its path.
    pub fn write_file(&mut self, name: &'static str, text: &str) -> Result<PathBuf> {
        in_folder(&self.dir, || folder::write_file(&self.dir, name, text))?;
        Ok(self.dir.join(name))
    }

    /// The damage that was dealt with since the last call, for the user to be told.
    pub fn take_damage(&mut self) -> Vec<Damage> {
        std::mem::take(&mut self.damage)
    }
}

impl Drop for Campaign {
    fn drop(&mut self) {
        // Folds the log into the database. If a reader or a full disk prevents it, the log stays.
        let sql = &self.database.sql;
        let _ = sql.busy_timeout(Duration::from_millis(200));
        let _ = sql.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    }
}

/// Locks `dir` and gives it a database if it has none. Returns what it held before.
fn lock_and_create(dir: &Path, mode: Mode) -> database::Result<(WriterLock, Contents)> {
    if folder::contents(dir)? == Contents::Missing {
        folder::create(dir)?;
    }
    let lock = WriterLock::take(dir)?;
    // Looked at again, since another writer may have come and gone before the lock was ours.
    let contents = folder::contents(dir)?;
    if contents == Contents::Empty {
        create_database(dir, mode)?;
    }
    Ok((lock, contents))
}

fn create_database(dir: &Path, mode: Mode) -> database::Result<()> {
    let fill = |database: &Database| database.put_meta("mode", &mode);
    folder::write_database(dir, DATABASE, Some(mode), fill)
}

pub(crate) fn require_mode(found: Option<Mode>, wanted: Option<Mode>) -> database::Result<()> {
    match (found, wanted) {
        (Some(found), Some(wanted)) if found != wanted => Err(Problem::WrongMode { found, wanted }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Program;

    #[test]
    fn a_batch_that_met_a_full_disk_can_be_saved_once_there_is_room() {
        let dir = tempfile::tempdir().unwrap();
        let mut campaign = Campaign::create_new(dir.path(), Mode::Kernel).unwrap();
        let limit = |campaign: &Campaign, pages: u32| {
            let sql = &campaign.database.sql;
            sql.pragma_update(None, "max_page_count", pages).unwrap();
        };
        let program = |id| Program {
            id,
            text: "sync()\n".repeat(1000),
            ..Program::default()
        };
        let batch = Batch {
            programs: (0..100).map(program).collect(),
            ..Batch::default()
        };

        limit(&campaign, 50);
        assert!(
            campaign
                .save(&batch)
                .unwrap_err()
                .to_string()
                .contains("the disk is full")
        );
        assert_eq!(campaign.database.count(&PROGRAMS).unwrap(), 0);
        limit(&campaign, 5000);
        campaign.save(&batch).unwrap();
        assert_eq!(campaign.database.count(&PROGRAMS).unwrap(), 100);
    }
}
