//! The kernel and the modules of a commit, in a history of Linux or of a module outside it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use kbuild::{BuildOptions, BuildProgress, Builder, Config, Kernel, Repository, Toolchain};

use super::modules::Modules;
use crate::Result;

pub type Progress<'a> = &'a mut dyn FnMut(BuildProgress);

pub struct Built {
    pub kernel: Kernel,
    /// Those of the finding's that this commit has, in their order.
    pub modules: Vec<PathBuf>,
}

enum History {
    Linux {
        builder: Box<Builder>,
        extra: Config,
    },
    /// Each commit is built against this one kernel.
    Module(Kernel),
}

pub struct Builds<'a> {
    pub repository: &'a Repository,
    history: History,
    toolchain: Toolchain,
    /// The finding's modules, where they were when it was met.
    modules: Vec<PathBuf>,
    /// For copies of modules' sources.
    scratch: PathBuf,
    /// Set while make runs, which does not watch for a request to stop.
    is_building: &'a AtomicBool,
}

/// What both kinds of history are built with.
pub struct Parts<'a> {
    pub repository: &'a Repository,
    pub modules: Vec<PathBuf>,
    /// The finding's folder.
    pub owner: &'a Path,
    pub is_building: &'a AtomicBool,
}

impl<'a> Parts<'a> {
    /// `extra` goes on top of `options`, and in the same build folder.
    pub fn of_linux(
        self,
        options: &BuildOptions,
        extra: Config,
        progress: Progress<'_>,
    ) -> Result<Builds<'a>> {
        let builder = while_set(self.is_building, || {
            Builder::open(self.repository, options, progress)
        })?;
        let builder = Box::new(builder);
        self.with(History::Linux { builder, extra }, options.toolchain.clone())
    }

    pub fn of_module(self, kernel: Kernel, toolchain: Toolchain) -> Result<Builds<'a>> {
        self.with(History::Module(kernel), toolchain)
    }

    fn with(self, history: History, toolchain: Toolchain) -> Result<Builds<'a>> {
        let name = blake3::hash(self.owner.as_os_str().as_encoded_bytes()).to_hex();
        Ok(Builds {
            repository: self.repository,
            history,
            toolchain,
            modules: self.modules,
            scratch: kbuild::cache_dir()?.join("bisect-v1").join(&name[..16]),
            is_building: self.is_building,
        })
    }
}

fn while_set<T>(flag: &AtomicBool, work: impl FnOnce() -> T) -> T {
    flag.store(true, Ordering::SeqCst);
    let outcome = work();
    flag.store(false, Ordering::SeqCst);
    outcome
}

impl Builds<'_> {
    /// Modules that are built for one `slot` stay until it is used again. An error that is the
    /// commit's own fault has a [`kbuild::DoesNotBuild`] for its cause.
    pub fn at(&mut self, commit: &str, slot: &str, progress: Progress<'_>) -> Result<Built> {
        let revision = self.repository.commit(commit)?;
        let modules = Modules {
            wanted: &self.modules,
            toolchain: &self.toolchain,
            scratch: self.scratch.join(slot),
        };
        while_set(self.is_building, || match &mut self.history {
            History::Linux { builder, extra } => {
                let kept = builder.build(&revision, extra, progress)?;
                let kernel = Kernel::open(Some(&kept.folder))?;
                let mut prepare = || builder.restore_headers(&revision, extra, progress);
                let modules = modules.beside(&kernel, kept.modules(), &mut prepare)?;
                Ok(Built { kernel, modules })
            }
            History::Module(kernel) => Ok(Built {
                modules: modules.at(kernel, self.repository, &revision)?,
                kernel: kernel.clone(),
            }),
        })
    }
}
