//! Reading each bundle once, and coming back to those that could not be read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rand::seq::SliceRandom;

use crate::bundle::Bundle;
use crate::error::Trouble;
use crate::ledger::Cursor;
use crate::shelves::{Key, Shelves};

/// A bundle that fails waits 2, 4, 8... syncs, up to 2 to this power.
const LONGEST_WAIT: u32 = 6;
/// Past so many, damaged bundles are forgotten. Those that the server withholds never are.
const MAX_DOUBTFUL: usize = 1024;
/// A listed bundle that is missing this often has been deleted.
const TRIES_IF_MISSING: u32 = 4;
/// One bundle that the server will not give must not hold up the others. So many in a row mean
/// that it gives none.
const FAILURES_IN_A_ROW: u32 = 3;

pub enum Arrival {
    Bundle(Key, Bundle),
    /// A sentence for the user. It comes once a run for each bundle.
    Damaged(String),
}

#[derive(Clone, Copy, Default)]
struct Doubt {
    tries: u32,
    due: u64,
    is_told: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Listing {
    Due,
    /// It was listed while it could still grow.
    Open,
    /// It was listed for the last time, and this shelf comes next.
    Closed(u32),
}

pub struct Incoming {
    shelf: u32,
    listing: Listing,
    noticed: BTreeSet<String>,
    /// Those of the shelf before, since a writer that found it closing wrote to both.
    previous: BTreeSet<String>,
    /// What this run has written itself.
    pub own: BTreeSet<String>,
    unread: VecDeque<Key>,
    /// What earlier runs owe, and further tries. They come last and in no fixed order, so that a
    /// few that always fail cannot keep the rest from being read.
    owed: Vec<Key>,
    doubtful: BTreeMap<Key, Doubt>,
    round: u64,
    trouble: Option<Trouble>,
}

impl Incoming {
    pub fn new(cursor: Cursor) -> Self {
        Self {
            shelf: cursor.shelf,
            listing: Listing::Due,
            noticed: cursor.noticed,
            previous: BTreeSet::new(),
            own: BTreeSet::new(),
            unread: VecDeque::new(),
            owed: cursor.owed.into_iter().collect(),
            doubtful: BTreeMap::new(),
            round: 0,
            trouble: None,
        }
    }

    /// It counts the bundles that [`Self::next`] has given as dealt with.
    pub fn cursor(&self) -> Cursor {
        let owed = (self.unread.iter().chain(&self.owed)).chain(self.doubtful.keys());
        Cursor {
            shelf: self.shelf,
            noticed: self.noticed.clone(),
            owed: owed.cloned().collect(),
        }
    }

    /// Begins a sync, after a look at the shelves.
    pub fn begin(&mut self, shelves: &Shelves) {
        self.round += 1;
        if self.shelf > shelves.head() {
            // The storage was emptied or replaced.
            *self = Self::new(Cursor::default());
        }
        if self.listing == Listing::Open {
            self.listing = Listing::Due;
        }
        for (key, doubt) in &mut self.doubtful {
            if doubt.due <= self.round {
                doubt.due = u64::MAX;
                self.owed.push(key.clone());
            }
        }
        self.owed.shuffle(&mut rand::rng());
    }

    /// `None` when this sync has read all there is.
    pub fn next(&mut self, shelves: &mut Shelves) -> Result<Option<Arrival>, Trouble> {
        let mut failures = 0;
        while let Some(key) = self.next_key(shelves)? {
            let trouble = match shelves.read(&key) {
                Ok(bundle) => {
                    self.doubtful.remove(&key);
                    return Ok(Some(Arrival::Bundle(key, bundle)));
                }
                Err(trouble) => trouble,
            };
            let doubt = self.postpone(&key);
            match trouble {
                Trouble::Damaged(why) if !std::mem::replace(&mut doubt.is_told, true) => {
                    let path = shelves.path(&key);
                    return Ok(Some(Arrival::Damaged(format!("{path} is damaged: {why}"))));
                }
                Trouble::Missing if doubt.tries >= TRIES_IF_MISSING => {
                    self.doubtful.remove(&key);
                }
                Trouble::Damaged(_) | Trouble::Missing => {}
                Trouble::Unavailable(_) => {
                    self.trouble = Some(trouble);
                    failures += 1;
                    if failures == FAILURES_IN_A_ROW {
                        break;
                    }
                }
            }
        }
        self.trouble.take().map_or(Ok(None), Err)
    }

    fn next_key(&mut self, shelves: &mut Shelves) -> Result<Option<Key>, Trouble> {
        while self.unread.is_empty() {
            match self.listing {
                Listing::Open => break,
                Listing::Closed(next) => {
                    self.previous = std::mem::take(&mut self.noticed);
                    (self.shelf, self.listing) = (next, Listing::Due);
                }
                Listing::Due => self.list(shelves)?,
            }
        }
        Ok(self.unread.pop_front().or_else(|| self.owed.pop()))
    }

    fn list(&mut self, shelves: &mut Shelves) -> Result<(), Trouble> {
        let shelf = self.shelf;
        // Only a listing that begins after the shelf was seen to be closed is its last.
        let next = shelves.after(shelf);
        for name in shelves.list(shelf)? {
            let is_known = self.own.contains(&name) || self.previous.contains(&name);
            if self.noticed.insert(name.clone()) && !is_known {
                self.unread.push_back(Key { shelf, name });
            }
        }
        self.listing = next.map_or(Listing::Open, Listing::Closed);
        Ok(())
    }

    fn postpone(&mut self, key: &Key) -> &mut Doubt {
        if self.doubtful.len() >= MAX_DOUBTFUL && !self.doubtful.contains_key(key) {
            (self.doubtful.extract_if(.., |_, doubt| doubt.is_told)).next();
        }
        let doubt = self.doubtful.entry(key.clone()).or_default();
        doubt.tries = doubt.tries.saturating_add(1);
        doubt.due = self.round + (1 << doubt.tries.min(LONGEST_WAIT));
        doubt
    }
}
