//! The environment half's own records in a campaign.

use std::collections::BTreeSet;
use std::time::Duration;

use engine::{EntryId, Learned};
use env::fault::Kind;
use serde::{Deserialize, Serialize};
use store::{Build, Record, Scope};

use crate::Choice;
use crate::search::outputs::Outputs;
use crate::search::suspects::{Suspects, haste};
use crate::search::{Material, Site};
use crate::target::Fault;

/// What decides how a patch runs. A campaign keeps those of its last run, and a finding its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    pub depth: u32,
    pub timeout_micros: u64,
    pub heap_guard: bool,
    /// As for `--cover-library`.
    pub libraries: Vec<String>,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            depth: 50,
            timeout_micros: 50_000,
            heap_guard: false,
            libraries: Vec::new(),
        }
    }
}

impl Record for Conditions {
    const NAME: &'static str = "env-conditions-1";
    const SCOPE: Scope = Scope::Global;
}

impl Record for Choice {
    const NAME: &'static str = "env-choice-1";
    const SCOPE: Scope = Scope::Global;
}

impl Conditions {
    pub fn timeout(&self) -> Duration {
        Duration::from_micros(self.timeout_micros)
    }

    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            timeout_micros: timeout.as_micros().try_into().unwrap_or(u64::MAX),
            ..self.clone()
        }
    }

    /// The recording fixes the code, but claims that were made under other conditions may not hold.
    pub(crate) fn build(&self, command: &str) -> Build {
        let libraries = BTreeSet::from_iter(&self.libraries);
        let identity = serde_json::json!([self.depth, self.heap_guard, libraries]);
        Build {
            identity: identity.to_string(),
            release: String::new(),
            path: command.to_owned(),
            location_base: 0,
        }
    }
}

/// What a run learns beside its corpus.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub learned: Learned,
    /// Entries whose claims held in a spine that never saw them made.
    pub confirmed: BTreeSet<EntryId>,
    pub passes: u64,
}

impl Record for Memory {
    const NAME: &'static str = "env-learned-1";
    const SCOPE: Scope = Scope::Build;
}

/// The crashes and timeouts that wait for their confirmation, which the next run takes up.
#[derive(Default, Serialize, Deserialize)]
pub struct Unsettled(Vec<Sighting>);

#[derive(Serialize, Deserialize)]
struct Sighting {
    patch: String,
    key: u64,
    is_hang: bool,
    /// That of its message.
    timeout_micros: u64,
}

impl Record for Unsettled {
    const NAME: &'static str = "env-unsettled-1";
    const SCOPE: Scope = Scope::Build;
}

impl Unsettled {
    const MAX_BYTES: usize = 16 << 20;

    pub fn of(suspects: &Suspects) -> Self {
        let sightings = suspects.unsettled().map(|suspect| Sighting {
            patch: suspect.patch.to_string(),
            key: suspect.fault.key,
            is_hang: suspect.fault.kind == Kind::Hang,
            timeout_micros: haste(suspect.timeout).as_micros() as u64,
        });
        let mut bytes = 0;
        let fits = |sighting: &Sighting| {
            bytes += sighting.patch.len();
            bytes <= Self::MAX_BYTES
        };
        Self(sightings.take_while(fits).collect())
    }

    /// Passes over those that change a source which this run has not chosen.
    pub fn restore(self, suspects: &mut Suspects, material: &Material) {
        for sighting in self.0 {
            // The run in a fresh process tells a crash from an abort.
            let fault = Fault {
                kind: if sighting.is_hang {
                    Kind::Hang
                } else {
                    Kind::Crash
                },
                key: sighting.key,
                is_misuse: false,
            };
            if let Some(patch) = (sighting.patch.parse().ok()).filter(|it| material.allows(it)) {
                suspects.sight(
                    fault,
                    &patch,
                    Duration::from_micros(sighting.timeout_micros),
                );
            }
        }
    }
}

impl Record for Outputs {
    const NAME: &'static str = "env-outputs-1";
    const SCOPE: Scope = Scope::Global;
}

pub fn outputs_name(site: &Site) -> String {
    format!("{}/{}/{}", Outputs::NAME, site.process, site.message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_format_1_are_read() {
        let text = r#"{"depth":7,"timeout_micros":9,"heap_guard":true,"libraries":["libz"]}"#;
        let conditions = Conditions::decode(Some(text.into()));
        assert_eq!(serde_json::to_string(&conditions).unwrap(), text);
        assert_eq!(conditions.build("").identity, r#"[7,true,["libz"]]"#);

        let text =
            r#"{"learned":{"kinds":[],"seen":[4],"backed_off":[]},"confirmed":[2],"passes":3}"#;
        let memory = Memory::decode(Some(text.into()));
        assert_eq!(serde_json::to_string(&memory).unwrap(), text);

        let text = r#"[{"patch":"trapline patch 1","key":5,"is_hang":true,"timeout_micros":9}]"#;
        let unsettled = Unsettled::decode(Some(text.into()));
        assert_eq!(serde_json::to_string(&unsettled).unwrap(), text);
    }
}
