//! Findings: one row and one folder for each title.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use base::text::{head, safe_lines};
use serde::{Deserialize, Serialize, Serializer};

use crate::database::{Database, Result};
use crate::error::Problem;
use crate::table::{FINDINGS, Row, int, text};
use crate::{BuildName, State, folder, peers};

/// Later occurrences are only counted, so that one frequent bug cannot fill the disk.
pub(crate) const OCCURRENCES_KEPT: u64 = 3;
/// With those from a new place, such as a new build. The last of these is overwritten.
pub(crate) const MOST_OCCURRENCES_KEPT: u64 = 6;
pub(crate) const MAX_TITLE: usize = 512;
pub(crate) const MAX_FILE: usize = 1 << 20;
const MAX_PROGRAMS_FILE: usize = 9 << 20;

pub(crate) const REPORT: &str = "report.txt";
/// What [`REPORT`] held before a reproducer's took its place.
pub(crate) const FIRST_REPORT: &str = "report-1.txt";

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
    /// No earlier occurrence shows this place on this build, so it is kept however many there are.
    pub is_at_new_place: bool,
}

/// Something that went wrong in a recorded program, and what it takes to see it again.
#[derive(Clone, Copy, Debug)]
pub struct Case<'a> {
    pub title: &'a str,
    pub kind: &'a str,
    /// Untrusted text. Its first MiB is kept.
    pub report: &'a str,
    /// More files for the finding's folder: a name of ours, and the whole text.
    pub files: &'a [(&'static str, &'a str)],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub id: String,
    pub title: String,
    pub kind: String,
    pub state: State,
    pub count: u64,
    /// The part of `count` that other workers of a fleet met.
    pub elsewhere: u64,
    /// The finding's folder, as an absolute path.
    #[serde(serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub reproduced: Option<Reproduced>,
    /// The same for a kernel finding's C file.
    pub reproduced_c: Option<Reproduced>,
    /// Seconds since 1970.
    pub first_seen: u64,
    pub last_seen: u64,
    /// `None` for a recorded program, and where no build was noted.
    pub last_seen_on: Option<BuildName>,
    pub last_tried_on: Option<BuildName>,
    /// Why the last try showed neither the bug nor that it is gone.
    pub unclear: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reproduced {
    pub hits: u64,
    pub tries: u64,
}

impl std::fmt::Display for Reproduced {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {}", self.hits, self.tries)
    }
}

fn lossy_path<S: Serializer>(path: &Path, json: S) -> std::result::Result<S::Ok, S::Error> {
    json.serialize_str(&path.to_string_lossy())
}

impl Finding {
    /// Whether an occurrence with this title would count towards it.
    pub fn is_titled(&self, title: &str) -> bool {
        self.title == head(title, MAX_TITLE)
    }

    /// The occurrences that this campaign's own runs met.
    pub fn count_here(&self) -> u64 {
        self.count.saturating_sub(self.elsewhere)
    }

    /// The id and the path come from a hash, so no stored or given text ever becomes a path.
    fn titled(dir: &Path, title: &str) -> Self {
        let id = blake3::hash(title.as_bytes()).to_hex()[..12].to_owned();
        let path = dir.join(folder::FINDINGS).join(&id);
        Self {
            id,
            title: title.to_owned(),
            kind: String::new(),
            state: State::Open,
            count: 0,
            elsewhere: 0,
            path: std::path::absolute(&path).unwrap_or(path),
            reproduced: None,
            reproduced_c: None,
            first_seen: 0,
            last_seen: 0,
            last_seen_on: None,
            last_tried_on: None,
            unclear: None,
        }
    }

    fn decode(database: &Database, dir: &Path, row: Row) -> Result<Self> {
        let (hits, tries) = (row.int(6), row.int(7));
        let mut titled = Self::titled(dir, &row.text(1));
        titled.take_life(titled.stored_life());
        let stored = (tries > 0).then_some(Reproduced { hits, tries });
        let noted = titled.noted();
        Ok(Self {
            kind: row.text(2),
            count: row.int(3),
            elsewhere: peers::total(database, &titled.id)?,
            first_seen: row.int(4),
            last_seen: row.int(5),
            reproduced: noted.map(|it| it.own).or(stored),
            reproduced_c: noted.and_then(|it| it.c),
            ..titled
        })
    }

    fn get(database: &Database, dir: &Path, id: &str) -> Result<Option<Self>> {
        let decode = |row: Row| Self::decode(database, dir, row);
        let found = database.first(&FINDINGS, "WHERE id = ?", &[text(id)], decode)?;
        found.transpose()
    }

    pub(crate) fn put(&self, database: &Database) -> Result<()> {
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
        findings.push(Finding::decode(database, dir, row)?);
        Ok(true)
    })?;
    Ok(findings)
}

/// The finding whose id is `id`, or is the only one to start with it.
pub(crate) fn find(database: &Database, dir: &Path, id: &str) -> Result<Finding> {
    let mut matches = list(database, dir)?;
    matches.retain(|finding| !id.is_empty() && finding.id.starts_with(id));
    match <[Finding; 1]>::try_from(matches) {
        Ok([finding]) => Ok(finding),
        Err(none) if none.is_empty() => Err(Problem::NoSuchFinding(id.to_owned())),
        Err(_) => Err(Problem::SeveralFindings(id.to_owned())),
    }
}

pub(crate) fn now() -> u64 {
    let since = SystemTime::UNIX_EPOCH.elapsed();
    since.unwrap_or_default().as_secs()
}

