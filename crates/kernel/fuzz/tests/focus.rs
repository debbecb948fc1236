//! Finding places and patches in the cached `fast` kernel.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use base::Result;
use kbuild::Kernel;
use trapline_kernel::{Explainer, LineRange};
use trapline_kernel::{Focus, FocusOptions};

const EVENTFD: &str = "fs/eventfd.c";
/// The low halves of the addresses in the kernel's text.
const TEXT: std::ops::Range<u32> = 0x8100_0000..0x8200_0000;

fn fast() -> Kernel {
    Kernel::open(None).unwrap()
}

fn on_place(kernel: &Kernel, place: &str) -> Result<Focus> {
    let options = FocusOptions {
        places: vec![place.into()],
        ..FocusOptions::default()
    };
    Focus::resolve(kernel, &options).map(Option::unwrap)
}

fn on_patch(kernel: &Kernel, patch: &str) -> Result<Focus> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, patch).unwrap();
    let options = FocusOptions {
        diffs: vec![file.path().into()],
        ..FocusOptions::default()
    };
    Focus::resolve(kernel, &options).map(Option::unwrap)
}

fn sites(focus: &Focus, least: f32) -> Vec<u32> {
    TEXT.filter(|at| focus.closeness(*at) >= least).collect()
}

fn sites_of(kernel: &Kernel, place: &str) -> Vec<u32> {
    sites(&on_place(kernel, place).unwrap(), 1.0)
}

fn within(part: &[u32], whole: &[u32]) -> bool {
    !part.is_empty() && part.iter().all(|site| whole.contains(site))
}

#[track_caller]
fn refused(result: Result<Focus>, words: &str) {
    let error = result.map(|_| ()).unwrap_err();
    let text = error.to_string();
    assert!(
        error.is_bad_input() && text.contains("\n  help: "),
        "{text}"
    );
    assert!(text.contains(words), "{text}");
}

/// The number and the text of the first line that holds `code`, from `function` on.
fn line_of(file: &str, function: &str, code: &str) -> (u32, String) {
    let source = fs::read_to_string(fast().headers().unwrap().0.join(file)).unwrap();
    let mut lines = (1..).zip(source.lines());
    lines.find(|(_, line)| line.contains(function)).unwrap();
    let (number, text) = lines.find(|(_, line)| line.contains(code)).unwrap();
    (number, text.to_owned())
}

fn adding(file: &str, (number, text): &(u32, String)) -> String {
    format!("--- a/{file}\n+++ b/{file}\n@@ -{number},0 +{number} @@\n+{text}\n")
}

fn range(file: &str, line: u32) -> LineRange {
    LineRange {
        file: file.into(),
        first: line,
        last: line,
    }
}

#[test]
fn a_function_has_the_sites_that_objdump_shows() {
    let kernel = fast();
    let listing = Command::new("objdump")
        .args(["--disassemble=eventfd_write", "--no-show-raw-insn"])
        .arg(kernel.vmlinux.as_ref().unwrap())
        .output()
        .unwrap();
    let listing = String::from_utf8(listing.stdout).unwrap();
    let expected: Vec<u32> = (listing.lines())
        .filter(|line| line.ends_with("<__sanitizer_cov_trace_pc>"))
        .map(|line| u32::from_str_radix(&line[8..16], 16).unwrap() + 5)
        .collect();
    let focus = on_place(&kernel, "eventfd_write").unwrap();
    assert_eq!(sites(&focus, 0.01), expected);
    assert_eq!(
        (focus.functions(), focus.function_of(expected[0])),
        (1, Some(0))
    );
    assert_eq!(focus.function_of(expected[0] + 1), None);
    let report = focus.report(|site| site == expected[1]);
    assert_eq!(
        (report.sites, report.sites_reached),
        (expected.len() as u64, 1)
    );
}

