//! The environment half's own records in a campaign.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use campaign::EngineMemory;
use env::execute::UNLIMITED;
use env::fault::Kind;
use env::probes::Wanted;
use env::recording::Recording;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use store::{Build, Record, Scope};

use crate::search::outputs::Outputs;
use crate::search::suspects::{Suspects, mutant_timeout};
use crate::search::{Material, Site};
use crate::target::Fault;
use crate::{Choice, Error, Result};

/// What decides how a patch runs. A campaign keeps those of its last run, and a finding its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    /// [`UNLIMITED`] unless the user has chosen one.
    pub depth: u32,
    /// Release 0.1 stored its default depth as it did the user's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub depth_is_chosen: bool,
    pub timeout_micros: u64,
    pub heap_guard: bool,
    /// As for `--cover-library`.
    pub libraries: Vec<String>,
    /// As for `--finding-on-exit` and `--finding-on-output`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finding_statuses: Vec<u8>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finding_outputs: Vec<String>,
}

/// The default depth of release 0.1.
const FIRST_DEFAULT_DEPTH: u32 = 50;

impl Default for Conditions {
    fn default() -> Self {
        Self {
            depth: UNLIMITED,
            depth_is_chosen: false,
            timeout_micros: 50_000,
            heap_guard: false,
            libraries: Vec::new(),
            finding_statuses: Vec::new(),
            finding_outputs: Vec::new(),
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
    pub fn with_depth(self, chosen: Option<u32>) -> Self {
        Self {
            depth: chosen.unwrap_or(UNLIMITED),
            depth_is_chosen: chosen.is_some(),
            ..self
        }
    }

    pub fn chosen_depth(&self) -> Option<u32> {
        let is_default = [UNLIMITED, FIRST_DEFAULT_DEPTH].contains(&self.depth);
        (self.depth_is_chosen || !is_default).then_some(self.depth)
    }

    pub(crate) fn wanted(&self) -> Result<Wanted> {
        let pattern = |text: &String| {
            let bad =
                |error| Error::bad_input(format!("a pattern for output is not valid: {error}"));
            Wanted::pattern(text).map_err(bad)
        };
        Ok(Wanted {
            statuses: self.finding_statuses.clone(),
            outputs: self
                .finding_outputs
                .iter()
                .map(pattern)
                .collect::<Result<_>>()?,
        })
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_micros(self.timeout_micros)
    }

    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            timeout_micros: timeout.as_micros().try_into().unwrap_or(u64::MAX),
            ..self.clone()
        }
    }

    /// Claims that were made under other conditions may not hold. `code` is from [`code_of`].
    pub(crate) fn build(&self, command: &str, code: Option<&str>) -> Build {
        let libraries = BTreeSet::from_iter(&self.libraries);
        let mut identity = vec![json!(self.depth), json!(self.heap_guard), json!(libraries)];
        identity.extend(code.map(Value::from));
        Build {
            identity: Value::from(identity).to_string(),
            release: String::new(),
            path: command.to_owned(),
            location_base: 0,
        }
    }
}

/// A name for the code that a recording runs. The campaign's first recording needs none.
pub fn code_of(dir: &Path, recording: &Recording) -> Option<String> {
    let is_first = recording.adaptation().is_none() && !Recording::was_replaced(dir);
    (!is_first).then(|| recording.name_of_code())
}

pub fn is_for_code(build: &Build, code: Option<&str>) -> bool {
    let identity: Value = serde_json::from_str(&build.identity).unwrap_or_default();
    identity[3].as_str() == code
}

/// What a run learns beside its corpus.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    #[serde(flatten)]
    pub engine: EngineMemory,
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
            timeout_micros: mutant_timeout(suspect.timeout).as_micros() as u64,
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

/// Its patches have the numbers of the recording that the search runs. Those of another build take
/// their place, or each commit would add its own.
pub fn outputs_name(site: &Site, code: Option<&str>) -> String {
    let rebuilt = if code.is_some() { "/rebuilt" } else { "" };
    format!(
        "{}{rebuilt}/{}/{}",
        Outputs::NAME,
        site.process,
        site.message
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_of_format_1_are_read() {
        let text = r#"{"depth":7,"timeout_micros":9,"heap_guard":true,"libraries":["libz"]}"#;
        let conditions = Conditions::decode(Some(text.into()));
        assert_eq!(serde_json::to_string(&conditions).unwrap(), text);
        assert_eq!(conditions.chosen_depth(), Some(7));
        let unchosen = Conditions::decode(Some(text.replace('7', "50").into()));
        assert_eq!((unchosen.depth, unchosen.chosen_depth()), (50, None));
        assert_eq!(unchosen.with_depth(Some(50)).chosen_depth(), Some(50));
        assert_eq!(conditions.build("", None).identity, r#"[7,true,["libz"]]"#);

        let text =
            r#"{"learned":{"kinds":[],"seen":[4],"backed_off":[]},"confirmed":[2],"passes":3}"#;
        let memory = Memory::decode(Some(text.into()));
        assert_eq!(serde_json::to_string(&memory).unwrap(), text);

        let text = r#"[{"patch":"trapline patch 1","key":5,"is_hang":true,"timeout_micros":9}]"#;
        let unsettled = Unsettled::decode(Some(text.into()));
        assert_eq!(serde_json::to_string(&unsettled).unwrap(), text);
    }
}
