//! Which of the kernel's two entries calls go through.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Arch {
    Bits64,
    Bits32,
    #[default]
    Both,
}

impl FromStr for Arch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Bits64, Self::Bits32, Self::Both].into_iter();
        all.find(|arch| arch.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or("expected 64, 32 or both")
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bits64 => "64",
            Self::Bits32 => "32",
            Self::Both => "both",
        })
    }
}
