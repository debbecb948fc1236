//! Under which options Kbuild compiles a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::condition::{Branches, Condition, whole_lines};
use super::read;

/// The lists that go into the kernel or become modules. Any other is a part of an object.
const FINAL_LISTS: [&str; 5] = ["obj", "lib", "core", "drivers", "libs"];
/// An object in a list, in a variable, in a module, and a few to spare.
const MOST_STEPS: usize = 6;

/// A line such as `ext4-$(CONFIG_X) += acl.o`.
struct Rule {
    /// `ext4`.
    list: String,
    condition: Condition,
    words: Vec<String>,
}

pub(super) struct Makefiles<'t> {
    tree: &'t Path,
    rules: HashMap<PathBuf, Rc<[Rule]>>,
}

impl<'t> Makefiles<'t> {
    pub fn new(tree: &'t Path) -> Self {
        let rules = HashMap::new();
        Self { tree, rules }
    }

    /// `None` if no makefile names its object.
    pub fn condition_of(&mut self, source: &Path) -> Option<Condition> {
        self.ways_to(&source.with_extension("o"), "")
    }

    /// `ending` is a slash for a folder. Any makefile above it may name it.
    fn ways_to(&mut self, path: &Path, ending: &str) -> Option<Condition> {
        let mut ways = Vec::new();
        for folder in path.ancestors().skip(1) {
            let word = format!("{}{ending}", path.strip_prefix(folder).ok()?.display());
            if let Some(listed) = listed(&self.rules_of(folder), &[word], MOST_STEPS) {
                let entered = self.ways_to(folder, "/").unwrap_or(Condition::TRUE);
                ways.push(Condition::All(vec![listed, entered]));
            }
        }
        (!ways.is_empty()).then_some(Condition::Any(ways))
    }

    fn rules_of(&mut self, folder: &Path) -> Rc<[Rule]> {
        let rules = self.rules.entry(folder.into()).or_insert_with(|| {
            let texts = ["Kbuild", "Makefile"].map(|it| read(&self.tree.join(folder).join(it)));
            texts.iter().flat_map(|it| parse(it)).collect()
        });
        Rc::clone(rules)
    }
}

/// The condition under which one of these words ends up in a final list.
fn listed(rules: &[Rule], words: &[String], steps: usize) -> Option<Condition> {
    let naming = rules.iter();
    let naming = naming.filter(|rule| rule.words.iter().any(|it| words.contains(it)));
    let ways = naming.filter_map(|rule| {
        if FINAL_LISTS.contains(&rule.list.as_str()) {
            return Some(rule.condition.clone());
        }
        let list = &rule.list;
        let mut names = vec![
            format!("{list}.o"),
            format!("$({list})"),
            format!("$({list}-y)"),
            format!("$({list}-objs)"),
        ];
        names.retain(|it| !words.contains(it));
        let outer = listed(rules, &names, steps.checked_sub(1)?)?;
        Some(Condition::All(vec![rule.condition.clone(), outer]))
    });
    let ways = Vec::from_iter(ways);
    (!ways.is_empty()).then_some(Condition::Any(ways))
}

fn parse(text: &str) -> Vec<Rule> {
    let (mut rules, mut branches) = (Vec::new(), Branches::default());
    for (_, line) in whole_lines(text) {
        let line = line.split('#').next().unwrap_or_default().trim();
        if let Some(rest) = line.strip_prefix("else") {
            branches.switch(test(rest.trim()).unwrap_or(Condition::TRUE));
        } else if line == "endif" {
            branches.close();
        } else if let Some(condition) = test(line) {
            branches.open(condition);
        } else if let Some((left, right)) = line.split_once('=') {
            let left = left.trim_end_matches(['+', ':', '?']).trim();
            let plain = ["-y", "-m", "-objs"]
                .iter()
                .find_map(|it| left.strip_suffix(it));
            let list = left.split_once("-$(").map(|it| it.0).or(plain);
            let mut conditions = vec![branches.condition(), Condition::of_names(left)];
            conditions.extend((left == "obj-m").then(|| Condition::On("MODULES".into())));
            rules.push(Rule {
                list: list.unwrap_or(left).to_owned(),
                condition: Condition::All(conditions),
                words: right.split_whitespace().map(String::from).collect(),
            });
        }
    }
    rules
}

/// The condition of a line such as `ifeq ($(CONFIG_X),y)`.
fn test(line: &str) -> Option<Condition> {
    let (keyword, rest) = line.split_once([' ', '\t', '('])?;
    let with_nothing = rest.replace(' ', "");
    let with_nothing = with_nothing.ends_with(",)") || with_nothing.starts_with("(,");
    let wants_on = match keyword {
        "ifdef" => true,
        "ifndef" => false,
        "ifeq" => !with_nothing,
        "ifneq" => with_nothing,
        _ => return None,
    };
    Some(match Condition::of_names(rest) {
        Condition::All(names) if names.len() != 1 => Condition::Unknown,
        on if wants_on => on,
        on => on.negated(),
    })
}
