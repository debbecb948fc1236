//! How much went through each source.

use std::collections::HashMap;
use std::ops::ControlFlow;

use serde::Serialize;

use super::{Direction, Message, Source, SourceKind, messages};
use crate::Result;
use crate::recording::Recording;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Tally {
    pub source: Source,
    pub input: Traffic,
    pub output: Traffic,
}

/// The sources of the chosen messages, in order of first use.
pub fn tally(recording: &Recording, chosen: impl Fn(&Message) -> bool) -> Result<Vec<Tally>> {
    let mut tallies = Vec::new();
    let mut places = HashMap::new();
    messages(recording, |message| {
        if chosen(message) {
            let source = &message.source;
            let place = *places.entry(source.name.clone()).or_insert_with(|| {
                tallies.push(Tally {
                    source: source.clone(),
                    input: Traffic::default(),
                    output: Traffic::default(),
                });
                tallies.len() - 1
            });
            let tally = &mut tallies[place];
            // The loader reads a library's header before it maps it.
            if source.kind == SourceKind::Library {
                tally.source.kind = source.kind;
            }
            let traffic = match message.direction {
                Direction::In => &mut tally.input,
                Direction::Out => &mut tally.output,
            };
            traffic.messages += 1;
            traffic.bytes = traffic.bytes.saturating_add(message.length);
        }
        ControlFlow::<()>::Continue(())
    })?;
    Ok(tallies)
}
