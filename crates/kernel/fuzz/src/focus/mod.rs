//! The code that a campaign should steer towards, as the locations that KCOV reports for it.

mod changes;
mod code;
mod comments;
mod entries;
mod explanation;
mod modules;
mod nearest;
mod objects;
mod patch;
mod paths;
mod places;
mod report;
mod sources;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use kbuild::Kernel;
use rustc_hash::FxHashMap;
use symbols::Function;
use syzlang::CallId;
use vm::Modules;

use self::changes::ChangedLine;
use self::code::Code;
pub use self::explanation::{Explanation, Nearest, Operands, Witness};
pub use self::nearest::{Block, Explainer, Lead};
use self::patch::FileChange;
pub use self::report::{FocusReport, LineRange};
use crate::{Error, Result};

const TARGET: f32 = 1.0;
/// The rest of a changed function: what reaches it is a branch or two from the change.
const SURROUNDINGS: f32 = 0.3;

#[derive(Clone, Debug, Default)]
pub struct FocusOptions {
    /// Source folders and files, relative to the kernel tree, and function names.
    pub places: Vec<String>,
    pub diffs: Vec<PathBuf>,
}

/// A *location* is the low half of a program counter.
#[derive(Debug, Default)]
pub struct Focus {
    asked: FocusOptions,
    sites: FxHashMap<u32, Site>,
    /// The index of each function, by its address.
    functions: FxHashMap<u64, u32>,
    /// `sites` holds every address of its functions, since the code itself is not at hand.
    uncounted: bool,
    lines: Vec<ChangedLine>,
    /// The source files that hold it, as far as they are known.
    files: BTreeSet<String>,
    likely_calls: Vec<CallId>,
    warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
struct Site {
    closeness: f32,
    function: u32,
}

impl Focus {
    /// `None` if the options ask for nothing.
    pub fn resolve(kernel: &Kernel, options: &FocusOptions) -> Result<Option<Self>> {
        Self::resolve_with(kernel, &Modules::default(), options)
    }

    /// A place that a module has is not looked for in the kernel.
    pub fn resolve_with(
        kernel: &Kernel,
        modules: &Modules,
        options: &FocusOptions,
    ) -> Result<Option<Self>> {
        if options.places.is_empty() && options.diffs.is_empty() {
            return Ok(None);
        }
        let patches = options.diffs.iter().map(|path| patch::read(path));
        let mut patches = patches.collect::<Result<Vec<_>>>()?;
        let mut focus = Self {
            asked: options.clone(),
            ..Self::default()
        };
        let mut rest = options.clone();
        let mut is_found = vec![false; options.places.len()];
        for module in modules.iter() {
            let here = modules::add(module, &options.places, &mut patches, &mut focus)?;
            is_found
                .iter_mut()
                .zip(here)
                .for_each(|(all, it)| *all |= it);
        }
        let mut is_found = is_found.into_iter();
        rest.places.retain(|_| is_found.next() == Some(false));
        if !focus.lines.is_empty() && patches.iter().all(Vec::is_empty) {
            rest.diffs.clear();
        }
        if !rest.places.is_empty() || !rest.diffs.is_empty() {
            focus.add_from_kernel(kernel, &rest, patches)?;
        }
        Ok(Some(focus))
    }

    fn add_from_kernel(
        &mut self,
        kernel: &Kernel,
        options: &FocusOptions,
        patches: Vec<Vec<FileChange>>,
    ) -> Result<()> {
        let Some(vmlinux) = &kernel.vmlinux else {
            return places::add_from_map(kernel, options, self);
        };
        let bytes = fs::read(vmlinux).map_err(|cause| code::unreadable(vmlinux, cause))?;
        let code = Code::new(vmlinux, &bytes)?;
        for place in &options.places {
            places::add(&code, place, self)?;
        }
        if !options.diffs.is_empty() {
            let tree = kernel.headers().map(|(source, _)| source);
            changes::add(&code, tree.as_deref(), patches, self)?;
        }
        Ok(())
    }

    /// 1 in the target, less in the functions around a change, and 0 elsewhere.
    #[inline]
    pub fn closeness(&self, location: u32) -> f32 {
        self.sites.get(&location).map_or(0.0, |site| site.closeness)
    }

    /// An index below [`Self::functions`], for a location with some closeness. An inlined copy
    /// counts with the function that holds it.
    #[inline]
    pub fn function_of(&self, location: u32) -> Option<u32> {
        self.sites.get(&location).map(|site| site.function)
    }

    pub fn is_reached(&self, reached: impl Fn(u32) -> bool) -> bool {
        self.sites.keys().any(|location| reached(*location))
    }

    pub fn functions(&self) -> usize {
        self.functions.len()
    }

    pub fn report(&self, reached: impl Fn(u32) -> bool) -> FocusReport {
        let diffs = self.asked.diffs.iter();
        let mut report = FocusReport {
            places: self.asked.places.clone(),
            diffs: diffs.map(|path| path.display().to_string()).collect(),
            warnings: self.warnings.clone(),
            ..FocusReport::default()
        };
        for (location, site) in &self.sites {
            if site.closeness == TARGET {
                report.sites += u64::from(!self.uncounted);
                report.sites_reached += u64::from(reached(*location));
            }
        }
        for line in &self.lines {
            let is_reached = |mark: u64| reached(mark as u32);
            let verdicts = Vec::from_iter(line.evidence.iter().map(|it| it.has_run(is_reached)));
            if verdicts.contains(&Some(true)) {
                report.lines += 1;
                report.lines_reached += 1;
            } else if !verdicts.is_empty() && !verdicts.contains(&None)
                || verdicts.is_empty()
                    && !line.sites.is_empty()
                    && !line.sites.iter().any(|it| reached(*it))
            {
                report.lines += 1;
                extend(&mut report.never_reached, line);
            } else if verdicts.is_empty() && line.sites.is_empty() {
                extend(&mut report.without_code, line);
            } else {
                extend(&mut report.unclear, line);
            }
        }
        report
    }

    fn add(&mut self, function: &Function<'_>, address: u64, closeness: f32) {
        let next = self.functions.len() as u32;
        let function = *self.functions.entry(function.range.start).or_insert(next);
        let site = self.sites.entry(address as u32).or_insert(Site {
            closeness,
            function,
        });
        site.closeness = site.closeness.max(closeness);
    }
}

fn extend(ranges: &mut Vec<LineRange>, line: &ChangedLine) {
    match ranges.last_mut() {
        Some(range) if *range.file == *line.file && range.last + 1 == line.number => {
            range.last = line.number;
        }
        _ => ranges.push(LineRange {
            file: line.file.to_string(),
            first: line.number,
            last: line.number,
        }),
    }
}

fn bad_input(fault: impl AsRef<str>, help: impl AsRef<str>) -> Error {
    let plain = base::text::safe_line;
    let (fault, help) = (plain(fault.as_ref()), plain(help.as_ref()));
    Error::bad_input(fault).help(help)
}
