//! What reading a program for other descriptions had to change.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    /// Counts from 1.
    pub line: usize,
    pub kind: RepairKind,
    /// What did not fit.
    pub message: String,
}

/// What was done about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RepairKind {
    /// The whole call was dropped.
    Call,
    /// Extra arguments, fields or elements were dropped, or missing arguments got their defaults.
    Arguments,
    /// A value was replaced with the default, or cut short.
    Value,
    /// A link to or from another call was removed.
    Result,
    Address,
    Property,
    /// Other repairs made a call's lengths wrong, or may have.
    Lengths,
}

impl RepairKind {
    /// For a tally.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Call => "calls dropped",
            Self::Arguments => "lists of arguments or fields cut or filled up",
            Self::Value => "values replaced or cut short",
            Self::Result => "results unlinked",
            Self::Address => "pointers moved",
            Self::Property => "properties dropped or lowered",
            Self::Lengths => "calls whose lengths were worked out again",
        }
    }
}

impl fmt::Display for Repair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}
