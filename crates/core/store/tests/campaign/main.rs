//! The store's behaviour, through its public interface and the files that it leaves.

mod browsing;
mod corpus;
mod crashes;
mod damage;
mod findings;
mod format;
mod opening;

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use base::Result;
use trapline_store::*;

fn build(identity: &str) -> Build {
    Build {
        identity: identity.into(),
        release: "6.12.0".into(),
        path: "build/bzImage".into(),
        location_base: 0xffff_ffff_0000_0000,
    }
}

/// Opens or creates a campaign, on build "a".
fn open(dir: &Path) -> Campaign {
    let mut campaign = Campaign::create_or_open(dir, Mode::Kernel).unwrap();
    campaign.use_build(&build("a"), Generation::Latest).unwrap();
    campaign
}

/// Every tenth program is too long for one page.
fn program(id: u64) -> Program {
    let calls = if id % 10 == 9 { 700 } else { 4 };
    Program {
        id,
        text: format!("close({id:#x})\n").repeat(calls),
        minimised: id.is_multiple_of(2),
        succeeded_calls: u64::MAX - id,
        claiming_calls: 1 << (id % 64),
        usage: Usage {
            picks: id * 3,
            wins: id,
            cost_micros: 1000 + id,
        },
    }
}

fn standing(id: u64) -> Standing {
    let claim = |n| Claim {
        element: (id << 32) | (id * 16 + n),
        hits: 300,
        runs: 301,
    };
    Standing {
        claims: (0..3).map(claim).collect(),
        dormant: None,
    }
}

fn entry(id: u64) -> Entry {
    Entry {
        program: program(id),
        standing: Some(standing(id)),
        earlier_claims: Vec::new(),
    }
}

fn entries(ids: Range<u64>) -> Vec<Entry> {
    ids.map(entry).collect()
}

fn batch(ids: Range<u64>) -> Batch {
    Batch {
        programs: ids.clone().map(program).collect(),
        standings: ids.map(|id| (id, standing(id))).collect(),
        ..Batch::default()
    }
}

/// A closed campaign with programs `0..count`.
fn filled(count: u64) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    open(dir.path()).save(&batch(0..count)).unwrap();
    dir
}

fn load(campaign: &mut Campaign) -> Vec<Entry> {
    let mut entries = Vec::new();
    campaign.load(|entry| entries.push(entry)).unwrap();
    entries
}

fn read(dir: &Path) -> Vec<Entry> {
    let mut entries = Vec::new();
    let collect = |entry| -> Result<()> {
        entries.push(entry);
        Ok(())
    };
    Reader::open(dir).unwrap().programs(collect).unwrap();
    entries
}

fn sql(dir: &Path) -> rusqlite::Connection {
    rusqlite::Connection::open(dir.join("campaign.db")).unwrap()
}

/// The hash of each file in a folder.
fn snapshot(dir: &Path) -> BTreeMap<PathBuf, String> {
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let hash = |path: &Path| blake3::hash(&fs::read(path).unwrap()).to_string();
    paths.map(|path| (path.clone(), hash(&path))).collect()
}

/// What a kill at this moment would leave, given the names of the files to take.
fn copy(dir: &Path, names: &[&str]) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for name in names {
        fs::copy(dir.join(name), copy.path().join(name)).unwrap();
    }
    copy
}
