//! What a finding's folder keeps of its bisections.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use store::Finding;

use super::search::Evidence;
use crate::Result;

const FILE: &str = "bisect-1.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bisected {
    /// A hash of the reproducer and of how commits are built. `commits` hold only for those.
    pub(super) conditions: String,
    pub(super) commits: BTreeMap<String, Evidence>,
    /// The commit that brought the bug in, as a `Fixes:` line cites it.
    pub first_bad: Option<String>,
    pub fixed_by: Option<String>,
}

impl Bisected {
    /// A file that cannot be read costs only the runs.
    pub fn read(finding: &Finding) -> Self {
        let text = finding.attachment(FILE).ok().flatten().unwrap_or_default();
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub(super) fn write(&self, finding: &Finding) -> Result<()> {
        finding.attach(FILE, &format!("{}\n", serde_json::json!(self)))
    }
}
