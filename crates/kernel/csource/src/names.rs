//! Identifiers for what descriptions name.
//!
//! Macros start with a capital or `__NR_`, and everything else is in lower case. So a macro can
//! only clash with a macro, and none is a keyword.

use std::collections::{BTreeMap, BTreeSet};

use syzlang::Target;

use crate::literals::literal;
use crate::support::Support;
use crate::text::{comment, word};

/// Of C23 and GNU C, then the macros in lower case that compilers define.
const KEYWORDS: &str = "alignas alignof asm auto bool break case char const constexpr continue \
    default do double else enum extern false float for goto if inline int long nullptr register \
    restrict return short signed sizeof static static_assert struct switch thread_local true \
    typedef typeof typeof_unqual union unsigned void volatile while linux unix i386";

/// Hands out names in lower case, each of them once.
#[derive(Clone, Default)]
pub struct Scope {
    taken: BTreeSet<String>,
    /// The last number that each base was given.
    numbers: BTreeMap<String, u32>,
}

impl Scope {
    /// For struct tags and variables, which must not hide a name of the support code.
    pub fn beside(support: &Support) -> Self {
        Self {
            taken: support.names().chain(["value_"]).map(Into::into).collect(),
            numbers: BTreeMap::new(),
        }
    }

    pub fn fresh(&mut self, wanted: &str) -> String {
        let mut base = word(wanted).to_ascii_lowercase();
        if KEYWORDS.split_whitespace().any(|keyword| keyword == base) {
            base.push('_');
        }
        let number = self.numbers.entry(base.clone()).or_insert(1);
        let mut name = base.clone();
        while !self.taken.insert(name.clone()) {
            *number += 1;
            name = format!("{base}_{number}");
        }
        name
    }
}

/// The named constants of a file. A name that has two values, as it may on i386, gets a suffix.
pub struct Constants {
    values: BTreeMap<String, Option<u64>>,
    /// By their names in C: the text of the value, and the name in the description.
    used: BTreeMap<String, (String, String)>,
}

impl Constants {
    pub fn beside(support: &Support) -> Self {
        let values = support.constants();
        Self {
            values: values.map(|(name, value)| (name.into(), value)).collect(),
            used: BTreeMap::new(),
        }
    }

    pub fn name(&mut self, described: &str, value: u64) -> String {
        let mut base = word(described);
        if base.starts_with(|it: char| it.is_ascii_lowercase()) {
            base.make_ascii_uppercase();
        }
        let name = self.claim(&base, value);
        self.used
            .insert(name.clone(), (literal(value, false), described.into()));
        name
    }

    pub fn call_number(&mut self, call: &str, compat: bool, number: u64) -> String {
        let base = format!("__NR_{}{}", if compat { "ia32_" } else { "" }, word(call));
        let name = self.claim(&base, number);
        self.used
            .insert(name.clone(), (literal(number, true), String::new()));
        name
    }

    fn claim(&mut self, base: &str, value: u64) -> String {
        let (mut name, mut number) = (base.to_owned(), 1);
        while *self.values.entry(name.clone()).or_insert(Some(value)) != Some(value) {
            number += 1;
            name = format!("{base}_{number}");
        }
        name
    }

    /// The `#define` lines of those in use that are not `defined` yet, with the calls' numbers
    /// first. A constant that a description defines gets its expression as a comment.
    pub fn definitions(&self, target: &Target, defined: &BTreeSet<&str>) -> String {
        let missing = self
            .used
            .iter()
            .filter(|(name, _)| !defined.contains(name.as_str()));
        let (calls, others): (Vec<_>, Vec<_>) =
            missing.partition(|(name, _)| name.starts_with('_'));
        let lines = calls
            .into_iter()
            .chain(others)
            .map(|(name, (value, described))| {
                let expression = target.defines.get(described);
                let expression =
                    expression.filter(|it| it.contains(|it: char| it.is_ascii_uppercase()));
                let note = expression.map_or(String::new(), |it| format!(" /* {} */", comment(it)));
                match value.starts_with('-') {
                    true => format!("#define {name} ({value}){note}\n"),
                    false => format!("#define {name} {value}{note}\n"),
                }
            });
        lines.collect()
    }
}
