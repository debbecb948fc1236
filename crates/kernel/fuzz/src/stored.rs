//! The kernel half's own records in a campaign, beside programs and claims.

use std::path::PathBuf;

use kbuild::Kernel;
use serde::{Deserialize, Serialize};
use store::{Build, Record, Scope};

use crate::guest::{GuestOptions, LOCATION_BASE, Machine};
use crate::{Choice, Result};

/// What a campaign was last fuzzed with, so that its programs can be run the same way again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub guest: GuestOptions,
    pub descriptions: Vec<PathBuf>,
    pub no_builtin_descriptions: bool,
}

impl Record for Setting {
    const NAME: &'static str = "kernel-setting-1";
    const SCOPE: Scope = Scope::Global;
}

impl Record for Choice {
    const NAME: &'static str = "kernel-choice-1";
    const SCOPE: Scope = Scope::Global;
}

impl Setting {
    /// Of `kernel` with these modules, as their files are now.
    pub fn identity(&self, kernel: &Kernel) -> Result<String> {
        crate::guest::Modules::read(kernel, &self.guest.modules)?.identity(kernel)
    }

    /// The same, usable from any working folder.
    pub fn absolute(mut self) -> Self {
        let files = self.guest.setup.iter_mut().chain(&mut self.guest.modules);
        for path in self.descriptions.iter_mut().chain(files) {
            *path = std::path::absolute(&path).unwrap_or(path.clone());
        }
        self
    }
}

pub(crate) fn build_of(kernel: &Kernel, machine: &Machine) -> Result<Build> {
    let identity = machine.modules.identity(kernel)?;
    Ok(Build {
        // A blind run learns nothing about the claims, and must leave them as they are.
        identity: if machine.options.blind {
            format!("{identity}-blind")
        } else {
            identity
        },
        release: kernel.release.clone(),
        path: kernel.image.to_string_lossy().into(),
        location_base: LOCATION_BASE,
    })
}
