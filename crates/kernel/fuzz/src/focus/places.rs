//! `--focus`: folders, files and functions.

use std::collections::BTreeSet;

use kbuild::Kernel;
use symbols::{Frame, Function, normal_path};

use super::code::{ADD_DEBUG_INFO, Code, NEEDED_TO_FOCUS};
use super::sources::Sources;
use super::{Focus, FocusOptions, TARGET, bad_input, objects};
use crate::{Error, Result};

const NEAR_MISSES: usize = 4;
/// Longer than any name or path, and it bounds the search for near misses.
const MAX_PLACE_BYTES: usize = 256;
/// System.map gives no sizes, and a long gap may follow a function.
const MAX_FUNCTION_BYTES: usize = 1 << 16;
const GIVE_VMLINUX: &str = "give --kernel the build folder, or put vmlinux beside the image";

struct PlaceFinder<'c, 'a> {
    code: &'c Code<'a>,
    focus: &'c mut Focus,
    /// The place exists, though KCOV may not trace it.
    exists: bool,
    traced: bool,
}

/// A bare word is a folder if there is one of that name, and otherwise a function.
pub(super) fn add(code: &Code<'_>, place: &str, focus: &mut Focus) -> Result<()> {
    let place = place.trim();
    let mut finder = PlaceFinder::new(code, focus);
    let names = finder.find(place)?;
    match finder {
        PlaceFinder { traced: true, .. } => Ok(()),
        PlaceFinder { exists: true, .. } => Err(bad_input(
            format!("--focus {place}: it has no code that KCOV traces in this kernel"),
            "check that it is built in, that it runs after boot, and that neither \
             KCOV_INSTRUMENT nor noinstr exempts it",
        )),
        _ => Err(no_match(code, place, names)),
    }
}

/// Returns whether the code has traced blocks there.
pub(super) fn add_if_known(code: &Code<'_>, place: &str, focus: &mut Focus) -> Result<bool> {
    let mut finder = PlaceFinder::new(code, focus);
    finder.find(place)?;
    Ok(finder.traced)
}

/// Returns whether the code has any traced blocks.
pub(super) fn add_all(code: &Code<'_>, focus: &mut Focus) -> bool {
    let mut finder = PlaceFinder::new(code, focus);
    code.functions.iter().for_each(|it| finder.whole(it));
    finder.traced
}

impl<'c, 'a> PlaceFinder<'c, 'a> {
    fn new(code: &'c Code<'a>, focus: &'c mut Focus) -> Self {
        Self {
            code,
            focus,
            exists: false,
            traced: false,
        }
    }

    /// Returns the names of all functions if it has looked among them, for near misses.
    fn find(&mut self, place: &str) -> Result<Vec<&'a str>> {
        self.path(place)?;
        match !self.exists && is_name(place) {
            true => self.function(place),
            false => Ok(Vec::new()),
        }
    }

    fn path(&mut self, place: &str) -> Result<()> {
        let code = self.code;
        let Some(sources) = &code.sources else {
            let path = normal_path(place);
            let found = (!path.is_empty()).then(|| objects::functions(code, &path));
            let found = found.flatten();
            self.exists = found.is_some();
            (found.iter().flatten()).for_each(|function| self.whole(function));
            return Ok(());
        };
        let path = sources.relative(place);
        let under = |file: &String| {
            let rest = file.strip_prefix(&path).filter(|_| !path.is_empty());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let wanted: Vec<bool> = sources.files.iter().map(under).collect();
        self.exists = wanted.contains(&true);
        (self.focus.files).extend(sources.files.iter().filter(|it| under(it)).cloned());
        let inside = |frame: &Frame<'_>| sources.id_of(frame.file).is_some_and(|id| wanted[id]);
        for index in sources.functions_near(|id| wanted[id]) {
            self.parts(sources, &code.functions[index], inside)?;
        }
        Ok(())
    }

    /// Returns the names of all functions, for near misses.
    fn function(&mut self, name: &str) -> Result<Vec<&'a str>> {
        let code = self.code;
        let mut names: Vec<_> = code.functions.iter().map(Function::name).collect();
        for function in code.functions.iter().filter(|one| one.name() == name) {
            self.whole(function);
        }
        if let Some(sources) = &code.sources {
            for unit in &sources.units {
                let found = sources.debug.unit_at(unit.address);
                let defined = found.map(|unit| unit.function_names()).transpose();
                let defined = code.checked(defined)?.unwrap_or_default();
                if defined.contains(&name) {
                    let files = unit.files.iter().map(|&id| &sources.files[id]);
                    (self.focus.files).extend(files.filter(|it| it.ends_with(".c")).cloned());
                    let inside = |frame: &Frame<'_>| frame.function == name;
                    for index in &unit.functions {
                        self.parts(sources, &code.functions[*index], inside)?;
                    }
                }
                names.extend(defined);
            }
        }
        self.exists = names.contains(&name);
        Ok(names)
    }

    fn whole(&mut self, function: &Function<'_>) {
        for site in self.code.sites(function) {
            self.focus.add(function, site, TARGET);
            self.traced = true;
        }
    }

    /// Adds the blocks of a function that hold code from a frame that is `inside`.
    fn parts(
        &mut self,
        sources: &Sources<'a>,
        function: &Function<'_>,
        inside: impl Fn(&Frame<'_>) -> bool,
    ) -> Result<()> {
        let code = self.code;
        let entry = code.checked(sources.debug.frames(function.range.start))?;
        if entry.last().is_some_and(&inside) {
            self.whole(function);
            return Ok(());
        }
        code.each_stretch(sources, function, |frames, sites| {
            if frames.iter().any(&inside) {
                for site in sites() {
                    self.focus.add(function, site, TARGET);
                    self.traced = true;
                }
            }
        })
    }
}

