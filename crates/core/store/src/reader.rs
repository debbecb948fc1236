//! A look at a campaign that changes nothing, during a run or after it.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use crate::corpus::NO_BUILD;
use crate::database::{self, Database};
use crate::error::{Error, Result, in_folder};
use crate::table::{FINDINGS, PROGRAMS, SET_ASIDE, int};
use crate::{Build, Damage, Entry, Finding, Flakiness, PURPOSES, Scope, Status};
use crate::{findings, folder, lock};

/// Each method sees one moment of the campaign. Damaged entries are skipped, and wait in
/// [`Reader::take_damage`].
///
/// A process must not open a [`Campaign`](crate::Campaign) while one of these methods is running
/// on the same folder: SQLite shares the first connection's read-only mapping with later ones.
pub struct Reader {
    dir: PathBuf,
    /// Alive only while a method runs, for the methods that its visitor calls.
    snapshot: RefCell<Weak<Database>>,
    damage: RefCell<Vec<Damage>>,
}

impl Reader {
    pub fn open(dir: &Path) -> Result<Self> {
        in_folder(dir, || folder::require_database(dir))?;
        let reader = Self {
            dir: dir.to_owned(),
            snapshot: RefCell::default(),
            damage: RefCell::default(),
        };
        reader.read(|_| Ok(()))?;
        Ok(reader)
    }

    pub(crate) fn read<T>(&self, work: impl FnOnce(&Database) -> database::Result<T>) -> Result<T> {
        in_folder(&self.dir, || {
            let database = match self.snapshot.borrow().upgrade() {
                Some(database) => database,
                None => Rc::new(folder::inspect(&self.dir)?),
            };
            self.snapshot.replace(Rc::downgrade(&database));
            let done = work(&database);
            self.damage.borrow_mut().extend(database.take_damage());
            done
        })
    }

    /// Whether a run has the campaign open.
    pub fn is_live(&self) -> bool {
        lock::has_writer(&self.dir)
    }

    pub fn status(&self) -> Result<Status> {
        let live = self.is_live();
        self.read(|database| {
            let mut saved: Status = database.meta("status")?.unwrap_or_default();
            for purpose in PURPOSES {
                saved
                    .run
                    .executions_by_purpose
                    .entry(purpose.into())
                    .or_default();
            }
            let dormant = "SELECT count(*) FROM claims JOIN programs ON id = program
                WHERE build = ? AND dormant IS NOT NULL";
            Ok(Status {
                mode: database.meta("mode")?,
                live,
                corpus: database.count(&PROGRAMS)?,
                dormant: database.number(dormant, &[int(latest_build_id(database)?)])?,
                set_aside: database.count(&SET_ASIDE)?,
                findings: database.count(&FINDINGS)?,
                ..saved
            })
        })
    }

    /// `None` if no run has saved any.
    pub fn search(&self) -> Result<Option<crate::search::Figures>> {
        self.read(|database| database.meta("search"))
    }

    pub fn flakiness(&self) -> Result<Flakiness> {
        self.read(|database| Ok(database.meta("flakiness")?.unwrap_or_default()))
    }

    /// The findings, oldest first.
    pub fn findings(&self) -> Result<Vec<Finding>> {
        self.read(|database| findings::list(database, &self.dir))
    }

    /// The finding with this id, or the only one whose id starts so.
    pub fn finding(&self, id: &str) -> Result<Finding> {
        self.read(|database| findings::find(database, &self.dir, id))
    }

    /// The build that was used last.
    pub fn build(&self) -> Result<Option<Build>> {
        self.read(|database| Ok(database.latest_build()?.map(|(_, build)| build)))
    }

    /// A global blob, or one of the latest build.
    pub fn state(&self, scope: Scope, name: &str) -> Result<Option<Vec<u8>>> {
        self.read(|database| match (scope, latest_build_id(database)?) {
            (Scope::Global, _) => database.state(NO_BUILD, name),
            (Scope::Build, NO_BUILD) => Ok(None),
            (Scope::Build, build) => database.state(build, name),
        })
    }

    /// Streams every sound program in order of id, with its standing on the latest build.
    /// The first error from `visit` ends it.
    pub fn programs<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut visited = Ok(());
        self.read(|database| {
            database.entries(latest_build_id(database)?, |entry| {
                visited = visit(entry);
                visited.is_ok()
            })
        })?;
        visited
    }

    /// The texts that a program had before its repairs, oldest first.
    pub fn previous_texts(&self, id: u64) -> Result<Vec<String>> {
        self.read(|database| database.previous_texts(id))
    }

    /// The sorted addresses that programs which are not dormant claim on the latest build.
    pub fn coverage(&self) -> Result<Vec<u64>> {
        self.read(|database| {
            let Some((id, build)) = database.latest_build()? else {
                return Ok(Vec::new());
            };
            let mut addresses = BTreeSet::new();
            database.entries(id, |entry| {
                let active = entry.standing.filter(|standing| standing.dormant.is_none());
                for claim in active.iter().flat_map(|standing| &standing.claims) {
                    addresses.insert(build.location_base | u64::from(claim.location()));
                }
                true
            })?;
            Ok(addresses.into_iter().collect())
        })
    }

    /// What was skipped since the last call. [`Campaign::check`](crate::Campaign::check) would
    /// set it aside.
    pub fn take_damage(&self) -> Vec<Damage> {
        self.damage.take()
    }
}

pub(crate) fn latest_build_id(database: &Database) -> database::Result<u64> {
    Ok(database.latest_build()?.map_or(NO_BUILD, |(id, _)| id))
}
