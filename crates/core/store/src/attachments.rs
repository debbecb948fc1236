//! The files in a finding's folder. None of this needs the writer's lock, so it works while a run
//! is live.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use crate::error::in_folder;
use crate::findings::{self, FIRST_REPORT, MOST_OCCURRENCES_KEPT, OCCURRENCES_KEPT, REPORT};
use crate::{Finding, Reproduced, Result, folder};

/// Takes the place of the row's figures.
pub(crate) const REPRODUCED: &str = "reproduced-1.json";
const LIFE: &str = "life-1.txt.zst";
const MAX_MEBIBYTES: u64 = 16;
const MAX_LIFE_MEBIBYTES: u64 = 64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Noted {
    #[serde(flatten)]
    pub own: Reproduced,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub c: Option<Reproduced>,
}

/// The sole right to reproduce a finding. It ends with its process.
pub struct Reservation(File);

impl Drop for Reservation {
    fn drop(&mut self) {
        // Closing is not enough while another thread's child is between fork and exec.
        let _ = self.0.unlock();
    }
}

impl Finding {
    /// Adds or replaces a file.
    pub fn attach(&self, name: &'static str, text: &str) -> Result<()> {
        in_folder(&self.path, || folder::write_file(&self.path, name, text))
    }

    /// Removes a file, if it is there.
    pub fn detach(&self, name: &'static str) -> Result<()> {
        in_folder(&self.path, || {
            folder::unless_missing(fs::remove_file(self.path.join(name)))
        })
    }

    /// A file's text, as [`base::file`] gives any that a user may have edited,
    /// or `None` if there is no such file.
    pub fn attachment(&self, name: &str) -> io::Result<Option<String>> {
        let (path, limit, mut bytes) = (self.path.join(name), MAX_MEBIBYTES << 20, Vec::new());
        match fs::metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Ok(found) if !found.is_file() => return Err(io::Error::other("it is no regular file")),
            _ => File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?,
        };
        if bytes.len() as u64 > limit {
            let why = format!("it is larger than {MAX_MEBIBYTES} MiB");
            return Err(io::Error::other(why));
        }
        let text = String::from_utf8_lossy(&bytes);
        Ok(Some(base::file::plain_text(&text).into_owned()))
    }

    /// The report of the reproducer, or else of the first occurrence, without the title that heads it.
    pub fn report(&self) -> io::Result<Option<String>> {
        let text = self.attachment(REPORT)?;
        Ok(text.map(|text| text.split_once('\n').unwrap_or_default().1.trim().into()))
    }

    /// Makes a reproducer's report the finding's own. The one that it had first is kept.
    pub fn replace_report(&self, kernel: &str, report: &str) -> Result<()> {
        in_folder(&self.path, || {
            if !self.path.join(FIRST_REPORT).exists() {
                let first = self.report().ok().flatten().unwrap_or_default();
                findings::write_report_as(self, FIRST_REPORT, &first)?;
            }
            findings::write_report(self, &findings::kernel_report(kernel, report))
        })
    }

    /// The last programs of each occurrence that was kept and can be read.
    pub fn histories(&self) -> Vec<String> {
        let read = |number| self.attachment(&format!("programs-{number}.txt")).ok()?;
        (1..=MOST_OCCURRENCES_KEPT).filter_map(read).collect()
    }

    /// All the programs that led to one occurrence, in a form that the store does not read.
    pub fn life(&self) -> Option<Vec<u8>> {
        base::file::read_bytes(&self.path.join(LIFE), MAX_LIFE_MEBIBYTES).ok()
    }

    /// Lives are large, so only the shortest is kept, and none is added to a reproducer.
    pub fn offer_life(&self, life: &[u8]) -> Result<()> {
        let kept = fs::metadata(self.path.join(LIFE)).map_or(u64::MAX, |it| it.len());
        let is_reproduced = self.reproduced_here().is_some_and(|it| it.hits > 0);
        if life.is_empty() || life.len() as u64 >= kept || is_reproduced {
            return Ok(());
        }
        in_folder(&self.path, || folder::write_file(&self.path, LIFE, life))
    }

    pub fn histories_kept(&self) -> u64 {
        // Of all that peers have met, one occurrence is kept.
        (self.count_here().saturating_add(self.elsewhere.min(1))).min(OCCURRENCES_KEPT)
    }

    /// Stores how often it came back.
    pub fn note_reproduced(&self, own: Reproduced) -> Result<()> {
        self.note_reproduced_with_c(own, None)
    }

    pub fn note_reproduced_with_c(&self, own: Reproduced, c: Option<Reproduced>) -> Result<()> {
        let json = serde_json::json!(Noted { own, c });
        self.attach(REPRODUCED, &format!("{json}\n"))
    }

    /// The figures of this campaign's own attempts, and never a peer's.
    pub fn reproduced_here(&self) -> Option<Reproduced> {
        self.noted().map(|noted| noted.own)
    }

    pub(crate) fn noted(&self) -> Option<Noted> {
        serde_json::from_str(&self.attachment(REPRODUCED).ok()??).ok()
    }

    /// `None` while someone else has it.
    pub fn reserve(&self) -> Result<Option<Reservation>> {
        in_folder(&self.path, || {
            let folder = File::open(&self.path)?;
            match folder.try_lock() {
                Ok(()) => Ok(Some(Reservation(folder))),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error.into()),
            }
        })
    }
}
