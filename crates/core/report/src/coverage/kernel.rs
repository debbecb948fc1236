//! A kernel's coverage. Each block is known by the return address of its call to KCOV.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use store::Reader;
use symbols::{Binary, Blocks, DebugInfo, Elf, functions_of_map};

use super::NEEDS_CODE;
use super::collector::{Code, Collector};
use super::{Coverage, Reach, Witness, sources, unreadable};
use crate::{Error, Result};

const TRACER: &str = "__sanitizer_cov_trace_pc";
/// Where the tracer is defined, which shows where the tree lay when it was built.
const TRACER_FILE: &str = "kernel/kcov.c";
const ADVICE: &str = "lines need a vmlinux with CONFIG_DEBUG_INFO_DWARF5=y";
const MODULE_ADVICE: &str = "lines need a module that is not stripped";

/// The files of the kernel that a campaign ran on.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub vmlinux: Option<PathBuf>,
    /// `System.map`, which serves where there is no `vmlinux` with symbols.
    pub map: Option<PathBuf>,
    /// Each loadable module, and the address from which the campaign counts its code.
    pub modules: Vec<(PathBuf, u64)>,
    pub source_tree: Option<PathBuf>,
    pub build_folder: Option<PathBuf>,
    /// Leave out lines and inlined functions, which take most of the time.
    pub is_outline: bool,
}

impl Coverage {
    pub fn of_kernel(reader: &Reader, kernel: &Kernel) -> Result<Self> {
        let mut kernel = kernel.clone();
        if let Some(tree) = &mut kernel.source_tree {
            *tree = sources::given_folder(tree)?;
        }
        let (build, reach) = (reader.build()?.unwrap_or_default(), Reach::read(reader)?);
        let address = |(location, witness)| (build.location_base | u64::from(location), witness);
        let reached = || reach.locations().map(address).collect();
        let mut collector = Collector::default();
        collector.is_outline = kernel.is_outline;
        let mut placed = None;
        if let Some(path) = &kernel.vmlinux {
            let elf = Elf::read(path).map_err(|cause| unreadable(path, cause))?;
            let added = add_vmlinux(&mut collector, &kernel, path, &elf, reached());
            placed = added.map_err(|cause| unreadable(path, cause))?;
        }
        let mut placed = match (placed, &kernel.map) {
            (Some(placed), _) => placed,
            (None, Some(path)) => add_map(&mut collector, path, reached())?,
            (None, None) => Err(Error::bad_input(
                "the kernel has neither a vmlinux with KCOV's symbols nor a System.map beside it",
            )
            .help("give --kernel its build folder, or use `--format pcs`"))?,
        };
        for (path, base) in &kernel.modules {
            let elf = Elf::read(path).map_err(|cause| unreadable(path, cause))?;
            let added = add_module(&mut collector, path, elf, *base, reached());
            placed += added.map_err(|cause| unreadable(path, cause))?;
        }
        let all = reach.locations().count();
        // A few addresses are no site: the compiler may jump to the tracer as a function ends.
        if placed < all / 2 {
            return Err(Error::bad_input(format!(
                "the kernel's symbols fit only {placed} of the corpus's {all} addresses"
            ))
            .help("vmlinux and the bzImage must come from one build; build both again"));
        }
        Ok(collector.finish(format!("Linux {}", build.release), reach))
    }
}

/// Returns how many of the reached addresses it knows, or `None` if it has no tracer.
fn add_vmlinux(
    collector: &mut Collector,
    kernel: &Kernel,
    path: &Path,
    elf: &Elf,
    reached: BTreeMap<u64, Witness>,
) -> symbols::Result<Option<usize>> {
    let binary = elf.binary()?;
    let functions = binary.functions();
    let tracer = functions.iter().find(|function| function.symbol == TRACER);
    // A file of debug information alone has the symbols, and none of their code.
    let Some(tracer) = tracer.filter(|it| binary.code(it).is_some()) else {
        return Ok(None);
    };
    let (tracer, debug) = (tracer.range.start, DebugInfo::load(&binary)?);
    if let Some(unit) = debug.as_ref().and_then(|debug| debug.unit_at(tracer)) {
        let files = unit.files()?;
        if let Some(root) = files.iter().find_map(|it| it.strip_suffix(TRACER_FILE)) {
            (collector.sources).add_tree(root, kernel.source_tree.as_deref());
        }
        if let Some(folder) = unit.folder() {
            (collector.sources).add_tree(&format!("{folder}/"), kernel.build_folder.as_deref());
        }
    }
    let code = Code {
        path,
        debug,
        reached,
    };
    collector.begin(&code, ADVICE);
    add_functions(collector, &code, &binary, tracer).map(Some)
}

fn add_module(
    collector: &mut Collector,
    path: &Path,
    elf: Elf,
    base: u64,
    reached: BTreeMap<u64, Witness>,
) -> symbols::Result<usize> {
    // Any address will do that is in a call's reach, and in no function.
    let tracer = base - 1;
    let linked = elf.linked(base, (TRACER, tracer))?;
    let binary = linked.binary()?;
    if let Some(folder) = path.canonicalize().ok().as_deref().and_then(Path::parent) {
        collector.sources.allow(folder);
    }
    let code = Code {
        path,
        debug: DebugInfo::load(&binary)?,
        reached,
    };
    collector.begin(&code, MODULE_ADVICE);
    add_functions(collector, &code, &binary, tracer)
}

/// Returns how many of the reached addresses are in them.
fn add_functions(
    collector: &mut Collector,
    code: &Code<'_>,
    binary: &Binary<'_>,
    tracer: u64,
) -> symbols::Result<usize> {
    let mut functions = binary.functions();
    functions.dedup_by_key(|function| function.range.start);
    let mut placed = 0;
    for function in functions {
        let sites = binary.calls(&function, tracer);
        let Some(bytes) = binary.code(&function).filter(|_| !sites.is_empty()) else {
            continue;
        };
        placed += (sites.iter().filter(|it| code.reached.contains_key(it))).count();
        let blocks = || Blocks::new(bytes, function.range.start, tracer);
        collector.add(
            code,
            function.name(),
            function.range.clone(),
            &sites,
            blocks,
        )?;
    }
    Ok(placed)
}

fn add_map(
    collector: &mut Collector,
    path: &Path,
    reached: BTreeMap<u64, Witness>,
) -> Result<usize> {
    let text = symbols::read_map(path).map_err(|error| error.help(NEEDS_CODE))?;
    let code = Code {
        path,
        debug: None,
        reached,
    };
    collector.begin(&code, ADVICE);
    let mut functions = functions_of_map(&text);
    // What follows the text is boot code, which no program can reach.
    let end = functions.iter().position(|it| it.symbol == "_etext");
    functions.truncate(end.unwrap_or(functions.len()));
    functions.retain(|function| !function.symbol.starts_with("__pfx_"));
    functions.dedup_by_key(|function| function.range.start);
    let mut placed = 0;
    for function in functions {
        let blocks = collector.without_lines(&code, function.name());
        for (_, witness) in code.reached.range(function.range) {
            blocks.reach(Some(*witness));
            placed += 1;
        }
    }
    Ok(placed)
}
