//! The layout of a space: numbered shelves of bundles, each named by its hash.
//!
//! Writers add to the last shelf, and begin another when it is full. A shelf is closed once a later
//! one holds anything. A reader that knows a shelf to be closed lists it once more, and never again.
//! A writer checks after each write that its shelf was still open, and otherwise writes again. So
//! no reader misses a bundle, and nobody needs a clock, a lock or a conditional write.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::bundle::Bundle;
use crate::error::Trouble;
use crate::storage::Objects;
use crate::{Space, Storage};

/// Small enough that a shelf which many workers overfill at once is still listed in one page.
pub const CAPACITY: usize = 256;
const SHELF_DIGITS: usize = 8;
/// These end the loops, whatever a server makes up.
const MAX_STEPS: usize = 1024;
const MAX_WRITES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub shelf: u32,
    pub name: String,
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:0SHELF_DIGITS$}/{}", self.shelf, self.name)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub requests: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

pub struct Shelves {
    objects: Arc<dyn Objects>,
    space: Space,
    /// The last of them holds a bundle. Old ones may have been deleted, so there can be gaps.
    known: BTreeSet<u32>,
    is_surveyed: bool,
    pub traffic: Traffic,
}

fn is_hash(name: &str) -> bool {
    let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    name.len() == 2 * blake3::OUT_LEN && name.bytes().all(is_digit)
}

fn shelf_number(name: &str) -> Option<u32> {
    let is_number = name.len() == SHELF_DIGITS && name.bytes().all(|it| it.is_ascii_digit());
    name.parse().ok().filter(|_| is_number)
}

impl Shelves {
    pub fn new(storage: &Storage, space: Space) -> Self {
        Self {
            objects: storage.objects.clone(),
            space,
            known: BTreeSet::new(),
            is_surveyed: false,
            traffic: Traffic::default(),
        }
    }

    /// The last shelf, as of the last look. All before it are closed.
    pub fn head(&self) -> u32 {
        self.known.last().copied().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn after(&self, shelf: u32) -> Option<u32> {
        let later = (Bound::Excluded(shelf), Bound::Unbounded);
        self.known.range(later).next().copied()
    }

    pub fn path(&self, key: &Key) -> String {
        format!("{}/{key}", self.space.folder)
    }

    /// Brings the head up to date.
    pub fn look(&mut self) -> Result<(), Trouble> {
        if !self.is_surveyed {
            return self.survey();
        }
        for _ in 0..MAX_STEPS {
            let next = self.head().saturating_add(1);
            if self.list(next)?.is_empty() {
                return Ok(());
            }
            self.known.insert(next);
        }
        Err(Trouble::Unavailable("its shelves have no end".into()))
    }

    fn survey(&mut self) -> Result<(), Trouble> {
        self.traffic.requests += 1;
        let names = self.objects.folders(&self.space.folder)?;
        let mut found: BTreeSet<_> = names.iter().filter_map(|it| shelf_number(it)).collect();
        // A write that was cut off can leave an empty folder, which closes nothing.
        while let Some(&last) = found.last()
            && self.list(last)?.is_empty()
        {
            found.remove(&last);
        }
        (self.known, self.is_surveyed) = (found, true);
        Ok(())
    }

    /// The names of a shelf's bundles. Any other file is passed over.
    pub fn list(&mut self, shelf: u32) -> Result<Vec<String>, Trouble> {
        self.traffic.requests += 1;
        let folder = format!("{}/{shelf:0SHELF_DIGITS$}", self.space.folder);
        let mut names = self.objects.list(&folder)?;
        names.retain(|name| is_hash(name));
        // The storage was emptied, and newcomers begin again at the first shelf.
        if names.is_empty() && self.known.last() == Some(&shelf) {
            self.is_surveyed = false;
        }
        Ok(names)
    }

    pub fn read(&mut self, key: &Key) -> Result<Bundle, Trouble> {
        self.traffic.requests += 1;
        let bytes = self.objects.get(&self.path(key))?;
        self.traffic.bytes_received += bytes.len() as u64;
        if blake3::hash(&bytes).to_hex().as_str() != key.name {
            return Err(Trouble::Damaged("its hash is not its name".into()));
        }
        self.space.decode(&bytes)
    }

    /// Once this succeeds, every reader will come upon the bundle. It needs an earlier look.
    pub fn write(&mut self, bundle: &Bundle) -> Result<Key, Trouble> {
        let unencodable = || Trouble::Unavailable("a bundle could not be encoded".into());
        let bytes = self.space.encode(bundle).ok_or_else(unencodable)?;
        for _ in 0..MAX_WRITES {
            let is_full = self.list(self.head())?.len() >= CAPACITY;
            if !self.is_surveyed {
                self.survey()?;
                continue;
            }
            let key = Key {
                shelf: self.head().saturating_add(is_full.into()),
                name: blake3::hash(&bytes).to_hex().to_string(),
            };
            self.traffic.requests += 1;
            self.objects.put(&self.path(&key), &bytes)?;
            self.traffic.bytes_sent += bytes.len() as u64;
            self.known.insert(key.shelf);
            self.look()?;
            if self.head() == key.shelf {
                return Ok(key);
            }
        }
        let why = "its shelves fill faster than this worker can write";
        Err(Trouble::Unavailable(why.into()))
    }
}
