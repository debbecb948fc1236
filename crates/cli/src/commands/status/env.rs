//! The figures that only a run on a recording has.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use base::text::{count, safe_line};
use envfuzz::EnvFigures;
use store::Run;

use super::Fact;
use super::percent;

/// The JSON has them all.
const UNEMULATED_SHOWN: usize = 5;

fn commonest(counts: &BTreeMap<String, u64>) -> impl Iterator<Item = (String, u64)> {
    let mut counts = Vec::from_iter(counts.iter().map(|(name, &count)| (safe_line(name), count)));
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts.into_iter()
}

/// What became of the mutants, as names and texts. Lines with nothing to say are left out.
pub fn outcomes(env: &EnvFigures) -> Vec<Fact> {
    let all = env.endings.values().map(|&count| count as f64).sum();
    let ending = |(name, times): (String, u64)| match percent(times as f64, all) {
        share if share < 0.1 => format!("{name} {times}"),
        share => format!("{name} {share:.1}%"),
    };
    let call = |(name, times)| format!("{name} {times}");
    let calls = commonest(&env.unemulated).take(UNEMULATED_SHOWN).map(call);
    let unconfirmed = (env.unconfirmed > 0).then(|| {
        let faults = count(env.unconfirmed, "crash or timeout", "crashes or timeouts");
        format!("{faults} did not come back in a fresh process")
    });
    let guess = |(path, times)| {
        let faults = count(times, "fault", "faults");
        format!("{faults} after the unrecorded {path}")
    };
    let guesses = commonest(&env.wrong_guesses)
        .take(UNEMULATED_SHOWN)
        .map(guess);
    let lines = [
        (
            "endings",
            Vec::from_iter(commonest(&env.endings).map(ending)),
        ),
        ("unemulated", calls.collect()),
        ("unconfirmed", Vec::from_iter(unconfirmed)),
        ("unproven", guesses.collect()),
    ];
    let said = lines.into_iter().filter(|(_, items)| !items.is_empty());
    said.map(|(name, items)| (name, items.join(", "))).collect()
}

pub fn facts(run: &Run, env: &EnvFigures) -> Vec<Fact> {
    let setting = format!(
        "{} ({}), feedback: {}, timeout: up to {:.0} ms",
        run.jobs,
        env.snapshot,
        env.feedback,
        env.timeout_seconds * 1000.0
    );
    let (reached, messages) = (env.messages_reached, env.messages);
    let passes = count(env.passes, "pass", "passes");
    let lines = [
        ("command", env.command.clone()),
        ("jobs", setting),
        (
            "messages",
            format!("{reached} of {messages} reached, {passes}"),
        ),
        ("outputs", format!("{} kept", env.output_patches)),
    ];
    lines.into_iter().chain(outcomes(env)).collect()
}

pub fn write_mutators(out: &mut impl Write, env: &EnvFigures) -> io::Result<()> {
    writeln!(out, "\n{:>12} {:>8}  MUTATOR", "USES", "WINS")?;
    for (name, mutator) in &env.mutators {
        let (uses, wins) = (mutator.uses, mutator.wins);
        writeln!(out, "{uses:>12} {wins:>8}  {}", safe_line(name))?;
    }
    Ok(())
}
