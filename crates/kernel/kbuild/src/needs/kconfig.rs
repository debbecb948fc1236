//! What Kconfig says of each option, and so which others must be set to turn one on.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::Path;

use super::condition::{Condition, whole_lines};
use super::read;
use crate::config::Config;

/// With it, drivers of other machines compile, and do not run.
const NEVER_SET: [&str; 1] = ["COMPILE_TEST"];

/// One `config` block. An option may have several.
#[derive(Default)]
struct Entry {
    name: String,
    file: String,
    first_line: usize,
    last_line: usize,
    is_switch: bool,
    depends: Vec<Condition>,
    /// When it can be set by hand, if ever.
    prompt: Option<Condition>,
    /// When it is on by itself.
    defaults: Vec<Condition>,
    selects: Vec<(String, Condition)>,
}

/// An `if`, a `menu` or a `choice` that is open.
#[derive(Default)]
struct Block {
    depends: Vec<Condition>,
    visible: Vec<Condition>,
}

#[derive(Default)]
pub(super) struct Kconfig {
    entries: Vec<Entry>,
    by_name: HashMap<String, Vec<usize>>,
    selectors: HashMap<String, Vec<(usize, Condition)>>,
}

impl Kconfig {
    pub fn read(tree: &Path) -> Self {
        let mut all = Self::default();
        all.add_file(tree, "Kconfig", &mut Vec::new(), &mut BTreeSet::new());
        for (index, entry) in all.entries.iter_mut().enumerate() {
            let named = all.by_name.entry(entry.name.clone());
            named.or_default().push(index);
            for (name, condition) in entry.selects.drain(..) {
                let selectors = all.selectors.entry(name);
                selectors.or_default().push((index, condition));
            }
        }
        all
    }

    fn add_file(
        &mut self,
        tree: &Path,
        file: &str,
        blocks: &mut Vec<Block>,
        seen: &mut BTreeSet<String>,
    ) {
        if !seen.insert(file.to_owned()) {
            return;
        }
        let text = read(&tree.join(file));
        let (mut is_in_entry, mut is_in_block_head, mut help) = (false, false, None::<Help>);
        for (number, line) in whole_lines(&text) {
            if help.as_mut().is_some_and(|it| it.takes(&line)) {
                continue;
            }
            help = None;
            let code = without_comment(&line).trim();
            let (keyword, rest) = code.split_once([' ', '\t']).unwrap_or((code, ""));
            let rest = rest.trim();
            match keyword {
                "" => continue,
                "help" | "---help---" => help = Some(Help::default()),
                "config" | "menuconfig" | "if" | "menu" | "choice" | "endif" | "endmenu"
                | "endchoice" | "source" | "comment" => {
                    is_in_entry = keyword.ends_with("config");
                    is_in_block_head = keyword == "menu" || keyword == "choice";
                }
                _ => {}
            }
            match keyword {
                "config" | "menuconfig" => self.entries.push(Entry {
                    name: rest.to_owned(),
                    file: file.to_owned(),
                    first_line: number,
                    depends: blocks.iter().flat_map(|it| it.depends.clone()).collect(),
                    ..Entry::default()
                }),
                "if" => blocks.push(Block {
                    depends: vec![Condition::of_kconfig(rest)],
                    ..Block::default()
                }),
                "menu" | "choice" => blocks.push(Block::default()),
                "endif" | "endmenu" | "endchoice" => drop(blocks.pop()),
                "source" => {
                    let path = rest.trim_matches('"').replace("$(SRCARCH)", "x86");
                    self.add_file(tree, &path, blocks, seen);
                }
                _ => {}
            }
            if let Some(entry) = self.entries.last_mut().filter(|_| is_in_entry) {
                entry.last_line = number;
                entry.add(keyword, rest, blocks);
            } else if let Some(block) = blocks.last_mut().filter(|_| is_in_block_head) {
                let condition = Condition::of_kconfig(rest.get(2..).unwrap_or_default());
                match keyword {
                    "depends" => block.depends.push(condition),
                    "visible" => block.visible.push(condition),
                    _ => {}
                }
            }
        }
    }

    /// The options of `y`, `m` and `n` whose entries hold one of these lines, help aside.
    pub fn defined_at(&self, file: &str, lines: &[RangeInclusive<usize>]) -> Vec<&str> {
        let holds_one = |entry: &Entry| {
            (lines.iter()).any(|it| *it.start() <= entry.last_line && entry.first_line <= *it.end())
        };
        let entries = self.entries.iter();
        let entries = entries.filter(|it| it.file == file && it.is_switch && holds_one(it));
        entries.map(|it| it.name.as_str()).collect()
    }
}

