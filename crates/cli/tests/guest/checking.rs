//! `kernel check` on a git history of Linux with a driver of our own. The tree and its small
//! kernels stay in the cache, so only the first run builds anything.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::harness::Scratch;

const DRIVER: &str = include_str!("lark/lark.c");
const FILE: &str = "drivers/lark/lark.c";
const DESCRIPTIONS: &str = "resource fd_lark[fd]\n\
    open$lark(path ptr[in, string[\"/dev/lark\"]], flags const[2]) fd_lark\n\
    ioctl$lark(fd fd_lark, command int32[0x1a01:0x1a02])\n";
const NEW_BUG: &str = "WARN_ON(READ_ONCE(count) != 5)";
const UNREACHED: &str = "pr_info(\"never\\n\");";

fn run(folder: &Path, program: &str, line: &str) {
    let mut command = Command::new(program);
    command.args(line.split(' ')).current_dir(folder);
    let output = command
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

/// It adds a bug and a line that cannot run, and moves and renames the old bug's function.
fn changed_driver() -> String {
    let commands = format!(
        "if (READ_ONCE(count) == 77)\n\t\t{UNREACHED}\n\tif (cmd == 0x1a02)\n\t\treturn {NEW_BUG};"
    );
    (DRIVER.replace("/* More commands. */", &commands))
        .replace("lark_old", "lark_renamed")
        .replace(
            "static int count;",
            "/* Nothing sets it. */\nstatic int count;",
        )
}

/// Has the tags `base` and `bug`. The driver can only be a module, and no profile turns it on.
fn tree() -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (DRIVER, changed_driver()).hash(&mut hasher);
    let name = format!("check-tree-{:x}", hasher.finish());
    let cache = kbuild::cache_dir().unwrap();
    let (tree, partial) = (cache.join(&name), cache.join(name + ".partial"));
    if tree.exists() {
        return tree;
    }
    let (source, _) = kbuild::Kernel::open(None).unwrap().headers().unwrap();
    let _ = fs::remove_dir_all(&partial);
    let mut copy = Command::new("cp");
    assert!(
        copy.arg("-al")
            .args([&source, &partial])
            .status()
            .unwrap()
            .success()
    );
    // The files are links to those of the test kernel, so none may be written in place.
    let replace = |name: &str, text: &str| {
        let _ = fs::remove_file(partial.join(name));
        fs::write(partial.join(name), text).unwrap();
    };
    let read = |name| fs::read_to_string(source.join(name)).unwrap();
    fs::create_dir(partial.join("drivers/lark")).unwrap();
    let rules = read("drivers/Makefile").replace("trapline-canary/", "lark/");
    replace("drivers/Makefile", &rules);
    let option = "config LARK\n\ttristate \"Lark\"\n\tdepends on m\n";
    replace("drivers/Kconfig", &(read("drivers/Kconfig") + option));
    replace("drivers/lark/Makefile", "obj-$(CONFIG_LARK) += lark.o\n");
    run(&partial, "git", "init -q");
    for (tag, driver) in [("base", DRIVER), ("bug", &changed_driver())] {
        replace(FILE, driver);
        run(
            &partial,
            "git",
            "-c core.compression=1 -c core.bigFileThreshold=1 add --all --force",
        );
        let commit = "-c user.name=Test -c user.email=test@example.org -c gc.auto=0 commit -qm";
        run(&partial, "git", &format!("{commit} {tag}"));
        run(&partial, "git", &format!("tag {tag}"));
    }
    fs::rename(&partial, &tree).unwrap();
    tree
}

fn line_with(code: &str) -> (usize, String) {
    let driver = changed_driver();
    let mut lines = (1..).zip(driver.lines().map(String::from));
    lines.find(|it| it.1.contains(code)).unwrap()
}

fn titles(list: &Value) -> Vec<&str> {
    let bugs = list.as_array().unwrap().iter();
    bugs.map(|it| it["title"].as_str().unwrap()).collect()
}

#[test]
fn a_change_is_blamed_for_its_own_bug_alone_and_passes_once_that_is_fixed() {
    let (scratch, tree) = (Scratch::new(), tree());
    scratch.write("lark.txt", DESCRIPTIONS);
    let open = "r0 = open$lark(&AUTO='/dev/lark\\x00', 0x2)\n";
    for command in ["0x1a01", "0x1a02"] {
        scratch.write(command, &format!("{open}ioctl$lark(r0, {command})\n"));
    }
    scratch.ok("corpus import c 0x1a01 0x1a02 --descriptions lark.txt");
    let check = |range: &str| {
        let outcome = scratch.run(&format!(
            "kernel check c --source {} {range} --profile fast --base-config tinyconfig \
             --descriptions lark.txt --no-derive --enable ioctl$lark --arch 64 \
             --max-execs 40 --time 1h --repro-time 1h --json --junit report.xml",
            tree.display()
        ));
        let report = serde_json::from_str::<Value>(&outcome.out);
        (outcome.code, report.expect(&outcome.err))
    };

    let (code, report) = check("base..bug");
    assert_eq!(
        titles(&report["new"]),
        ["WARNING in lark_ioctl"],
        "{report:#}"
    );
    assert_eq!(
        titles(&report["old"]),
        ["WARNING in lark_renamed"],
        "{report:#}"
    );
    assert_eq!((code, &report["result"]), (Some(3), &"failed".into()));
    assert!(report["options"].to_string().contains("CONFIG_LARK=m"));
    assert!(
        report["new"][0]["calls"]
            .as_str()
            .unwrap()
            .contains("0x1a02")
    );
    assert!(
        scratch
            .read("report.xml")
            .contains(r#"failures="1" errors="0""#)
    );
    let (line, _) = line_with(UNREACHED);
    let expected = serde_json::json!({"file": FILE, "first": line, "last": line});
    let unreached = report["focus"]["never_reached"].as_array().unwrap();
    assert!(unreached.contains(&expected), "{report:#}");

    let (line, before) = line_with(NEW_BUG);
    let after = before.replace(NEW_BUG, "READ_ONCE(count) != 5");
    let hunk = format!("@@ -{line},2 +{line},2 @@\n-{before}\n+{after}\n \treturn 0;\n");
    scratch.write("fix.patch", &format!("--- a/{FILE}\n+++ b/{FILE}\n{hunk}"));
    let (code, report) = check("fix.patch");
    assert_eq!(
        titles(&report["fixed"]),
        ["WARNING in lark_ioctl"],
        "{report:#}"
    );
    assert_eq!(
        titles(&report["old"]),
        ["WARNING in lark_renamed"],
        "{report:#}"
    );
    assert_eq!(
        (code, &report["result"]),
        (Some(0), &"passed".into()),
        "{report:#}"
    );
}
