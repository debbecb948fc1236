//! A finding through a history: `kernel bisect`, its state from build to build, and its report.

use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::harness::{Scratch, kasan_kernel};
use crate::reproducing::plant;

const SURE: &str = "# trapline reproducer 1\n# reproduced: 200 of 200\n";

fn git(scratch: &Scratch, line: &str) -> String {
    let mut git = Command::new("git");
    git.args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.invalid",
    ])
    .args(line.split_whitespace())
    .env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = git.current_dir(scratch.path("tree")).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Returns its hash. The subject is also its tag.
fn commit(scratch: &Scratch, subject: &str, files: &[(&str, &str)]) -> String {
    fs::create_dir_all(scratch.path("tree")).unwrap();
    git(scratch, "init -q");
    for (name, text) in files {
        let path = scratch.path("tree").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    git(scratch, "add --all");
    git(scratch, &format!("commit -q --allow-empty -m {subject}"));
    git(scratch, &format!("tag {subject}"));
    git(scratch, "rev-parse HEAD")
}

/// With a cache of its own.
fn bisect(scratch: &Scratch, options: &str) -> (Option<i32>, Value, String) {
    let line = format!("kernel bisect c {options} --source tree --json");
    let cache = scratch.path("cache");
    let outcome = scratch.run_with(&line, &[("TRAPLINE_CACHE", cache.to_str().unwrap())]);
    let json = serde_json::from_str(&outcome.out).unwrap_or_default();
    (outcome.code, json, outcome.err)
}

/// Stands in for the kernel's Makefile. Its kernel is a copy of the one that the file `is` names.
const MAKEFILE: &str = "all:\n\
    \tmkdir -p $(O)/arch/x86/boot\n\
    \tcp $$(cat is)/arch/x86/boot/bzImage $(O)/arch/x86/boot/\n\
    \tcp $$(cat is)/.config $(O)/\n\
    %config:\n\
    \ttouch $(O)/.config\n";

#[test]
fn a_history_of_linux_is_bisected_past_a_commit_that_does_not_build() {
    let scratch = Scratch::new();
    let fast = kbuild::cached(kbuild::Profile::Fast).unwrap();
    let top = [
        ("Makefile", MAKEFILE),
        ("Kconfig", ""),
        ("arch/x86/Makefile", ""),
        ("include/linux/kernel.h", ""),
        ("drivers/Makefile", ""),
    ];
    commit(&scratch, "top", &top);
    commit(&scratch, "first", &[("is", fast.to_str().unwrap())]);
    let guilty = commit(&scratch, "guilty", &[("is", &kasan_kernel())]);
    commit(&scratch, "next", &[]);
    commit(&scratch, "broken", &[("is", "nowhere")]);
    commit(&scratch, "mended", &[("is", &kasan_kernel())]);
    commit(&scratch, "later", &[]);
    commit(&scratch, "last", &[]);
    scratch.write("tree/is", "an edit that is not committed");

    // Only the kasan kernel has this file.
    let id = plant(&scratch, "WARNING in lkdtm_WARNING", "");
    let program = "r0 = open$lkdtm(&AUTO='/sys/kernel/debug/provoke-crash/DIRECT\\x00', 0x1)\n\
                   write(r0, &AUTO='WARNING', 0x7)\n";
    let carried = r#"# carried: {"texts":["open$lkdtm(path ptr[in, string], flags const[1]) fd"]}"#;
    let reproducer = format!("{SURE}{carried}\n{program}");
    scratch.write(&format!("c/findings/{id}/repro.prog"), &reproducer);

    let options = format!("{id} --good first --profile fast");
    let (code, json, err) = bisect(&scratch, &options);
    assert_eq!(
        (code, &json["commit"]),
        (Some(0), &guilty.clone().into()),
        "{err}"
    );
    assert_eq!(json["fixes"], format!("Fixes: {guilty:.12} (\"guilty\")"));
    assert!(
        err.contains("before that commit, open$lkdtm failed"),
        "{err}"
    );
    assert_eq!(json["steps"][2]["result"], "skipped");
    assert_eq!(git(&scratch, "status --short"), "M is");

    // What is known is not tried again, so these boot nothing.
    let (code, json, err) = bisect(&scratch, &format!("{options} --bad broken"));
    assert_eq!((code, json), (Some(1), Value::Null));
    assert!(err.contains("cannot be tried: it does not build"), "{err}");
    let (code, _, err) = bisect(&scratch, &format!("{id} --good guilty --profile fast"));
    assert!(code == Some(1) && err.contains("has the bug too"), "{err}");
    for (ends, refusal) in [
        ("--good last", "one commit"),
        ("--good last --bad first", "add --fix"),
        ("--good absent", "has no commit `absent`"),
    ] {
        let (code, _, err) = bisect(&scratch, &format!("{id} {ends}"));
        assert!(code == Some(2) && err.contains(refusal), "{err}");
    }
    let report = scratch.ok(&format!("findings c --markdown {id}")).out;
    assert!(
        report.contains(&format!("{guilty:.12} (\"guilty\")")),
        "{report}"
    );
}

fn build_module(scratch: &Scratch) {
    let mut make = Command::new("make");
    make.args(["-C", &kasan_kernel(), "modules"])
        .arg(format!("M={}", scratch.path("tree").display()));
    let made = make.env_remove("MAKEFLAGS").output().unwrap();
    assert!(made.status.success(), "{made:?}");
}

#[test]
fn a_modules_bug_is_reported_fixed_bisected_and_back() {
    let scratch = Scratch::new();
    let buggy = include_str!("module/finch.c");
    let fixed = buggy.replace("WARN_ON(value == 7);", "");
    let files = [
        ("Kbuild", include_str!("module/Kbuild")),
        (".gitignore", "*\n!finch.c\n!Kbuild\n"),
        ("finch.c", buggy),
    ];
    commit(&scratch, "first", &files);
    build_module(&scratch);
    let own = "resource fd_finch[fd]\n\
        open$finch(path ptr[in, string[\"/dev/finch\"]], flags const[2]) fd_finch\n\
        ioctl$finch(fd fd_finch, command const[0xf103], value const[7])\n";
    scratch.write("finch.txt", own);
    let options = format!(
        "--kernel {} --module tree/finch.ko --append finch.answer=1 --descriptions finch.txt \
         --enable ioctl$finch --arch 64 --repro-share 0",
        kasan_kernel()
    );
    scratch.fuzz_until(&options, &[("/findings", 0)]);
    let finding = || scratch.list("findings c").remove(0);
    let (id, first_build) = (
        finding()["id"].as_str().unwrap().to_owned(),
        finding()["last_seen_on"].clone(),
    );
    assert!(first_build["identity"].is_string());
    scratch.ok(&format!("repro c {id} --tries 1"));
    // One guest says little, and the checks would take many to make up for it.
    let file = format!("c/findings/{id}/repro.prog");
    scratch.write(&file, &scratch.read(&file).replace("1 of 1", "200 of 200"));

    let report = scratch.ok(&format!("findings c --markdown {id}")).out;
    for local in [scratch.path("").to_str().unwrap(), &kasan_kernel()] {
        assert!(!report.contains(local), "{report}");
    }
    assert_eq!(report.matches("Call Trace:").count(), 1, "{report}");
    assert!(report.contains("- Compiler: ") && report.contains("\nCONFIG_KASAN=y\n"));
    let sent = &report[report.find("# trapline reproducer").unwrap()..];
    let reader = Scratch::new();
    reader.write("sent", sent.split("```").next().unwrap());
    let (kernel, module) = (kasan_kernel(), scratch.path("tree/finch.ko"));
    let line = format!(
        "kernel run --expect-clean sent --kernel {kernel} --module {}",
        module.display()
    );
    fs::rename(scratch.path("finch.txt"), scratch.path("away.txt")).unwrap();
    assert_eq!(reader.run(&line).code, Some(3));
    fs::rename(scratch.path("away.txt"), scratch.path("finch.txt")).unwrap();

    let renamed = buggy.replace("finch_check", "finch_test");
    commit(&scratch, "rename", &[("finch.c", &renamed)]);
    let fix = commit(&scratch, "fix", &[("finch.c", &fixed)]);
    build_module(&scratch);
    let resume = "kernel fuzz c --max-execs 1 --repro-share 0 --enable getpid";
    assert!(scratch.ok(resume).err.contains("is gone"));
    let (now, listed) = (finding(), scratch.ok("findings c").out);
    assert_eq!(
        (&now["state"], &now["last_seen_on"]),
        (&"fixed".into(), &first_build)
    );
    assert!(now["last_tried_on"].is_object() && now["last_tried_on"] != first_build);
    assert!(listed.contains("LAST TRIED"), "{listed}");

    let (code, json, err) = bisect(&scratch, &format!("{id} --fix --bad first --good fix"));
    assert_eq!((code, &json["commit"]), (Some(0), &fix.into()), "{err}");

    scratch.write(
        "tree/finch.c",
        &format!("{buggy}\nMODULE_VERSION(\"2\");\n"),
    );
    build_module(&scratch);
    scratch.ok(resume);
    assert_eq!(finding()["state"], "back");
}
