//! The kernel half's own records in a campaign, beside programs and claims.

use std::path::PathBuf;

use kbuild::Kernel;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use store::{Build, Reader, Scope};

use crate::guest::{GuestOptions, LOCATION_BASE};
use crate::{Error, Result};

/// A record is JSON under a name that ends in its version. Fields may be added, with a default.
/// Any other change needs a new name, and a way to read the old one.
pub(crate) trait Record: Serialize + DeserializeOwned + Default {
    const NAME: &'static str;
    const SCOPE: Scope;

    /// The store has checked the bytes. A record holds nothing that cannot be learned again.
    fn decode(bytes: Option<Vec<u8>>) -> Self {
        bytes
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    fn load(campaign: &mut store::Campaign) -> Result<Self> {
        Ok(Self::decode(campaign.state(Self::SCOPE, Self::NAME)?))
    }

    fn save(&self, batch: &mut store::Batch) {
        if let Ok(bytes) = serde_json::to_vec(self) {
            batch.states.push((Self::SCOPE, Self::NAME.into(), bytes));
        }
    }
}

/// What a campaign was last fuzzed with, so that its programs can be run the same way again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub guest: GuestOptions,
    pub descriptions: Vec<PathBuf>,
}

impl Record for Setting {
    const NAME: &'static str = "kernel-setting-1";
    const SCOPE: Scope = Scope::Global;
}

impl Setting {
    pub fn read(reader: &Reader) -> Result<Self> {
        Ok(Self::decode(reader.state(Self::SCOPE, Self::NAME)?))
    }

    /// The same, usable from any working folder.
    pub(crate) fn absolute(mut self) -> Self {
        for path in self.descriptions.iter_mut().chain(&mut self.guest.setup) {
            *path = std::path::absolute(&path).unwrap_or(path.clone());
        }
        self
    }
}

pub(crate) fn build_of(kernel: &Kernel, blind: bool) -> Result<Build> {
    let identity = kernel
        .identity()
        .map_err(|error| Error::BadInput(error.to_string()))?;
    Ok(Build {
        // A blind run learns nothing about the claims, and must leave them as they are.
        identity: if blind {
            format!("{identity}-blind")
        } else {
            identity
        },
        release: kernel.release.clone(),
        path: kernel.image.to_string_lossy().into(),
        location_base: LOCATION_BASE,
    })
}
