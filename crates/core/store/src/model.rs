//! The things that a campaign holds.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Which half of trapline a campaign belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Kernel,
    Env,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kernel => "kernel",
            Self::Env => "env",
        })
    }
}

/// What is true of a program on every build.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// Below 2^53, so that it is exact in JSON.
    pub id: u64,
    pub text: String,
    pub minimised: bool,
    /// Bit `n` is set if call `n` succeeded.
    pub succeeded_calls: u64,
    /// Bit `n` is set if call `n` earned claims.
    pub claiming_calls: u64,
    pub usage: Usage,
}

/// What scheduling has learned about a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub picks: u64,
    pub wins: u64,
    pub cost_micros: u64,
}

/// One build of the target. Addresses mean something only within a build.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Build {
    /// Equal exactly when two builds have the same addresses.
    pub identity: String,
    pub release: String,
    pub path: String,
    /// The high bits that turn a location into an address.
    pub location_base: u64,
}

/// A signal element that a program reaches reliably, with the evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub element: u64,
    pub hits: u16,
    pub runs: u16,
}

impl Claim {
    /// Counts that do not fit are scaled down together.
    pub fn new(element: u64, hits: u32, runs: u32) -> Self {
        let scale = runs / (u32::from(u16::MAX) + 1) + 1;
        Self {
            element,
            hits: (hits / scale) as u16,
            runs: (runs / scale) as u16,
        }
    }

    pub fn location(&self) -> u32 {
        self.element as u32
    }
}

/// What is known of a program on one build.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub claims: Vec<Claim>,
    /// Why the program is not in use. Its claims do not count meanwhile.
    pub dormant: Option<String>,
}

/// A program as it is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub program: Program,
    /// `None` if the program needs a retriage on this build.
    pub standing: Option<Standing>,
    /// If it has no claims here: those of the latest build where it had any. They tell its worth
    /// and its reliability, but their addresses mean nothing on this build.
    pub earlier_claims: Vec<Claim>,
}

/// What a state blob belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Global,
    /// The build in use. A fresh generation starts with none.
    Build,
}

/// Something that failed its checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Damage {
    /// Such as `program 12`.
    pub what: String,
    pub reason: String,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is damaged: {}", self.what, self.reason)
    }
}
