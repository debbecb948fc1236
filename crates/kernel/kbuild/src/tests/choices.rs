//! Builds with the user's own configuration and compiler.

use std::time::Duration;

use super::*;
use crate::toolchain::tests::toolchain;
use crate::{Config, canary};

const WHOLE: &str = "CONFIG_GCC_VERSION=120200\nCONFIG_BLOCK=y\nCONFIG_MODULES=y\nCONFIG_XFS_FS=m\n\
    CONFIG_NR_CPUS=64\nCONFIG_SERIAL_8250=m\nCONFIG_SYSTEM_TRUSTED_KEYS=\"debian/certs.pem\"\n";

impl Built {
    fn config(&self) -> Config {
        Config::read(&self.folder.join(".config")).unwrap()
    }

    fn has_configured(&self) -> bool {
        let mut stages = self.events.iter().filter(|it| it.warning.is_none());
        stages.any(|event| event.stage == Stage::Configuring)
    }

    fn warnings(&self) -> Vec<String> {
        (self.events.iter().filter_map(|it| it.warning.clone())).collect()
    }
}

#[test]
fn a_whole_configuration_is_the_base() {
    let mut fixture = Fixture::new();
    fixture.add_fragment(WHOLE);
    fixture.options.profile = Profile::Kasan;
    let built = fixture.build().unwrap();
    let config = built.config();
    for (option, value) in [
        ("TINY", "n"),
        ("EXT4_FS", "n"),
        ("BLOCK", "y"),
        ("XFS_FS", "m"),
        ("NR_CPUS", "64"),
        ("SERIAL_8250", "y"),
        ("KCOV", "y"),
        ("KASAN", "y"),
        ("SYSTEM_TRUSTED_KEYS", "\"\""),
    ] {
        assert_eq!(config.value(option), value, "{option}");
    }
    assert_eq!(built.warnings(), [""; 0]);
    let changes = fs::read_to_string(built.folder.join("trapline.changes")).unwrap();
    assert!(changes.contains("CONFIG_SERIAL_8250: m -> y\n") && !changes.contains("BLOCK:"));

    fixture.add_fragment(&format!("{WHOLE}CONFIG_BLOCK=n\n"));
    let edited = fixture.build().unwrap();
    assert!(!edited.config().is_built_in("BLOCK") && edited.folder != built.folder);
    assert_eq!(edited.compiled(), 0);
}

#[test]
fn a_target_is_the_base_of_a_fragment() {
    let mut fixture = Fixture::new();
    fixture.add_fragment("CONFIG_KCOV_ENABLE_COMPARISONS=n\n");
    fixture.options.base = Some(Base::Target("defconfig".into()));
    let config = fixture.build().unwrap().config();
    assert!(config.is_built_in("USUAL") && config.is_built_in("KCOV"));
    assert!(!config.is_built_in("KCOV_ENABLE_COMPARISONS"));
}

#[test]
fn a_profile_gets_nothing_added_but_an_allocator_that_it_can_use() {
    let mut fixture = Fixture::new();
    let makefile = include_str!("fake.mk").replace("CONFIG_TINY", "CONFIG_SLOB");
    write(&fixture.tree.join("Makefile"), makefile);
    fixture.options.profile = Profile::Reference;
    let config = fixture.build().unwrap().config();
    assert!(config.is_built_in("SLUB") && !config.is_built_in("SLOB"));
    assert!(!config.is_built_in("DEBUG_INFO"));
}

#[test]
fn a_compressed_configuration_reads_as_the_plain_one() {
    let dir = tempfile::tempdir().unwrap();
    let plain = dir.path().join("config");
    write(&plain, WHOLE);
    for (program, name) in [("gzip", "config.gz"), ("xz", "config.xz")] {
        let packed = dir.path().join(name);
        let status = Command::new(program).arg("-k").arg(&plain).status();
        assert!(status.unwrap().success());
        assert_eq!(Config::read(&packed).unwrap().to_string(), WHOLE);
        write(&packed, &fs::read(&packed).unwrap()[..40]);
        assert!(Config::read(&packed).unwrap_err().is_bad_input());
    }
}

#[test]
fn the_chosen_compiler_builds_in_a_folder_of_its_own() {
    let mut fixture = Fixture::new();
    let plain = fixture.build().unwrap();
    let compiler = fixture.dir.path().join("cc");
    let command = format!("sh {}", compiler.display());
    write(&compiler, "echo mine 1");
    fixture.options.toolchain = toolchain(&[("CC", &command)]).unwrap();
    let own = fixture.build().unwrap();
    assert!(own.folder != plain.folder && cache::is_complete(&plain.folder));
    let used = fs::read_to_string(own.folder.join("compiler")).unwrap();
    assert_eq!(used.trim(), command);

    assert!(!fixture.build().unwrap().has_configured());
    write(&compiler, "echo mine 2");
    assert!(fixture.build().unwrap().has_configured());
}

#[test]
fn configuring_is_repeated_only_after_a_change_to_kconfig() {
    let fixture = Fixture::new();
    let folder = fixture.build().unwrap().folder;
    // The copy may have been made within the same tick of the clock as the configuration.
    let copy = File::open(folder.with_file_name("source").join("Kconfig")).unwrap();
    let earlier = SystemTime::now() - Duration::from_secs(60);
    copy.set_modified(earlier).unwrap();
    write(&fixture.tree.join("a.c"), "an edited a\n");
    assert!(!fixture.build().unwrap().has_configured());
    write(&fixture.tree.join("Kconfig"), "config NEW\n");
    assert!(fixture.build().unwrap().has_configured());
}

#[test]
fn our_own_options_are_missed_only_where_the_source_has_them() {
    let fixture = Fixture::new();
    assert_eq!(fixture.build().unwrap().warnings(), [""; 0]);
    write(&fixture.tree.join("Kconfig"), "config FAILSLAB\n");
    let warnings = fixture.build().unwrap().warnings();
    assert!(matches!(&warnings[..], [only] if only.starts_with("CONFIG_FAILSLAB=y")));
}

#[test]
fn a_source_of_ones_own_gets_kasan_unless_it_has_another_sanitiser() {
    assert_eq!(BuildOptions::default().usual_profile(), Profile::Fast);
    let mut fixture = Fixture::new();
    assert_eq!(fixture.options.usual_profile(), Profile::Kasan);
    fixture.add_fragment("CONFIG_KCSAN=y\n");
    assert_eq!(fixture.options.usual_profile(), Profile::Fast);
}

#[test]
fn folders_and_stamps_are_those_of_the_first_layout() {
    let mut fixture = Fixture::new();
    fixture.add_fragment("CONFIG_SMP=n\n");
    let job = crate::job::Job::new(&Workspace::new(Path::new("/c"), "s"), &fixture.options);
    let (job, mut options) = (job.unwrap(), Profile::Fast.options());
    let hash = blake3::hash(b"# CONFIG_SMP is not set\n").to_hex();
    assert_eq!(
        job.folder,
        Path::new(&format!("/c/kernels-v1/s/fast-{}", &hash[..12]))
    );
    options.set("SMP", "n");
    let inputs = format!("v\n{options}{}", canary::FILES.map(|it| it.1).concat());
    assert_eq!(job.stamp("v"), blake3::hash(inputs.as_bytes()).to_string());
}
