//! The switches of the search.

use std::fmt;
use std::str::FromStr;

/// Defines an enum with the list of its values, and their names on the command line.
macro_rules! named {
    ($(#[$outer:meta])* $type:ident { $($(#[$inner:meta])* $value:ident = $name:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        $(#[$outer])*
        pub enum $type { $($(#[$inner])* $value),* }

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

named!(#[derive(Default)] ResourceTyping {
    Off = "off",
    /// Counts what `Live` would do.
    Shadow = "shadow",
    #[default]
    Live = "live",
});

#[derive(Clone, Debug, Default)]
pub struct SearchOptions {
    pub strategy: Strategy,
    pub resource_typing: ResourceTyping,
    /// Mechanisms that are asked for by name, whatever the default.
    pub with: Vec<String>,
    pub without: Vec<String>,
}