/// The finding of this title, and whether it is new.
pub(crate) fn stored_or_new(
    database: &Database,
    dir: &Path,
    title: &str,
    kind: &str,
) -> Result<(Finding, bool)> {
    let titled = Finding::titled(dir, head(title, MAX_TITLE));
    let stored = Finding::get(database, dir, &titled.id)?;
    // What peers counted outlives a row that was damaged.
    let elsewhere = peers::total(database, &titled.id)?;
    database.set_aside_damage()?;
    let new = Finding {
        kind: head(kind, MAX_TITLE).to_owned(),
        count: elsewhere,
        elsewhere,
        first_seen: now(),
        ..titled
    };
    Ok(stored.map_or((new, true), |stored| (stored, false)))
}

/// The finding of this title, with one more occurrence. The caller stores it once its files are
/// written, so that a finding that is listed always has its report.
fn counted(database: &Database, dir: &Path, title: &str, kind: &str) -> Result<Finding> {
    let (mut finding, _) = stored_or_new(database, dir, title, kind)?;
    finding.count = finding.count.saturating_add(1);
    finding.last_seen = now();
    Ok(finding)
}

pub(crate) fn record(database: &Database, dir: &Path, occurrence: &Occurrence) -> Result<Finding> {
    let mut finding = counted(database, dir, occurrence.title, occurrence.kind)?;
    write_files(&finding, occurrence)?;
    finding.reopen()?;
    finding.put(database)?;
    Ok(finding)
}

pub(crate) fn record_case(database: &Database, dir: &Path, case: &Case) -> Result<Finding> {
    let mut finding = counted(database, dir, case.title, case.kind)?;
    // What it has kept no longer shows the bug.
    if finding.state == State::Fixed {
        finding.shelve_files()?;
        finding.reproduced = None;
    }
    let path = &finding.path;
    // Figures that were counted here belong to the peer's patch, which therefore stays.
    if replaces_a_peers_word(&finding) && finding.reproduced_here().is_none() {
        folder::unless_missing(fs::remove_file(path.join(REPORT)))?;
    }
    // The report comes last, so the files of a case that was cut off are replaced together.
    if !path.join(REPORT).exists() {
        folder::create(path)?;
        folder::make_private(path)?;
        for (name, text) in case.files {
            finding.write_with_checksum(name, text)?;
        }
        write_report(&finding, case.report)?;
    }
    finding.reopen()?;
    finding.put(database)?;
    Ok(finding)
}

/// Counts more occurrences. A finding that is not stored, having been set aside, is passed over.
pub(crate) fn recur(database: &Database, dir: &Path, id: &str, times: u64) -> Result<()> {
    Finding::get(database, dir, id)?.map_or(Ok(()), |mut finding| {
        finding.count = finding.count.saturating_add(times);
        finding.last_seen = now();
        finding.reopen()?;
        finding.put(database)
    })
}

pub(crate) fn write_report(finding: &Finding, body: &str) -> Result<()> {
    write_report_as(finding, REPORT, body)
}

pub(crate) fn kernel_report(kernel: &str, report: &str) -> String {
    format!("Kernel: {kernel}\n\n{}", head(report, MAX_FILE))
}

pub(crate) fn write_report_as(finding: &Finding, name: &str, body: &str) -> Result<()> {
    let body = head(body, MAX_FILE).trim_end();
    let report = safe_lines(&format!("{}\n\n{body}\n", finding.title));
    folder::write_file(&finding.path, name, head(&report, MAX_FILE))
}

/// Whether the occurrence that was just counted is this campaign's first of a peer's finding.
fn replaces_a_peers_word(finding: &Finding) -> bool {
    finding.elsewhere > 0 && finding.count_here() == 1
}

fn write_files(finding: &Finding, occurrence: &Occurrence) -> Result<()> {
    let path = &finding.path;
    let report = kernel_report(occurrence.kernel, occurrence.report);
    let is_first = !path.join(REPORT).exists()
        || replaces_a_peers_word(finding) && !path.join(FIRST_REPORT).exists();
    if is_first {
        folder::create(path)?;
        write_report(finding, &report)?;
    }
    // The files decide, not the count: it starts again if its row was damaged.
    let console = |number| format!("console-{number}.log");
    let free = |most| (1..=most).find(|&number| !path.join(console(number)).exists());
    let number = match occurrence.is_at_new_place {
        true => free(MOST_OCCURRENCES_KEPT).or(Some(MOST_OCCURRENCES_KEPT)),
        false => free(OCCURRENCES_KEPT),
    };
    if let Some(number) = number {
        if occurrence.is_at_new_place && !is_first && number > 1 {
            write_report_as(finding, &format!("report-{number}.txt"), &report)?;
        }
        let programs = last_programs(occurrence.programs);
        folder::write_file(path, &format!("programs-{number}.txt"), programs)?;
        let log = safe_lines(tail(occurrence.console, MAX_FILE));
        folder::write_file(path, &console(number), tail(&log, MAX_FILE))?;
    }
    Ok(())
}

/// The last of them is kept whole, though a disk image can make it larger than other files may be.
fn last_programs(programs: &str) -> &str {
    let last = programs.len() - programs.trim_end().rfind("\n\n").unwrap_or(0);
    tail(programs, last.clamp(MAX_FILE, MAX_PROGRAMS_FILE))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_last_program_is_kept_whole() {
        let large = format!("open()\nwrite({})\n", "a".repeat(3 * MAX_FILE));
        let programs = format!("sync()\n\n{large}");
        assert_eq!(last_programs(&programs).trim_start(), large);
        let many = "sync()\n\n".repeat(MAX_FILE);
        assert!(last_programs(&many).len() <= MAX_FILE);
    }
}
