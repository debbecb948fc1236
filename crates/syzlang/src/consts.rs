//! The values of named constants, and the `.const` files that hold them.

use std::collections::BTreeMap;
use std::fmt;

use crate::errors::{MAX_MISTAKES, Span};
use crate::{ARCH, Errors, Source, lexer};

const UNKNOWN: &str = "???";

/// Values by name. Prints as a `.const` file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consts(BTreeMap<String, Option<u64>>);

impl Consts {
    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied().flatten()
    }

    /// `None` records that the headers lack the name. It never replaces a value.
    pub fn insert(&mut self, name: &str, value: Option<u64>) {
        let slot = self.0.entry(name.into()).or_default();
        *slot = value.or(*slot);
    }

    /// Adds the constants of a `.const` file. Its values replace earlier ones.
    pub fn read(&mut self, source: &Source) -> Result<(), Errors> {
        let mut mistakes = Vec::new();
        let mut covers_us = true;
        for (start, line) in lexer::lines(&source.text) {
            let code = line.split('#').next().unwrap_or_default().trim();
            let (name, values) = code.split_once('=').unwrap_or((code, ""));
            let name = name.trim();
            if name == "arches" {
                covers_us = values.split(',').any(|arch| arch.trim() == ARCH);
            } else if let Some(value) = our_value(values).filter(|_| is_name(name)) {
                self.insert(name, value.filter(|_| covers_us));
            } else if !code.is_empty() && mistakes.len() < MAX_MISTAKES {
                let span = Span {
                    file: 0,
                    start,
                    end: start + line.len(),
                };
                let mistake = span.mistake("expected `NAME = NUMBER`");
                mistakes.push(mistake.help("`trapline kernel consts` writes this file afresh"));
            }
        }
        if mistakes.is_empty() {
            Ok(())
        } else {
            Err(Errors::new(mistakes, &[source]))
        }
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_$".contains(c))
}

/// Picks from a list such as `1, 386:arm:2`. The outer `None` means that it is malformed.
fn our_value(values: &str) -> Option<Option<u64>> {
    let (mut default, mut specific) = (None, None);
    for item in values.split(',') {
        let (arches, text) = item.rsplit_once(':').unwrap_or(("", item));
        let value = match text.trim() {
            UNKNOWN => None,
            text => Some(match text.strip_prefix('-') {
                Some(digits) => lexer::number(digits)?.wrapping_neg(),
                None => lexer::number(text)?,
            }),
        };
        if arches.is_empty() {
            default = value;
        } else if arches.split(':').any(|arch| arch.trim() == ARCH) {
            specific = Some(value);
        }
    }
    Some(specific.unwrap_or(default))
}

impl fmt::Display for Consts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Written by `trapline kernel consts`.\narches = {ARCH}")?;
        self.0.iter().try_for_each(|(name, value)| match value {
            Some(value) => writeln!(f, "{name} = {value}"),
            None => writeln!(f, "{name} = {UNKNOWN}"),
        })
    }
}
