//! Bad input is refused before anything is made, and options can stand in a file.

use crate::harness::Scratch;

#[test]
fn bad_input_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    scratch.write("text", "#!/bin/sh\n");
    scratch.write("broken.txt", "\nread$mine(file nonesuch)\n");
    scratch.write("program", "getpid()\nnonesuch(0x1)\n");
    for (options, cause) in [
        ("--kernel missing", "cannot read missing"),
        ("--kernel text", "bzImage"),
        ("--enable nonesuch", "matches no call"),
        ("--disable *", "no calls are enabled"),
        ("--descriptions broken.txt", "broken.txt:2:16"),
        ("--no-builtin-descriptions", "name your own"),
        ("--setup text", "not an x86 ELF program"),
        ("--device vhost-vsock-pci", "would connect the guest"),
        ("--memory 1", "--memory must be"),
        ("--memory lots", "512M or 4G"),
        ("--cpus 0", "--cpus must be"),
        ("--jobs 0", "--jobs"),
        ("--time soon", "--time"),
        ("--triage lax", "strict, 3-of-5 or sequential"),
    ] {
        scratch.refused(&format!("kernel fuzz c {options}"), cause);
        assert!(!scratch.path("c").exists(), "{options}");
    }
    scratch.refused("kernel fuzz .", "campaign");
    scratch.refused("kernel run program", "program:2:1");
    scratch.refused("kernel run missing", "cannot read missing");
}

#[test]
fn a_flag_overrides_the_config_file() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("settings")).unwrap();
    scratch.write("settings/mine.txt", "getpid$mine()\n");
    scratch.write(
        "settings/fuzz.toml",
        "\u{feff}seed = 5 \r\n\r\nmax_execs = 30\r\nenable = [\"mine\", \"getuid\"]\r\n\
         descriptions = \"mine.txt\"\r\nfail-on-finding = true\r\nmemory = \"256M\"\r\n",
    );
    scratch.ok("kernel fuzz c --config-file settings/fuzz.toml --max-execs 20");
    assert_eq!(
        (
            scratch.figure("/run/seed"),
            scratch.figure("/run/executions")
        ),
        (5, 20)
    );
    let calls = scratch.list("kernel calls --config-file settings/fuzz.toml");
    let enabled = calls.iter().filter(|call| call["enabled"] == true);
    assert_eq!(
        Vec::from_iter(enabled.map(|call| &call["name"])),
        ["getpid$mine", "getuid"]
    );
}

#[test]
fn a_campaign_and_a_reproducer_remember_that_their_descriptions_stand_alone() {
    let scratch = Scratch::new();
    scratch.write("mine.txt", "getpid$mine()\n");
    scratch.write("mine.txt.const", "__NR_getpid = 39\n");
    let options = "descriptions = \"mine.txt\"\nno-builtin-descriptions = true\n";
    scratch.write("fuzz.toml", options);
    scratch.fuzz_until("--config-file fuzz.toml", &[("/corpus", 0)]);
    scratch.ok("corpus audit c");
    // Only the built-in descriptions have this type.
    scratch.write("mine.txt", "getpid$mine(unused fd)\n");
    scratch.refused("corpus audit c", "unknown type `fd`");

    scratch.write("mine.txt", "getpid$mine()\n");
    let header = "# trapline reproducer 1\n# descriptions: [\"mine.txt\"]\n";
    scratch.write("mixed", &format!("{header}getuid()\n"));
    scratch.ok("kernel c mixed");
    scratch.write(
        "alone",
        &format!("{header}# builtin-descriptions: no\ngetuid()\n"),
    );
    scratch.refused("kernel c alone", "no call `getuid`");
}

#[test]
fn a_bad_config_file_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    for (text, cause) in [
        ("speed = 11", "there is no option \"speed\""),
        ("jobs = \"many\"", "bad.toml: invalid value 'many'"),
        ("jobs = [1, 2]", "jobs takes a string or a whole number"),
        ("cold = 1", "cold must be true or false"),
        ("\njobs =", "line 2"),
        (&format!("jobs = {}", "[".repeat(100_000)), "bad.toml"),
    ] {
        scratch.write("bad.toml", text);
        scratch.refused("kernel fuzz c --config-file bad.toml", cause);
    }
}

#[test]
fn a_drivers_constants_come_from_its_header() {
    let scratch = Scratch::new();
    scratch.write(
        "mine.h",
        "#include <linux/ioctl.h>\n#define MINE_GO _IO('m', 7)\nstruct mine { long a; };\n",
    );
    scratch.write(
        "mine.txt",
        "include <mine.h>\nioctl$go(file fd, command const[MINE_GO], to ptr[in, mine])\nmine {\n\ta int32\n}\n",
    );
    let warnings = scratch.ok("kernel consts mine.txt").err;
    assert!(scratch.read("mine.txt.const").contains("MINE_GO = 27911"));
    assert!(
        warnings.contains("warning") && warnings.contains("mine"),
        "{warnings}"
    );
}
