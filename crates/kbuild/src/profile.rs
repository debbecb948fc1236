use std::fmt;
use std::str::FromStr;

use crate::config::Config;

const REFERENCE: &str = include_str!("../../../testkernel/reference.config");
const FAST: &str = include_str!("../../../testkernel/fast.config");
const KASAN: &str = include_str!("../../../testkernel/kasan.config");

/// A built-in kernel configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    #[default]
    Fast,
    Kasan,
}

impl Profile {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fast => "fast",
            Self::Kasan => "kasan",
        }
    }

    /// The options to apply on top of `make tinyconfig`.
    pub(crate) fn options(self) -> Config {
        let fragments: &[&str] = match self {
            Self::Fast => &[REFERENCE, FAST],
            Self::Kasan => &[REFERENCE, FAST, KASAN],
        };
        Config::parse(&fragments.join("\n")).expect("the built-in fragments are well formed")
    }

    /// How many files a whole build of Linux 6.12 compiles.
    pub(crate) fn objects(self) -> u64 {
        match self {
            Self::Fast => 1100,
            Self::Kasan => 1300,
        }
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl FromStr for Profile {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        [Self::Fast, Self::Kasan]
            .into_iter()
            .find(|profile| profile.as_str() == name)
            .ok_or_else(|| "the profiles are `fast` and `kasan`".to_owned())
    }
}
