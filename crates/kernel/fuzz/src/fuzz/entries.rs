//! Fits stored programs and those of peers to this run's descriptions and calls.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use engine::{Engine, EntryId, State};
use fleet::Delivery;
use program::Program;
use store::{Batch, Standing};
use syzlang::Target;

use super::search::Import;
use super::subject::{Subject, TreeCache};

/// Far above any number of claims, which is what orders the others.
const VALUE_IN_FOCUS: f32 = 1e9;

/// Gives stored programs to the engine, and notes in `batch` what that changes about them.
pub struct Restorer<'a, 't> {
    pub target: &'t Target,
    pub trees: &'a Arc<TreeCache<'t>>,
    /// By `CallId`: why the call is disabled.
    pub reasons: &'a [Option<String>],
    pub confirmed: &'a BTreeSet<EntryId>,
    /// How close each came to the focus on an earlier build.
    pub nearby: &'a HashMap<EntryId, f32>,
    pub engine: &'a mut Engine<Subject<'t>>,
    pub batch: &'a mut Batch,
    /// What is left of each new program that has a disabled call. It runs once, as a peer's does.
    pub remnants: Vec<Import>,
}

impl Restorer<'_, '_> {
    pub fn restore(&mut self, mut stored: store::Entry) {
        let record = &mut stored.program;
        let (program, repaired) = match read(self.target, self.reasons, &record.text) {
            Ok(read) => read,
            // Its claims stay, for the run in which it can be used again.
            Err(reason) => {
                if stored.standing.is_none() && stored.earlier_claims.is_empty() {
                    (self.remnants).extend(remnant(self.target, self.reasons, &record.text));
                }
                let mut standing = stored.standing.unwrap_or_default();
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
            let waiting = Standing {
                claims: Vec::new(),
                dormant: Some("repaired to fit its descriptions, and not yet run".into()),
            };
            self.batch.standings.push((record.id, waiting.clone()));
            stored.standing = Some(waiting);
        }
        let subject = Subject::saved(self.trees, program, std::mem::take(&mut record.text));
        let mut entry = campaign::restored(stored, subject, self.confirmed, self.batch);
        // What a program did on another build cannot be checked here, so it is left whole.
        entry.minimised |= entry.state != State::Active;
        if let (State::Retriage { value }, Some(closeness)) =
            (&mut entry.state, self.nearby.get(&entry.id))
        {
            *value = value.saturating_add((closeness * VALUE_IN_FOCUS) as u32);
        }
        self.engine.restore(entry);
    }
}

/// The delivered programs that fit this run's descriptions, and make only its enabled calls.
pub fn imports(target: &Target, reasons: &[Option<String>], delivery: &Delivery) -> Vec<Import> {
    let usable = (delivery.programs.iter()).filter_map(|text| read(target, reasons, text).ok());
    let delivery = Some(delivery.number);
    Vec::from_iter(usable.map(|(program, _)| Import { delivery, program }))
}

/// Without its disabled calls, and those that take their results.
pub fn remnant(target: &Target, reasons: &[Option<String>], text: &str) -> Option<Import> {
    let (mut whole, _) = Program::parse_stored(target, text).ok()?;
    whole.refresh_constants(target);
    let is_enabled = |index: usize| reasons[whole.calls[index].id.0 as usize].is_none();
    let program = whole.with_calls(target, |index| {
        is_enabled(index) && whole.dependencies(index).into_iter().all(is_enabled)
    });
    (!program.calls.is_empty()).then_some(Import {
        delivery: None,
        program,
    })
}

/// The program and whether it needed repair, or why it cannot run.
fn read(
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
