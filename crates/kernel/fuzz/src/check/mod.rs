//! Checks a change to a kernel: builds it, aims a run at it, and tries each finding on its base.
//!
//! The base is built only once something has to be tried on it. `docs/guide/patch.md` gives the
//! rules by which a bug counts as new.

mod counterparts;
mod judge;
mod memory;
mod modules;
mod report;
mod search;
mod verdict;

use std::path::{Path, PathBuf};

use kbuild::{BuildProgress, Builder, BuiltChange, Change, Kept, Kernel};
use vm::Modules;

pub use self::judge::{Judge, Run};
pub use self::report::{Bug, CheckReport, Conclusion};
use crate::{Focus, Result, Setting};

/// What a check tells its caller.
pub trait Observer {
    /// Runs `work`, which builds that side. Nothing in it watches for a request to stop.
    fn building<T>(
        &mut self,
        side: Side,
        work: impl FnOnce(&mut dyn FnMut(BuildProgress)) -> T,
    ) -> T;
    /// One line, which is not yet safe to print.
    fn note(&mut self, line: &str);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Base,
    Head,
}

/// A side's kernel, and how guests run it.
#[derive(Clone)]
pub struct Build {
    pub kernel: Kernel,
    /// With the modules of that build.
    pub setting: Setting,
}

impl Build {
    fn new(kept: &Kept, wanted: &[PathBuf], given: &Setting) -> Result<Self> {
        let mut setting = given.clone();
        setting.guest.modules = modules::in_order(&kept.modules(), wanted, &given.guest.modules);
        let kernel = Kernel::open(Some(&kept.folder))?;
        Ok(Self { kernel, setting })
    }

    fn modules(&self) -> Result<Modules> {
        Modules::read(&self.kernel, &self.setting.guest.modules)
    }
}

pub struct Sides {
    pub head: Build,
    builder: Builder,
    change: Change,
    built: BuiltChange,
    /// As the user gave it.
    setting: Setting,
    base: Option<Build>,
}

impl Sides {
    /// Builds the head.
    pub fn new(
        mut builder: Builder,
        change: Change,
        setting: Setting,
        observer: &mut impl Observer,
    ) -> Result<Self> {
        let built = observer.building(Side::Head, |it| builder.build_change(&change, it))?;
        let sides = Self {
            head: Build::new(&built.kernel, &built.modules, &setting)?,
            builder,
            change,
            built,
            setting,
            base: None,
        };
        let options = sides.options();
        if !options.is_empty() {
            observer.note(&format!("turned on for the change: {}", options.join(" ")));
        }
        for it in &sides.built.unbuilt {
            observer.note(&format!("warning: {} is not built: {}", it.file, it.reason));
        }
        Ok(sides)
    }

    fn options(&self) -> Vec<String> {
        let text = self.built.options.to_string();
        text.lines().map(String::from).collect()
    }

    /// Keeps the head's kernel in the cache for as long as this campaign has no later one.
    pub fn keep_for(&self, campaign: &Path) -> Result<()> {
        self.built.kernel.pin(campaign)
    }

    /// Leaves the source at the base.
    fn base(&mut self, observer: &mut impl Observer) -> Result<Build> {
        let kept = observer.building(Side::Base, |progress| {
            // An option that the change adds is rightly unknown here.
            let mut quiet = |it| {
                progress(BuildProgress {
                    warning: None,
                    ..it
                })
            };
            (self.builder).build(&self.change.base, &self.built.options, &mut quiet)
        })?;
        if let Some(base) = &self.base {
            return Ok(base.clone());
        }
        // The same modules, and those that the change has renamed or removed.
        let (head, ours) = (&self.built.kernel, &self.built.modules);
        let mut wanted = kept.modules();
        wanted.retain(|module| {
            let twin = head
                .folder
                .join(module.strip_prefix(&kept.folder).unwrap_or(module));
            ours.contains(&twin) || !twin.exists()
        });
        Ok(self
            .base
            .insert(Build::new(&kept, &wanted, &self.setting)?)
            .clone())
    }

    fn return_to_head(&mut self, observer: &mut impl Observer) -> Result<()> {
        let (builder, options) = (&mut self.builder, &self.built.options);
        let build = |it: &mut dyn FnMut(_)| builder.build(&self.change.head, options, it);
        observer.building(Side::Head, build).map(drop)
    }

    /// The changed lines. Where none has traced code, as in a change to a macro, a table or an
    /// option, it is the functions that compile to other code, and else the changed files.
    /// `None` if the two sides are the same to a guest.
    pub fn focus(&mut self, observer: &mut impl Observer) -> Result<Option<Focus>> {
        let (head, modules) = (self.head.clone(), self.head.modules()?);
        let mut focus = Focus::of_diff(&head.kernel, &modules, "the change", &self.change.diff)?;
        if !focus.is_empty() {
            return Ok(Some(focus));
        }
        let is_unbuilt = |file: &str| self.built.unbuilt.iter().any(|it| it.file == file);
        let has_built_lines = focus.changed_files().any(|it| !is_unbuilt(it));
        let has_rules = self
            .change
            .files
            .iter()
            .any(|it| may_steer_the_build(&it.path));
        if !has_built_lines && !has_rules && !self.change.diff.contains("\ndeleted file mode") {
            return Ok(None);
        }
        observer.note("no changed line has traced code, so the two sides' code is compared");
        let differs = match self.base(observer) {
            Ok(base) => {
                let other = (&base.kernel, &base.modules()?);
                focus.add_differences((&head.kernel, &modules), other)?
            }
            Err(error) if error.is::<kbuild::DoesNotBuild>() => true,
            Err(error) => return Err(error),
        };
        self.return_to_head(observer)?;
        if focus.is_empty() {
            focus.add_changed_files(&head.kernel, &modules)?;
        }
        Ok((differs || has_built_lines).then_some(focus))
    }
}

/// A makefile, a Kconfig file, a script or a table.
fn may_steer_the_build(path: &str) -> bool {
    let is_text = [
        "Documentation/",
        "LICENSES/",
        "MAINTAINERS",
        "CREDITS",
        "README",
        ".",
    ];
    let is_for_users = path.starts_with("tools/") && !path.starts_with("tools/objtool");
    !is_for_users && !kbuild::is_source(path) && !is_text.iter().any(|it| path.starts_with(it))
}
