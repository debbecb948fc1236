//! What the search of the latest run did. It is stored as JSON, where fields may come and go.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::FocusReport;

/// Saved less often than the status, since it is large.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub search: Search,
    pub focus: Option<FocusReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    pub strategy: String,
    pub resource_typing: String,
    pub arch: String,
    /// Those that are switched on, and that the kernel allows.
    pub mechanisms: Vec<String>,
    /// Calls that went through the 32-bit entry.
    pub calls_32_bit: u64,
    pub plateaus: u64,
    pub on_plateau: bool,
    /// By who chose the calls: a picker, exploration, a replay or a kind of forced window.
    pub choosers: BTreeMap<String, Chooser>,
    /// By cause: programs that found new code on a plateau.
    pub rescues: BTreeMap<String, u64>,
    pub chains: Chains,
    /// By kind of resource.
    pub resources: BTreeMap<String, Resource>,
    pub mutators: BTreeMap<String, Mutator>,
    pub hints: Hints,
    pub bursts: Yield,
    pub faults: Yield,
    pub races: Yield,
    pub remote: Yield,
    pub relations: Relations,
    pub calls_with_good_arguments: u64,
    /// By the group of the call that opened them.
    pub descriptors_left_open: BTreeMap<String, u64>,
    /// By name, for each call that an exploring program made.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub calls: BTreeMap<String, Call>,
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

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chains {
    pub generated: u64,
    /// By reason: chains admitted to the replay pool.
    pub saved: BTreeMap<String, u64>,
    /// Not admitted, since the window already had one for that reason and call.
    pub capped: u64,
    /// Admitted with the same calls, in the same order, as one in the pool.
    pub repeated_shapes: u64,
    pub pool: u64,
    pub replayed: u64,
    pub won_on_replay: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resource {
    pub produced: u64,
    pub steered: u64,
    /// Saved chains in which one call makes it and another takes it.
    pub saved: u64,
    pub won_on_replay: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Mutator {
    pub uses: u64,
    pub wins: u64,
    /// Its part of all draws, now.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hints {
    /// Runs that traced comparisons.
    pub traced: u64,
    /// Distinct pairs of a place and a constant that it compares with.
    pub constants: u64,
    pub tried: u64,
    pub won: u64,
    /// Wins that changed a described constant, such as an ioctl number.
    pub numbers_discovered: u64,
}

/// For a way of making a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Yield {
    pub tried: u64,
    /// An allocation failed, deferred work was traced, the concurrent call was entered, or a
    /// burst ran to its end.
    pub took_effect: u64,
    /// It gave a new edge.
    pub won: u64,
}

impl Yield {
    pub fn count(&mut self, took_effect: bool, won: bool) {
        self.tried += 1;
        self.took_effect += u64::from(took_effect);
        self.won += u64::from(won);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Relations {
    pub tested: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub confirmed: Vec<Relation>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Relation {
    /// One or two, in order.
    pub enablers: Vec<String>,
    pub call: String,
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
