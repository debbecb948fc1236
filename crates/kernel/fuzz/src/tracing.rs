//! The kernel functions that a call went through, from its trace.
//!
//! A trace has the blocks that ran, and neither calls nor returns. A function's first block shows a
//! call, and the code shows which of the functions under way can have made it.

use std::path::Path;

use kbuild::Kernel;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use symbols::{Binary, Call, DebugInfo, Elf, Flow, Function};
use vm::{LOCATION_BASE, Modules, TRACE_BREAK};

use crate::{Error, Result};

const TRACER: &str = "__sanitizer_cov_trace_pc";
/// Through these, the kernel calls what a pointer names.
const THUNKS: [&str; 2] = ["__x86_indirect_", "__SCT__"];
/// Deeper than any kernel stack, so only a trace with gaps gets there.
const MAX_DEPTH: usize = 256;

/// One line of a trace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Visit {
    pub function: String,
    /// How many of the lines above it are its callers.
    pub depth: usize,
    /// The compiler made it a part of its caller.
    pub inlined: bool,
    pub module: Option<String>,
}

pub struct Trace<'t> {
    pub locations: &'t [u32],
    /// For a call that crashed: the function at fault. What follows it is the kernel's report.
    pub ends_in: Option<&'t str>,
}

/// The files of a kernel and its modules.
pub struct Tracer(Vec<Image>);

struct Image {
    module: Option<String>,
    elf: Elf,
    /// Where a module has been told that the tracer lies.
    tracer: Option<u64>,
}

impl Tracer {
    pub fn new(kernel: &Kernel, modules: &Modules) -> Result<Self> {
        let Some(vmlinux) = &kernel.vmlinux else {
            let image = kernel.image.display();
            return Err(
                Error::bad_input(format!("--trace: there is no vmlinux for {image}"))
                    .help("give --kernel the build folder, or put vmlinux beside the image"),
            );
        };
        let mut images = vec![Image {
            module: None,
            elf: Elf::read(vmlinux).map_err(|it| unreadable(vmlinux, it))?,
            tracer: None,
        }];
        for module in modules.iter() {
            let (path, tracer) = (&module.path, module.base - 1);
            images.push(Image {
                module: Some(module.name.clone()),
                elf: (module.linked((TRACER, tracer))).map_err(|it| unreadable(path, it))?,
                tracer: Some(tracer),
            });
        }
        Ok(Self(images))
    }

    /// For each trace, its functions in the order in which they were first entered. One comes again
    /// only as the caller of a new one.
    pub fn visits(&self, traces: &[Trace<'_>]) -> Result<Vec<Vec<Visit>>> {
        let parsed = self.0.iter().map(Parsed::new).collect::<Result<Vec<_>>>()?;
        let mut codes = Vec::from_iter(parsed.iter().map(Code::new));
        Ok(traces.iter().map(|it| follow(&mut codes, it)).collect())
    }
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::bad_input(format!("--trace: cannot read {}: {cause}", path.display()))
}

struct Parsed<'a> {
    module: Option<&'a str>,
    binary: Binary<'a>,
    functions: Vec<Function<'a>>,
    debug: Option<DebugInfo<'a>>,
    tracer: u64,
}

impl<'a> Parsed<'a> {
    fn new(image: &'a Image) -> Result<Self> {
        let damaged = |cause| unreadable(image.elf.path(), cause);
        let binary = image.elf.binary().map_err(damaged)?;
        let mut functions = binary.functions();
        functions.retain(|it| binary.code(it).is_some());
        let own = || Some(functions.iter().find(|it| it.symbol == TRACER)?.range.start);
        let tracer = image.tracer.or_else(own);
        Ok(Self {
            module: image.module.as_deref(),
            debug: DebugInfo::load(&binary).map_err(damaged)?,
            tracer: tracer
                .ok_or_else(|| unreadable(image.elf.path(), format!("it has no {TRACER}")))?,
            binary,
            functions,
        })
    }
}

/// The kernel or a module.
struct Code<'p, 'a> {
    parsed: &'p Parsed<'a>,
    flow: Flow<'p, 'a>,
    inlined: FxHashMap<u64, Vec<&'p str>>,
}

impl<'p, 'a> Code<'p, 'a> {
    fn new(parsed: &'p Parsed<'a>) -> Self {
        Self {
            parsed,
            flow: Flow::new(&parsed.binary, &parsed.functions, parsed.tracer),
            inlined: FxHashMap::default(),
        }
    }

    /// The outermost first. The helpers in headers would bury the rest.
    fn inlined_at(&mut self, address: u64) -> &[&'p str] {
        let debug = self.parsed.debug.as_ref();
        self.inlined.entry(address).or_insert_with(|| {
            let frames = debug.and_then(|it| it.frames(address).ok());
            let inner = frames.iter().flat_map(|it| it.iter().rev().skip(1));
            let own = inner.filter(|it| !it.file.ends_with(".h") && !it.function.is_empty());
            own.map(|it| it.function).collect()
        })
    }

