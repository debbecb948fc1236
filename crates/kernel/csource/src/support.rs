//! The C that surrounds the calls. A file gets only what it uses.
//!
//! The sources in `support/` are a list of items, each of which defines one name: a macro, a type,
//! a variable or a function. An item comes after those that it uses, and is kept if kept code
//! mentions its name. `#if` lines name [`Need`](crate::needs::Need)s, and are resolved here.

use std::collections::BTreeSet;

use crate::needs::Needs;
use crate::text::identifiers;

const CONSTANTS: &str = include_str!("support/constants.c");
const CODE: [&str; 13] = [
    include_str!("support/base.c"),
    include_str!("support/memory.c"),
    include_str!("support/signals.c"),
    include_str!("support/call.c"),
    include_str!("support/threads.c"),
    include_str!("support/front.c"),
    include_str!("support/pseudo.c"),
    include_str!("support/pseudo_network.c"),
    include_str!("support/pseudo_ring.c"),
    include_str!("support/inflate.c"),
    include_str!("support/pseudo_image.c"),
    include_str!("support/setup.c"),
    include_str!("support/keeper.c"),
];

struct Item {
    name: String,
    text: String,
    /// Items with no blank line between them share one.
    group: usize,
}

pub struct Support {
    items: Vec<Item>,
    /// The first items are these many constants.
    constants: usize,
}

impl Support {
    /// `figures` are further constants.
    pub fn new(needs: &Needs, figures: &[(&str, String)]) -> Self {
        let mut support = Self {
            items: Vec::new(),
            constants: 0,
        };
        let figures = figures.iter();
        let figures = figures.map(|(name, value)| format!("#define {name} {value}\n"));
        support.add(
            &(CONSTANTS.to_owned() + &figures.collect::<String>()),
            needs,
        );
        support.constants = support.items.len();
        CODE.iter().for_each(|code| support.add(code, needs));
        support
    }

    fn add(&mut self, source: &str, needs: &Needs) {
        let mut group = self.items.len();
        let mut text = String::new();
        for line in resolve(source, needs) {
            if line.is_empty() && text.is_empty() {
                group = self.items.len();
                continue;
            }
            text.extend([line, "\n"]);
            let is_macro = text.lines().any(|line| line.starts_with("#define"));
            let is_outer = !line.starts_with(['\t', ' ', '/']);
            let ends = match is_macro {
                true => !line.ends_with('\\'),
                false => is_outer && line.ends_with([';', '}']),
            };
            if ends {
                let (name, text) = (defined_name(&text).into(), std::mem::take(&mut text));
                self.items.push(Item { name, text, group });
            }
        }
    }

    /// All that it could define.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.items.iter().map(|item| item.name.as_str())
    }

    /// `None` for one that is no number.
    pub fn constants(&self) -> impl Iterator<Item = (&str, Option<u64>)> {
        self.items[..self.constants].iter().map(|item| {
            let value = item.text.split_whitespace().nth(2).unwrap_or_default();
            let value = value.trim_matches(['(', ')']);
            let number = match value.strip_prefix("0x") {
                Some(hex) => i64::from_str_radix(hex, 16),
                None => value.parse(),
            };
            (item.name.as_str(), number.ok().map(|it| it as u64))
        })
    }

    /// The text of what the code uses, and the names in that. `own` is wholly the generator's,
    /// while a name in `described` may be a field's, and then means nothing here.
    pub fn select(&self, own: &str, described: &str) -> (String, BTreeSet<&str>) {
        let types = self
            .items
            .iter()
            .filter(|it| it.text.starts_with("typedef"));
        let types: BTreeSet<&str> = types.map(|item| item.name.as_str()).collect();
        let used = identifiers(described);
        let used = used.filter(|(name, rest)| rest.starts_with('(') || types.contains(name));
        let mut wanted: BTreeSet<&str> = identifiers(own).chain(used).map(|it| it.0).collect();
        let mut kept = Vec::new();
        for item in self.items.iter().rev() {
            if wanted.contains(item.name.as_str()) {
                wanted.extend(identifiers(&item.text).map(|it| it.0));
                kept.push(item);
            }
        }
        let (mut text, mut group) = (String::new(), None);
        for item in kept.iter().rev() {
            if group.replace(item.group) != Some(item.group) {
                text.push('\n');
            }
            text.push_str(&item.text);
        }
        (text, kept.iter().map(|item| item.name.as_str()).collect())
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
            open.push(
                condition
                    .split(" || ")
                    .any(|it| it.split(" && ").all(holds)),
            );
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
    let mut names = identifiers(item);
    let mut previous = "";
    let name = names.find(|&(name, rest)| {
        let is_macro = std::mem::replace(&mut previous, name) == "define";
        let ends_declarator = rest.starts_with(['(', '[', ';']) || rest.starts_with(" {");
        is_macro || (ends_declarator && name != "__attribute__")
    });
    name.map_or("", |it| it.0)
}
