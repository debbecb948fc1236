//! What the search of the latest run did. It is stored as JSON, where fields may come and go.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Saved less often than the status, since it is large.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub search: SearchFigures,
    /// The half's report on the code that the run aimed at, or null.
    pub focus: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SearchFigures {
    /// By who chose the calls: a picker, exploration, a saved chain or a kind of forced window.
    pub choosers: BTreeMap<String, Chooser>,
    pub mutators: BTreeMap<String, Mutator>,
    /// By name, for each call that an exploring program made.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub calls: BTreeMap<String, Call>,
    /// The settings, and whatever each mechanism reports.
    #[serde(flatten)]
    pub counters: BTreeMap<String, Value>,
}

impl SearchFigures {
    pub fn set(&mut self, name: &str, value: impl Serialize) {
        self.counters.insert(name.into(), serde_json::json!(value));
    }

    /// Leaves out what grows long: the calls, and any list among a mechanism's counters.
    pub fn shorten(&mut self) {
        self.calls.clear();
        for fields in self.counters.values_mut().filter_map(Value::as_object_mut) {
            fields.retain(|_, value| !value.is_array());
        }
    }
}

/// A value of [`SearchFigures::counters`] on one line, with the largest counts first.
pub fn describe(value: &Value) -> String {
    let parts = match value {
        Value::String(text) => return text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(describe)),
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields);
            fields.sort_by_key(|(_, value)| Reverse(value.as_u64()));
            let part = |(name, value): (&String, &Value)| match value {
                Value::Array(_) | Value::Object(_) => format!("{name} ({})", describe(value)),
                _ => format!("{name} {}", describe(value)),
            };
            fields.into_iter().map(part).collect()
        }
        _ => return value.to_string(),
    };
    if parts.is_empty() {
        return "none".into();
    }
    parts.join(", ")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chooser {
    pub windows: u64,
    pub programs: u64,
    pub seconds: f64,
    pub reward: f64,
    /// The reward for each second as the bandit sees it now. Only pickers have one.
    pub recent_rate: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mutator {
    pub uses: u64,
    pub wins: u64,
    /// Its part of all draws, now.
    pub share: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Call {
    pub runs: u64,
    pub succeeded: u64,
    /// Program counters that no other call has reached.
    pub own_code: u64,
    /// By the name of the error number.
    pub errors: BTreeMap<String, u64>,
}

/// The ways into the kernel that the latest run knew of.
#[derive(Default, Serialize, Deserialize)]
pub struct EntryPoints(pub Vec<EntryPoint>);

impl crate::Record for EntryPoints {
    const NAME: &'static str = "kernel-entry-points-1";
    const SCOPE: crate::Scope = crate::Scope::Build;
}

/// A system call, or a device or other interface.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EntryPoint {
    pub name: String,
    /// The source files that serve an interface, where they are known.
    pub sources: Vec<String>,
    /// The enabled calls that use it.
    pub calls: Vec<String>,
    /// Why there are none.
    pub obstacle: Option<String>,
}
