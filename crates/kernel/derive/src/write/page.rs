//! The text of one group as it is being written, and the names in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::InterfaceKind;
use crate::model::Model;
use crate::texts::{PREFIX, SYSTEM_CALLS};

/// A description's names may have 200 bytes, and each joins up to three of these.
const LONGEST_WORD: usize = 60;

pub const NO_32_BIT_CALLS: &str = "meta arches[\"amd64\"]\n\n";

/// A field's or an option's name, and its type.
pub type Member = (String, String);

pub struct Page<'m> {
    pub model: &'m Model,
    /// The group's name, which starts each name on the page.
    pub id: String,
    /// The name and the size of each resource of the model's that is declared.
    pub resources: BTreeMap<String, (String, u8)>,
    /// Those of them that some call makes.
    pub made: BTreeSet<String>,
    /// The records and policies that are being written, which nothing in them may hold.
    pub open: Vec<&'m str>,
    calls: String,
    declarations: String,
    names: BTreeSet<String>,
    known: BTreeMap<String, String>,
}

impl<'m> Page<'m> {
    pub fn new(model: &'m Model, id: String) -> Self {
        Self {
            model,
            id,
            resources: BTreeMap::new(),
            made: BTreeSet::new(),
            open: Vec::new(),
            calls: String::new(),
            declarations: String::new(),
            names: BTreeSet::new(),
            known: BTreeMap::new(),
        }
    }

    pub fn finish(mut self, kind: InterfaceKind, name: &str) -> String {
        self.loosen_unmade();
        // Only a device's handlers differ for 32-bit callers.
        let arches = match kind {
            InterfaceKind::Device => "",
            _ => NO_32_BIT_CALLS,
        };
        let (name, kind) = (name.escape_default(), kind.as_str());
        let (calls, declarations) = (self.calls, self.declarations);
        format!("# {name} ({kind}), as derived from the kernel.\n\n{arches}{calls}\n{declarations}")
    }

    /// A resource that no call here makes comes from another interface. Any descriptor or a small
    /// number is the best guess at it.
    fn loosen_unmade(&mut self) {
        let unmade = self.resources.iter().filter(|it| !self.made.contains(it.0));
        for (name, (ty, bytes)) in unmade.filter(|it| it.1.0 != format!("{}$fd", self.id)) {
            let (base, loose) = match name.starts_with("fd_") {
                true => ("fd".into(), "fd".into()),
                false => (
                    format!("int{}", 8 * bytes),
                    format!("int{}[0:3]", 8 * bytes),
                ),
            };
            let declaration = format!("resource {ty}[{base}]");
            self.declarations = self
                .declarations
                .replace(&declaration, &format!("type {ty} {loose}"));
        }
    }

    /// `rest` is what follows the call's name. The first call of a name counts.
    pub fn call(&mut self, base: &str, variant: &str, rest: impl Display) {
        self.noted_call(base, variant, rest, "");
    }

    /// With the kernel's name for it, as a comment.
    pub fn noted_call(&mut self, base: &str, variant: &str, rest: impl Display, note: &str) {
        debug_assert!(SYSTEM_CALLS.split(' ').any(|it| it == base), "{base}");
        let name = match variant {
            "" => format!("{base}${}", self.id),
            _ => format!("{base}${}_{}", self.id, word(variant)),
        };
        if self.names.insert(name.clone()) {
            self.calls += &format!("{name}{rest}{}\n", comment(note));
        }
    }

    /// Declares what `text` makes of a new name like `hint`, and returns that name.
    pub fn declare(&mut self, hint: &str, text: impl FnOnce(&str) -> String) -> String {
        // No group's name has a `$`, so this is apart from the names of every other group.
        let stem = format!("{}${}", self.id, word(hint));
        let numbered = (2..).map(|number| format!("{stem}_{number}"));
        let mut names = [stem.clone()].into_iter().chain(numbered);
        let name = names
            .find(|it| !self.names.contains(it))
            .unwrap_or_default();
        self.declarations.extend([&text(&name), "\n"]);
        self.names.insert(name.clone());
        name
    }

    /// What `make` gave the first time for this key.
    pub fn once(&mut self, key: &str, make: impl FnOnce(&mut Self) -> String) -> String {
        if let Some(known) = self.known.get(key) {
            return known.clone();
        }
        let made = make(self);
        self.known.insert(key.into(), made.clone());
        made
    }

    pub fn resource(&mut self, hint: &str, base: &str) -> String {
        self.declare(hint, |name| format!("resource {name}[{base}]"))
    }

    /// `values` must not be empty.
    pub fn set(&mut self, hint: &str, values: impl IntoIterator<Item = String>) -> String {
        let values = Vec::from_iter(values).join(", ");
        self.once(&format!("= {values}"), |page| {
            page.declare(hint, |name| format!("{name} = {values}"))
        })
    }

    /// What `string` and `stringnoz` take for one of `texts`, which must not be empty.
    pub fn strings(&mut self, hint: &str, texts: &[impl AsRef<str>]) -> String {
        match texts {
            [only] => quoted(only.as_ref()),
            _ => self.set(hint, texts.iter().map(|it| quoted(it.as_ref()))),
        }
    }

    /// The fields lie one after the other, with no padding.
    pub fn sequence(&mut self, hint: &str, fields: &[Member]) -> String {
        self.declare(hint, |name| {
            format!("{name} {{\n{}}} [packed]", members(fields))
        })
    }

    /// A union that is as large as the chosen option.
    pub fn choice(&mut self, hint: &str, options: &[Member]) -> String {
        self.union(hint, options, "varlen")
    }

    pub fn union(&mut self, hint: &str, options: &[Member], attribute: &str) -> String {
        self.declare(hint, |name| {
            format!("{name} [\n{}] [{attribute}]", members(options))
        })
    }
}

pub fn member(name: &str, ty: impl Display) -> Member {
    (name.into(), ty.to_string())
}

fn members(all: &[Member]) -> String {
    let mut taken = BTreeSet::new();
    let line = |(name, ty): &Member| {
        let mut name = word(name);
        if !name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_') {
            name.insert(0, '_');
        }
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        format!("\t{name}\t{ty}\n")
    };
    all.iter().map(line).collect()
}

pub fn group_name(id: &str) -> String {
    format!("{PREFIX}{}", word(id.trim_start_matches('/')))
}

/// Fit to be a part of a name. A long one keeps its end, which is what tells paths apart, and a
/// hash of the rest.
pub fn word(text: &str) -> String {
    let plain = |it: char| if it.is_ascii_alphanumeric() { it } else { '_' };
    let word = String::from_iter(text.chars().map(plain));
    if word.len() <= LONGEST_WORD {
        return word;
    }
    let hash = blake3::hash(text.as_bytes()).to_hex();
    format!(
        "{}_{}_{}",
        &word[..16],
        &hash[..6],
        &word[word.len() - (LONGEST_WORD - 24)..]
    )
}

pub fn comment(note: &str) -> String {
    match note {
        "" => String::new(),
        _ => format!("\t# {}", note.escape_default()),
    }
}

/// The language has no escapes, so any other text is written in hex.
pub fn quoted(text: &str) -> String {
    let bytes = text.bytes().take(1024);
    match bytes
        .clone()
        .all(|it| it == b' ' || (it.is_ascii_graphic() && it != b'"'))
    {
        true => format!("\"{}\"", String::from_iter(bytes.map(char::from))),
        false => format!(
            "`{}`",
            String::from_iter(bytes.map(|it| format!("{it:02x}")))
        ),
    }
}
