//! Derived description text, by group, and the parts of it that a program needs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// Starts the name of each derived group, type and call's variant.
pub const PREFIX: &str = "auto_";

/// Those that have derived variants.
pub const SYSTEM_CALLS: &str = "bind connect getsockopt ioctl mkdir mknod mmap mount openat poll \
    read rmdir sendmsg sendto setsockopt socket write syz_genetlink_get_family_id \
    syz_init_net_socket syz_read_setting syz_write_setting";

/// Each group's text uses only its own declarations and the built-in ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Texts(pub BTreeMap<String, String>);

impl Texts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds the declarations of `other` whose names are new.
    pub fn fill_from(&mut self, other: &Self) {
        for (group, theirs) in &other.0 {
            let own = self.0.entry(group.clone()).or_default();
            if own.is_empty() {
                own.clone_from(theirs);
            } else if own != theirs {
                let known = BTreeSet::from_iter(declarations(own).map(|it| it.0));
                let new = declarations(theirs).filter(|it| !known.contains(it.0));
                let new = String::from_iter(new.flat_map(|it| [it.1, "\n"]));
                own.extend(["\n", &new]);
            }
        }
    }

    /// Only the calls that `programs` make, and what those refer to.
    pub fn needed_by(&self, programs: &str) -> Self {
        let calls = derived_calls(programs);
        let groups = self.0.iter().filter_map(|(group, text)| {
            let mut pending = Vec::from_iter(calls.iter().copied().filter(|it| text.contains(it)));
            let mut rest = BTreeMap::from_iter(declarations(text));
            pending.retain(|call| rest.contains_key(call));
            pending.first()?;
            pending.push("meta");
            let mut kept = String::new();
            while let Some(name) = pending.pop() {
                if let Some(declaration) = rest.remove(name) {
                    kept.extend([declaration, "\n"]);
                    pending.extend(words(declaration));
                }
            }
            Some((group.clone(), kept))
        });
        Self(groups.collect())
    }
}

/// The names in the text of programs that look like those of derived calls.
pub fn derived_calls(programs: &str) -> BTreeSet<&str> {
    (named_calls(programs).filter(|name| is_derived_call(name))).collect()
}

/// The name of each call in the text of programs.
pub fn named_calls(programs: &str) -> impl Iterator<Item = &str> {
    let heads = programs
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'));
    heads.filter_map(|line| words(line.split_once('(')?.0).last())
}

/// It goes by the name, so it holds for a derived call that the user has refined too.
pub fn is_derived_call(name: &str) -> bool {
    (name.split_once('$')).is_some_and(|(_, variant)| variant.starts_with(PREFIX))
}

/// Whether a word of `--enable` can name a derived call or group on any kernel.
pub fn may_name_derived(word: &str) -> bool {
    let start = word.split(['*', '?', '[']).next().unwrap_or_default();
    let variants = SYSTEM_CALLS.split(' ').map(|it| format!("{it}${PREFIX}"));
    let mut names = variants.chain([PREFIX.into()]);
    SYSTEM_CALLS.split(' ').any(|it| it == word)
        || names.any(|it| start.starts_with(&it) || (start != word && it.starts_with(start)))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_' && it != '$');
    words.filter(|it| !it.is_empty())
}

/// The name and the text of each, as the writer lays them out: only a record's fields and its end
/// continue a declaration.
fn declarations(mut text: &str) -> impl Iterator<Item = (&str, &str)> {
    let all = std::iter::from_fn(move || {
        let mut ends = text.match_indices('\n').map(|it| it.0);
        let end = ends.find(|&at| !text[at + 1..].starts_with(['\t', '}', ']']));
        let declaration;
        (declaration, text) = text.split_at_checked(end.map_or(text.len().max(1), |at| at + 1))?;
        Some(declaration.trim_end())
    });
    all.filter(|it| !it.starts_with('#'))
        .filter_map(|declaration| {
            let name = words(declaration).find(|it| !matches!(*it, "resource" | "type"))?;
            Some((name, declaration))
        })
}