impl Entry {
    fn add(&mut self, keyword: &str, rest: &str, blocks: &[Block]) {
        // A prompt may hold the word too.
        let after_prompt = rest.rfind('"').filter(|_| rest.starts_with('"'));
        let (value, condition) = match rest[after_prompt.unwrap_or(0)..].split_once(" if ") {
            Some((value, condition)) => (value, Condition::of_kconfig(condition)),
            None => (rest, Condition::TRUE),
        };
        self.is_switch |= keyword.ends_with("bool") || keyword.ends_with("tristate");
        match keyword {
            "bool" | "tristate" | "prompt" if !rest.is_empty() => {
                let visible = blocks.iter().flat_map(|it| it.visible.clone());
                self.prompt = Some(Condition::All(visible.chain([condition]).collect()));
            }
            "default" | "def_bool" | "def_tristate" => {
                let both = vec![Condition::of_kconfig(value), condition];
                self.defaults.push(Condition::All(both));
            }
            "select" => self.selects.push((value.trim().to_owned(), condition)),
            "depends" => {
                let text = rest.strip_prefix("on").unwrap_or(rest);
                self.depends.push(Condition::of_kconfig(text));
            }
            _ => {}
        }
    }
}

fn without_comment(line: &str) -> &str {
    let mut is_quoted = false;
    let start = line.find(|letter| {
        is_quoted ^= letter == '"';
        letter == '#' && !is_quoted
    });
    &line[..start.unwrap_or(line.len())]
}

/// A help text ends at the first line that is indented less than its own first.
#[derive(Default)]
struct Help {
    indent: Option<usize>,
}

impl Help {
    fn takes(&mut self, line: &str) -> bool {
        if line.trim().is_empty() {
            return true;
        }
        let blanks = line.chars().take_while(|it| it.is_whitespace());
        let indent = blanks.fold(0, |at, it| if it == '\t' { at / 8 * 8 + 8 } else { at + 1 });
        indent > 0 && indent >= *self.indent.get_or_insert(indent)
    }
}

/// The options to set.
pub(super) type Plan = BTreeSet<String>;

/// Finds few options that make a condition hold. It never turns one off.
pub(super) struct Solver<'a> {
    kconfig: &'a Kconfig,
    config: &'a Config,
    /// The user's own options, whose `n` stands.
    refused: &'a [&'a str],
    plans: HashMap<String, Option<Plan>>,
}

impl<'a> Solver<'a> {
    pub fn new(kconfig: &'a Kconfig, config: &'a Config, refused: &'a [&'a str]) -> Self {
        Self {
            kconfig,
            config,
            refused,
            plans: HashMap::new(),
        }
    }

    pub fn solve(&mut self, condition: &Condition) -> Option<Plan> {
        match condition {
            _ if !condition.fails(self.config) => Some(Plan::new()),
            Condition::On(name) => self.turn_on(name),
            Condition::Equal(name, value) if value == "y" => self.turn_on(name),
            Condition::All(parts) => self.solve_all(parts),
            Condition::Any(parts) => {
                let plans = parts.iter().filter_map(|it| self.solve(it));
                plans.min_by_key(Plan::len)
            }
            _ => None,
        }
    }

    fn solve_all<'c>(&mut self, parts: impl IntoIterator<Item = &'c Condition>) -> Option<Plan> {
        let plans: Option<Vec<_>> = parts.into_iter().map(|it| self.solve(it)).collect();
        Some(plans?.into_iter().flatten().collect())
    }

    fn turn_on(&mut self, name: &str) -> Option<Plan> {
        if let Some(known) = self.plans.get(name) {
            return known.clone();
        }
        // Also the answer to a way that leads back here.
        self.plans.insert(name.to_owned(), None);
        if NEVER_SET.contains(&name) || self.refused.contains(&name) {
            return None;
        }
        let plan = self.directly(name).or_else(|| self.by_selection(name));
        self.plans.insert(name.to_owned(), plan.clone());
        plan
    }

    fn directly(&mut self, name: &str) -> Option<Plan> {
        let (kconfig, mut plans) = (self.kconfig, Vec::new());
        for entry in (kconfig.by_name.get(name)?.iter()).map(|&it| &kconfig.entries[it]) {
            if let Some(prompt) = &entry.prompt {
                let plan = self.solve_all(entry.depends.iter().chain([prompt]));
                plans.extend(plan.map(|it| &it | &Plan::from([name.to_owned()])));
                continue;
            }
            for default in &entry.defaults {
                // An empty plan means that it is off for a reason that we cannot see.
                let plan = self.solve_all(entry.depends.iter().chain([default]));
                plans.extend(plan.filter(|it| !it.is_empty()));
            }
        }
        plans.into_iter().min_by_key(Plan::len)
    }

    /// A selector beside the option is likelier to be the code that uses it.
    fn by_selection(&mut self, name: &str) -> Option<Plan> {
        let kconfig = self.kconfig;
        let own = &kconfig.entries[kconfig.by_name.get(name)?[0]];
        let plans = kconfig
            .selectors
            .get(name)?
            .iter()
            .filter_map(|(index, when)| {
                let selector = &kconfig.entries[*index];
                let plan = self.solve_all([&Condition::On(selector.name.clone()), when])?;
                (!plan.is_empty()).then_some((selector.file != own.file, plan))
            });
        let best = plans.min_by_key(|(is_far, plan)| (*is_far, plan.len()));
        best.map(|(_, plan)| plan)
    }
}
