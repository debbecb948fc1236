//! Choosing what to send. It comes from the campaign's database, so only what is saved is shared,
//! and nothing piles up in memory while the storage is down.

use std::collections::BTreeMap;

use serde::Serialize;
use store::{Finding, Reader};

use crate::Half;
use crate::bundle::{Bundle, MAX_BYTES, MAX_FINDINGS, MAX_PROGRAMS, SharedFinding};
use crate::ledger::{Sent, Told};

/// A bundle takes no more once its JSON is this long.
const FULL: usize = 1 << 20;
/// Of one program's or finding's JSON. A full bundle still has room for it.
pub const MAX_ITEM: usize = MAX_BYTES / 2;

/// The next stretch of the campaign that has not been sent.
#[derive(Default)]
pub struct Parcel {
    programs: Vec<(u64, String)>,
    findings: Vec<SharedFinding>,
    told: Vec<(String, Told)>,
    next_id: u64,
    /// Programs and findings that are left out for their size.
    pub too_large: u64,
    bytes: usize,
}

pub struct Packer<'a> {
    pub half: &'a dyn Half,
    pub sent: &'a Sent,
    /// What earlier runs told of each finding.
    pub earlier: &'a BTreeMap<String, Told>,
    /// The run is over, so the counts are final.
    pub is_last: bool,
}

impl Packer<'_> {
    /// `None` if everything has been sent.
    pub fn pack(&self, reader: &Reader) -> base::Result<Option<Parcel>> {
        let mut parcel = Parcel {
            next_id: self.sent.next_id,
            ..Parcel::default()
        };
        for finding in reader.findings()? {
            if !parcel.is_full() {
                self.add_finding(&finding, &mut parcel);
            }
        }
        if !parcel.is_full() {
            reader.texts_from(self.sent.next_id, |id, text| {
                parcel.next_id = id + 1;
                if self.half.is_program(&text) && parcel.makes_room_for(&text) {
                    parcel.programs.push((id, text));
                }
                !parcel.is_full()
            })?;
        }
        let has_moved = parcel.next_id != self.sent.next_id || !parcel.told.is_empty();
        Ok(has_moved.then_some(parcel))
    }

    fn add_finding(&self, finding: &Finding, parcel: &mut Parcel) {
        let told = |by_id: &BTreeMap<String, Told>| by_id.get(&finding.id).copied();
        let before = told(&self.sent.findings).unwrap_or_default();
        let now = Told {
            count: finding.count_here(),
            reproduced: finding.reproduced_here(),
        };
        // Every worker reads every bundle, so a frequent bug is told of only as its count doubles.
        let has_recurred =
            now.count > before.count && (self.is_last || now.count / 2 >= before.count);
        if !has_recurred && now.reproduced == before.reproduced {
            return;
        }
        let is_news = before.count == 0 && !self.sent.has_heard(&finding.title);
        let shared = SharedFinding {
            title: finding.title.clone(),
            kind: finding.kind.clone(),
            count: (now.count).saturating_sub(told(self.earlier).unwrap_or_default().count),
            reproduced: now.reproduced,
            report: finding.report().ok().flatten().unwrap_or_default(),
            files: self.half.pack(finding, is_news),
        };
        if parcel.makes_room_for(&shared) {
            parcel.findings.push(shared);
        }
        parcel.told.push((finding.id.clone(), now));
    }
}

impl Parcel {
    pub fn is_full(&self) -> bool {
        self.bytes >= FULL
            || self.programs.len() >= MAX_PROGRAMS
            || self.findings.len() >= MAX_FINDINGS
    }

    fn makes_room_for(&mut self, item: &impl Serialize) -> bool {
        let bytes = serde_json::to_vec(item).map_or(usize::MAX, |json| json.len());
        match bytes <= MAX_ITEM {
            true => self.bytes += bytes,
            false => self.too_large += 1,
        }
        bytes <= MAX_ITEM
    }

    /// Takes its contents, less what came from the fleet. `sent` must be newer than the parcel,
    /// since an import is marked just before it is saved.
    pub fn take_bundle(&mut self, run: &str, sent: &Sent) -> Bundle {
        let own = (self.programs.drain(..)).filter(|(id, _)| !sent.is_imported(*id));
        Bundle {
            run: run.to_owned(),
            programs: own.map(|(_, text)| text).collect(),
            findings: std::mem::take(&mut self.findings),
        }
    }

    pub fn note_in(self, sent: &mut Sent) {
        sent.pass(self.next_id);
        sent.findings.extend(self.told);
    }
}
