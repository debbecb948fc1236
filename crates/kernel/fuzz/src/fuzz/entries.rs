//! Corpus entries on their way out of the store and back into it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use engine::{Claim, Engine, Entry, EntryId, Reason, State};
use program::Program;
use store::{Batch, Standing};
use syzlang::Target;

use super::subject::{Subject, TreeCache};

/// Gives stored programs to the engine, and notes in `batch` what that changes about them.
pub struct Restorer<'a, 't> {
    pub target: &'t Target,
    pub trees: &'a Arc<TreeCache<'t>>,
    /// By `CallId`: why the call is disabled.
    pub reasons: &'a [Option<String>],
    pub confirmed: &'a BTreeSet<EntryId>,
    pub engine: &'a mut Engine<Subject<'t>>,
    pub batch: &'a mut Batch,
}

impl Restorer<'_, '_> {
    pub fn restore(&mut self, stored: store::Entry) {
        let store::Entry {
            program: mut record,
            mut standing,
            earlier_claims,
        } = stored;
        let (program, repaired) = match read(self.target, self.reasons, &record.text) {
            Ok(read) => read,
            // Its claims stay, for the run in which it can be used again.
            Err(reason) => {
                let mut standing = standing.unwrap_or_default();
                if standing.dormant.as_ref() != Some(&reason) {
                    standing.dormant = Some(reason);
                    self.batch.standings.push((record.id, standing));
                }
                return;
            }
        };
        if repaired {
            record.text = program.to_text(self.target);
            self.batch.repairs.push(record.clone());
            let dormant = Some("repaired to fit its descriptions, and not yet run".into());
            let waiting = Standing {
                claims: Vec::new(),
                dormant,
            };
            self.batch
                .standings
                .push((record.id, standing.insert(waiting).clone()));
        }
        let retriage = State::Retriage {
            value: earlier_claims.len().try_into().unwrap_or(u32::MAX),
        };
        let state = match &mut standing {
            None => retriage,
            Some(Standing { dormant: None, .. }) => State::Active,
            Some(Standing {
                dormant: Some(reason),
                claims,
            }) if claims.is_empty() => match Reason::from(reason.as_str()) {
                Reason::Other(_) => retriage,
                reason => State::Dormant(reason),
            },
            Some(standing) => {
                standing.dormant = None;
                self.batch.standings.push((record.id, standing.clone()));
                State::Active
            }
        };
        // The engine takes only the evidence from the claims of an entry that is not active.
        let claims = match state {
            State::Retriage { .. } => earlier_claims,
            _ => standing.unwrap_or_default().claims,
        };
        let calls = program.calls.len();
        let flags = |mask: u64| (0..calls).map(|call| mask >> call & 1 != 0).collect();
        self.engine.restore(Entry {
            id: record.id,
            program: Subject::saved(self.trees, program, record.text),
            // What a program did on another build cannot be checked here, so it is left whole.
            minimised: record.minimised || state != State::Active,
            state,
            claims: (claims.iter())
                .map(|it| Claim::new(it.element, it.hits.into(), it.runs.into()))
                .collect(),
            succeeded: flags(record.succeeded_calls),
            earned: flags(record.claiming_calls),
            confirmed: self.confirmed.contains(&record.id),
            cost: Duration::from_micros(record.usage.cost_micros),
            picks: record.usage.picks,
            children: record.usage.wins.try_into().unwrap_or(u32::MAX),
        });
    }
}

/// The program and whether it needed repair, or why it cannot run.
pub fn read(
    target: &Target,
    reasons: &[Option<String>],
    text: &str,
) -> Result<(Program, bool), String> {
    let (mut program, mut repaired) = Program::parse_stored(target, text).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().next().unwrap_or_default();
        format!("it does not fit the descriptions: {cause}")
    })?;
    repaired |= program.refresh_constants(target);
    for call in &program.calls {
        if let Some(reason) = &reasons[call.id.0 as usize] {
            return Err(format!("{} is disabled: {reason}", target[call.id].name));
        }
    }
    Ok((program, repaired))
}

pub fn save(entry: &Entry<Subject<'_>>, batch: &mut Batch) {
    let usage = store::Usage {
        picks: entry.picks,
        wins: entry.children.into(),
        cost_micros: entry.cost.as_micros() as u64,
    };
    let dormant = match &entry.state {
        State::Retriage { .. } => return batch.usage.push((entry.id, usage)),
        State::Dormant(reason) => Some(reason.to_string()),
        State::Active => None,
    };
    let mask = |flags: &[bool]| {
        flags
            .iter()
            .rfold(0, |mask, &flag| mask << 1 | u64::from(flag))
    };
    batch.programs.push(store::Program {
        id: entry.id,
        text: entry.program.save(),
        minimised: entry.minimised,
        succeeded_calls: mask(&entry.succeeded),
        claiming_calls: mask(&entry.earned),
        usage,
    });
    let stored = |it: &Claim| store::Claim::new(it.element, it.evidence.hits, it.evidence.runs);
    let claims = entry.claims.iter().map(stored).collect();
    batch
        .standings
        .push((entry.id, Standing { claims, dormant }));
}
