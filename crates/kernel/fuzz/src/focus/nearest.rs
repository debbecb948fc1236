//! Finds the branch that kept a run from each changed line, in the code of the kernel or a module.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;

use kbuild::Kernel;
use rustc_hash::FxHashMap;
use symbols::{Approach, Elf, Flow, Frame, Function};
use vm::{LOCATION_BASE, Locator, Module, Modules};

use super::changes::ChangedLine;
use super::code::{Code, in_module, unreadable};
use super::sources::{FileId, Sources};
use super::{Explanation, Focus, Nearest, extend};
use crate::Result;

/// How many of a function's outermost callers are looked for in variables.
const MOST_ROOTS: usize = 4;

/// Make it when the run begins: a rebuild replaces vmlinux, and leaves the file that this holds.
pub struct Explainer {
    vmlinux: Option<(PathBuf, io::Result<File>)>,
    locator: Locator,
}

/// An explanation that still lacks its program and its operands.
pub struct Lead {
    pub explanation: Explanation,
    /// Where its nearest place lies.
    pub block: Option<Block>,
}

/// In locations.
#[derive(Clone, PartialEq)]
pub struct Block {
    pub mark: u32,
    pub code: Vec<Range<u32>>,
    pub function: Range<u32>,
}

impl Explainer {
    pub fn new(kernel: &Kernel) -> Self {
        Self {
            vmlinux: (kernel.vmlinux.as_ref()).map(|path| (path.clone(), File::open(path))),
            locator: Locator::new(kernel),
        }
    }

    /// Each line that the focus reports as never reached is in one of them.
    pub fn leads(
        self,
        focus: &Focus,
        modules: &Modules,
        reached: &dyn Fn(u32) -> bool,
    ) -> Result<Vec<Lead>> {
        let report = focus.report(reached);
        let missed = report.never_reached.iter();
        let missed = missed.flat_map(|it| (it.first..=it.last).map(|number| (&*it.file, number)));
        let missed = BTreeSet::from_iter(missed);
        // By the base of their module.
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for line in (focus.lines.iter()).filter(|it| missed.contains(&(&*it.file, it.number))) {
            let goal = goals(line).first().copied().unwrap_or_default();
            let bases = modules.iter().map(|it| it.base);
            let base = bases.filter(|base| *base <= goal).max();
            lines.entry(base).or_default().push(line);
        }

        let mut leads = Vec::new();
        let mut add = |code: &Code<'_>, module: Option<&Module>, lines: &[&ChangedLine]| {
            let Some(sources) = &code.sources else {
                return Ok(());
            };
            let mut finder = Finder {
                code,
                sources,
                flow: code.flow(),
                reached,
                text_of: &|path| self.locator.source(module, path),
                texts: FxHashMap::default(),
                names: FxHashMap::default(),
                holders: FxHashMap::default(),
            };
            lines.iter().try_for_each(|it| finder.add(it, &mut leads))
        };
        if let Some((lines, (path, file))) = lines.get(&None).zip(self.vmlinux.as_ref()) {
            let (mut file, mut bytes) = (file.as_ref().map_err(|it| unreadable(path, it))?, vec![]);
            (file.read_to_end(&mut bytes)).map_err(|cause| unreadable(path, cause))?;
            add(&Code::new(path, &Elf::new(path, bytes))?, None, lines)?;
        }
        for module in modules.iter() {
            if let Some(lines) = lines.get(&Some(module.base)) {
                in_module(module, |code| add(code, Some(module), lines))?;
            }
        }
        Ok(leads)
    }
}

/// The marks that would have shown that the line ran.
fn goals(line: &ChangedLine) -> Vec<u64> {
    match line.evidence.is_empty() {
        true => Vec::from_iter(line.sites.iter().map(|&it| LOCATION_BASE | u64::from(it))),
        false => Vec::from_iter(line.evidence.iter().flat_map(|it| &it.needed).copied()),
    }
}

/// The source function of each line that has code in one compiled function.
type Names<'c> = FxHashMap<(FileId, u32), &'c str>;

/// For the kernel, or for one module.
struct Finder<'c, 'a> {
    code: &'c Code<'a>,
    sources: &'c Sources<'a>,
    flow: Flow<'c, 'a>,
    reached: &'c dyn Fn(u32) -> bool,
    text_of: &'c dyn Fn(&str) -> Option<String>,
    texts: FxHashMap<String, Option<String>>,
    /// By the start of the compiled function, as is `holders`.
    names: FxHashMap<u64, Names<'c>>,
    holders: FxHashMap<u64, Vec<&'a str>>,
}