#[test]
fn folders_hold_files_and_functions_hold_their_inlined_copies() {
    let kernel = fast();
    let (file, folder) = (sites_of(&kernel, "./fs/eventfd.c"), sites_of(&kernel, "fs"));
    assert!(within(&file, &folder) && folder.len() > 20 * file.len());
    let other = sites_of(&kernel, "io_uring/eventfd.c");
    assert!(other.iter().all(|site| !folder.contains(site)));
    // It has no symbol, being inlined into both of its callers.
    let inlined = sites_of(&kernel, "eventfd_free_ctx");
    assert!(within(&inlined, &file));
    let header = sites_of(&kernel, "include/linux/eventfd.h");
    assert!(!header.is_empty() && header.iter().all(|site| !file.contains(site)));
}

#[test]
fn a_place_that_gives_no_sites_is_refused_with_the_reason() {
    let kernel = fast();
    refused(on_place(&kernel, "eventfd_wirte"), "mean eventfd_write");
    refused(on_place(&kernel, "fs/eventf"), "fs/eventfd.c");
    refused(
        on_place(&kernel, "kernel/kcov.c"),
        "no code that KCOV traces",
    );
    refused(on_place(&kernel, ""), "no such");
    assert!(
        Focus::resolve(&kernel, &FocusOptions::default())
            .unwrap()
            .is_none()
    );
}

#[test]
fn a_patch_targets_its_lines_and_reports_those_never_reached() {
    let kernel = fast();
    let wake = line_of(EVENTFD, "ssize_t eventfd_write(", "wake_up_locked_poll");
    let comment = line_of(EVENTFD, "SPDX", "Copyright");
    let patch = adding(EVENTFD, &wake)
        + &adding(EVENTFD, &comment)
        + &adding("fs/absent/x.c", &(7, "x();".into()));
    let focus = on_patch(&kernel, &patch).unwrap();
    let (target, function) = (sites(&focus, 1.0), sites_of(&kernel, "eventfd_write"));
    assert!(
        within(&target, &function) && target.len() <= 2,
        "{target:x?}"
    );
    assert_eq!(sites(&focus, 0.2), function);

    let report = focus.report(|site| !target.contains(&site));
    assert_eq!(report.never_reached, [range(EVENTFD, wake.0)]);
    let without = [range("fs/absent/x.c", 7)];
    assert_eq!(
        (&report.without_code[..], report.warnings.len()),
        (&without[..], 0)
    );
    let report = focus.report(|site| site == target[0]);
    assert_eq!((report.lines, report.lines_reached), (1, 1));
    assert_eq!(report.never_reached, []);

    refused(
        on_patch(&kernel, &adding(EVENTFD, &comment)),
        "no changed line",
    );
}

#[test]
fn an_unreached_line_is_traced_back_to_the_last_branch_that_ran() {
    let kernel = fast();
    let explain = |function, code, reached: &[u32]| {
        let patch = adding(EVENTFD, &line_of(EVENTFD, function, code));
        let (focus, modules) = (on_patch(&kernel, &patch).unwrap(), Default::default());
        let leads = Explainer::new(&kernel).leads(&focus, &modules, &|at| reached.contains(&at));
        leads.unwrap().remove(0).explanation
    };
    let write = "ssize_t eventfd_write(";
    let entry = &sites_of(&kernel, "eventfd_write")[..1];
    let it = explain(write, "wake_up_locked_poll", entry);
    let nearest = it.nearest.unwrap();
    assert!(it.entered && it.function == "eventfd_write" && nearest.is_branch);
    assert_eq!(nearest.line, line_of(EVENTFD, write, "count != sizeof").0);
    assert_eq!(nearest.source.unwrap(), "if (count != sizeof(ucnt))");

    let it = explain(write, "wake_up_locked_poll", &[]);
    assert!(!it.entered && it.nearest.is_none());
    assert_eq!(it.held_by, ["eventfd_fops"]);

    let entry = &sites_of(&kernel, "eventfd_release")[..1];
    let it = explain("void eventfd_free_ctx(", "kfree(ctx)", entry);
    assert!(!it.entered && it.function == "eventfd_free_ctx", "{it}");
    assert!(
        it.nearest
            .is_some_and(|it| it.function != "eventfd_free_ctx")
    );
}

