//! The built-in descriptions, and users' files on top of them.

use std::collections::HashSet;
use std::fs;

use trapline_syzlang::Source;
use trapline_syzlang::descriptions::{excerpt, load, load_alone, load_with};

#[test]
fn the_built_in_calls_are_all_available_and_cover_250_system_calls() {
    let target = load(&[]).unwrap();
    assert!(target.unavailable.is_empty(), "{:#?}", target.unavailable);
    let numbers: HashSet<_> = (target.calls.iter().filter(|call| !call.compat))
        .filter_map(|call| call.number)
        .collect();
    assert!(numbers.len() >= 250, "only {}", numbers.len());
    assert!(target.calls.iter().any(|call| call.group == "canary"));
}

#[test]
fn nine_in_ten_built_in_calls_have_a_twin_with_its_own_number() {
    let target = load(&[]).unwrap();
    let twins = target.calls.iter().filter(|call| call.compat).count();
    assert!(twins * 10 >= (target.calls.len() - twins) * 9, "{twins}");
    let expected = [("getpid", 20), ("getuid", 199), ("clock_gettime", 403)];
    for (name, number) in expected {
        let twin = target.call_named(&format!("{name}@32")).unwrap();
        assert_eq!(target[twin].number, Some(number), "{name}");
    }
}

#[test]
fn a_users_file_builds_on_the_built_in_ones_and_overrides_them() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mine.txt");
    let text = "ioctl$mine(fd fd, cmd const[0x1234], arg const[O_RDWR])\nclose(fd fd)";
    fs::write(&file, text).unwrap();
    fs::write(folder.path().join("notes.md"), "not a description").unwrap();

    let target = load(&[folder.path().into(), file]).unwrap();
    for (name, number) in [("ioctl$mine", 16), ("close", 3)] {
        let call = &target[target.call_named(name).unwrap()];
        assert_eq!((call.group.as_str(), call.number), ("mine", Some(number)));
    }
}

#[test]
fn the_manuals_examples_compile() {
    let manual = include_str!("../../../../docs/guide/driver.md");
    let examples = manual.split("```").filter(|it| it.contains("\nresource "));
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("widget.txt");
    fs::write(&file, String::from_iter(examples)).unwrap();

    let target = load(&[file]).unwrap();
    for name in [
        "openat$widget",
        "sendmsg$WIDGET_CMD_SET",
        "pwrite64$widget_mode",
    ] {
        assert!(target.call_named(name).is_some(), "{name}");
    }
    assert!(target.unavailable[0].reason.contains("WIDGET_"));
}

#[test]
fn unusable_paths_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir(path("empty")).unwrap();
    fs::write(path("huge.txt"), vec![b'\n'; (4 << 20) + 1]).unwrap();
    fs::write(path("binary.txt"), b"\n\xff").unwrap();
    let cases = [
        ("absent.txt", "cannot read"),
        ("empty", "holds no descriptions"),
        ("huge.txt", "larger than 4 MiB"),
        ("binary.txt", "UTF-8 text at line 2"),
        ("a.txt.const", "not a description"),
    ];
    for (name, expected) in cases {
        let error = load(&[path(name)]).map(drop).unwrap_err().to_string();
        for part in [name, expected, "\n  help: "] {
            assert!(error.contains(part), "{error}");
        }
    }
}

#[test]
fn a_folder_can_be_used_alone_with_its_own_constants() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write("mine.txt", "getpid()\nclose(fd int32)");
    write("mine_amd64.const", "__NR_getpid = 39");
    write("mine_386.const", "__NR_getpid = 20");

    let target = load_alone(&[folder.path().into()]).unwrap();
    let calls = Vec::from_iter(target.calls.iter().map(|it| (it.name.as_str(), it.number)));
    assert_eq!(calls, [("getpid", Some(39)), ("getpid@32", Some(20))]);
    assert!(target.unavailable[0].reason.contains("__NR_close"));
    let error = load_alone(&[]).map(drop).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("--descriptions"));
}