impl<'c> Finder<'c, '_> {
    fn add(&mut self, line: &ChangedLine, leads: &mut Vec<Lead>) -> Result<()> {
        let (goals, reached) = (goals(line), self.reached);
        let function = self.function_of(line, &goals)?;
        let ways = self.flow.approaches(&goals, |mark| reached(mark as u32));
        // An inlined function has many copies, and a way into one that was entered says more.
        let is_inside = |way: &&Approach| {
            let mut frames = self.frames(way.mark - 1);
            frames.extend(way.fork.iter().flat_map(|&at| self.frames(at)));
            frames.iter().any(|it| it.function == function)
        };
        let inside = ways.found.iter().find(is_inside);
        let way = inside.or(ways.found.first());
        let mut lead = Lead {
            explanation: Explanation {
                file: line.file.to_string(),
                function: function.into(),
                entered: inside.is_some() || way.is_none() && self.is_entered(&goals),
                nearest: way.map(|way| self.nearest(way, &line.file)),
                ..Explanation::default()
            },
            block: way.and_then(|way| self.block(way.mark)),
        };
        match way {
            None => lead.explanation.held_by = self.holders(&ways.roots),
            Some(way) if inside.is_none() => lead.explanation.through = self.between(way, function),
            Some(_) => {}
        }
        let is_same = |other: &&mut Lead| {
            let [one, other] = [&lead, other].map(|it| {
                let Explanation {
                    file,
                    function,
                    nearest,
                    ..
                } = &it.explanation;
                (file, function, nearest)
            });
            one == other
        };
        match leads.iter_mut().find(is_same) {
            Some(same) => extend(&mut same.explanation.lines, line),
            None => {
                extend(&mut lead.explanation.lines, line);
                leads.push(lead);
            }
        }
        Ok(())
    }

    fn frames(&self, address: u64) -> Vec<Frame<'c>> {
        self.sources.debug.frames(address).unwrap_or_default()
    }

    fn compiled(&self, address: u64) -> Option<&'c Function<'c>> {
        Function::at(&self.code.functions, address)
    }

    fn is_entered(&self, goals: &[u64]) -> bool {
        let functions = goals.iter().filter_map(|&goal| self.compiled(goal - 1));
        let mut sites = functions.flat_map(|it| self.code.sites(it));
        sites.any(|site| (self.reached)(site as u32))
    }

    /// A statement may have no instruction, and then counts with the nearest line that has.
    fn function_of(&mut self, line: &ChangedLine, goals: &[u64]) -> Result<&'c str> {
        let Some(compiled) = goals.first().and_then(|&goal| self.compiled(goal - 1)) else {
            return Ok("");
        };
        let (start, sources) = (compiled.range.start, self.sources);
        if !self.names.contains_key(&start) {
            let mut names = Names::default();
            self.code.each_stretch(sources, compiled, |frames, _| {
                let named =
                    |it: &Frame<'c>| Some(((sources.id_of(it.file)?, it.line), it.function));
                names.extend(frames.iter().filter_map(named));
            })?;
            self.names.insert(start, names);
        }
        let file = sources.id_of(&line.file);
        let names = self.names[&start].iter().filter(|it| Some(it.0.0) == file);
        let nearest = names.min_by_key(|((_, number), _)| (number.abs_diff(line.number), *number));
        Ok(nearest.map_or(compiled.name(), |it| it.1))
    }

    fn nearest(&mut self, way: &Approach, changed_file: &str) -> Nearest {
        let frames = self.frames(way.fork.unwrap_or(way.mark - 1));
        // The line that uses a header's helper says more than the helper's own.
        let is_telling = |frame: &&Frame<'_>| {
            let is_own = !frame.file.ends_with(".h");
            frame.line > 0 && (is_own || self.sources.relative(frame.file) == changed_file)
        };
        let Some(frame) = frames.iter().find(is_telling).or(frames.last()) else {
            return Nearest::default();
        };
        let file = self.sources.relative(frame.file);
        let text = (self.texts.entry(file.clone())).or_insert_with(|| (self.text_of)(&file));
        let line = |text: &String| {
            let line = text.lines().nth((frame.line as usize).checked_sub(1)?)?;
            Some(Vec::from_iter(line.split_whitespace()).join(" "))
        };
        Nearest {
            source: text.as_ref().and_then(line),
            file,
            line: frame.line,
            function: frame.function.into(),
            is_branch: way.fork.is_some(),
            ..Nearest::default()
        }
    }

    fn between(&self, way: &Approach, goal: &str) -> Vec<String> {
        let name = |address: u64| self.compiled(address).map(Function::name);
        let names = way.entered.iter().rev().filter_map(|&start| name(start));
        let mut names =
            Vec::from_iter(names.filter(|it| *it != goal && Some(*it) != name(way.mark)));
        names.dedup();
        names.into_iter().map(String::from).collect()
    }

    fn block(&mut self, mark: u64) -> Option<Block> {
        let low = |range: &Range<u64>| range.start as u32..range.end as u32;
        Some(Block {
            mark: mark as u32,
            code: self.flow.block(mark).iter().map(low).collect(),
            function: low(&self.compiled(mark - 1)?.range),
        })
    }

    fn holders(&mut self, roots: &[u64]) -> Vec<String> {
        let mut all = BTreeSet::new();
        for &root in roots.iter().take(MOST_ROOTS) {
            let find = || self.code.binary.holders_of(root);
            all.extend(self.holders.entry(root).or_insert_with(find).clone());
        }
        all.into_iter().map(String::from).collect()
    }
}
