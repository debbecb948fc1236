//! The kernel's functions, and the KCOV sites in them.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::Path;

use kbuild::Kernel;
use symbols::{Binary, Blocks, Elf, Evidence, Flow, Frame, Function, statements_in};
use vm::{Module, Modules};

use super::bad_input;
use super::sources::{FileId, Sources, Unit};
use crate::{Error, Result};

pub(super) const TRACER: &str = "__sanitizer_cov_trace_pc";
pub(super) const NEEDED_TO_FOCUS: &str = "focusing needs it: copy it or build it again";
pub(super) const ADD_DEBUG_INFO: &str = "rebuild with CONFIG_DEBUG_INFO_DWARF5=y \
    (CONFIG_DEBUG_INFO_REDUCED=y is enough)";

pub(super) struct Code<'a> {
    pub vmlinux: &'a Path,
    pub binary: Binary<'a>,
    tracer: u64,
    /// Those that outlast the boot.
    pub functions: Vec<Function<'a>>,
    /// `None` without debug information.
    pub sources: Option<Sources<'a>>,
}

impl<'a> Code<'a> {
    pub fn new(vmlinux: &'a Path, elf: &'a Elf) -> Result<Self> {
        Self::read(vmlinux, elf, None)
    }

    /// It has been linked with the tracer at that address.
    pub fn of_module(path: &'a Path, elf: &'a Elf, tracer: u64) -> Result<Self> {
        Self::read(path, elf, Some(tracer))
    }

    fn read(vmlinux: &'a Path, elf: &'a Elf, imported_tracer: Option<u64>) -> Result<Self> {
        let damaged = |cause| unreadable(vmlinux, cause);
        let binary = elf.binary().map_err(damaged)?;
        let mut functions = binary.functions();
        functions.retain(|function| binary.code(function).is_some());
        let tracer = functions.iter().find(|function| function.symbol == TRACER);
        let tracer = tracer
            .map(|function| function.range.start)
            .or(imported_tracer)
            .ok_or_else(|| {
                bad_input(
                    format!("cannot focus: {} has no {TRACER}", vmlinux.display()),
                    "set CONFIG_KCOV=y and rebuild, and do not strip vmlinux",
                )
            })?;
        let sources = Sources::load(
            &binary,
            &functions,
            imported_tracer.is_none().then_some(tracer),
        )
        .map_err(damaged)?;
        Ok(Self {
            vmlinux,
            binary,
            tracer,
            functions,
            sources,
        })
    }

    pub fn sites(&self, function: &Function<'_>) -> Vec<u64> {
        self.binary.calls(function, self.tracer)
    }

    /// The start of each function that is called, and where from, in order.
    pub fn calls(&self) -> Vec<(u64, u64)> {
        self.binary.direct_calls(&self.functions, self.tracer)
    }

    pub fn flow(&self) -> Flow<'_, 'a> {
        Flow::new(&self.binary, &self.functions, self.tracer)
    }

    /// Shows `visit` each stretch of a function's code: where in the source it comes from, and
    /// a way to get the sites of the blocks that hold it.
    pub fn each_stretch<'s>(
        &self,
        sources: &'s Sources<'a>,
        function: &Function<'_>,
        mut visit: impl FnMut(&[Frame<'s>], &dyn Fn() -> BTreeSet<u64>),
    ) -> Result<()> {
        let bytes = self.binary.code(function).unwrap_or_default();
        let blocks =
            std::cell::LazyCell::new(|| Blocks::new(bytes, function.range.start, self.tracer));
        let stretches = sources.debug.stretches(function.range.clone());
        for stretch in self.checked(stretches)? {
            let frames = self.checked(sources.debug.frames(stretch.start))?;
            visit(&frames, &|| blocks.marks(stretch.clone()));
        }
        Ok(())
    }

    /// Shows `visit` the file and line of each of the unit's statements that is in a wanted file.
    pub fn each_statement(
        &self,
        sources: &Sources<'a>,
        unit: &Unit,
        is_wanted: impl Fn(FileId) -> bool,
        mut visit: impl FnMut((FileId, u32), Evidence),
    ) -> Result<()> {
        let all = sources
            .debug
            .unit_at(unit.address)
            .map(|it| it.statements());
        let mut all = self.checked(all.transpose())?.unwrap_or_default();
        all.retain(|it| unit.files.get(it.file).is_some_and(|&file| is_wanted(file)));
        for function in unit.functions.iter().map(|&index| &self.functions[index]) {
            let own = statements_in(&all, &function.range);
            if !own.is_empty() && !self.sites(function).is_empty() {
                let bytes = self.binary.code(function).unwrap_or_default();
                let blocks = Blocks::new(bytes, function.range.start, self.tracer);
                own.iter()
                    .for_each(|it| visit((unit.files[it.file], it.line), blocks.evidence(it)));
            }
        }
        Ok(())
    }

    pub fn checked<T>(&self, result: symbols::Result<T>) -> Result<T> {
        result.map_err(|cause| unreadable(self.vmlinux, cause))
    }
}

pub(super) fn in_module<T>(
    module: &Module,
    work: impl FnOnce(&Code<'_>) -> Result<T>,
) -> Result<T> {
    // Any address will do that is in a call's reach, and in no function.
    let (path, tracer) = (&module.path, module.base - 1);
    let linked = (module.linked((TRACER, tracer))).map_err(|cause| unreadable(path, cause))?;
    work(&Code::of_module(path, &linked, tracer)?)
}

pub(super) fn in_kernel<T>(vmlinux: &Path, work: impl FnOnce(&Code<'_>) -> Result<T>) -> Result<T> {
    let elf = Elf::read(vmlinux).map_err(|cause| unreadable(vmlinux, cause))?;
    work(&Code::new(vmlinux, &elf)?)
}

/// Shows `visit` the kernel's code, if it is at hand, and that of each module.
pub(super) fn each(
    kernel: &Kernel,
    modules: &Modules,
    mut visit: impl FnMut(&Code<'_>) -> Result<()>,
) -> Result<()> {
    (kernel.vmlinux.iter()).try_for_each(|it| in_kernel(it, &mut visit))?;
    modules.iter().try_for_each(|it| in_module(it, &mut visit))
}

pub(super) fn unreadable(path: &Path, cause: impl Display) -> Error {
    bad_input(
        format!("cannot read {}: {cause}", path.display()),
        NEEDED_TO_FOCUS,
    )
}
