//! What became of the traced calls, as JSON and as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use base::text::{count, safe_line};
use serde::Serialize;
use trace::Summary;

/// The text names this many calls for each reason.
const NAMED: usize = 4;

#[derive(Serialize)]
pub struct Traced {
    sources: Vec<String>,
    calls: u64,
    programs: usize,
    used: u64,
    /// Among the used.
    pub incomplete: u64,
    repeats: u64,
    left_out: Vec<Group>,
}

#[derive(Serialize)]
struct Group {
    reason: &'static str,
    message: &'static str,
    calls: u64,
    names: BTreeMap<String, u64>,
}

impl Traced {
    pub fn new(sources: Vec<String>, programs: usize, summary: Summary) -> Self {
        let repeats = summary.repeats();
        let groups = summary.left_out.into_iter().map(|(reason, names)| {
            let (reason, message) = reason.describe();
            Group {
                reason,
                message,
                calls: names.values().sum(),
                names,
            }
        });
        Self {
            sources,
            calls: summary.calls,
            programs,
            used: summary.used,
            incomplete: summary.incomplete,
            repeats,
            left_out: groups.collect(),
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let calls = count(self.calls, "call", "calls");
        let programs = count(self.programs as u64, "program", "programs");
        let left_out: u64 = self.left_out.iter().map(|it| it.calls).sum();
        writeln!(out, "traced      {calls}")?;
        writeln!(out, "used        {}, in {programs}", self.used)?;
        writeln!(out, "repeats     {}", self.repeats)?;
        writeln!(out, "left out    {left_out}")?;
        for group in &self.left_out {
            let mut names = Vec::from_iter(&group.names);
            names.sort_by_key(|(_, calls)| Reverse(**calls));
            let mut shown = Vec::from_iter(names.iter().take(NAMED).map(|(name, _)| &***name));
            shown.extend((names.len() > NAMED).then_some("..."));
            let shown = safe_line(&shown.join(", "));
            writeln!(out, "  {}: {} ({shown})", group.calls, group.message)?;
        }
        Ok(())
    }
}
