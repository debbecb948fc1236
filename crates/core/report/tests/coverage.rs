//! Coverage reports of a small program that is built like a kernel, and really run.

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use store::{Batch, Build, Campaign, Claim, Generation, Mode, Program, Reader, Standing};
use tempfile::TempDir;
use trapline_report::coverage::{Coverage, Kernel};

const TRACER: &str = r#"#include <stdio.h>
void __sanitizer_cov_trace_pc(void) { printf("%lu\n", (long)__builtin_return_address(0)); }
"#;

const HEADER: &str = "extern volatile int sink;
static inline __attribute__((always_inline)) void inlined(void) {
    sink = 7;
}
";

const MAIN: &str = r#"#include "helper.h"
volatile int sink;
__attribute__((noinline)) void never(void) {
    sink = 1; /* </script> */
}
int main(int count, char **words) {
    if (count == 2)
        inlined();
    if (count == 9)
        never();
    return 0;
}
"#;

/// A tree with its build folder, and a campaign whose programs are the runs of that build.
struct Built(TempDir);

impl Built {
    fn new(main: &str, flags: &str) -> Self {
        let built = Self(tempfile::tempdir().unwrap());
        for (name, text) in [
            ("tree/kernel/kcov.c", TRACER),
            ("tree/fs/helper.h", HEADER),
            ("tree/fs/main.c", main),
        ] {
            fs::create_dir_all(built.path(name).parent().unwrap()).unwrap();
            fs::write(built.path(name), text).unwrap();
        }
        built.shell(&format!(
            "mkdir build && cd build && gcc {flags} -c ../tree/kernel/kcov.c &&
             gcc {flags} -fsanitize-coverage=trace-pc -no-pie -o vmlinux ../tree/fs/main.c kcov.o"
        ));
        let mut campaign = Campaign::create_new(&built.path("campaign"), Mode::Kernel).unwrap();
        (campaign.use_build(&Build::default(), Generation::Latest)).unwrap();
        let mut batch = Batch::default();
        for (id, arguments, dormant) in [
            (1, "", None),
            (2, "x", None),
            (3, "1 2 3 4 5 6 7 8", Some("off")),
        ] {
            let text = format!("build/vmlinux {arguments}");
            let claim = |line: &str| Claim {
                element: line.parse().unwrap(),
                hits: 1,
                runs: 1,
            };
            let claims = built.shell(&text).lines().map(claim).collect();
            let dormant = dormant.map(Into::into);
            batch.standings.push((id, Standing { claims, dormant }));
            batch.programs.push(Program {
                id,
                text,
                ..Program::default()
            });
        }
        campaign.save(&batch).unwrap();
        built
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    #[track_caller]
    fn shell(&self, line: &str) -> String {
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-c", line])
            .current_dir(self.path(""))
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn coverage(&self, tree: &str) -> base::Result<Coverage> {
        let existing = |name| Some(self.path(name)).filter(|path| path.exists());
        let kernel = Kernel {
            is_outline: false,
            vmlinux: existing("build/vmlinux"),
            map: existing("build/System.map"),
            modules: Vec::new(),
            source_tree: existing(tree),
            build_folder: existing("build"),
        };
        Coverage::of_kernel(&Reader::open(&self.path("campaign")).unwrap(), &kernel)
    }

    /// A tracefile that genhtml has accepted.
    fn lcov(&self, coverage: &Coverage) -> String {
        let mut text = Vec::new();
        coverage.write_lcov(&mut text).unwrap();
        fs::write(self.path("trace.info"), &text).unwrap();
        self.shell("genhtml --quiet --output-directory pages trace.info");
        String::from_utf8(text).unwrap()
    }
}

#[track_caller]
fn assert_record(lcov: &str, file: &str, lines: &str) {
    let mut records = lcov.split("end_of_record");
    let record = records
        .find(|it| it.contains(&format!("/{file}\n")))
        .expect(lcov);
    for line in lines.split(' ') {
        assert!(record.lines().any(|it| it == line), "no {line} in {record}");
    }
}

/// The report's packed parts, as text.
fn parts(coverage: &Coverage) -> String {
    let (mut page, mut parts) = (Vec::new(), String::new());
    coverage.write_html(&mut page).unwrap();
    for part in String::from_utf8(page).unwrap().split("id=\"part-").skip(1) {
        let packed = BASE64_STANDARD
            .decode(part.split(['>', '<']).nth(1).unwrap())
            .unwrap();
        let mut unpacker = flate2::read::GzDecoder::new(&packed[..]);
        unpacker.read_to_string(&mut parts).unwrap();
    }
    parts
}

#[test]
fn lines_and_inlined_functions_are_reached_as_the_programs_ran() {
    for flags in ["-O1 -gdwarf-4", "-O2 -gdwarf-5"] {
        let built = Built::new(MAIN, flags);
        let coverage = built.coverage("tree").unwrap();
        assert_eq!(coverage.notes(), [""; 0]);
        let lcov = built.lcov(&coverage);
        let main = "FN:3,never FNDA:0,never FNDA:1,main DA:4,0 DA:7,1 DA:8,1 DA:9,1 DA:10,0 FNH:1";
        assert_record(&lcov, "tree/fs/main.c", main);
        assert_record(
            &lcov,
            "tree/fs/helper.h",
            "FN:2,inlined FNDA:1,inlined DA:3,1",
        );
        assert!(!lcov.contains("\nDA:1,"), "it has no statement");
        assert!(!lcov.contains("kcov.c"), "it has no traced code");

        // Both programs reach line 7 and the first is shorter. Only the second reaches line 8.
        let parts = parts(&coverage);
        for part in [
            "[7,1,1,1]",
            "[8,1,1,2]",
            "[2,\"build/vmlinux x\"]",
            "sink = 7",
        ] {
            assert!(parts.contains(part), "no {part} in {parts}");
        }
    }
}

/// The compiler loads the error before the test, and turns the last `if` into a conditional move.
const OPTIMISED: &str = "volatile int sink;
__attribute__((noinline)) long check(int count) {
    long events = 0;
    if (count == 7)
        return -22;
    sink = 1;
    if (count == 8)
        events |= 4;
    if (count > 0)
        sink = 2;
    return events;
}
int main(int count, char **words) { return check(count) == 99; }
";

#[test]
fn a_line_is_reached_only_if_its_statement_ran() {
    for flags in ["-g -O0", "-g -O1", "-g -O2", "-g -Os", "-gdwarf-4 -O2"] {
        let built = Built::new(OPTIMISED, flags);
        let lcov = built.lcov(&built.coverage("tree").unwrap());
        assert_record(
            &lcov,
            "tree/fs/main.c",
            "DA:4,1 DA:6,1 DA:7,1 DA:9,1 DA:10,1",
        );
        assert!(
            !lcov.contains("DA:5,1") && !lcov.contains("DA:8,1"),
            "{flags}: {lcov}"
        );
    }
}

#[test]
fn a_tree_that_has_moved_is_missed_until_it_is_named() {
    let built = Built::new(MAIN, "-g");
    built.shell("mv tree moved");
    let lost = built.coverage("tree").unwrap();
    assert!(
        lost.notes()[0].contains("not found: 2"),
        "{:?}",
        lost.notes()
    );
    let found = built.coverage("moved").unwrap();
    assert_record(&built.lcov(&found), "moved/fs/main.c", "DA:10,0");

    built.shell("rm moved/fs/helper.h && touch -d tomorrow moved/fs/main.c");
    let changed = built.coverage("moved").unwrap();
    assert!(changed.notes()[1].contains("newer than the build: 1"));
    assert!(!built.lcov(&changed).contains("helper.h"));
}

#[test]
fn no_text_is_shown_from_outside_the_sources() {
    let built = Built::new(
        &MAIN.replace("int main", "#line 1 \"../secret\"\nint main"),
        "-g",
    );
    built.shell("seq 4242 4260 > secret && ln -sf ../../secret tree/fs/helper.h");
    let parts = parts(&built.coverage("tree").unwrap());
    assert!(
        parts.contains("sink = 1") && !parts.contains("4242"),
        "{parts}"
    );
    assert_eq!(parts.matches("it lies outside").count(), 2);
}

#[test]
fn without_debug_information_it_falls_back_to_functions_and_says_so() {
    let built = Built::new(MAIN, "-O1");
    for (step, file) in [
        ("true", "vmlinux"),
        (
            "nm build/vmlinux > build/System.map && strip build/vmlinux",
            "System.map",
        ),
    ] {
        built.shell(step);
        let coverage = built.coverage("tree").unwrap();
        assert!(coverage.notes()[0].contains("no debug information"));
        assert_record(
            &built.lcov(&coverage),
            file,
            "FNDA:0,never FNDA:1,main FNH:1 LH:1",
        );
    }
    built.shell("rm build/System.map");
    assert!(
        built
            .coverage("tree")
            .is_err_and(|error| error.is_bad_input())
    );
}

#[test]
fn a_vmlinux_of_another_build_or_a_damaged_one_is_refused() {
    let (built, other) = (Built::new(MAIN, "-O0"), Built::new(MAIN, "-O2"));
    let vmlinux = fs::read(other.path("build/vmlinux")).unwrap();
    for (bytes, cause) in [(&vmlinux[..], "fit only"), (&vmlinux[..99], "cannot read")] {
        fs::write(built.path("build/vmlinux"), bytes).unwrap();
        let error = built.coverage("tree").err().unwrap();
        assert!(
            error.is_bad_input() && error.to_string().contains(cause),
            "{error}"
        );
    }
}
