//! The code that a campaign should steer towards, as the locations that KCOV reports for it.

mod aim;
mod changes;
mod code;
mod comments;
mod entries;
mod explanation;
mod modules;
mod nearest;
mod neighbours;
mod objects;
mod patch;
mod paths;
mod places;
mod report;
mod sources;

use std::collections::BTreeSet;
use std::path::PathBuf;

use kbuild::Kernel;
use rustc_hash::FxHashMap;
use symbols::Function;
use syzlang::CallId;
use vm::{FIRST_MODULE_BASE, Modules};

use self::changes::ChangedLine;
use self::code::Code;
pub use self::explanation::{Explanation, Nearest, Operands, Witness};
pub use self::nearest::{Block, Explainer, Lead};
use self::patch::FileChange;
pub(crate) use self::patch::sections_of;
pub use self::report::{FocusReport, LineRange};
use crate::{Error, Result};

const TARGET: f32 = 1.0;
/// The rest of a changed function: what reaches it is a branch or two from the change.
const SURROUNDINGS: f32 = 0.3;

#[derive(Clone, Debug, Default)]
pub struct FocusOptions {
    /// Source folders and files, relative to the kernel tree, and function names.
    pub places: Vec<String>,
    /// Files, or git ranges.
    pub diffs: Vec<PathBuf>,
    /// Takes the place of both.
    pub resolved: Option<Focus>,
}

/// A *location* is the low half of a program counter.
#[derive(Clone, Debug, Default)]
pub struct Focus {
    /// As they were asked for.
    places: Vec<String>,
    diffs: Vec<String>,
    sites: FxHashMap<u32, Site>,
    /// The index of each function, by its address.
    functions: FxHashMap<u64, u32>,
    /// The closest site's closeness, by the name of its function in the kernel itself.
    names: FxHashMap<String, f32>,
    /// The same for all code in modules.
    in_modules: f32,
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
            return Ok(options.resolved.clone());
        }
        let has_modules = modules.iter().next().is_some();
        let patches = (options.diffs.iter()).map(|it| patch::of_user(it, kernel, has_modules));
        let focus = Self::gather(kernel, modules, options, patches.collect::<Result<_>>()?)?;
        if focus.is_empty() {
            let doubt = focus.warnings.first().map(|text| format!(" ({text})"));
            return Err(bad_input(
                format!(
                    "--focus-diff: no changed line has code that KCOV traces in this kernel{}",
                    doubt.unwrap_or_default()
                ),
                "build the kernel with the patch applied and its files built in; for a change to \
                 macros, types or data, name the code that uses them with --focus",
            ));
        }
        Ok(Some(focus))
    }

    /// `patches` are those that `options` name.
    fn gather(
        kernel: &Kernel,
        modules: &Modules,
        options: &FocusOptions,
        mut patches: Vec<Vec<FileChange>>,
    ) -> Result<Self> {
        let mut focus = Self {
            places: options.places.clone(),
            diffs: Vec::from_iter(options.diffs.iter().map(|it| it.display().to_string())),
            ..Self::default()
        };
        let (mut rest, tree) = (options.clone(), kernel.headers().map(|(source, _)| source));
        let mut is_found = vec![false; options.places.len()];
        for module in modules.iter() {
            let here = modules::add(
                module,
                tree.as_deref(),
                &options.places,
                &mut patches,
                &mut focus,
            )?;
            is_found
                .iter_mut()
                .zip(here)
                .for_each(|(all, it)| *all |= it);
        }
        let mut is_found = is_found.into_iter();
        rest.places.retain(|_| is_found.next() == Some(false));
        if patches.iter().all(Vec::is_empty) {
            rest.diffs.clear();
        }
        if !rest.places.is_empty() || !rest.diffs.is_empty() {
            focus.add_from_kernel(kernel, &rest, patches)?;
        }
        changes::merge(&mut focus.lines);
        Ok(focus)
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
        code::in_kernel(vmlinux, |code| {
            for place in &options.places {
                places::add(code, place, self)?;
            }
            if !options.diffs.is_empty() {
                let tree = kernel.headers().map(|(source, _)| source);
                changes::add(code, tree.as_deref(), patches, self)?;
            }
            Ok(())
        })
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

    /// For another build, where addresses differ: of a function in the kernel, or of any module.
    pub(crate) fn closeness_of(&self, function: Option<&str>) -> f32 {
        function.map_or(self.in_modules, |it| {
            self.names.get(it).map_or(0.0, |it| *it)
        })
    }

    /// Code that only leads there does not count.
    pub fn is_reached(&self, reached: impl Fn(u32) -> bool) -> bool {
        let mut sites = self.sites.iter();
        sites.any(|(location, site)| site.closeness >= SURROUNDINGS && reached(*location))
    }

    pub fn functions(&self) -> usize {
        self.functions.len()
    }

    pub fn report(&self, reached: impl Fn(u32) -> bool) -> FocusReport {
        let mut report = FocusReport {
            places: self.places.clone(),
            diffs: self.diffs.clone(),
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

    fn add_whole(&mut self, code: &Code<'_>, function: &Function<'_>, closeness: f32) {
        for site in code.sites(function) {
            self.add(function, site, closeness);
        }
    }

    fn add(&mut self, function: &Function<'_>, address: u64, closeness: f32) {
        if address >= FIRST_MODULE_BASE {
            self.in_modules = self.in_modules.max(closeness);
        } else if self.closeness_of(Some(function.name())) < closeness {
            self.names.insert(function.name().into(), closeness);
        }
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
