//! What a configuration starts from, and which of a user's files is that start.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::error::Error;
use crate::toolchain::ONLY_X86;

/// Targets that write a whole configuration, besides `defconfig` and `NAME_defconfig`.
const TARGETS: [&str; 5] = [
    "tinyconfig",
    "allnoconfig",
    "alldefconfig",
    "allmodconfig",
    "allyesconfig",
];
/// These have no prompt, so only Kconfig itself has a reason to write them.
const WRITTEN_BY_KCONFIG: [&str; 3] = ["CC_VERSION_TEXT", "GCC_VERSION", "THREAD_INFO_IN_TASK"];
/// Off by default and in most machines' kernels, so a saved defconfig has several. A fragment
/// needs none, since every profile has them.
const BASICS: [&str; 7] = [
    "BLK_DEV_INITRD",
    "DEVTMPFS",
    "SERIAL_8250_CONSOLE",
    "SYSVIPC",
    "TMPFS",
    "HIGH_RES_TIMERS",
    "INET",
];
const LEAST_BASICS: usize = 3;
/// On by default, so a saved defconfig leaves them out. A fragment for a tiny kernel has them.
const DEFAULTS: [&str; 4] = ["TTY", "PRINTK", "BINFMT_ELF", "PROC_FS"];
const OTHER_ARCHITECTURES: [&str; 10] = [
    "X86_32",
    "ARM",
    "ARM64",
    "RISCV",
    "PPC",
    "S390",
    "MIPS",
    "LOONGARCH",
    "SPARC",
    "UML",
];

/// A user's whole configuration, which takes the place of a profile's choice of subsystems.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Base {
    /// A target of the kernel's Makefile, such as `defconfig`.
    Target(String),
    /// A `.config`, or a defconfig that leaves out whatever has its default value.
    File { path: PathBuf, options: Config },
}

impl Base {
    /// Reads the arguments of `--base-config` and `--config` as a base and the options that go on
    /// top. Without `named`, the base is the first of `others` that is a whole configuration.
    pub fn sort_out(
        named: Option<&Path>,
        others: &[PathBuf],
    ) -> Result<(Option<Self>, Config), Error> {
        let mut base = named.map(Self::read).transpose()?;
        let mut extra = Config::default();
        for path in others {
            match (Self::read(path)?, &base) {
                (found, None) if found.is_whole() => base = Some(found),
                (Self::File { options, .. }, _) => extra.apply(&options),
                (target, base) => {
                    let first = base.as_ref().unwrap_or(&target);
                    let refusal = format!("both {first} and {target} are whole configurations");
                    return Err(Error::bad_input(refusal).help("give only one of them"));
                }
            }
        }
        Ok((base, extra))
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let refuse = |what: &str| {
            let refusal = format!("{} is for {what}: {ONLY_X86}", path.display());
            Err(Error::bad_input(refusal).help("start from `--config defconfig`"))
        };
        let name = path.to_string_lossy();
        if is_target(&name) && !path.exists() {
            return match name.starts_with("i386") {
                true => refuse("X86_32"),
                false => Ok(Self::Target(name.into_owned())),
            };
        }
        let options = Config::read(path)?;
        if let Some(other) = (OTHER_ARCHITECTURES.iter()).find(|it| options.is_built_in(it)) {
            return refuse(other);
        }
        let path = path.to_owned();
        Ok(Self::File { path, options })
    }

    fn is_whole(&self) -> bool {
        let Self::File { path, options } = self else {
            return true;
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let count = |names: &[&str]| names.iter().filter(|it| options.value(it) != "n").count();
        name.contains("defconfig")
            || count(&WRITTEN_BY_KCONFIG) > 0
            || (count(&BASICS) >= LEAST_BASICS && count(&DEFAULTS) == 0)
    }

    /// The options that are known without running make.
    pub(crate) fn options(&self) -> Option<&Config> {
        match self {
            Self::Target(_) => None,
            Self::File { options, .. } => Some(options),
        }
    }

    /// The same for all files, since a user's next configuration is most like their last.
    pub(crate) fn family(&self) -> &str {
        match self {
            Self::Target(name) => name,
            Self::File { .. } => "a file",
        }
    }
}

impl fmt::Display for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Target(name) => write!(f, "`make {name}`"),
            Self::File { path, .. } => path.display().fmt(f),
        }
    }
}

fn is_target(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let is_named = name.ends_with("_defconfig") && !name.starts_with('-');
    name == "defconfig" || TARGETS.contains(&name) || (is_named && name.chars().all(is_plain))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::write;

    const SAVED: &str = "CONFIG_SYSVIPC=y\nCONFIG_DEVTMPFS=y\nCONFIG_INET=y\n";

    fn sort_out(name: &str, text: &str) -> Result<(Option<Base>, Config), Error> {
        let dir = tempfile::tempdir().unwrap();
        write(&dir.path().join(name), text);
        Base::sort_out(None, &[dir.path().join(name)])
    }

    #[test]
    fn whole_configurations_are_told_from_fragments() {
        for (name, text, is_base) in [
            ("mine", "CONFIG_GCC_VERSION=0\nCONFIG_TTY=y\n", true),
            ("board_defconfig", "CONFIG_TUN=y\n", true),
            ("saved.config", SAVED, true),
            ("guest.config", &format!("{SAVED}CONFIG_TTY=y\n"), false),
            (".config", "CONFIG_INET=y\nCONFIG_NF_TABLES=y\n", false),
            ("empty", "", false),
        ] {
            let (base, extra) = sort_out(name, text).unwrap();
            assert_eq!(base.is_some(), is_base, "{name}");
            assert_eq!(extra.to_string(), if is_base { "" } else { text }, "{name}");
        }
    }

    #[test]
    fn a_target_is_a_base_and_files_beside_a_base_go_on_top() {
        let file = tempfile::NamedTempFile::new().unwrap();
        write(file.path(), SAVED);
        let (base, extra) =
            Base::sort_out(Some(Path::new("x86_64_defconfig")), &[file.path().into()]).unwrap();
        assert_eq!(base, Some(Base::Target("x86_64_defconfig".into())));
        assert_eq!(extra.to_string(), SAVED);
    }

    #[test]
    fn bases_that_cannot_be_used_are_refused() {
        let named =
            |names: &[&str]| Base::sort_out(None, &Vec::from_iter(names.iter().map(PathBuf::from)));
        for (outcome, reason) in [
            (sort_out("c", "CONFIG_ARM64=y\n"), "is for ARM64"),
            (named(&["i386_defconfig"]), "is for X86_32"),
            (named(&["defconfig", "tinyconfig"]), "both `make defconfig`"),
            (named(&["absent/defconfig"]), "cannot read"),
            (named(&["CC=x_defconfig"]), "cannot read"),
        ] {
            let error = outcome.unwrap_err();
            assert!(error.is_bad_input(), "{error}");
            assert!(error.to_string().contains(reason), "{error}");
        }
    }
}
