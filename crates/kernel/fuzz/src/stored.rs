//! The kernel half's own records in a campaign, beside programs and claims.

use std::path::PathBuf;

use derive::Texts;
use kbuild::Kernel;
use serde::{Deserialize, Serialize};
use store::{Batch, Build, Campaign, Reader, Record, Scope};
use vm::{Accelerator, GuestOptions, LOCATION_BASE, Machine, Sandbox};

use crate::{Choice, KernelFigures, Result};

/// What a campaign was last fuzzed with, so that its programs can be run the same way again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub guest: GuestOptions,
    pub descriptions: Vec<PathBuf>,
    pub no_builtin_descriptions: bool,
    pub no_derive: bool,
}

/// The derived descriptions of a campaign's programs, for the commands that boot no guest.
#[derive(Default, Serialize, Deserialize)]
pub struct DerivedTexts(pub Texts);

impl Record for DerivedTexts {
    const NAME: &'static str = "kernel-derived-1";
    const SCOPE: Scope = Scope::Global;
}

impl DerivedTexts {
    /// Stores these. A group that they lack stays, for the programs that are dormant without it.
    pub fn update(campaign: &mut Campaign, newer: &Texts, batch: &mut Batch) -> Result<()> {
        let mut stored = Self::load(campaign)?;
        if newer
            .0
            .iter()
            .any(|(group, text)| stored.0.0.get(group) != Some(text))
        {
            stored.0.0.extend(newer.0.clone());
            stored.save(batch);
        }
        Ok(())
    }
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
        vm::Modules::read(kernel, &self.guest.modules)?.identity(kernel)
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

/// What a build's claims were measured under, as far as that changes what a program covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Conditions {
    /// `None` if it is not known.
    pub accelerator: Option<Accelerator>,
    sandbox: Sandbox,
    cpus: u32,
    append: Vec<String>,
    devices: Vec<String>,
    has_setup: bool,
}

impl Record for Conditions {
    const NAME: &'static str = "kernel-conditions-1";
    const SCOPE: Scope = Scope::Build;
}

impl Conditions {
    pub fn new(guest: &GuestOptions, accelerator: Accelerator) -> Self {
        Self {
            accelerator: Some(accelerator),
            sandbox: guest.sandbox,
            cpus: guest.cpus,
            append: guest.append.clone(),
            devices: guest.devices.clone(),
            has_setup: guest.setup.is_some(),
        }
    }

    /// Of the build that was used last. Where the first release stored none, the campaign's last
    /// run tells. `None` if it has had no run.
    pub fn of_claims(reader: &Reader) -> Result<Option<Self>> {
        let stored = Self::read(reader)?;
        if stored.accelerator.is_some() {
            return Ok(Some(stored));
        }
        let (guest, name) = (
            Setting::read(reader)?.guest,
            KernelFigures::of(&reader.status()?.run).accelerator,
        );
        let mut all = [Accelerator::Kvm, Accelerator::Emulation].into_iter();
        Ok((all.find(|it| it.to_string() == name)).map(|it| Self::new(&guest, it)))
    }

    /// The options in which the two differ.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let all = [
            ("--accel", self.accelerator != other.accelerator),
            ("--sandbox", self.sandbox != other.sandbox),
            ("--cpus", self.cpus != other.cpus),
            ("--append", self.append != other.append),
            ("--device", self.devices != other.devices),
            ("--setup", self.has_setup != other.has_setup),
        ];
        (all.into_iter())
            .filter_map(|(option, differs)| differs.then_some(option))
            .collect()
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
