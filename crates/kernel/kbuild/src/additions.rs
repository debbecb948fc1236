//! What trapline adds to a configuration that it did not choose.

use std::ffi::OsStr;
use std::path::Path;

use crate::config::Config;
use crate::profile::Profile;
use crate::{gaps, make};

/// How the names start of those options of a profile that detect bugs. The others give code to
/// test, or tune a guest.
const DETECTING: [&str; 6] = ["KASAN", "KCSAN", "UBSAN", "PROVE_", "DEBUG_", "FRAME_WARN"];
/// Advised options that give code to test, and so are the user's to choose.
const INTERFACES: [&str; 2] = ["CONFIG_IA32_EMULATION", "CONFIG_NET_NS"];

/// Where an option has that value, the rest is set.
const REMEDIES: [(&str, &str, &str); 10] = [
    // Neither KASAN nor failed allocations work with it.
    ("SLUB_TINY", "y", "CONFIG_SLUB_TINY=n"),
    // A guess at a stack gives one bug many titles.
    ("UNWINDER_GUESS", "y", "CONFIG_UNWINDER_FRAME_POINTER=y"),
    // Lockdown closes debugfs, and with it KCOV.
    ("LOCK_DOWN_KERNEL_FORCE_INTEGRITY", "y", NO_LOCKDOWN),
    ("LOCK_DOWN_KERNEL_FORCE_CONFIDENTIALITY", "y", NO_LOCKDOWN),
    ("NET", "y", "CONFIG_NET_NS=y"),
    // The soft-lockup detector must come first, or one bug gets two titles.
    ("RCU_STALL_COMMON", "y", "CONFIG_RCU_CPU_STALL_TIMEOUT=100"),
    ("DEBUG_INFO", "n", LINE_TABLES),
    // These run long at each boot, and some warn on purpose.
    ("DEBUG_WX", "y", "CONFIG_DEBUG_WX=n"),
    ("FTRACE_STARTUP_TEST", "y", "CONFIG_FTRACE_STARTUP_TEST=n"),
    (
        "KUNIT_DEFAULT_ENABLED",
        "y",
        "CONFIG_KUNIT_DEFAULT_ENABLED=n",
    ),
];
const NO_LOCKDOWN: &str = "CONFIG_LOCK_DOWN_KERNEL_FORCE_NONE=y";
/// Before Linux 5.18, `DEBUG_INFO` is a switch of its own.
const LINE_TABLES: &str = "CONFIG_DEBUG_INFO=y\nCONFIG_DEBUG_INFO_DWARF5=y\n\
    CONFIG_DEBUG_INFO_REDUCED=y";

/// Options that name files which the build reads, and the value of each that needs none. A
/// distribution's files, such as its keys, are not in the source.
const FILES: [(&str, &str); 9] = [
    ("SYSTEM_TRUSTED_KEYS", ""),
    ("SYSTEM_REVOCATION_KEYS", ""),
    ("SYSTEM_BLACKLIST_HASH_LIST", ""),
    ("MODULE_SIG_KEY", "certs/signing_key.pem"),
    ("INITRAMFS_SOURCE", ""),
    ("UNUSED_KSYMS_WHITELIST", ""),
    ("BOOT_CONFIG_EMBED_FILE", ""),
    ("ACPI_CUSTOM_DSDT_FILE", ""),
    ("EXTRA_FIRMWARE", ""),
];

fn built_in(text: &str) -> Config {
    Config::parse(text).expect("the built-in fragments are well formed")
}

/// What goes on top of any base: the means to fuzz, and the profile's detectors.
pub(crate) fn on_a_base(profile: Profile) -> Config {
    let mut additions = built_in(include_str!("additions.config"));
    for gap in gaps::find(&Config::default()) {
        if !INTERFACES.contains(&gap.option) {
            additions.set(gap.option, "y");
        }
    }
    let fast = Profile::Fast.options();
    for (name, value) in profile.options().options() {
        let is_shared = fast.options().any(|it| it == (name, value));
        if !is_shared && DETECTING.iter().any(|start| name.starts_with(start)) {
            additions.set(name, value);
        }
    }
    additions
}

