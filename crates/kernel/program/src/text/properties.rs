//! What may follow a call: `(fail_nth: 3, async, rerun: 32, remote, arch: 32)`.

use std::fmt::{Result, Write};

use super::error::{Fault, brief};
use super::tokens::{Parsed, eat, expect, number, word};
use crate::tree::Properties;

const HELP: &str = "the properties are `fail_nth: N`, `async`, `rerun: N`, `remote` and `arch: 32`";
const MAX_PROPERTIES: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Suffix {
    pub properties: Properties,
    /// The call goes through the 32-bit entry.
    pub compat: bool,
}

impl Suffix {
    /// Skips a property that it does not know, and lowers a count to its limit. Both go
    /// into `oddities`.
    pub fn read(input: &mut &str, oddities: &mut Vec<Fault>) -> Parsed<Self> {
        let mut found = Self::default();
        if !eat(input, '(')? {
            return Ok(found);
        }
        let mut seen = Vec::new();
        while !eat(input, ')')? {
            if !seen.is_empty() && !eat(input, ',')? {
                return Err(Fault::new(input.len(), "expected `,` or `)`", HELP));
            }
            let rest = input.len();
            let name = word(input, "a property").map_err(|fault| Fault {
                help: HELP,
                ..fault
            })?;
            if seen.contains(&name) {
                let message = format!("`{name}` is given twice");
                return Err(Fault::new(rest, message, "remove one"));
            }
            if seen.len() == MAX_PROPERTIES {
                return Err(Fault::new(rest, "these are too many properties", HELP));
            }
            seen.push(name);
            match name {
                "fail_nth" => {
                    found.properties.fail_nth =
                        count(input, name, Properties::MAX_FAIL_NTH, oddities)?
                }
                "async" => found.properties.concurrent = true,
                "rerun" => {
                    found.properties.rerun = count(input, name, Properties::MAX_RERUN, oddities)?
                }
                "remote" => found.properties.remote = true,
                "arch" => match value(input)? {
                    (_, bits @ (32 | 64)) => found.compat = bits == 32,
                    (rest, _) => return Err(Fault::new(rest, "`arch` is 32 or 64", HELP)),
                },
                _ => {
                    let message = format!("unknown property `{}`", brief(name));
                    oddities.push(Fault::new(rest, message, HELP));
                    if eat(input, ':')? {
                        word(input, "a value")?;
                    }
                }
            }
        }
        Ok(found)
    }

    /// Writes nothing for an ordinary call.
    pub fn write(self, out: &mut String) -> Result {
        let Self { properties, compat } = self;
        let counted = |name, count| (count > 0).then(|| format!("{name}: {count}"));
        let all = [
            counted("fail_nth", properties.fail_nth),
            properties.concurrent.then(|| "async".into()),
            counted("rerun", properties.rerun),
            properties.remote.then(|| "remote".into()),
            compat.then(|| "arch: 32".into()),
        ];
        match Vec::from_iter(all.into_iter().flatten()) {
            given if given.is_empty() => Ok(()),
            given => write!(out, " ({})", given.join(", ")),
        }
    }
}

/// With its position.
fn value(input: &mut &str) -> Parsed<(usize, u64)> {
    expect(input, ':').map_err(|fault| Fault {
        help: HELP,
        ..fault
    })?;
    Ok((input.len(), number(input)?))
}

fn count(input: &mut &str, name: &str, most: u32, oddities: &mut Vec<Fault>) -> Parsed<u32> {
    let (rest, given) = value(input)?;
    if given > u64::from(most) {
        let message = format!("`{name}` is at most {most}");
        oddities.push(Fault::new(rest, message, "use a smaller number"));
    }
    Ok(given.min(most.into()) as u32)
}
