//! What earlier checks have learned of a finding on their bases, so that the next check on the
//! same base need not build it.

use serde::{Deserialize, Serialize};
use store::Finding;

use crate::Result;
use crate::repro::PROGRAM_FILE;

const FILE: &str = "bases-1.json";
const MOST_BASES: usize = 32;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Known {
    /// Stands for the base's source, its configuration and the guest's options.
    base: String,
    /// Stands for the reproducer of that time.
    reproducer: String,
    pub has_bug: bool,
    pub reason: String,
}

fn all(finding: &Finding) -> Vec<Known> {
    let text = finding.attachment(FILE).ok().flatten().unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

fn reproducer_of(finding: &Finding) -> String {
    let text = finding.attachment(PROGRAM_FILE).ok().flatten();
    blake3::hash(text.unwrap_or_default().as_bytes()).to_string()
}

/// That a base lacks the bug holds only for the reproducer that was tried.
pub(super) fn recall(finding: &Finding, base: &str) -> Option<Known> {
    let known = all(finding).into_iter().find(|it| it.base == base)?;
    (known.has_bug || known.reproducer == reproducer_of(finding)).then_some(known)
}

pub(super) fn remember(finding: &Finding, base: &str, has_bug: bool, reason: &str) -> Result<()> {
    let mut all = all(finding);
    all.retain(|it| it.base != base);
    all.truncate(MOST_BASES - 1);
    let known = Known {
        base: base.into(),
        reproducer: reproducer_of(finding),
        has_bug,
        reason: reason.into(),
    };
    all.insert(0, known);
    finding.attach(FILE, &format!("{}\n", serde_json::json!(all)))
}
