//! `--enable`, `--disable` and the reasons that they give.

use syzlang::{Consts, Source, Target};
use trapline_kernel::{Arch, Choice, Selection};

fn target() -> Target {
    let source = |path: &str, text: &str| Source {
        path: path.into(),
        text: text.into(),
    };
    let sources = [
        source(
            "files.txt",
            "resource fd[int32]: -1\ncreat() fd\ndup(old fd) fd\nread(file fd)\nsync()\nreboot()\n",
        ),
        source(
            "net.txt",
            "resource sock[fd]\nresource peer[sock]\nsocket$tcp() sock\naccept(s sock) peer\n\
             shutdown$peer(s peer)\nsyz_helper()\n",
        ),
        source("canary.txt", "creat$canary() fd\n"),
    ];
    let mut consts = Consts::default();
    for name in [
        "creat", "dup", "read", "sync", "reboot", "socket", "accept", "shutdown",
    ] {
        consts
            .read(&source("numbers.const", &format!("__NR_{name} = 1\n")))
            .unwrap();
    }
    for name in ["creat", "read", "reboot", "socket", "shutdown"] {
        consts.insert_both(&format!("__NR_{name}"), Some(1), Some(2));
    }
    syzlang::compile(&sources, &consts).unwrap()
}

fn choice(enable: &str, disable: &str) -> Choice {
    let words = |text: &str| text.split_whitespace().map(String::from).collect();
    Choice {
        enable: words(enable),
        disable: words(disable),
        canary: false,
        arch: Arch::Bits64,
    }
}

fn enabled(choice: &Choice) -> String {
    let target = target();
    let ids = Selection::new(&target, choice).unwrap().enabled().unwrap();
    ids.iter()
        .map(|&id| target[id].name.as_str())
        .collect::<Vec<_>>()
        .join(" ")
}

fn reason(choice: &Choice, call: &str) -> String {
    let target = target();
    let reasons = Selection::new(&target, choice).unwrap().reasons();
    reasons[target.call_named(call).unwrap().0 as usize]
        .clone()
        .unwrap()
}

#[test]
fn names_globs_and_groups_select_calls() {
    assert_eq!(enabled(&choice("sync", "")), "sync");
    assert_eq!(enabled(&choice("socket", "")), "socket$tcp");
    assert_eq!(enabled(&choice("s*$tcp", "")), "socket$tcp");
    assert_eq!(enabled(&choice("", "net")), "creat dup read sync");
}

#[test]
fn the_producers_that_are_needed_are_pulled_in() {
    assert_eq!(
        enabled(&choice("shutdown$peer", "")),
        "accept shutdown$peer socket$tcp"
    );
    // `dup` makes a descriptor, but cannot make the first.
    assert_eq!(enabled(&choice("read dup", "net")), "creat dup read");
    assert_eq!(enabled(&choice("read socket", "")), "read socket$tcp");
}

#[test]
fn every_disabled_call_has_its_reason() {
    let choice = choice("", "socket");
    assert_eq!(reason(&choice, "socket$tcp"), "named by --disable");
    assert_eq!(
        reason(&choice, "accept"),
        "no enabled call makes the sock that it needs"
    );
    assert_eq!(
        reason(&choice, "shutdown$peer"),
        "no enabled call makes the peer that it needs"
    );
    assert_eq!(reason(&choice, "reboot"), "it would stop the guest");
    assert_eq!(
        reason(&choice, "syz_helper"),
        "the agent has no such pseudo-call"
    );
    assert_eq!(reason(&choice, "creat$canary"), "it needs --canary");
    assert!(
        enabled(&Choice {
            canary: true,
            ..choice
        })
        .contains("creat$canary")
    );
}

#[test]
fn a_choice_of_nothing_is_refused() {
    let target = target();
    let unknown = Selection::new(&target, &choice("raed", "")).err().unwrap();
    assert!(unknown.is_bad_input() && unknown.to_string().contains("\"raed\" matches no call"));
    let none = Selection::new(&target, &choice("reboot", ""))
        .unwrap()
        .enabled()
        .unwrap_err();
    assert!(none.is_bad_input() && none.to_string().contains("reboot: it would stop the guest"));
}

#[test]
fn twins_follow_their_calls_and_count_with_them() {
    let with = |arch, enable, disable| Choice {
        arch,
        ..choice(enable, disable)
    };
    let both = with(Arch::Both, "read sync", "net");
    assert_eq!(enabled(&both), "creat read sync creat@32 read@32");
    assert_eq!(Selection::new(&target(), &both).unwrap().count(), 3);
    assert_eq!(reason(&both, "socket$tcp@32"), "named by --disable");
    assert_eq!(reason(&both, "reboot@32"), "it would stop the guest");
    assert!(reason(&choice("", ""), "read@32").starts_with("--arch 64"));

    let narrow = with(Arch::Bits32, "", "");
    assert_eq!(enabled(&narrow), "creat@32 read@32 socket$tcp@32");
    assert_eq!(Selection::new(&target(), &narrow).unwrap().count(), 3);
    assert!(reason(&narrow, "read").starts_with("--arch 32"));
    assert_eq!(reason(&narrow, "accept"), "it has no 32-bit form");
    assert_eq!(
        reason(&narrow, "shutdown$peer@32"),
        "no enabled call makes the peer that it needs"
    );
}

#[test]
fn a_written_group_in_use_displaces_the_derived_calls_that_it_has() {
    let text = "resource auto_random__fd[fd]\n\
        openat$auto_random(dir fd, path ptr[in, string[\"/dev/random\"]]) auto_random__fd\n\
        read$auto_random(fd auto_random__fd)\n\
        ioctl$auto_random_known(fd auto_random__fd, cmd const[RNDGETENTCNT])\n\
        ioctl$auto_random_new(fd auto_random__fd, cmd const[0x1234])\n";
    let derived = vec![Source::derived("auto_random", text.into())];
    let (target, _) = syzlang::descriptions::load_with(&[], derived).unwrap();
    let enabled = |enable, disable| {
        let ids = Selection::new(&target, &choice(enable, disable))
            .unwrap()
            .enabled()
            .unwrap();
        let calls = ids.into_iter().map(|id| &target[id]);
        Vec::from_iter(
            calls
                .filter(|it| it.attributes.derived && !it.compat)
                .map(|it| &*it.name),
        )
    };
    let beside = ["ioctl$auto_random_new", "openat$auto_random"];
    assert_eq!(enabled("", ""), beside);
    assert_eq!(enabled("", "ioctl$RNDGETENTCNT"), beside);
    assert_eq!(enabled("", "dev").len(), 4);
    assert_eq!(enabled("auto_random", "").len(), 4);
}
