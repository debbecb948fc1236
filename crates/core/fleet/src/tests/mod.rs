//! Sharing through a storage in memory, which fails as it is told to.

mod format;
mod reading;
mod remote;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::bundle::Bundle;
use crate::error::Trouble;
use crate::incoming::{Arrival, Incoming};
use crate::ledger::Cursor;
use crate::shelves::Shelves;
use crate::storage::Objects;
use crate::{Space, Storage};

#[derive(Default)]
struct Contents {
    objects: BTreeMap<String, Vec<u8>>,
    is_down: bool,
    is_read_only: bool,
    forbidden: BTreeSet<String>,
    /// The names that listings have given, and the objects that were read.
    listed: usize,
    reads: usize,
    /// Runs between the next write's start and its effect.
    before_put: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Contents>>);

impl Memory {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap()
    }

    fn if_up(&self) -> Result<MutexGuard<'_, Contents>, Trouble> {
        let contents = Some(self.contents()).filter(|it| !it.is_down);
        contents.ok_or_else(|| Trouble::Unavailable("it is down".into()))
    }

    fn storage(&self) -> Storage {
        Storage {
            name: "memory".into(),
            identity: "memory".into(),
            objects: Arc::new(self.clone()),
        }
    }
}

impl Objects for Memory {
    fn folders(&self, folder: &str) -> Result<Vec<String>, Trouble> {
        let paths = self.list(folder)?;
        let names = paths.iter().filter_map(|path| path.split_once('/'));
        let names = BTreeSet::from_iter(names.map(|(name, _)| name.to_owned()));
        Ok(names.into_iter().collect())
    }

    fn list(&self, folder: &str) -> Result<Vec<String>, Trouble> {
        let (mut contents, prefix) = (self.if_up()?, format!("{folder}/"));
        let paths = contents.objects.keys();
        let names = paths.filter_map(|path| path.strip_prefix(&prefix));
        let names = Vec::from_iter(names.map(str::to_owned));
        contents.listed += names.len();
        Ok(names)
    }

    fn get(&self, path: &str) -> Result<Vec<u8>, Trouble> {
        let mut contents = self.if_up()?;
        contents.reads += 1;
        match contents.forbidden.contains(path) {
            true => Err(Trouble::Unavailable("it is forbidden".into())),
            false => contents.objects.get(path).cloned().ok_or(Trouble::Missing),
        }
    }

    fn put(&self, path: &str, bytes: &[u8]) -> Result<(), Trouble> {
        let hook = self.contents().before_put.take();
        hook.into_iter().for_each(|hook| hook());
        let mut contents = self.if_up()?;
        if contents.is_read_only {
            return Err(Trouble::Unavailable("it is read-only".into()));
        }
        contents.objects.insert(path.into(), bytes.into());
        Ok(())
    }
}

fn bundle(program: impl ToString) -> Bundle {
    Bundle {
        programs: vec![program.to_string()],
        ..Bundle::default()
    }
}

/// Writes a bundle for each program, and returns their paths.
fn write(storage: &Storage, programs: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut shelves = Shelves::new(storage, Space::kernel());
    shelves.look().unwrap();
    let write = |program| {
        let key = shelves.write(&bundle(program)).unwrap();
        shelves.path(&key)
    };
    programs.into_iter().map(write).collect()
}

/// Reads, one sync at a time.
struct Follower {
    shelves: Shelves,
    incoming: Incoming,
    programs: Vec<String>,
    warnings: Vec<String>,
}

impl Follower {
    fn new(storage: &Storage, cursor: Cursor) -> Self {
        Self {
            shelves: Shelves::new(storage, Space::kernel()),
            incoming: Incoming::new(cursor),
            programs: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn sync(&mut self) -> Result<(), Trouble> {
        self.shelves.look()?;
        self.incoming.begin(&self.shelves);
        while let Some(arrival) = self.incoming.next(&mut self.shelves)? {
            match arrival {
                Arrival::Bundle(_, bundle) => self.programs.extend(bundle.programs),
                Arrival::Damaged(text) => self.warnings.push(text),
            }
        }
        Ok(())
    }

    /// What it has read since it was last asked, sorted.
    fn news(&mut self) -> Vec<String> {
        self.sync().unwrap();
        self.programs.sort();
        std::mem::take(&mut self.programs)
    }
}
