//! The switches of the search.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::guest::Abilities;

/// Gives an enum its list of values, and their names on the command line.
macro_rules! named {
    ($type:ident { $($value:ident = $name:literal),* $(,)? }) => {
        impl $type {
            pub const ALL: &[Self] = &[$(Self::$value),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $name),*
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(self.name())
            }
        }

        impl FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().find(|it| it.name() == text.trim());
                found.copied().ok_or_else(|| format!("expected one of {}", [$($name),*].join(", ")))
            }
        }
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mechanism {
    Chains,
    Replay,
    Arguments,
    Plateau,
    Costs,
    MutatorWeights,
    Hints,
    Bursts,
    Remote,
    Faults,
    Races,
}

named!(Mechanism {
    Chains = "chains",
    Replay = "replay",
    Arguments = "arguments",
    Plateau = "plateau",
    Costs = "costs",
    MutatorWeights = "mutator-weights",
    Hints = "hints",
    Bursts = "bursts",
    Remote = "remote",
    Faults = "faults",
    Races = "races",
});

impl Mechanism {
    /// What a guest with these abilities lacks for it.
    pub(crate) fn lack(self, abilities: Abilities) -> Option<&'static str> {
        match self {
            Self::Hints if !abilities.comparisons => Some("CONFIG_KCOV_ENABLE_COMPARISONS"),
            Self::Remote if !abilities.remote => Some("KCOV's remote coverage"),
            Self::Faults if !abilities.faults => Some("CONFIG_FAULT_INJECTION_DEBUG_FS"),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PickerKind {
    Uniform,
    Heuristic,
    Frontier,
    Relations,
}

named!(PickerKind {
    Uniform = "uniform",
    Heuristic = "heuristic",
    Frontier = "frontier",
    Relations = "relations",
});

/// How each window gets its picker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    #[default]
    Bandit,
    RoundRobin,
    Only(PickerKind),
}

impl fmt::Display for Strategy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Bandit => "bandit",
            Self::RoundRobin => "round-robin",
            Self::Only(picker) => picker.name(),
        })
    }
}

impl FromStr for Strategy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "bandit" => Ok(Self::Bandit),
            "round-robin" => Ok(Self::RoundRobin),
            picker => (picker.parse().map(Self::Only))
                .map_err(|expected| format!("{expected}, bandit, round-robin")),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ResourceTyping {
    Off,
    /// Counts what `Live` would do.
    Shadow,
    #[default]
    Live,
}

named!(ResourceTyping {
    Off = "off",
    Shadow = "shadow",
    Live = "live",
});

#[derive(Clone, Debug, Default)]
pub struct SearchOptions {
    pub strategy: Strategy,
    pub resource_typing: ResourceTyping,
    /// Asked for by name, whatever the default.
    pub with: Vec<Mechanism>,
    pub without: Vec<Mechanism>,
}

impl SearchOptions {
    /// The mechanisms that are switched on and can work.
    pub(crate) fn mechanisms(&self, abilities: Abilities) -> BTreeSet<Mechanism> {
        let mut on: BTreeSet<_> = Mechanism::ALL.iter().copied().collect();
        on.retain(|it| !self.without.contains(it) && it.lack(abilities).is_none());
        if !on.contains(&Mechanism::Chains) {
            on.remove(&Mechanism::Replay);
        }
        on
    }
}