#[test]
fn the_manuals_built_in_types_exist() {
    let manual = include_str!("../../../../docs/reference/descriptions.md");
    let table = manual
        .split("\n## ")
        .find(|it| it.starts_with("Built-in types"))
        .unwrap();
    let cells = table
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    let types = Vec::from_iter(
        cells
            .flat_map(|cell| cell.split("`, `"))
            .map(|it| it.trim_matches('`')),
    );
    assert!(types.len() > 20, "{types:?}");
    let filled = |ty: &str| {
        let words = [
            ("NUMBER", "1"),
            ("FLAGS", "nl_plain_flags"),
            ("TYPE", "int32"),
            ("FAMILY", "int16"),
        ];
        words
            .iter()
            .fold(ty.to_owned(), |ty, (word, with)| ty.replace(word, with))
    };
    let text = types
        .iter()
        .zip(0..)
        .map(|(ty, at)| format!("type manual{at} {}\n", filled(ty)));
    let (_, unfit) = load_with(&[], vec![Source::derived("manual", text.collect())]).unwrap();
    assert_eq!(unfit.first().map(|it| &it.reason), None);
}

#[test]
fn an_unknown_type_suggests_ours() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("mine.txt");
    for (unknown, ours) in [
        ("nlattr[1, int8]", "nl_attr"),
        ("__u32", "int32"),
        ("sock_netlnik", "sock_netlink"),
    ] {
        fs::write(&file, format!("type mine {unknown}")).unwrap();
        let error = load(std::slice::from_ref(&file)).unwrap_err().to_string();
        assert!(
            error.contains(&format!("did you mean `{ours}`?")),
            "{error}"
        );
    }
}

#[test]
fn a_derived_text_that_does_not_compile_costs_only_itself() {
    let texts = [
        ("unparsed", "getpid$unparsed("),
        ("sound", "getpid$sound()"),
        (
            "misused",
            "getpid$misused(a ptr[in, nl_attr[0x10000, int8]])",
        ),
        ("unknown", "getpid$unknown(a nothing)"),
    ];
    let sources = texts.map(|(group, text)| Source::derived(group, text.into()));
    let (target, unfit) = load_with(&[], sources.into()).unwrap();
    let unfit = HashSet::from_iter(unfit.iter().map(|it| &*it.group));
    assert_eq!(unfit, HashSet::from(["unparsed", "misused", "unknown"]));
    assert!(
        target[target.call_named("getpid$sound").unwrap()]
            .attributes
            .derived
    );
}

#[test]
fn an_excerpt_describes_its_calls_alone_and_as_they_were() {
    let folder = tempfile::tempdir().unwrap();
    let (own, copy) = (
        folder.path().join("own.txt"),
        folder.path().join("copy.txt"),
    );
    let text = "include </home/me/mine.h>\n# A secret.\nresource fd_mine[fd]\n\
        open$mine(path ptr[in, filename]) fd_mine\n\
        ioctl$mine(fd fd_mine, cmd const[MINE_SET], arg ptr[in, mine])\n\
        mine {\n# Why.\n a flags[mine_flags, int32]\n b int8\n} [packed]\n\
        mine_flags = MINE_A, O_RDWR\nioctl$other(fd fd, cmd const[OTHER])\n";
    fs::write(&own, text).unwrap();
    let consts = "MINE_SET = 7\nMINE_A = 8\nOTHER = 9\n";
    fs::write(own.with_added_extension("const"), consts).unwrap();
    let own = [own];
    assert!(excerpt(&own, &[], &["getpid"]).unwrap().texts.is_empty());

    let part = excerpt(&own, &[], &["ioctl$mine"]).unwrap();
    let all = part.texts.concat() + &part.consts;
    for left_out in ["/home", "secret", "OTHER", "open$mine"] {
        assert!(!all.contains(left_out), "{all}");
    }
    fs::write(&copy, part.texts.concat()).unwrap();
    fs::write(copy.with_added_extension("const"), part.consts).unwrap();
    let described = |files: &[std::path::PathBuf]| {
        let target = load(files).unwrap();
        let call = &target[target.call_named("ioctl$mine").unwrap()];
        let argument = trapline_syzlang::children(&target[call.args[2].ty].kind).next();
        let command = format!("{:?}", target[call.args[1].ty].kind);
        (command, target[argument.unwrap()].size)
    };
    assert_eq!(described(&[copy]), described(&own));
    assert_eq!(described(&own).1, Some(5));
}
