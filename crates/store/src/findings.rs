//! Findings: one row and one folder for each title.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use crate::database::{Database, Result};
use crate::error::Problem;
use crate::folder;
use crate::table::{FINDINGS, Row, int, text};

/// Later occurrences are only counted, so that one frequent bug cannot fill the disk.
const OCCURRENCES_KEPT: u64 = 3;
const MAX_TITLE: usize = 512;
const MAX_FILE: usize = 1 << 20;

/// One time that something went wrong in the target. All of it is untrusted text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Occurrence<'a> {
    pub title: &'a str,
    pub kind: &'a str,
    /// Names the build, for the report's heading.
    pub kernel: &'a str,
    /// The kernel's own report. Its first MiB is kept.
    pub report: &'a str,
    /// Its last MiB is kept.
    pub console: &'a str,
    /// The last programs run, oldest first. The last MiB is kept.
    pub programs: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub id: String,
    pub title: String,
    pub kind: String,
    pub count: u64,
    /// The finding's folder, as an absolute path.
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub reproduced: Option<Reproduced>,
    /// Seconds since 1970.
    pub first_seen: u64,
    pub last_seen: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Reproduced {
    pub hits: u64,
    pub tries: u64,
}

fn lossy_path<S: Serializer>(path: &Path, json: S) -> std::result::Result<S::Ok, S::Error> {
    json.serialize_str(&path.to_string_lossy())
}

impl Finding {
    /// The id and the path come from a hash, so no stored or given text ever becomes a path.
    fn titled(dir: &Path, title: &str) -> Self {
        let id = blake3::hash(title.as_bytes()).to_hex()[..12].to_owned();
        let path = dir.join("findings").join(&id);
        Self {
            id,
            title: title.to_owned(),
            kind: String::new(),
            count: 0,
            path: std::path::absolute(&path).unwrap_or(path),
            reproduced: None,
            first_seen: 0,
            last_seen: 0,
        }
    }

    fn decode(dir: &Path, row: Row) -> Self {
        let (hits, tries) = (row.int(6), row.int(7));
        Self {
            kind: row.text(2),
            count: row.int(3),
            first_seen: row.int(4),
            last_seen: row.int(5),
            reproduced: (tries > 0).then_some(Reproduced { hits, tries }),
            ..Self::titled(dir, &row.text(1))
        }
    }

    fn get(database: &Database, dir: &Path, id: &str) -> Result<Option<Self>> {
        let decode = |row: Row| Self::decode(dir, row);
        database.first(&FINDINGS, "WHERE id = ?", &[text(id)], decode)
    }

    fn put(&self, database: &Database) -> Result<()> {
        let reproduced = self.reproduced.unwrap_or_default();
        let values = [
            text(&self.id),
            text(&self.title),
            text(&self.kind),
            int(self.count),
            int(self.first_seen),
            int(self.last_seen),
            int(reproduced.hits),
            int(reproduced.tries),
        ];
        database.put(&FINDINGS, &values)
    }
}

pub(crate) fn list(database: &Database, dir: &Path) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    database.scan(&FINDINGS, "ORDER BY first_seen, title", &[], |row| {
        findings.push(Finding::decode(dir, row));
        Ok(true)
    })?;
    Ok(findings)
}

pub(crate) fn record(database: &Database, dir: &Path, occurrence: &Occurrence) -> Result<Finding> {
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    let new = Finding {
        kind: head(occurrence.kind, MAX_TITLE).to_owned(),
        first_seen: now,
        ..Finding::titled(dir, head(occurrence.title, MAX_TITLE))
    };
    let mut finding = Finding::get(database, dir, &new.id)?.unwrap_or(new);
    database.set_aside_damage()?;
    finding.count = finding.count.saturating_add(1);
    finding.last_seen = now;
    // Files first, so that a finding that is listed always has its report.
    write_files(&finding, occurrence)?;
    finding.put(database)?;
    Ok(finding)
}

pub(crate) fn set_reproduced(
    database: &Database,
    dir: &Path,
    id: &str,
    reproduced: Reproduced,
) -> Result<()> {
    let mut finding =
        Finding::get(database, dir, id)?.ok_or_else(|| Problem::NoSuchFinding(id.to_owned()))?;
    finding.reproduced = Some(reproduced);
    finding.put(database)
}

fn write_files(finding: &Finding, occurrence: &Occurrence) -> Result<()> {
    let path = &finding.path;
    if !path.join("report.txt").exists() {
        folder::create(path)?;
        let report = printable(&format!(
            "{}\n\nKernel: {}\n\n{}\n",
            finding.title,
            head(occurrence.kernel, MAX_FILE),
            head(occurrence.report, MAX_FILE).trim_end()
        ));
        folder::write_file(path, "report.txt", head(&report, MAX_FILE))?;
    }
    // The files decide, not the count: it starts again if its row was damaged.
    let console = |number| format!("console-{number}.log");
    if let Some(number) = (1..=OCCURRENCES_KEPT).find(|&n| !path.join(console(n)).exists()) {
        let programs = tail(occurrence.programs, MAX_FILE);
        folder::write_file(path, &format!("programs-{number}.txt"), programs)?;
        let log = printable(tail(occurrence.console, MAX_FILE));
        folder::write_file(path, &console(number), tail(&log, MAX_FILE))?;
    }
    Ok(())
}

/// Makes a guest's text safe to `cat`.
fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if c.is_control() && c != '\n' && c != '\t' {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

fn head(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// The end of `text`, from the start of a line if one is within the limit.
fn tail(text: &str, limit: usize) -> &str {
    if text.len() <= limit {
        return text;
    }
    let end = &text[text.ceil_char_boundary(text.len() - limit)..];
    match end.split_once('\n') {
        Some((_, lines)) if !lines.is_empty() => lines,
        _ => end,
    }
}