    fn may_lead_anywhere(&self, call: &Call) -> bool {
        let callee = call
            .to
            .and_then(|it| Function::at(&self.parsed.functions, it));
        callee.is_none_or(|it| THUNKS.iter().any(|thunk| it.symbol.starts_with(thunk)))
    }
}

/// A function that is under way.
struct Frame<'a> {
    /// An index among the kernel and its modules.
    code: usize,
    name: &'a str,
    /// Where it is, or where it called the next.
    at: u64,
    /// Those that its present block has yet to make.
    calls: Vec<Call>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Name<'p> {
    function: &'p str,
    module: Option<&'p str>,
    inlined: bool,
}

fn follow<'p>(codes: &mut [Code<'p, '_>], trace: &Trace<'_>) -> Vec<Visit> {
    let (mut stack, mut outline) = (Vec::<Frame<'_>>::new(), Outline::default());
    let mut end = usize::MAX;
    for &location in trace.locations {
        let pc = LOCATION_BASE | u64::from(location);
        let find = |(index, code): (usize, &Code<'p, '_>)| {
            Some((index, Function::at(&code.parsed.functions, pc - 1)?))
        };
        let Some((code, function)) = codes.iter().enumerate().find_map(find) else {
            if location == TRACE_BREAK {
                stack.clear();
            }
            continue;
        };
        let is_entry = codes[code].flow.is_first(pc) && !function.symbol.contains(".cold");
        let own = (stack.iter()).rposition(|it| (it.code, it.name) == (code, function.name()));
        let depth = match own.filter(|_| !is_entry) {
            Some(own) => own,
            None => callers(codes, &mut stack, function.range.start),
        };
        stack.truncate(depth.min(MAX_DEPTH));
        stack.push(Frame {
            code,
            name: function.name(),
            at: pc - 1,
            calls: codes[code].flow.calls_after(pc),
        });
        let (mut path, mut top) = (Vec::new(), 0);
        for frame in &stack {
            top = path.len();
            let module = codes[frame.code].parsed.module;
            let name = |inlined| {
                move |function| Name {
                    function,
                    module,
                    inlined,
                }
            };
            path.push(name(false)(frame.name));
            path.extend(
                codes[frame.code]
                    .inlined_at(frame.at)
                    .iter()
                    .copied()
                    .map(name(true)),
            );
        }
        let is_at_fault = path[top..]
            .iter()
            .any(|it| Some(it.function) == trace.ends_in);
        // The compiler's `f.part.0` is called by `f`.
        path.dedup_by_key(|it| it.function);
        outline.add(&path);
        if is_at_fault {
            end = outline.visits.len();
        }
    }
    outline.visits.truncate(end);
    outline.visits
}

/// How many frames are still under way when the function at `start` is entered.
fn callers(codes: &[Code<'_, '_>], stack: &mut [Frame<'_>], start: u64) -> usize {
    let find = |fits: &dyn Fn(&Frame<'_>, &Call) -> bool| {
        let mut frames = stack.iter().enumerate().rev();
        frames.find_map(|(index, it)| Some((index, it.calls.iter().position(|c| fits(it, c))?)))
    };
    let found = find(&|_, call| call.to == Some(start))
        .or_else(|| find(&|frame, call| codes[frame.code].may_lead_anywhere(call)));
    // Otherwise it was called by a function that is not traced.
    found.map_or(stack.len(), |(index, call)| {
        stack[index].at = stack[index].calls[call].from;
        stack[index].calls.drain(..=call);
        index + 1
    })
}

#[derive(Default)]
struct Outline<'p> {
    visits: Vec<Visit>,
    seen: FxHashSet<Name<'p>>,
    /// The start of the latest path that is on the page already.
    shown: Vec<Name<'p>>,
}

impl<'p> Outline<'p> {
    /// `path` has the functions that are under way, the outermost first.
    fn add(&mut self, path: &[Name<'p>]) {
        let Some(last_new) = path.iter().rposition(|it| !self.seen.contains(it)) else {
            return;
        };
        let same = self.shown.iter().zip(path).take_while(|(a, b)| a == b);
        self.shown.truncate(same.count());
        for name in &path[self.shown.len()..=last_new] {
            self.visits.push(Visit {
                function: name.function.into(),
                depth: self.shown.len(),
                inlined: name.inlined,
                module: name.module.map(Into::into),
            });
            self.seen.insert(*name);
            self.shown.push(*name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_comes_again_only_as_the_caller_of_a_new_one() {
        let mut outline = Outline::default();
        for path in [
            "a", "a b", "a b c", "a", "a b", "a b c", "a d", "a d c", "a b", "a b e",
        ] {
            let name = |function| Name {
                function,
                module: None,
                inlined: false,
            };
            outline.add(&Vec::from_iter(path.split(' ').map(name)));
        }
        let lines = outline.visits.iter().map(|it| (it.depth, &*it.function));
        let expected = [(0, "a"), (1, "b"), (2, "c"), (1, "d"), (1, "b"), (2, "e")];
        assert_eq!(Vec::from_iter(lines), expected);
    }
}