/// With no vmlinux, System.map still tells where a function lies.
pub(super) fn add_from_map(
    kernel: &Kernel,
    options: &FocusOptions,
    focus: &mut Focus,
) -> Result<()> {
    let lacking = || {
        let image = kernel.image.display();
        format!("cannot focus: there is no vmlinux for {image}")
    };
    let only_names = options.diffs.is_empty() && options.places.iter().all(|p| is_name(p.trim()));
    let Some(map) = kernel.symbol_map().filter(|_| only_names) else {
        return Err(bad_input(lacking(), GIVE_VMLINUX));
    };
    let text = symbols::read_map(&map).map_err(|error| error.help(NEEDED_TO_FOCUS))?;
    let functions = symbols::functions_of_map(&text);
    for place in options.places.iter().map(|place| place.trim()) {
        let mut named = functions
            .iter()
            .filter(|one| one.name() == place)
            .peekable();
        if named.peek().is_none() {
            let near = near_misses(place, functions.iter().map(Function::name));
            return Err(bad_input(
                format!("--focus {place}: {} has no such function", map.display()),
                format!("{near}for folders and inlined functions, {GIVE_VMLINUX}"),
            ));
        }
        for function in named {
            for address in function.range.clone().take(MAX_FUNCTION_BYTES) {
                focus.add(function, address, TARGET);
            }
        }
    }
    focus.uncounted = true;
    Ok(())
}

fn is_name(place: &str) -> bool {
    (place.bytes()).all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn no_match<'a>(code: &'a Code<'_>, place: &str, mut names: Vec<&'a str>) -> Error {
    let help = match &code.sources {
        Some(sources) => {
            for file in sources.files.iter().filter(|file| !file.starts_with('/')) {
                names.extend(file.match_indices('/').map(|(at, _)| &file[..at]));
                names.push(file);
            }
            "give a function, or a path relative to the kernel tree, that is built in".to_owned()
        }
        None => format!(
            "without debug information, only functions that were not inlined and paths with \
             object files beside vmlinux are known: {ADD_DEBUG_INFO}"
        ),
    };
    bad_input(
        format!("--focus {place}: this kernel has no such folder, file or function"),
        near_misses(place, names.into_iter()) + &help,
    )
}

/// The start of a help line, or nothing.
fn near_misses<'a>(place: &str, known: impl Iterator<Item = &'a str>) -> String {
    if place.is_empty() || place.len() > MAX_PLACE_BYTES {
        return String::new();
    }
    let slips = (place.len() / 4).clamp(1, 3);
    let near = known.filter_map(|name| {
        let extra = name.len().abs_diff(place.len());
        let distance = (extra <= slips).then(|| strsim::osa_distance(name, place));
        let distance = distance.filter(|distance| *distance <= slips);
        let distance = distance.or_else(|| name.contains(place).then_some(slips + extra))?;
        Some((distance, name))
    });
    let near = BTreeSet::from_iter(near).into_iter().take(NEAR_MISSES);
    let near: Vec<_> = near.map(|(_, name)| name).collect();
    match near.is_empty() {
        true => String::new(),
        false => format!("did you mean {}? Otherwise, ", near.join(", ")),
    }
}
