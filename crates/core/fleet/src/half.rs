//! What sharing has to know of a half.

use std::collections::BTreeMap;

use store::{Campaign, Finding, Heard, Mode, PeerFinding};

use crate::Space;
use crate::bundle::SharedFinding;

/// Texts by name.
pub type Files = BTreeMap<String, String>;

/// A peer's files, checked, and under names of our own.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Unpacked {
    pub files: Vec<(&'static str, String)>,
    pub reproducer: Option<(&'static str, String)>,
}

pub trait Half: Send + Sync {
    fn mode(&self) -> Mode;

    fn space(&self) -> Space;

    /// Whether the text has the form of a program that is worth sharing. It is asked both ways.
    fn is_program(&self, text: &str) -> bool;

    /// The files that go with a finding's report. Bulky ones go only while it is news to the fleet.
    fn pack(&self, finding: &Finding, is_news: bool) -> Files;

    /// The title that a peer's finding has here. Two workers may have given one title to two bugs.
    fn own_title(&self, title: &str, _report: &str, _files: &Files) -> String {
        title.into()
    }

    /// `None` if a finding with these files is of no use.
    fn unpack(&self, files: Files) -> Option<Unpacked>;
}

/// Checks a peer's finding, and stores it. Returns its title here, or `None` if it was refused.
pub(crate) fn take_finding(
    half: &dyn Half,
    campaign: &mut Campaign,
    run: &str,
    finding: SharedFinding,
) -> base::Result<Option<(String, Heard)>> {
    let is_line = |text: &str| !text.trim().is_empty() && !text.contains('\n');
    let is_sound = is_line(&finding.title) && is_line(&finding.kind);
    let title = is_sound.then(|| half.own_title(&finding.title, &finding.report, &finding.files));
    let Some((title, unpacked)) = title
        .filter(|it| is_line(it))
        .zip(half.unpack(finding.files))
    else {
        return Ok(None);
    };
    let heard = campaign.record_peer_finding(&PeerFinding {
        title: &title,
        kind: &finding.kind,
        run,
        count: finding.count,
        reproduced: finding.reproduced,
        report: &finding.report,
        files: &unpacked.files,
        reproducer: unpacked.reproducer.as_ref(),
        is_private: half.mode() == Mode::Env,
    })?;
    Ok((heard != Heard::NoRoom).then_some((title, heard)))
}