#[test]
fn shifted_unapplied_and_removing_patches_still_find_their_place() {
    let kernel = fast();
    let (number, text) = line_of(EVENTFD, "ssize_t eventfd_write(", "wake_up_locked_poll");
    let report = |patch: String| on_patch(&kernel, &patch).unwrap().report(|_| false);
    let shifted = report(adding(EVENTFD, &(number + 9, text)));
    let unapplied = report(adding(EVENTFD, &(number, "other();".into())));
    let head = "--- linux.orig/fs/eventfd.c\n+++ linux/fs/eventfd.c\n";
    let removing = report(format!("{head}@@ -{number} +{},0 @@\n-x();\n", number - 1));
    for (report, warnings) in [(shifted, 0), (unapplied, 1), (removing, 0)] {
        assert_eq!(report.never_reached, [range(EVENTFD, number)]);
        assert_eq!(report.warnings.len(), warnings);
    }
}

#[test]
fn a_diff_may_be_made_above_the_tree_or_below_its_top() {
    let kernel = fast();
    let eventfd = line_of(EVENTFD, "ssize_t eventfd_write(", "wake_up_locked_poll");
    let arch = "arch/x86/kernel/signal.c";
    let signal = line_of(arch, "handle_signal(", "setup_rt_frame(ksig");
    for (spelled, file, line) in [
        ("/home/user/src/linux/fs/eventfd.c", EVENTFD, &eventfd),
        ("../trees/new/fs/eventfd.c", EVENTFD, &eventfd),
        ("b/eventfd.c", EVENTFD, &eventfd),
        ("b/kernel/signal.c", arch, &signal),
    ] {
        let diff = adding(spelled, line)
            .replace("--- a/", "--- ")
            .replace("+++ b/", "+++ ");
        let report = on_patch(&kernel, &diff).unwrap().report(|_| false);
        assert_eq!(report.never_reached, [range(file, line.0)], "{spelled}");
    }
    let namesake = line_of("lib/string.c", "char *strchr(", "== '\\0'");
    let diff = adding("src/linux/tools/lib/string.c", &namesake);
    refused(on_patch(&kernel, &diff), "no changed line");
}

#[test]
fn without_debug_information_symbols_and_objects_still_serve() {
    let (full, folder) = (fast(), tempfile::tempdir().unwrap());
    let vmlinux = full.vmlinux.as_ref().unwrap();
    let mut kernel = full.clone();
    kernel.vmlinux = Some(folder.path().join("vmlinux"));
    let mut strip = Command::new("objcopy");
    strip.args(["--strip-debug", "--keep-file-symbols"]);
    strip.arg(vmlinux).args(&kernel.vmlinux);
    assert!(strip.status().unwrap().success());
    refused(on_place(&kernel, EVENTFD), "CONFIG_DEBUG_INFO");
    symlink(vmlinux.with_file_name("fs"), folder.path().join("fs")).unwrap();
    for place in ["eventfd_write", EVENTFD] {
        assert_eq!(sites_of(&kernel, place), sites_of(&full, place));
    }
    let patch = adding(EVENTFD, &(1, String::new()));
    refused(on_patch(&kernel, &patch), "CONFIG_DEBUG_INFO");

    kernel.vmlinux = None;
    let mapped = on_place(&kernel, "eventfd_write").unwrap();
    let exact = sites_of(&full, "eventfd_write");
    assert!(within(&exact, &sites(&mapped, 1.0)));
    let report = mapped.report(|site| exact.contains(&site));
    assert_eq!(
        (report.sites, report.sites_reached),
        (0, exact.len() as u64)
    );
    refused(on_place(&kernel, EVENTFD), "no vmlinux");
}
