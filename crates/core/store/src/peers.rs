//! Findings that other workers of a fleet have met.

use std::collections::BTreeMap;
use std::path::Path;

use base::text::{head, safe_lines};

use crate::corpus::NO_BUILD;
use crate::database::{Database, Result};
use crate::findings::{self, MAX_FILE, MAX_TITLE, REPORT};
use crate::table::FINDINGS;
use crate::{Finding, Reproduced, folder};

/// What others send must not fill the disk, nor make each listing slow.
const MAX_FINDINGS: u64 = 10_000;
const MAX_RUNS: usize = 10_000;
const MAX_COUNT: u64 = u32::MAX as u64;

/// One run's word on a finding. All of it is untrusted, but for the names of the files.
#[derive(Clone, Copy, Debug)]
pub struct PeerFinding<'a> {
    pub title: &'a str,
    pub kind: &'a str,
    pub run: &'a str,
    /// All its occurrences in that run so far. Hearing the same twice therefore changes nothing.
    pub count: u64,
    pub reproduced: Option<Reproduced>,
    pub report: &'a str,
    /// Each is written unless the finding has a file of that name.
    pub files: &'a [(&'static str, String)],
    /// Replaces the one that an earlier peer sent, unless that one had more hits.
    pub reproducer: Option<&'a (&'static str, String)>,
    /// Whether only the owner may read the finding's folder.
    pub is_private: bool,
}

/// What became of a [`PeerFinding`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Heard {
    New(Box<Finding>),
    Known,
    /// The campaign has too many findings to take another.
    NoRoom,
}

fn state_name(id: &str) -> String {
    format!("peer-counts-1/{id}")
}

/// By run.
fn counts(database: &Database, id: &str) -> Result<BTreeMap<String, u64>> {
    let bytes = database.state(NO_BUILD, &state_name(id))?;
    let counts = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok());
    Ok(counts.unwrap_or_default())
}

pub(crate) fn total(database: &Database, id: &str) -> Result<u64> {
    let counts = counts(database, id)?.into_values();
    Ok(counts.fold(0, u64::saturating_add))
}

pub(crate) fn record(database: &Database, dir: &Path, peer: &PeerFinding) -> Result<Heard> {
    let (mut finding, is_new) = findings::stored_or_new(database, dir, peer.title, peer.kind)?;
    if is_new && database.count(&FINDINGS)? >= MAX_FINDINGS {
        return Ok(Heard::NoRoom);
    }
    let mut counts = counts(database, &finding.id)?;
    let run = head(peer.run, MAX_TITLE);
    let before = counts.get(run).copied().unwrap_or_default();
    let count = peer.count.clamp((finding.count == 0).into(), MAX_COUNT);
    if count > before && (before > 0 || counts.len() < MAX_RUNS) {
        counts.insert(run.to_owned(), count);
        let json = serde_json::json!(counts).to_string();
        database.put_state(NO_BUILD, &state_name(&finding.id), json.as_bytes())?;
        finding.count = finding.count.saturating_add(count - before);
        finding.elsewhere = finding.elsewhere.saturating_add(count - before);
        finding.last_seen = findings::now();
    }

    let told = (peer.reproduced).filter(|it| it.hits <= it.tries && it.tries <= MAX_COUNT);
    let hits = |figures: Option<Reproduced>| figures.map(|it| it.hits);
    let is_best = hits(told) >= hits(finding.reproduced);
    write_files(&finding, peer, is_best)?;
    if is_best && finding.reproduced_here().is_none() {
        finding.reproduced = told;
    }
    finding.put(database)?;
    Ok(match is_new {
        true => Heard::New(Box::new(finding)),
        false => Heard::Known,
    })
}

fn write_files(finding: &Finding, peer: &PeerFinding, is_best: bool) -> Result<()> {
    let path = &finding.path;
    folder::create(path)?;
    if peer.is_private {
        folder::make_private(path)?;
    }
    let files = peer.files.iter().map(|file| (file, false));
    for ((name, text), replaces) in files.chain(peer.reproducer.map(|file| (file, is_best))) {
        if !replaces && path.join(name).exists() {
            continue;
        }
        match peer.is_private {
            true => finding.write_with_checksum(name, &safe_lines(text))?,
            false => folder::write_file(path, name, safe_lines(text))?,
        }
    }
    // A reproducer goes with the report that came with it, unless this campaign has its own.
    let is_all_peers = finding.count_here() == 0 && finding.reproduced_here().is_none();
    if !path.join(REPORT).exists() || is_all_peers && is_best && peer.reproducer.is_some() {
        findings::write_report(finding, head(peer.report, MAX_FILE))?;
    }
    Ok(())
}
