//! Whether a finding is still there, and the builds that say so. It is kept in the finding's folder,
//! so that a check can note it while a run is live.

use std::{fmt, fs};

use serde::{Deserialize, Serialize};

use crate::{Finding, Result, database, folder};

const STATE: &str = "state-1.json";
/// Of a hash, as the kernel's documents abbreviate one.
const SHOWN_DIGITS: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Open,
    /// What used to show it no longer does.
    Fixed,
    /// It has occurred since it was fixed.
    Back,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Fixed => "fixed",
            Self::Back => "back",
        }
    }
}

/// Names a build that a finding was seen or tried on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildName {
    /// Equal exactly when two builds are the same.
    pub identity: String,
    pub release: String,
    /// The full hash, if the source is in git.
    pub commit: Option<String>,
    /// What the source had on top of that commit, such as `uncommitted changes`.
    pub changes: Option<String>,
}

impl BuildName {
    /// One word: the commit if that says it all, and else the start of the identity.
    pub fn short(&self) -> String {
        let start = |text: &str, digits| String::from_iter(text.chars().take(digits));
        // A module adds its own hash to the identity, and may be all that differs.
        let hash = blake3::hash(self.identity.as_bytes()).to_hex();
        match &self.commit {
            Some(commit) if self.changes.is_none() && !self.identity.contains('+') => {
                start(commit, SHOWN_DIGITS)
            }
            _ => format!("build-{}", start(&hash, 6)),
        }
    }
}

impl fmt::Display for BuildName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let short = self.short();
        write!(f, "{short} (Linux {}", self.release)?;
        if let Some(commit) = self.commit.as_ref().filter(|it| !it.starts_with(&short)) {
            write!(f, ", commit {commit:.SHOWN_DIGITS$}")?;
        }
        if let Some(changes) = &self.changes {
            write!(f, " with {changes}")?;
        }
        f.write_str(")")
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Life {
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<BuildName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tried: Option<BuildName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unclear: Option<String>,
}

impl Life {
    fn reopen(&mut self) {
        if self.state == State::Fixed {
            self.state = State::Back;
        }
    }
}

/// How a finding fared when it was tried on a build.
#[derive(Clone, Copy, Debug)]
pub enum Tried<'a> {
    Recurred,
    Absent,
    /// For this reason. The state stays as it is.
    Unclear(&'a str),
}

impl Finding {
    pub(crate) fn stored_life(&self) -> Life {
        let text = self.attachment(STATE).ok().flatten().unwrap_or_default();
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub(crate) fn take_life(&mut self, life: Life) {
        (self.state, self.unclear) = (life.state, life.unclear);
        (self.last_seen_on, self.last_tried_on) = (life.seen, life.tried);
    }

    /// Starts from what is stored, which another process may have changed.
    fn change_life(&mut self, change: impl FnOnce(&mut Life)) -> database::Result<()> {
        let before = self.stored_life();
        let mut life = before.clone();
        change(&mut life);
        if life != before {
            let json = serde_json::json!(life);
            folder::write_file(&self.path, STATE, format!("{json}\n"))?;
        }
        self.take_life(life);
        Ok(())
    }

    fn note(&mut self, change: impl FnOnce(&mut Life)) -> Result<()> {
        crate::error::in_folder(&self.path.clone(), || self.change_life(change))
    }

    /// Every occurrence that a campaign records does this by itself.
    pub(crate) fn reopen(&mut self) -> database::Result<()> {
        self.change_life(Life::reopen)
    }

    /// Takes the result of a check that ran as it should.
    pub fn note_checked(&mut self, has_recurred: bool) -> Result<()> {
        self.note(|life| match has_recurred {
            true => life.reopen(),
            false => life.state = State::Fixed,
        })
    }

    /// Names the build of an occurrence.
    pub fn note_seen(&mut self, build: &BuildName) -> Result<()> {
        self.note(|life| {
            life.reopen();
            (life.seen, life.unclear) = (Some(build.clone()), None);
        })
    }

    pub fn note_tried(&mut self, build: &BuildName, outcome: Tried<'_>) -> Result<()> {
        self.note(|life| {
            (life.tried, life.unclear) = (Some(build.clone()), None);
            match outcome {
                Tried::Recurred => {
                    life.reopen();
                    life.seen = Some(build.clone());
                }
                Tried::Absent => life.state = State::Fixed,
                Tried::Unclear(why) => life.unclear = Some(why.into()),
            }
        })
    }

    /// Moves its files to a folder of their own, and so makes room for those of a new occurrence.
    pub(crate) fn shelve_files(&self) -> database::Result<()> {
        let shelves = (1..u32::MAX).map(|number| self.path.join(format!("fixed-{number}")));
        let shelf = shelves
            .into_iter()
            .find(|it| !it.exists())
            .unwrap_or_default();
        let entries = fs::read_dir(&self.path)?.collect::<std::io::Result<Vec<_>>>()?;
        fs::create_dir(&shelf)?;
        for entry in entries
            .iter()
            .filter(|it| it.path().is_file() && it.file_name() != STATE)
        {
            fs::rename(entry.path(), shelf.join(entry.file_name()))?;
        }
        Ok(())
    }
}
