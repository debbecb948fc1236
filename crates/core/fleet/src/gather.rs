//! Reads a whole fleet's programs and findings into one campaign, and sends nothing.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;
use store::{Batch, Campaign, Heard, Mode, Program};

use crate::bundle::Bundle;
use crate::error::Trouble;
use crate::half::take_finding;
use crate::incoming::{Arrival, Incoming};
use crate::ledger::{Ledger, Purpose, Sent};
use crate::shelves::Shelves;
use crate::{Error, Half, Result, Storage};

/// What one gathering added.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Gathered {
    pub storage: String,
    pub bundles: u64,
    pub programs: u64,
    /// Programs that the campaign had already.
    pub duplicates: u64,
    pub findings: u64,
    /// Programs and findings that failed their checks.
    pub refused: u64,
    /// A sentence on each bundle that could not be used.
    pub damaged: Vec<String>,
}

struct Gatherer<'a> {
    half: &'a dyn Half,
    campaign: Campaign,
    sent: Sent,
    texts: HashSet<blake3::Hash>,
    gathered: Gathered,
}

/// Takes what is new since the last gathering into `dir`. The programs wait there for a retriage.
/// `tell` gets the figures after each bundle.
pub fn gather(
    storage: &Storage,
    half: &dyn Half,
    dir: &Path,
    tell: &dyn Fn(&Gathered),
) -> Result<Gathered> {
    let failed = |trouble: Trouble| {
        Error::failed(format!("cannot read {}: {trouble}", storage.name))
            .help("run this again once it works; what was read is kept")
    };
    let space = half.space();
    let mut shelves = Shelves::new(storage, space.clone());
    shelves.look().map_err(failed)?;
    if shelves.is_empty() {
        return Err(nothing_there(storage, half.mode()));
    }

    let mut campaign = open(dir, half.mode())?;
    let mut ledger = Ledger::load(&mut campaign, storage, &space, Purpose::Gathering)?;
    let mut texts = HashSet::new();
    campaign.load(|entry| {
        texts.insert(blake3::hash(entry.program.text.as_bytes()));
    })?;
    let mut gatherer = Gatherer {
        half,
        campaign,
        sent: ledger.sent.clone(),
        texts,
        gathered: Gathered {
            storage: storage.name.clone(),
            ..Gathered::default()
        },
    };
    let mut incoming = Incoming::new(ledger.cursor.clone());
    incoming.begin(&shelves);
    loop {
        let mut batch = Batch::default();
        let end = match incoming.next(&mut shelves) {
            Ok(Some(Arrival::Bundle(_, bundle))) => {
                gatherer.take(bundle, &mut batch)?;
                None
            }
            Ok(Some(Arrival::Damaged(text))) => {
                gatherer.gathered.damaged.push(text);
                None
            }
            Ok(None) => Some(Ok(())),
            Err(trouble) => Some(Err(failed(trouble))),
        };
        ledger.save(incoming.cursor(), &gatherer.sent, &mut batch);
        gatherer.campaign.save(&batch)?;
        match end {
            Some(end) => return end.map(|()| gatherer.gathered),
            None => tell(&gatherer.gathered),
        }
    }
}

fn nothing_there(storage: &Storage, mode: Mode) -> Error {
    let (what, help) = match mode {
        Mode::Kernel => (
            "`kernel fuzz`",
            "for those of `env fuzz`, copy its `recording` folder into the campaign's first",
        ),
        Mode::Env => ("this recording", "each recording has results of its own"),
    };
    Error::bad_input(format!("{} holds no results of {what}", storage.name))
        .help(format!("give the URL that the workers have; {help}"))
}

fn open(dir: &Path, mode: Mode) -> base::Result<Campaign> {
    match mode {
        Mode::Kernel => Campaign::create_or_open(dir, mode),
        Mode::Env => Campaign::create_beside_or_open(dir, mode),
    }
}

impl Gatherer<'_> {
    fn take(&mut self, bundle: Bundle, batch: &mut Batch) -> base::Result<()> {
        let gathered = &mut self.gathered;
        gathered.bundles += 1;
        if self.sent.runs.contains(&bundle.run) {
            gathered.duplicates += bundle.programs.len() as u64;
            return Ok(());
        }
        for finding in bundle.findings {
            match take_finding(self.half, &mut self.campaign, &bundle.run, finding)? {
                Some((_, Heard::New(_))) => gathered.findings += 1,
                Some(_) => {}
                None => gathered.refused += 1,
            }
        }
        for text in bundle.programs {
            if !self.half.is_program(&text) {
                gathered.refused += 1;
            } else if !self.texts.insert(blake3::hash(text.as_bytes())) {
                gathered.duplicates += 1;
            } else {
                gathered.programs += 1;
                let id = self.campaign.next_id();
                self.sent.mark_imported(id);
                batch.programs.push(Program {
                    id,
                    text,
                    ..Program::default()
                });
            }
        }
        Ok(())
    }
}
