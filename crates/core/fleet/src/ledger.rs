//! What a campaign remembers of one storage, so that a restart neither repeats nor misses anything.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use store::{Batch, Campaign, Record, Reproduced, Scope};

use crate::shelves::Key;
use crate::{Space, Storage};

/// How far reading has got.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    pub shelf: u32,
    /// The bundles of that shelf that a listing has shown.
    pub noticed: BTreeSet<String>,
    /// Bundles of any shelf that were noticed, and not yet dealt with.
    pub owed: BTreeSet<Key>,
}

impl Record for Cursor {
    const NAME: &'static str = "fleet-read-1";
    /// A program that was of no use on one build may be on another.
    const SCOPE: Scope = Scope::Build;
}

/// What needs no sending.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sent {
    /// All programs with lower ids.
    pub next_id: u64,
    /// The first and last ids of each row of later programs that came from the fleet.
    imported: BTreeMap<u64, u64>,
    /// By id.
    pub findings: BTreeMap<String, Told>,
    /// Hashes of the titles that peers have told this storage of, with their logs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    heard: BTreeSet<String>,
    /// The latest bundle, by which a storage that was emptied is recognised.
    pub last: Option<Key>,
    /// This campaign's runs.
    pub runs: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    pub count: u64,
    pub reproduced: Option<Reproduced>,
}

impl Record for Sent {
    const NAME: &'static str = "fleet-sent-1";
    const SCOPE: Scope = Scope::Global;
}

impl Sent {
    pub fn is_imported(&self, id: u64) -> bool {
        let row = self.imported.range(..=id).next_back();
        row.is_some_and(|(_, &last)| id <= last)
    }

    pub fn mark_imported(&mut self, id: u64) {
        match self.imported.range_mut(..=id).next_back() {
            Some((_, last)) if id <= last.saturating_add(1) => *last = id.max(*last),
            _ => drop(self.imported.insert(id, id)),
        }
    }

    pub fn has_heard(&self, title: &str) -> bool {
        self.heard.contains(&digest(title))
    }

    pub fn mark_heard(&mut self, title: &str) {
        self.heard.insert(digest(title));
    }

    pub fn pass(&mut self, next_id: u64) {
        self.next_id = next_id;
        self.imported.retain(|_, last| *last >= next_id);
    }

    pub fn start_again(&mut self) {
        *self = Self {
            runs: std::mem::take(&mut self.runs),
            ..Self::default()
        };
    }
}

/// A cursor's owner. Each takes something else from a bundle, so each has its own.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// With the names of what the run can use. A program that it refused may suit other options.
    Fuzzing(&'a [&'a str]),
    /// A run without feedback, which cannot judge a program.
    Findings,
    Gathering,
}

fn digest(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
}

/// Loads and saves the two records.
pub struct Ledger {
    cursor_scope: Scope,
    cursor_name: String,
    sent_name: String,
    /// As they are stored.
    pub cursor: Cursor,
    pub sent: Sent,
}

impl Ledger {
    pub fn load(
        campaign: &mut Campaign,
        storage: &Storage,
        space: &Space,
        purpose: Purpose<'_>,
    ) -> base::Result<Self> {
        let place = digest(&format!("{}\n{}", storage.identity, space.folder));
        let (cursor_scope, owner) = match purpose {
            Purpose::Fuzzing(usable) => (Cursor::SCOPE, digest(&usable.join("\n"))),
            Purpose::Findings => (Scope::Global, "findings".into()),
            Purpose::Gathering => (Scope::Global, "gathering".into()),
        };
        let cursor_name = format!("{}/{place}/{owner}", Cursor::NAME);
        let sent_name = format!("{}/{place}", Sent::NAME);
        Ok(Self {
            cursor: Cursor::decode(campaign.state(cursor_scope, &cursor_name)?),
            sent: Sent::decode(campaign.state(Sent::SCOPE, &sent_name)?),
            cursor_scope,
            cursor_name,
            sent_name,
        })
    }

    /// Adds to the batch whichever has changed.
    pub fn save(&mut self, cursor: Cursor, sent: &Sent, batch: &mut Batch) {
        if cursor != self.cursor
            && let Ok(bytes) = serde_json::to_vec(&cursor)
        {
            (batch.states).push((self.cursor_scope, self.cursor_name.clone(), bytes));
            self.cursor = cursor;
        }
        if *sent != self.sent {
            sent.save_as(self.sent_name.clone(), batch);
            self.sent = sent.clone();
        }
    }
}
