use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::tests::write;

const KCONFIG: &str = r#"
config NET
	bool "Networking, if you like"
	help
	  config NOT_AN_OPTION
	  depends on NOTHING

if NET
source "net/Kconfig"
endif

config OTHER_MACHINE
	bool
config COMPILE_TEST
	bool "Compile"
config FOREIGN
	tristate "Foreign"
	depends on OTHER_MACHINE || COMPILE_TEST
config SLOW
	bool "Slow"
	depends on !FAST
config FAST
	def_bool y
"#;

const NET_KCONFIG: &str = r#"
menu "Filters"
	depends on (INET || \
		MISSING) && $(cc-option,-x)   # why not

config FILTER
	tristate "Filter"
	select HELPER if INET

config FILTER_LOG
	bool "Log" if EXPERT
	depends on FILTER != n
endmenu

config HELPER
	tristate
config INET
	bool "IP"
config EXPERT
	bool "Expert"
config DERIVED
	def_bool y
	depends on INET
"#;

const NET_MAKEFILE: &str = "\
obj-$(CONFIG_FILTER) += filter.o # filter.o has parts
filter-y := core.o \\
\tdeep/table.o
filter-$(CONFIG_FILTER_LOG) += log.o
obj-$(CONFIG_HELPER) += helper/
ifeq ($(CONFIG_DERIVED),y)
obj-y += derived.o
else
obj-y += stub.o
endif
obj-$(CONFIG_FOREIGN) += foreign.o
obj-$(CONFIG_SLOW) += slow.o
";

const SOCKET: &str = "\
int a;
#if IS_ENABLED(CONFIG_INET) /* v4 */
int b;
#else
int c;
#endif
int d = IS_ENABLED(CONFIG_EXPERT);
";

fn tree() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("Kconfig", KCONFIG),
        ("Kbuild", "obj-$(CONFIG_NET) += net/\nobj-y += socket.o\n"),
        ("net/Kconfig", NET_KCONFIG),
        ("net/Makefile", NET_MAKEFILE),
        ("net/helper/Kbuild", "obj-y += helper.o\n"),
        ("socket.c", SOCKET),
    ] {
        write(&dir.path().join(path), text);
    }
    dir
}

fn includers(text: &str) -> Result<Vec<String>, Error> {
    let files: &[&str] = match text {
        "net/table.h>" => &["net/foreign.c", "net/core.c"],
        "part.c\"" => &["net/derived.c", "socket.c"],
        _ => &[],
    };
    Ok(files.iter().map(|it| it.to_string()).collect())
}

fn changed(path: &str, line: usize) -> [ChangedFile; 1] {
    let (path, lines) = (path.into(), vec![line..=line]);
    [ChangedFile { path, lines }]
}

#[test]
fn a_file_gets_its_options_and_those_that_they_depend_on() {
    let (dir, config) = (tree(), Config::parse("CONFIG_FAST=y").unwrap());
    for (path, line, expected) in [
        ("net/core.c", 1, "FILTER INET NET"),
        ("net/deep/table.c", 1, "FILTER INET NET"),
        ("net/log.c", 1, "EXPERT FILTER FILTER_LOG INET NET"),
        ("net/helper/helper.c", 1, "FILTER INET NET"),
        ("net/derived.c", 1, "INET NET"),
        ("net/part.c", 1, "INET NET"),
        ("net/stub.c", 1, "NET"),
        ("include/uapi/net/table.h", 1, "FILTER INET NET"),
        ("net/Kconfig", 20, "EXPERT NET"),
        ("Kconfig", 5, ""),
        ("socket.c", 1, ""),
        ("socket.c", 3, "INET NET"),
        ("socket.c", 5, ""),
        ("socket.c", 7, "EXPERT NET"),
        ("net/foreign.c", 1, ""),
        ("net/slow.c", 1, ""),
    ] {
        let files = changed(path, line);
        let needs = Needs::of(dir.path(), &files, &includers).unwrap();
        let plan = needs.plans(&config, &[]).concat().join(" ");
        assert_eq!(plan, expected, "{path}:{line}");
    }
}

#[test]
fn an_option_that_the_user_turned_off_stays_off() {
    let (dir, files) = (tree(), changed("net/core.c", 1));
    let needs = Needs::of(dir.path(), &files, &includers).unwrap();
    assert!(needs.plans(&Config::default(), &["INET"]).is_empty());
}

#[test]
fn a_file_that_is_not_built_is_named_with_the_reason() {
    let (dir, build) = (tree(), tempfile::tempdir().unwrap());
    let config = Config::parse("CONFIG_NET=y\nCONFIG_FAST=y").unwrap();
    write(&build.path().join("socket.o"), "");
    write(&build.path().join("net/foreign.o"), "of an earlier build");
    write(&build.path().join(".socket.o.cmd"), "/s/include/a.h \\\n");
    for (path, expected) in [
        ("socket.c", None),
        ("include/a.h", None),
        ("MAINTAINERS", None),
        ("include/b.h", Some("nothing in this")),
        ("net/forgotten.c", Some("nothing in this")),
        ("net/foreign.c", Some("needs CONFIG_FOREIGN")),
        ("arch/arm64/mm/init.c", Some("another architecture")),
        ("tools/perf/perf.c", Some("no part of the kernel")),
    ] {
        let files = changed(path, 1);
        let needs = Needs::of(dir.path(), &files, &includers).unwrap();
        match (&needs.unbuilt(&config, build.path())[..], expected) {
            ([], None) => {}
            ([only], Some(reason)) if only.reason.contains(reason) => {}
            (other, _) => panic!("{path}: {other:?}"),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 64,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_files_give_only_options_that_exist(
        damage in prop::collection::vec((0..NET_MAKEFILE.len(), "[\n\\\\\"$(!=&#é ]"), 0..8),
    ) {
        let dir = tree();
        for (path, text) in [("net/Kconfig", NET_KCONFIG), ("net/Makefile", NET_MAKEFILE)] {
            let mut text = text.to_owned();
            for (at, letter) in &damage {
                text.insert_str(text.floor_char_boundary(*at), letter);
            }
            write(&dir.path().join(path), text);
        }
        let files = changed("net/log.c", 1);
        let needs = Needs::of(dir.path(), &files, &includers).unwrap();
        let known = [KCONFIG, NET_KCONFIG].concat();
        for name in needs.plans(&Config::default(), &[]).concat() {
            prop_assert!(known.contains(&name));
        }
    }
}
