//! Other bugs that reproduction meets. It does not hold the campaign's lock, so each waits in a
//! file for whoever does.

use std::fs;
use std::io::Write;
use std::path::Path;

use base::Context;
use serde::{Deserialize, Serialize};
use store::{Campaign, Finding, Mode, Occurrence, Reader};
use vm::crashlog::Site;

use super::Origin;
use crate::bugs::Bugs;
use crate::{Provenance, Result};

const FOLDER: &str = "inbox-1";
const EXTENSION: &str = "json";

/// One occurrence of a bug, with all that its finding keeps.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sighting {
    pub kind: String,
    /// Names the build, for the report's heading.
    pub kernel: String,
    pub report: String,
    pub console: String,
    pub programs: String,
    pub origin: Origin,
    /// `None` in a file of the first release.
    pub provenance: Option<Provenance>,
}

impl Sighting {
    /// `title` is one that `bugs` gave.
    pub fn record(&self, campaign: &mut Campaign, bugs: &Bugs, title: &str) -> Result<Finding> {
        let mut finding = campaign.record_finding(&Occurrence {
            title,
            kind: &self.kind,
            kernel: &self.kernel,
            report: &self.report,
            console: &self.console,
            programs: &self.programs,
            is_at_new_place: bugs.has_new_site(title),
        })?;
        bugs.save(&finding)?;
        if finding.count_here() == 1 {
            self.origin.note(&finding)?;
        }
        if let Some(provenance) = &self.provenance {
            finding.note_seen(&provenance.name)?;
            if finding.count_here() == 1 {
                provenance.store(&finding)?;
            }
        }
        Ok(finding)
    }

    pub(super) fn post(&self, campaign: &Path, site: &Site) -> Result<()> {
        let folder = campaign.join(FOLDER);
        let write = || {
            let json = serde_json::to_vec(&(site, self))?;
            fs::create_dir_all(&folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
            draft.write_all(&json)?;
            let name = format!("{}.{EXTENSION}", &blake3::hash(&json).to_hex()[..12]);
            std::io::Result::Ok(draft.persist(folder.join(name))?)
        };
        write().map(drop).cannot("keep another bug's report")
    }
}

/// Hands each that waits to `take`, and then deletes it.
pub(crate) fn collect(
    campaign: &Path,
    mut take: impl FnMut(Site, Sighting) -> Result<()>,
) -> Result<()> {
    let entries = fs::read_dir(campaign.join(FOLDER)).into_iter().flatten();
    let paths = entries.flatten().map(|it| it.path());
    for path in paths.filter(|it| it.extension().is_some_and(|it| it == EXTENSION)) {
        let bytes = fs::read(&path).unwrap_or_default();
        if let Ok((site, sighting)) = serde_json::from_slice(&bytes) {
            take(site, sighting)?;
            fs::remove_file(&path).cannot("empty the campaign's inbox")?;
        }
    }
    Ok(())
}

/// Makes findings of those that wait. If the campaign cannot be opened, as while a run is live,
/// they are left for that run or the next.
pub fn store_other_bugs(dir: &Path) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    collect(dir, |site, sighting| {
        let mut campaign = Campaign::open_existing(dir, Mode::Kernel)?;
        let bugs = Bugs::new(&Reader::open(dir)?.findings()?);
        findings.push(sighting.record(&mut campaign, &bugs, &bugs.name(&site))?);
        Ok(())
    })
    .or_else(|error| match error {
        error if error.is::<store::Failure>() => Ok(()),
        other => Err(other),
    })?;
    Ok(findings)
}
