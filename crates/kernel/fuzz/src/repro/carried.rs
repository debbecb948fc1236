//! The user's own descriptions, as far as a reproducer needs them and carries them along.

use std::fs;
use std::path::PathBuf;

use base::Context;
use derive::Texts;
use serde::{Deserialize, Serialize};
use syzlang::Source;
use syzlang::descriptions::{Excerpt, excerpt};
use tempfile::TempDir;

use crate::Result;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Carried {
    /// In the order in which they are loaded.
    texts: Vec<String>,
    consts: String,
}

impl Carried {
    /// What the text of `programs` needs of the descriptions at `own`.
    pub fn of(own: &[PathBuf], derived: &Texts, programs: &str) -> Result<Self> {
        if own.is_empty() {
            return Ok(Self::default());
        }
        let derived = derived.0.iter();
        let derived = Vec::from_iter(derived.map(|(group, it)| Source::derived(group, it.clone())));
        let calls = Vec::from_iter(derive::named_calls(programs));
        let Excerpt { texts, consts } = excerpt(own, &derived, &calls)?;
        Ok(Self { texts, consts })
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    /// A folder of description files, unless there are none.
    pub fn unpack(&self) -> Result<Option<TempDir>> {
        let write = || {
            let folder = tempfile::tempdir()?;
            let file = |number: usize| folder.path().join(format!("carried{number:05}.txt"));
            for (number, text) in self.texts.iter().enumerate() {
                fs::write(file(number), text)?;
            }
            fs::write(file(0).with_added_extension("const"), &self.consts)?;
            std::io::Result::Ok(folder)
        };
        let folder = (!self.is_empty()).then(write).transpose();
        folder.cannot("unpack a reproducer's descriptions")
    }
}
