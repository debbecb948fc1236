//! The text of the C, and what compilers make of it. Nothing here runs it.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use program::{Program, Rng};
use rand::{RngExt, SeedableRng};
use trapline_kernel::standalone::{self, Options, Sandbox};

use crate::{CALLS, compile, generated, parse, source};

const NESTED: &str = include_str!("../../../../../testkernel/canary/programs/nested.prog");

/// In one run of the compiler.
#[track_caller]
fn all_compile(sources: &[String], flags: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let mut gcc = Command::new("gcc");
    gcc.args(["-c", "-Wall", "-Werror"]).args(flags);
    for (index, source) in sources.iter().enumerate() {
        std::fs::write(folder.path().join(format!("{index}.c")), source).unwrap();
        gcc.arg(format!("{index}.c"));
    }
    let output = gcc.current_dir(&folder).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.is_empty(), "{said:.6000}");
}

#[test]
fn every_described_call_compiles_without_a_warning() {
    let target = &CALLS.target;
    let ids = target.call_ids().filter(|&id| target[id].number.is_some());
    let mut programs = Vec::from_iter(ids.map(|id| Program::minimal(target, id)));
    assert!(programs.len() > 3000);
    programs.extend(generated(1, 300, |_| true));
    all_compile(&[source(&programs, &Options::default())], &[]);
}

#[test]
fn any_mix_of_options_gets_just_the_support_code_that_it_uses() {
    let mut rng = Rng::seed_from_u64(2);
    let mut pool = generated(2, 100, |_| true);
    pool.extend(generated(3, 20, |call| call.group == "odd"));
    let few = [
        "ioctl$t(0x3, 0x541d, 0x0)",
        "fork()",
        "getpid()",
        "sync()",
        "open$t(&AUTO='/dev/mqueue/x\\x00', 0x0, 0x0)",
        "open$t(&AUTO='/dev/ptmx\\x00', 0x0, 0x0)",
        "open$t(&AUTO='/sys/fs/bpf\\x00', 0x0, 0x0)",
    ];
    let sources = (0..120).map(|_| {
        let mut programs =
            Vec::from_iter(
                (0..rng.random_range(1..3)).map(|_| match rng.random_bool(0.3) {
                    true => parse(few[rng.random_range(0..few.len())]),
                    false => {
                        pool[rng.random_range(0..pool.len())].truncated(rng.random_range(1..4))
                    }
                }),
            );
        for call in programs.iter_mut().flat_map(|program| &mut program.calls) {
            call.properties.concurrent = rng.random_bool(0.1);
            call.properties.fail_nth = rng.random_bool(0.1).into();
            call.properties.rerun = rng.random_bool(0.1).into();
        }
        let options = Options {
            sandbox: [Sandbox::None, Sandbox::User, Sandbox::Namespace][rng.random_range(0..3)],
            rounds: [1, 1, 7, u32::MAX][rng.random_range(0..4)],
            one_worker: rng.random(),
            linger: [Duration::ZERO, Duration::MAX][rng.random_range(0..2)],
            direct: rng.random(),
            print_results: rng.random_bool(0.2),
            ..Options::default()
        };
        source(&programs, &options)
    });
    let sources = Vec::from_iter(sources);
    // `-Wall` finds what is unused, and what is missing.
    all_compile(&sources, &[]);
    all_compile(&sources[..20], &["-O2"]);
}

#[test]
fn constants_and_fields_have_their_names() {
    let source = source(&[parse(NESTED)], &Options::default());
    let expected = r#"
	long fd_canary = call(__NR_openat, AT_FDCWD, at(0x20000000, "/dev/canary"), O_RDWR,
		/*mode=*/0);

	/* ioctl$CANARY_SUBMIT */
	call(__NR_ioctl, fd_canary, CANARY_SUBMIT, at(0x20000040, (struct canary_request){
		.flags = CANARY_FLAG_SPREAD,
		.count = 2,
		.items = at(0x20000080, (struct canary_item[2]){
			{.kind = CANARY_ITEM_POINT},
			{.kind = CANARY_ITEM_SPAN, .span = {.start = 5, .end = 5}},
		}),
	}));
"#;
    assert!(source.contains(expected), "{source}");
}

#[test]
fn a_descriptions_own_constant_is_explained() {
    let id = CALLS.target.call_named("socket$odd").unwrap();
    let source = source(&[Program::minimal(&CALLS.target, id)], &Options::default());
    let expected = "#define NET_RAW_NONBLOCK 0x803 /* SOCK_RAW | SOCK_NONBLOCK */\n";
    assert!(source.contains(expected), "{source}");
}

#[test]
fn a_plain_reproducer_is_short() {
    let program = [parse(NESTED).truncated(1)];
    let lines = |direct| {
        let options = Options {
            direct,
            ..Options::default()
        };
        source(&program, &options).lines().count()
    };
    assert!(lines(true) < 80, "{}", lines(true));
    assert!(lines(false) < 200, "{}", lines(false));
}

#[test]
fn a_32_bit_call_has_the_name_of_the_call_that_it_makes() {
    let source = source(&[parse("getuid() (arch: 32)")], &Options::default());
    assert!(
        source.contains("#define __NR_ia32_getuid32 199\n"),
        "{source}"
    );
}

