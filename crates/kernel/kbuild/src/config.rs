//! Kernel configurations and fragments of them.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use crate::error::Error;
use crate::packed;

/// A distribution's whole configuration is under 300 KiB.
const MAX_MEBIBYTES: u64 = 4;

/// Options and their values. Names leave out `CONFIG_`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// In order, and with repeats. The last wins, both for one option and, in Kconfig, among
    /// the members of a choice.
    options: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct BadLine {
    number: usize,
    text: String,
}

impl Config {
    /// The option's value as written, or `n` if it is not set. `CONFIG_` may be left out.
    pub fn value(&self, option: &str) -> &str {
        let option = option.strip_prefix("CONFIG_").unwrap_or(option);
        let found = self.options.iter().rfind(|(name, _)| name == option);
        found.map_or("n", |(_, value)| value)
    }

    /// Whether the option is `y`. A module does not count, since guests load none.
    pub fn is_built_in(&self, option: &str) -> bool {
        self.value(option) == "y"
    }

    /// Sets an option to `y`, `m`, `n`, a number or a quoted string. `CONFIG_` may be left out.
    pub fn set(&mut self, option: &str, value: &str) {
        let option = option.strip_prefix("CONFIG_").unwrap_or(option);
        self.options.push((option.to_owned(), value.to_owned()));
    }

    /// The file may be compressed, as `/proc/config.gz` is.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bytes = match packed::unpack(path, MAX_MEBIBYTES)? {
            Some(bytes) => bytes,
            None => base::file::read_lines(path, MAX_MEBIBYTES)?,
        };
        let text = String::from_utf8_lossy(&bytes);
        Self::parse(&base::file::plain_text(&text)).map_err(|BadLine { number, text }| {
            Error::bad_input(format!(
                "{}:{number}: not a kernel option: {text}",
                path.display()
            ))
            .help(
                "write CONFIG_NAME=VALUE (y, m, n, a number or a \"string\"), \
                 or a comment on a line of its own",
            )
        })
    }

    pub(crate) fn parse(text: &str) -> Result<Self, BadLine> {
        let mut options = Vec::new();
        for (index, line) in text.lines().enumerate() {
            let line = line.trim();
            let option = if let Some(comment) = line.strip_prefix('#') {
                let name = comment.strip_suffix(" is not set");
                name.and_then(|name| option_name(name.trim()))
                    .map(|name| (name, "n"))
            } else if line.is_empty() {
                None
            } else {
                Some(assignment(line).ok_or_else(|| BadLine {
                    number: index + 1,
                    text: line.chars().take(80).collect(),
                })?)
            };
            options.extend(option.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        Ok(Self { options })
    }

    /// Lets `later` override these options.
    pub(crate) fn apply(&mut self, later: &Self) {
        self.options.extend_from_slice(&later.options);
    }

    /// Each of these options that has another value in `other`: its name, our value and that one.
    pub(crate) fn differing_from<'c>(
        &'c self,
        other: &'c Self,
    ) -> Vec<(&'c str, &'c str, &'c str)> {
        let theirs: HashMap<_, _> = other.options().collect();
        let compared = |(name, ours)| (name, ours, theirs.get(name).copied().unwrap_or("n"));
        let all = self.options().map(compared);
        all.filter(|(_, ours, theirs)| ours != theirs).collect()
    }

    /// Each option once, where it was last set.
    pub fn options(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut seen = HashSet::new();
        let latest_first = self
            .options
            .iter()
            .rev()
            .filter(|(name, _)| seen.insert(name));
        let settled: Vec<_> = latest_first.collect();
        settled
            .into_iter()
            .rev()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// Writes the form that Kconfig reads.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.options().try_for_each(|(name, value)| match value {
            "n" => writeln!(f, "# CONFIG_{name} is not set"),
            _ => writeln!(f, "CONFIG_{name}={value}"),
        })
    }
}

fn option_name(text: &str) -> Option<&str> {
    text.strip_prefix("CONFIG_").filter(|name| {
        !name.is_empty()
            && name
                .bytes()
                .all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
    })
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let digits = value
        .trim_start_matches('-')
        .trim_start_matches("0x")
        .trim_start_matches("0X");
    // Kconfig itself writes nothing after the sign for a number without a default.
    let is_number = digits.bytes().all(|b| b.is_ascii_hexdigit());
    let is_string = value.len() >= 2
        && value.starts_with('"')
        && value.ends_with('"')
        && !value.contains(char::is_control);
    (matches!(value, "y" | "m" | "n") || is_number || is_string)
        .then_some((option_name(name)?, value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_fragment_reads_the_same_however_it_was_saved() {
        let clean = "CONFIG_A=y\n# CONFIG_B is not set\nCONFIG_C=\"x y\"\n";
        let saved =
            "\u{feff}CONFIG_A=y \r\n\r\n# note\r\n# CONFIG_B is not set\r\nCONFIG_C=\"x y\"";
        let file = tempfile::NamedTempFile::new().unwrap();
        for saved in [saved, &format!("# ours\n{clean}").replace('\n', "\r")] {
            std::fs::write(&file, saved).unwrap();
            assert_eq!(Config::read(file.path()).unwrap().to_string(), clean);
        }
    }

    #[test]
    fn bad_lines_are_refused_with_their_number() {
        for bad in [
            "KASAN=y",
            "CONFIG_A",
            "CONFIG_A = y",
            "CONFIG_A=yes",
            "CONFIG_A=\"",
            "CONFIG_=y",
        ] {
            let error = Config::parse(&format!("CONFIG_OK=y\n\n{bad}\n")).unwrap_err();
            assert_eq!(
                error,
                BadLine {
                    number: 3,
                    text: bad.to_owned()
                }
            );
        }
    }

    #[test]
    fn an_endless_file_is_refused() {
        let error = Config::read(Path::new("/dev/zero")).unwrap_err();
        assert!(error.to_string().contains("4 MiB"), "{error}");
    }

    #[test]
    fn the_last_value_wins_and_is_written_last() {
        let config = Config::parse("CONFIG_A=n\nCONFIG_B=0x10\nCONFIG_A=m").unwrap();
        assert_eq!(config.to_string(), "CONFIG_B=0x10\nCONFIG_A=m\n");
        assert!(!config.is_built_in("CONFIG_A"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_parses_keeps_its_values_when_written(
            text in "((# )?CONFIG_[AB]{1,2}(=[ymn]|=-?[0-9]|=\".{0,3}\"| is not set|.{0,3})\r?\n){0,5}"
        ) {
            if let Ok(config) = Config::parse(&text) {
                let again = Config::parse(&config.to_string()).unwrap();
                prop_assert!(config.options().eq(again.options()));
            }
        }
    }
}
