//! `trapline status --verbose`: what each mechanism of the search did.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use base::text::safe_line;
use store::search::Search;

use super::status::{percent, ratio};

/// The JSON has them all.
const RELATIONS_SHOWN: usize = 20;

pub fn write(out: &mut impl Write, search: &Search) -> io::Result<()> {
    write_summary(out, search)?;
    write_choosers(out, search)?;
    write_mutators(out, search)?;
    write_manners(out, search)?;
    write_resources(out, search)?;
    write_relations(out, search)?;
    write_calls(out, search)
}

/// The largest first.
fn list(counts: &BTreeMap<String, u64>) -> String {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(**count));
    let items = counts.iter().map(|(name, count)| format!("{name} {count}"));
    match items.collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => "none".into(),
        some => safe_line(&some),
    }
}

fn write_summary(out: &mut impl Write, search: &Search) -> io::Result<()> {
    let Search { chains, hints, .. } = search;
    let now = if search.on_plateau {
        ", on one now"
    } else {
        ""
    };
    let lines = [
        ("strategy", search.strategy.clone()),
        ("mechanisms", search.mechanisms.join(", ")),
        (
            "arch",
            format!(
                "{}; {} calls through the 32-bit entry",
                search.arch, search.calls_32_bit
            ),
        ),
        (
            "plateaus",
            format!(
                "{}{now}; rescues: {}",
                search.plateaus,
                list(&search.rescues)
            ),
        ),
        (
            "chains",
            format!(
                "{} generated, {} replayed, {} won on replay",
                chains.generated, chains.replayed, chains.won_on_replay
            ),
        ),
        ("saved for", list(&chains.saved)),
        (
            "replay pool",
            format!(
                "{} chains; {} over the cap, {} repeated shapes",
                chains.pool, chains.capped, chains.repeated_shapes
            ),
        ),
        (
            "comparisons",
            format!("{} runs, {} constants", hints.traced, hints.constants),
        ),
        (
            "hints",
            format!(
                "{} tried, {} won, {} numbers discovered",
                hints.tried, hints.won, hints.numbers_discovered
            ),
        ),
        (
            "arguments",
            format!("kept for {} calls", search.calls_with_good_arguments),
        ),
        ("left open", list(&search.descriptors_left_open)),
    ];
    writeln!(out)?;
    (lines.iter()).try_for_each(|(name, text)| writeln!(out, "{name:<11} {}", safe_line(text)))
}

fn write_choosers(out: &mut impl Write, search: &Search) -> io::Result<()> {
    writeln!(
        out,
        "\nCHOSEN BY             WINDOWS  PROGRAMS  REWARD/S    LATELY"
    )?;
    for (name, it) in &search.choosers {
        let lately = it.recent_rate.map_or("-".into(), |it| format!("{it:.1}"));
        writeln!(
            out,
            "{:<20} {:>8} {:>9} {:>9.1} {lately:>9}",
            safe_line(name),
            it.windows,
            it.programs,
            ratio(it.reward, it.seconds)
        )?;
    }
    Ok(())
}

fn write_mutators(out: &mut impl Write, search: &Search) -> io::Result<()> {
    writeln!(out, "\nMUTATOR         USES      WINS    WEIGHT")?;
    for (name, it) in &search.mutators {
        let (name, weight) = (safe_line(name), 100.0 * it.share);
        writeln!(
            out,
            "{name:<10} {:>9} {:>9} {weight:>8.1}%",
            it.uses, it.wins
        )?;
    }
    Ok(())
}

fn write_manners(out: &mut impl Write, search: &Search) -> io::Result<()> {
    writeln!(out, "\nMANNER         TRIED  TOOK EFFECT       WON")?;
    for (name, it) in [
        ("bursts", search.bursts),
        ("faults", search.faults),
        ("races", search.races),
        ("remote", search.remote),
    ] {
        writeln!(
            out,
            "{name:<10} {:>9} {:>12} {:>9}",
            it.tried, it.took_effect, it.won
        )?;
    }
    Ok(())
}

fn write_resources(out: &mut impl Write, search: &Search) -> io::Result<()> {
    writeln!(
        out,
        "\nPRODUCED  STEERED    SAVED  WON ON REPLAY  RESOURCE (typing is {})",
        safe_line(&search.resource_typing)
    )?;
    for (name, it) in &search.resources {
        writeln!(
            out,
            "{:>8} {:>8} {:>8} {:>14}  {}",
            it.produced,
            it.steered,
            it.saved,
            it.won_on_replay,
            safe_line(name)
        )?;
    }
    Ok(())
}

fn write_relations(out: &mut impl Write, search: &Search) -> io::Result<()> {
    let confirmed = &search.relations.confirmed;
    writeln!(
        out,
        "\nrelations   {} known; {} experiments in this run",
        confirmed.len(),
        search.relations.tested
    )?;
    for relation in confirmed.iter().rev().take(RELATIONS_SHOWN) {
        let line = format!("{} -> {}", relation.enablers.join(" + "), relation.call);
        writeln!(out, "  {}", safe_line(&line))?;
    }
    if confirmed.len() > RELATIONS_SHOWN {
        writeln!(out, "  ... (--json lists all)")?;
    }
    Ok(())
}

fn write_calls(out: &mut impl Write, search: &Search) -> io::Result<()> {
    writeln!(out, "\n    RUNS  SUCCEEDED  OWN CODE  CALL: ERRORS")?;
    for (name, it) in &search.calls {
        writeln!(
            out,
            "{:>8} {:>9.1}% {:>9}  {}: {}",
            it.runs,
            percent(it.succeeded as f64, it.runs as f64),
            it.own_code,
            safe_line(name),
            list(&it.errors)
        )?;
    }
    Ok(())
}
