//! Giving a campaign a new recording. The old one is kept for the patches that still belong to it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;

use env::recording::Recording;
use patch::Patch;
use serde::{Deserialize, Serialize};
use store::{Batch, Campaign, Finding, Reader, Record, Scope};

use crate::Result;
use crate::numbering::Numbering;
use crate::surveyed::Surveyed;

/// In the folder of a finding from before a new recording: the name of its own.
const RECORDING: &str = "recording.txt";

#[derive(Default, Serialize, Deserialize)]
pub struct Origins {
    /// By entry, for those whose patches are not of the campaign's recording: the name of theirs.
    pub entries: BTreeMap<u64, String>,
    /// The last recording to which they were offered.
    offered_to: String,
}

impl Record for Origins {
    const NAME: &'static str = "env-origins-1";
    const SCOPE: Scope = Scope::Global;
}

/// The name of the earlier recording that a finding's patches belong to, if they do.
pub fn origin_of(finding: &Finding) -> Option<String> {
    Some(finding.attachment(RECORDING).ok()??.trim().to_owned())
}

/// How many of the corpus's patches a new recording has taken over.
#[derive(Default)]
pub struct Renewed {
    pub carried: u64,
    /// They change what the new recording does not read.
    pub left: u64,
}

/// Makes `new`, which was recorded again, the recording of the campaign in `dir`. Each step leaves
/// a campaign that opens whole.
pub fn renew(dir: &Path, campaign: &mut Campaign, new: Recording) -> Result<Renewed> {
    let (old, mut batch) = (Recording::open(dir)?.name(), Batch::default());
    let mut origins = Origins::load(campaign)?;
    campaign.load(|entry| {
        _ = origins
            .entries
            .entry(entry.program.id)
            .or_insert(old.clone())
    })?;
    origins.offered_to.clear();
    origins.save(&mut batch);
    campaign.save(&batch)?;
    for finding in Reader::open(dir)?.findings()? {
        if finding.path.is_dir() && origin_of(&finding).is_none() {
            finding.attach(RECORDING, &format!("{old}\n"))?;
        }
    }
    let new = Surveyed::new(new.install(dir)?, None)?;
    Ok(Origins::settle(dir, campaign, &new)?.1)
}

impl Origins {
    /// Carries over all that can be, unless that has been done. The campaign keeps their old texts.
    pub fn settle(dir: &Path, campaign: &mut Campaign, own: &Surveyed) -> Result<(Self, Renewed)> {
        let (mut origins, name) = (Self::load(campaign)?, own.recording.name());
        let mut renewed = Renewed::default();
        if origins.entries.is_empty() || origins.offered_to == name {
            return Ok((origins, renewed));
        }
        origins.entries.retain(|_, origin| *origin != name);
        let (mut programs, mut batch) = (Vec::new(), Batch::default());
        campaign.load(|entry| programs.push(entry.program))?;
        let mut numberings = BTreeMap::new();
        for program in programs {
            let (Some(origin), Ok(patch)) = (
                origins.entries.get(&program.id),
                program.text.parse::<Patch>(),
            ) else {
                continue;
            };
            let numbering = match numberings.entry(origin.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    let earlier = Surveyed::new(Recording::open_earlier(dir, origin)?, None)?;
                    place.insert(Numbering::new(&earlier, own))
                }
            };
            let carried = numbering.to_present(&patch)?;
            let count = if carried.is_some() {
                &mut renewed.carried
            } else {
                &mut renewed.left
            };
            *count += u64::from(!patch.is_empty());
            if let Some(text) = carried.map(|it| it.to_string()) {
                origins.entries.remove(&program.id);
                batch.repairs.push(store::Program { text, ..program });
            }
        }
        origins.offered_to = name;
        origins.save(&mut batch);
        campaign.save(&batch)?;
        Ok((origins, renewed))
    }
}
