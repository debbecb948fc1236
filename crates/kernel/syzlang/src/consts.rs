//! The values of named constants, and the `.const` files that hold them.

use std::collections::BTreeMap;
use std::fmt;

use crate::errors::{MAX_MISTAKES, Span};
use crate::{Abi, Errors, Source, lexer};

const UNKNOWN: &str = "???";

/// Values by name, for x86-64 and for i386. Prints as a `.const` file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consts(BTreeMap<String, (Option<u64>, Option<u64>)>);

/// The constant that holds the size which C gives the struct or union `name` or `name$variant`.
pub fn size_constant(name: &str) -> String {
    format!("sizeof${}", name.split('$').next().unwrap_or(name))
}

impl Consts {
    /// The value on x86-64.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.0
    }

    /// Even with no value.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn get_32(&self, name: &str) -> Option<u64> {
        self.0.get(name)?.1
    }

    /// Sets the value on x86-64, as [`Consts::insert_both`] does when i386's is unknown.
    pub fn insert(&mut self, name: &str, value: Option<u64>) {
        self.insert_both(name, value, None);
    }

    /// `None` records that the headers lack the name. It replaces no value, except that i386's
    /// cannot be trusted once x86-64's has changed.
    pub fn insert_both(&mut self, name: &str, amd64: Option<u64>, i386: Option<u64>) {
        let slot = self.0.entry(name.into()).or_default();
        let changed = slot.0.is_some() && amd64.is_some() && slot.0 != amd64;
        *slot = (amd64.or(slot.0), i386.or(slot.1.filter(|_| !changed)));
    }

    /// Adds the constants of a `.const` file. Its values replace earlier ones.
    pub fn read(&mut self, source: &Source) -> Result<(), Errors> {
        self.read_for(Abi::Amd64, source)
    }

    /// As [`Consts::read`]. A file that names no architecture is taken to be for `abi`.
    pub fn read_for(&mut self, abi: Abi, source: &Source) -> Result<(), Errors> {
        let mut mistakes = Vec::new();
        let mut covered = (abi == Abi::Amd64, abi == Abi::I386);
        for (start, line) in lexer::lines(&source.text) {
            let code = line.split('#').next().unwrap_or_default().trim();
            let (name, values) = code.split_once('=').unwrap_or((code, ""));
            let name = name.trim();
            if name == "arches" {
                let lists = |abi: Abi| values.split(',').any(|arch| arch.trim() == abi.name());
                covered = (lists(Abi::Amd64), lists(Abi::I386));
            } else if is_name(name)
                && let Some(amd64) = value_for(Abi::Amd64, values)
                && let Some(i386) = value_for(Abi::I386, values)
            {
                self.insert_both(
                    name,
                    amd64.filter(|_| covered.0),
                    i386.filter(|_| covered.1),
                );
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
fn value_for(abi: Abi, values: &str) -> Option<Option<u64>> {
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
        } else if arches.split(':').any(|arch| arch.trim() == abi.name()) {
            specific = Some(value);
        }
    }
    Some(specific.unwrap_or(default))
}

impl fmt::Display for Consts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let both = self.0.values().any(|(_, i386)| i386.is_some());
        let (wide, narrow) = (Abi::Amd64.name(), Abi::I386.name());
        let text = |value: Option<u64>| value.map_or(UNKNOWN.into(), |value| value.to_string());
        writeln!(f, "# Written by `trapline kernel consts`.")?;
        match both {
            true => writeln!(f, "arches = {narrow}, {wide}"),
            false => writeln!(f, "arches = {wide}"),
        }?;
        self.0.iter().try_for_each(|(name, &(amd64, i386))| {
            write!(f, "{name} = {}", text(amd64))?;
            if both && i386 != amd64 {
                write!(f, ", {narrow}:{}", text(i386))?;
            }
            writeln!(f)
        })
    }
}