#[test]
fn titles_notes_and_strings_stay_text() {
    let mut rng = Rng::seed_from_u64(4);
    let pieces = [
        "*/", "/*", "*", "/", "??", "?", "\\", "\n", "\r", "\"", "\0", "\u{202e}", " ", "#error",
    ];
    let mut text = || String::from_iter((0..8).map(|_| pieces[rng.random_range(0..pieces.len())]));
    let programs = (0..200).map(|_| {
        let hex = String::from_iter(text().bytes().map(|byte| format!("{byte:02x}")));
        parse(&format!("open$t(&AUTO=\"{hex}\", 0x0, 0x0)"))
    });
    let programs = Vec::from_iter(programs);
    let options = Options {
        title: Some(text()),
        notes: (0..500).map(|_| text()).collect(),
        ..Options::default()
    };
    let source = source(&programs, &options);
    let (comment, _) = source.split_once("*/").unwrap();
    assert!(comment.lines().count() > 500);
    assert!(!source.contains("??"));
    assert!((source.bytes()).all(|byte| matches!(byte, b' '..=b'~' | b'\t' | b'\n')));
    compile(&source);
}

/// The support code spells its constants out, so that it needs no header.
#[test]
fn the_support_codes_constants_are_the_c_librarys() {
    let sources = kernel_protocol::c::COMMON
        .iter()
        .chain(kernel_protocol::pseudo::SOURCES);
    let own_source = include_str!("../../../csource/src/support/inflate.c");
    let definitions = (sources.map(|source| source.text).chain([own_source]))
        .flat_map(str::lines)
        .filter_map(|line| line.strip_prefix("#define ")?.split_once(' '))
        .filter(|(name, _)| !name.starts_with(char::is_lowercase));
    // The first is no constant there, the kernel does not export the second, and the rest are ours.
    let own = BTreeSet::from([
        "SIGRTMAX",
        "MQUEUE_MAGIC",
        "SPARE_DESCRIPTORS",
        "TAP_DESCRIPTOR",
        "TEXT_SIZE",
        "WORK_FOLDER",
        "CGROUP_FOLDER",
        "DEEPEST_CGROUP",
        "FIRST_DISK_LOOP",
        "TRACED_REPEATS",
        "UHID_FOLDER",
        "UI_GET_SYSNAME_32",
        "VOLUME",
        // Newer than the headers of Debian 12.
        "FUSE_DEV_IOC_BACKING_OPEN",
        "FUSE_STATX",
    ]);
    // Those of file systems and of the multiplexer that no header exports, and more of ours.
    let prefixes = "COMPAT_ INCOMPAT_ RO_COMPAT_ EXT4_ GSM_ CRC DISK_ MOST_";
    let definitions = definitions.filter(|it| !prefixes.split(' ').any(|p| it.0.starts_with(p)));
    let headers = "errno fcntl sched signal net/if netinet/in sys/ioctl sys/mman sys/mount \
        dirent poll unistd sys/stat linux/fuse linux/gsmmux linux/kd linux/uhid linux/uinput \
        linux/userfaultfd \
        sys/prctl sys/resource sys/socket sys/syscall sys/timex sys/wait linux/futex \
        linux/genetlink linux/if_tun linux/io_uring linux/keyctl linux/loop linux/magic \
        linux/rtnetlink linux/mptcp linux/pkt_sched linux/vm_sockets linux/xfrm \
        linux/netfilter/nf_tables linux/netfilter/nfnetlink_conntrack \
        linux/netfilter/nfnetlink_log linux/netfilter/ipset/ip_set linux/netfilter_ipv4/ip_tables";
    let mut source = "#define _GNU_SOURCE\n#define SA_RESTORER 0x04000000\n".to_owned();
    source.extend(
        headers
            .split_whitespace()
            .map(|it| format!("#include <{it}.h>\n")),
    );
    let is_own = |name: &str| {
        own.contains(name)
            || ["NET_", "PAIR_", "WIRE_"]
                .iter()
                .any(|it| name.starts_with(it))
    };
    let checks = definitions.filter(|it| !is_own(it.0));
    source
        .extend(checks.map(|(name, it)| format!("_Static_assert({name} == {it}, \"{name}\");\n")));
    assert!(source.lines().count() > 100);
    all_compile(&[source], &[]);
}

#[test]
fn what_cannot_be_written_or_compiled_is_explained() {
    let error = standalone::source(&CALLS, &[], &Options::default()).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("no program"));
    let error = standalone::compile("#error on purpose").err().unwrap();
    assert!(error.to_string().contains("on purpose"), "{error}");
}

#[test]
fn a_missing_compiler_is_explained() {
    const NOWHERE: &str = "/no/such/folder";
    if std::env::var("PATH").unwrap() == NOWHERE {
        let error = standalone::compile("").err().unwrap().to_string();
        return assert!(error.starts_with("there is no C compiler"), "{error}");
    }
    let mut itself = Command::new(std::env::current_exe().unwrap());
    itself.arg("a_missing_compiler").env("PATH", NOWHERE);
    let said = String::from_utf8(itself.output().unwrap().stdout).unwrap();
    assert!(said.contains("ok. 1 passed"), "{said}");
}
