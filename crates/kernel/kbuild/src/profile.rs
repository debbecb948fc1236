use std::fmt;
use std::str::FromStr;

use crate::config::Config;

const REFERENCE: &str = include_str!("../../../../testkernel/reference.config");
const FAST: &str = include_str!("../../../../testkernel/fast.config");
const KASAN: &str = include_str!("../../../../testkernel/kasan.config");
const KCSAN: &str = include_str!("../../../../testkernel/kcsan.config");

/// A built-in kernel configuration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    #[default]
    Fast,
    Kasan,
    Kcsan,
    /// The benchmarks' kernel, which has no canary.
    Reference,
}

impl Profile {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fast => "fast",
            Self::Kasan => "kasan",
            Self::Kcsan => "kcsan",
            Self::Reference => "reference",
        }
    }

    /// The options to apply on top of `make tinyconfig`.
    pub(crate) fn options(self) -> Config {
        let fragments: &[&str] = match self {
            Self::Fast => &[REFERENCE, FAST],
            Self::Kasan => &[REFERENCE, FAST, KASAN],
            Self::Kcsan => &[REFERENCE, FAST, KCSAN],
            Self::Reference => &[REFERENCE],
        };
        Config::parse(&fragments.join("\n")).expect("the built-in fragments are well formed")
    }

    pub(crate) fn has_canary(self) -> bool {
        self != Self::Reference
    }

    /// How many files a whole build of Linux 6.12 compiles.
    pub(crate) fn objects(self) -> u64 {
        match self {
            Self::Fast | Self::Kcsan | Self::Reference => 1100,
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
        [Self::Fast, Self::Kasan, Self::Kcsan, Self::Reference]
            .into_iter()
            .find(|profile| profile.as_str() == name)
            .ok_or_else(|| "the profiles are `fast`, `kasan`, `kcsan` and `reference`".to_owned())
    }
}
