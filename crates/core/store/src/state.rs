//! Whether a finding is still there. It is kept in the finding's folder, so that a check can note it
//! while a run is live.

use std::fs;

use serde::{Deserialize, Serialize};

use crate::{Finding, Result, database, folder};

const STATE: &str = "state-1.json";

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

#[derive(Serialize, Deserialize)]
struct Stored {
    state: State,
}

impl Finding {
    pub(crate) fn stored_state(&self) -> State {
        let text = self.attachment(STATE).ok().flatten().unwrap_or_default();
        serde_json::from_str(&text).map_or(State::Open, |it: Stored| it.state)
    }

    fn store_state(&mut self, state: State) -> database::Result<()> {
        self.state = state;
        if state == self.stored_state() {
            return Ok(());
        }
        let json = serde_json::json!(Stored { state });
        folder::write_file(&self.path, STATE, format!("{json}\n"))
    }

    /// Every occurrence that a campaign records does this by itself.
    pub(crate) fn reopen(&mut self) -> database::Result<()> {
        self.store_state(match self.stored_state() {
            State::Fixed => State::Back,
            state => state,
        })
    }

    /// Takes the result of a check that ran as it should.
    pub fn note_checked(&mut self, has_recurred: bool) -> Result<()> {
        crate::error::in_folder(&self.path.clone(), || match has_recurred {
            true => self.reopen(),
            false => self.store_state(State::Fixed),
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
