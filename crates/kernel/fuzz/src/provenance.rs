//! What a build was made of: its commit, its compiler and its configuration. A finding keeps a
//! copy, since the build's folder is soon built in again.

use std::path::Path;
use std::time::SystemTime;

use kbuild::{Kernel, Repository};
use serde::{Deserialize, Serialize};
use store::{BuildName, Finding};

use crate::Result;
use crate::repro::Origin;

const FILE: &str = "build-1.json";
/// In a finding's folder: the configuration of the kernel that gave its report.
pub const CONFIG_FILE: &str = "kernel.config";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Provenance {
    #[serde(flatten)]
    pub name: BuildName,
    /// Of the commit.
    pub subject: Option<String>,
    pub compiler: Option<String>,
    /// The text of its `.config`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
}

impl Provenance {
    /// Takes a [`crate::Setting::identity`]. It may ask git, which can take a second.
    pub fn of(kernel: &Kernel, identity: &str) -> Self {
        let origin = kbuild::Origin::of(kernel).or_else(|| asked_of_git(kernel));
        let origin = origin.unwrap_or_default();
        let compiler = (kernel.config.as_ref()).map(|it| it.value("CC_VERSION_TEXT"));
        Self {
            subject: origin.commit.is_some().then_some(origin.subject),
            name: BuildName {
                identity: identity.trim_end_matches("-blind").into(),
                release: kernel.release.clone(),
                commit: origin.commit,
                changes: origin.changes,
            },
            compiler: compiler.and_then(|it| Some(it.strip_prefix('"')?.strip_suffix('"')?.into())),
            config: kernel.config.as_ref().map(ToString::to_string),
        }
    }

    /// Of the build that gave the finding's report. The first release kept none, so for its
    /// findings that build must still be in its place.
    pub fn of_report(finding: &Finding) -> Option<Self> {
        let Some(json) = finding.attachment(FILE).ok()? else {
            let origin = Origin::read(finding)?;
            let kernel = Kernel::open(Some(&origin.kernel)).ok()?;
            let is_unchanged = origin.identity.starts_with(&kernel.identity().ok()?);
            let report = finding.report().ok()??;
            let heading = format!("Kernel: {} ({})", kernel.release, kernel.image.display());
            return (is_unchanged && report.starts_with(&heading))
                .then(|| Self::of(&kernel, &origin.identity));
        };
        Some(Self {
            config: finding.attachment(CONFIG_FILE).ok()?,
            ..serde_json::from_str(&json).ok()?
        })
    }

    /// Says that the finding's report is of this build.
    pub(crate) fn store(&self, finding: &Finding) -> Result<()> {
        match &self.config {
            Some(config) => finding.attach(CONFIG_FILE, config)?,
            None => finding.detach(CONFIG_FILE)?,
        }
        let json = serde_json::json!(Self {
            config: None,
            ..self.clone()
        });
        finding.attach(FILE, &format!("{json}\n"))
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|it| it.modified()).ok()
}

/// For a kernel that its user built. The tree may have moved on since, so it asks where HEAD was
/// then, and counts only the edits that are older than the image.
fn asked_of_git(kernel: &Kernel) -> Option<kbuild::Origin> {
    let (tree, _) = kernel.headers()?;
    // Saves starting git for the many trees that are in none.
    tree.ancestors().find(|it| it.join(".git").exists())?;
    let repository = Repository::open(&tree).ok()?;
    let built = modified(&kernel.image)?;
    let seconds = built.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
    let then = repository.commit(&format!("HEAD@{{@{seconds} +0000}}"));
    let mut origin = then.or_else(|_| repository.commit("HEAD")).ok()?.origin;
    let commit = origin.commit.as_deref()?;
    // Plumbing, since `git diff` writes to the index. With counts, it compares the contents.
    let compare = ["diff-index", "--numstat", "--relative", "-z", commit, "--"];
    let differing = repository.git(compare).ok()?;
    let mut edits = (differing.split('\0')).filter_map(|it| it.splitn(3, '\t').nth(2));
    if edits.any(|name| modified(&tree.join(name)).is_some_and(|it| it <= built)) {
        origin.changes = Some("uncommitted changes".into());
    }
    Some(origin)
}
