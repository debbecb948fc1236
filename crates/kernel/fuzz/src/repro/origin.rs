//! The kernel and the options that a finding was first met with. A campaign's later runs may have
//! others.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use store::{Build, Finding, Reader, Record};

use crate::{Result, Setting};

const FILE: &str = "origin-1.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub kernel: PathBuf,
    pub identity: String,
    pub setting: Setting,
}

impl Origin {
    pub(crate) fn new(build: &Build, setting: &Setting) -> Self {
        Self {
            kernel: build.path.clone().into(),
            identity: build.identity.clone(),
            setting: setting.clone().absolute(),
        }
    }

    /// A finding that was stored without one gets that of the campaign's last run.
    pub fn of(reader: &Reader, finding: &Finding) -> Result<Self> {
        match Self::read(finding) {
            Some(origin) => Ok(origin),
            None => Ok(Self::new(
                &reader.build()?.unwrap_or_default(),
                &Setting::read(reader)?,
            )),
        }
    }

    pub fn read(finding: &Finding) -> Option<Self> {
        serde_json::from_str(&finding.attachment(FILE).ok()??).ok()
    }

    /// Stores it, unless the finding has one.
    pub(crate) fn note(&self, finding: &Finding) -> Result<()> {
        if let (None, Ok(json)) = (Self::read(finding), serde_json::to_string(self)) {
            finding.attach(FILE, &format!("{json}\n"))?;
        }
        Ok(())
    }

    /// Takes a [`Setting::identity`].
    pub fn is_build(&self, identity: &str) -> bool {
        self.identity.trim_end_matches("-blind") == identity
    }

    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.setting, &other.setting);
        (&self.identity, &own.descriptions) == (&other.identity, &theirs.descriptions)
            && own.no_builtin_descriptions == theirs.no_builtin_descriptions
            && super::options::changes(&own.guest) == super::options::changes(&theirs.guest)
    }
}