/// Before Linux 6.4, tinyconfig picks SLOB, with which neither KASAN nor failed allocations work.
pub(crate) fn allocator(start: &Config) -> Config {
    match start.is_built_in("SLOB") {
        true => built_in("CONFIG_SLOB=n\nCONFIG_SLUB=y"),
        false => Config::default(),
    }
}

/// Changes to the settings of a base that would spoil fuzzing.
pub(crate) fn remedies(start: &Config) -> Config {
    let mut remedies = allocator(start);
    for (option, value, remedy) in REMEDIES {
        if start.value(option) == value {
            remedies.apply(&built_in(remedy));
        }
    }
    remedies
}

/// An option whose value would stop the build on this machine.
pub(crate) struct Obstacle {
    pub(crate) option: &'static str,
    pub(crate) instead: String,
    pub(crate) why: String,
}

pub(crate) fn obstacles(start: &Config, tree: &Path, search_path: &OsStr) -> Vec<Obstacle> {
    let text = |option| start.value(option).strip_prefix('"')?.strip_suffix('"');
    let mut obstacles = Vec::new();
    for (option, instead) in FILES {
        let folder = match option {
            "EXTRA_FIRMWARE" => tree.join(text("EXTRA_FIRMWARE_DIR").unwrap_or_default()),
            _ => tree.to_owned(),
        };
        let mut names = text(option).unwrap_or_default().split_whitespace();
        if let Some(name) = names.find(|name| *name != instead && !folder.join(name).exists()) {
            obstacles.push(Obstacle {
                option,
                instead: format!("\"{instead}\""),
                why: format!("there is no {name}"),
            });
        }
    }
    if start.is_built_in("DEBUG_INFO_BTF") && !make::is_installed("pahole", search_path) {
        obstacles.push(Obstacle {
            option: "DEBUG_INFO_BTF",
            instead: "n".into(),
            why: "pahole is not installed".into(),
        });
    }
    obstacles
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::write;

    #[test]
    fn a_base_gets_the_detectors_of_a_profile_and_none_of_its_subsystems() {
        let (fast, kasan) = (on_a_base(Profile::Fast), on_a_base(Profile::Kasan));
        assert!(fast.is_built_in("KCOV") && kasan.is_built_in("KCOV"));
        assert!(!fast.is_built_in("KASAN") && kasan.is_built_in("KASAN"));
        for option in ["MODULES", "BLOCK", "EXT4_FS", "INPUT", "SMP", "NR_CPUS"] {
            assert!(kasan.options().all(|it| it.0 != option), "{option}");
        }
    }

    #[test]
    fn debug_information_is_added_only_where_there_is_none() {
        assert!(remedies(&built_in("CONFIG_A=y")).is_built_in("DEBUG_INFO_DWARF5"));
        assert_eq!(remedies(&built_in("CONFIG_DEBUG_INFO=y")).to_string(), "");
        assert!((REMEDIES.iter()).all(|it| Config::parse(it.2).is_ok()));
    }

    #[test]
    fn only_files_and_programs_that_are_missing_are_done_without() {
        let tree = tempfile::tempdir().unwrap();
        write(&tree.path().join("certs/mine.pem"), "");
        let start = built_in(
            "CONFIG_SYSTEM_TRUSTED_KEYS=\"debian/certs.pem\"\n\
             CONFIG_SYSTEM_REVOCATION_KEYS=\"certs/mine.pem\"\n\
             CONFIG_MODULE_SIG_KEY=\"certs/signing_key.pem\"\n\
             CONFIG_DEBUG_INFO_BTF=y\n",
        );
        let found = || {
            let all = obstacles(&start, tree.path(), tree.path().as_os_str());
            Vec::from_iter(all.iter().map(|it| format!("{}={}", it.option, it.instead)))
        };
        assert_eq!(found(), ["SYSTEM_TRUSTED_KEYS=\"\"", "DEBUG_INFO_BTF=n"]);
        write(&tree.path().join("pahole"), "");
        assert_eq!(found(), ["SYSTEM_TRUSTED_KEYS=\"\""]);
    }
}
