//! `trapline status --verbose`: what each mechanism of the search did.

use std::io::{self, Write};

use base::text::safe_line;
use serde_json::{Value, json};
use store::search::{SearchFigures, describe};

use super::{percent, ratio};

/// Of a mechanism's list, the last this many. The JSON has them all.
const ITEMS_SHOWN: usize = 20;

pub fn write(out: &mut impl Write, search: &SearchFigures) -> io::Result<()> {
    writeln!(out)?;
    for (name, value) in &search.counters {
        write_counter(out, name, value.clone())?;
    }
    write_choosers(out, search)?;
    write_mutators(out, search)?;
    write_calls(out, search)
}

/// One line, and one more for each row of a table or item of a list in it.
fn write_counter(out: &mut impl Write, name: &str, mut value: Value) -> io::Result<()> {
    let mut rows = Vec::new();
    if let Some(fields) = value.as_object_mut() {
        let is_table = fields.values().all(Value::is_object);
        for (name, field) in fields.iter_mut() {
            if is_table {
                rows.push(format!("{name}: {}", describe(field)));
            } else if let Value::Array(items) = field {
                rows.extend(items.iter().rev().take(ITEMS_SHOWN).map(describe));
                if items.len() > ITEMS_SHOWN {
                    rows.push("... (--json lists all)".into());
                }
                *field = items.len().into();
            }
        }
        if is_table && !rows.is_empty() {
            value = rows.len().into();
        }
    }
    let line = format!("{:<25} {}", name.replace('_', " "), describe(&value));
    writeln!(out, "{}", safe_line(&line))?;
    (rows.iter()).try_for_each(|row| writeln!(out, "  {}", safe_line(row)))
}

fn write_choosers(out: &mut impl Write, search: &SearchFigures) -> io::Result<()> {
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

fn write_mutators(out: &mut impl Write, search: &SearchFigures) -> io::Result<()> {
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

fn write_calls(out: &mut impl Write, search: &SearchFigures) -> io::Result<()> {
    writeln!(out, "\n    RUNS  SUCCEEDED  OWN CODE  CALL: ERRORS")?;
    for (name, it) in &search.calls {
        writeln!(
            out,
            "{:>8} {:>9.1}% {:>9}  {}: {}",
            it.runs,
            percent(it.succeeded as f64, it.runs as f64),
            it.own_code,
            safe_line(name),
            safe_line(&describe(&json!(it.errors)))
        )?;
    }
    Ok(())
}
