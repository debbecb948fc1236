//! The C that surrounds the calls. A file gets only what it uses.
//!
//! It is the C that is shared with the agent ([`kernel_protocol::c`], [`kernel_protocol::pseudo`]), and that in
//! `support/`, which does in a reproducer what the agent does in Rust.
//!
//! Each source is a list of items, each of which defines one name: a macro, a type, a variable or a
//! function. An item starts and ends in the first column, comes after those that it uses, and is
//! kept if kept code mentions its name. A macro in capitals is a constant, and goes to the top of
//! the file, so several sources may define it. `#if` lines name [`Need`]s, and are resolved here.

use std::collections::BTreeSet;

use kernel_protocol::mailbox::THREADS;

use crate::literals::literal;
use crate::needs::{Need, Needs};
use crate::text::identifiers;

const CALLING: [&str; 5] = [
    include_str!("support/memory.c"),
    include_str!("support/signals.c"),
    include_str!("support/call.c"),
    include_str!("support/threads.c"),
    include_str!("support/make_call.c"),
];
const FOR_PSEUDO_CALLS: [&str; 2] = [
    include_str!("support/pseudo.c"),
    include_str!("support/inflate.c"),
];
const RUNNING: [&str; 3] = [
    include_str!("support/setup.c"),
    include_str!("support/keeper.c"),
    include_str!("support/detectors.c"),
];

struct Item {
    name: String,
    text: String,
    /// Items with no blank line between them share one. All constants have `None`.
    paragraph: Option<usize>,
}

pub struct Support {
    /// The constants come first.
    items: Vec<Item>,
}

impl Support {
    /// `outcomes` is the most results that one worker has to print.
    pub fn new(needs: &Needs, outcomes: usize) -> Self {
        let mut sources =
            Vec::from_iter(kernel_protocol::c::COMMON.iter().map(|source| source.text));
        sources.extend(CALLING);
        if needs.has(Need::Pseudo) {
            sources.extend(FOR_PSEUDO_CALLS);
            sources.extend(
                kernel_protocol::pseudo::SOURCES
                    .iter()
                    .map(|source| source.text),
            );
        }
        sources.extend(RUNNING);
        let mut constants = format!("#define MOST_THREADS {THREADS}\n");
        constants += &format!("#define MOST_OUTCOMES {outcomes}\n");
        for (name, value) in kernel_protocol::c::CONSTANTS {
            constants += &format!("#define {name} {}\n", literal(value, true));
        }
        sources.push(&constants);

        let mut support = Self { items: Vec::new() };
        sources.iter().for_each(|source| support.add(source, needs));
        let place = |item: &Item| (item.paragraph.is_some(), !item.name.starts_with("__NR_"));
        support.items.sort_by_key(place);
        support
    }

    fn add(&mut self, source: &str, needs: &Needs) {
        let mut paragraph = self.items.len();
        let mut text = String::new();
        for line in resolve(source, needs) {
            if line.is_empty() && text.is_empty() {
                paragraph = self.items.len();
                continue;
            }
            text.extend([line, "\n"]);
            let is_macro = text.lines().any(|line| line.starts_with("#define"));
            let ends = if is_macro {
                !line.ends_with('\\')
            } else {
                !line.starts_with(['\t', ' ', '/']) && line.ends_with([';', '}'])
            };
            if !ends {
                continue;
            }
            let text = std::mem::take(&mut text);
            let name = defined_name(&text).to_owned();
            let is_constant = is_macro && !name.starts_with(|it: char| it.is_ascii_lowercase());
            self.items.push(Item {
                name,
                text,
                paragraph: (!is_constant).then_some(paragraph),
            });
        }
    }

    /// All that it could define.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.items.iter().map(|item| item.name.as_str())
    }

    /// `None` for one that is no number.
    pub fn constants(&self) -> impl Iterator<Item = (&str, Option<u64>)> {
        let constants = self.items.iter().filter(|item| item.paragraph.is_none());
        constants.map(|item| {
            let value = item.text.split_whitespace().last().unwrap_or_default();
            let value = value.trim_matches(['(', ')']);
            let number = match value.strip_prefix("0x") {
                Some(hex) => i64::from_str_radix(hex, 16),
                None => value.parse(),
            };
            (item.name.as_str(), number.ok().map(|it| it as u64))
        })
    }

    /// The text of the items that the code uses, and their names. Every name in `own` is a use.
    /// `described` holds names from descriptions too, so only its calls and types are uses.
    pub fn select(&self, own: &str, described: &str) -> (String, BTreeSet<&str>) {
        let is_type = |item: &&Item| item.text.starts_with("typedef");
        let types = self.items.iter().filter(is_type);
        let types: BTreeSet<&str> = types.map(|item| item.name.as_str()).collect();
        let uses = identifiers(described);
        let uses = uses.filter(|(name, rest)| rest.starts_with('(') || types.contains(name));
        let uses = identifiers(own).chain(uses);
        let mut wanted: BTreeSet<&str> = uses.map(|(name, _)| name).collect();
        let (mut kept, mut names) = (Vec::new(), BTreeSet::new());
        for item in self.items.iter().rev() {
            // `call` is both a macro and a struct, so only a constant can be a repetition.
            let is_repeated = item.paragraph.is_none() && names.contains(item.name.as_str());
            if wanted.contains(item.name.as_str()) && !is_repeated {
                wanted.extend(identifiers(&item.text).map(|(name, _)| name));
                names.insert(item.name.as_str());
                kept.push(item);
            }
        }
        kept.reverse();
        let mut text = String::new();
        for paragraph in kept.chunk_by(|a, b| a.paragraph == b.paragraph) {
            text.push('\n');
            text.extend(paragraph.iter().map(|item| item.text.as_str()));
        }
        (text, names)
    }
}

/// The lines whose conditions hold. `&&` binds more tightly than `||`.
fn resolve<'s>(source: &'s str, needs: &Needs) -> Vec<&'s str> {
    let holds = |word: &str| match word.strip_prefix('!') {
        Some(name) => !needs.has_named(name),
        None => needs.has_named(word),
    };
    let (mut open, mut lines) = (Vec::new(), Vec::new());
    for line in source.lines() {
        if let Some(condition) = line.strip_prefix("#if ") {
            let mut alternatives = condition.split(" || ");
            open.push(alternatives.any(|it| it.split(" && ").all(holds)));
        } else if let ("#else", Some(last)) = (line, open.last_mut()) {
            *last = !*last;
        } else if line == "#endif" {
            open.pop();
        } else if !open.contains(&false) {
            lines.push(line);
        }
    }
    lines
}

fn defined_name(item: &str) -> &str {
    let mut previous = "";
    for (name, rest) in identifiers(item) {
        let ends_declarator = rest.starts_with(['(', '[', ';']) || rest.starts_with(" {");
        if previous == "define" || (ends_declarator && name != "__attribute__") {
            return name;
        }
        previous = name;
    }
    ""
}
