//! Which QEMU runs, under which accelerator, and whether its guest is the one that was asked for.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use store::{Batch, Campaign, Generation, Mode, Reader, Scope};

use crate::harness::{Outcome, SMALL, Scratch};

/// Runs trapline with a script in the place of QEMU. The script ends by starting the real one.
fn with_qemu(script: &str, line: &str) -> Outcome {
    let scratch = Scratch::new();
    let text = format!("#!/bin/sh\n{script}\nexec qemu-system-x86_64 \"$@\"\n");
    scratch.write("own-qemu", &text);
    fs::set_permissions(scratch.path("own-qemu"), fs::Permissions::from_mode(0o755)).unwrap();
    scratch.write("program", "getpid()\n");
    scratch.run_with(line, &[("TRAPLINE_QEMU", "./own-qemu")])
}

#[test]
fn a_qemu_of_another_name_and_machine_type_is_used() {
    let doctor = with_qemu("set -- -machine q35 \"$@\"", "doctor");
    assert_eq!(doctor.code, Some(0), "{}", doctor.out);
    assert!(doctor.out.contains("as ./own-qemu"), "{}", doctor.out);

    let absent = Scratch::new().run_with("doctor", &[("TRAPLINE_QEMU", "./absent")]);
    assert_eq!(absent.code, Some(1));
    assert!(absent.out.contains("cannot start ./absent") && absent.out.contains("qemu-kvm"));
}

#[test]
fn kvm_that_runs_nothing_is_named_with_its_reason() {
    for (act, reason) in [
        ("echo no luck >&2; exit 1", "no luck"),
        ("exec sleep 600", " was up "),
    ] {
        let script = format!("case \"$*\" in *'-accel kvm'*) {act};; esac");
        let outcome = with_qemu(&script, "kernel run program --accel kvm");
        assert_eq!(outcome.code, Some(1), "{}", outcome.err);
        let err = outcome.err;
        assert!(err.contains("under KVM") && err.contains(reason), "{err}");
    }
}

#[test]
fn a_guest_that_got_less_than_was_asked_for_is_refused() {
    let outcome = with_qemu("", "kernel run program --cpus 24");
    assert_eq!(outcome.code, Some(2));
    assert!(outcome.err.contains("CONFIG_NR_CPUS="), "{}", outcome.err);
    for (less, cause) in [
        ("-smp 1,sockets=1", "started 1 of the processors"),
        (
            "-append \"$(echo \"$*\" | grep -o 'console=.*trapline.token=[0-9a-f]*') mem=512M\"",
            "found only",
        ),
    ] {
        let script = format!("set -- \"$@\" {less}");
        let outcome = with_qemu(&script, "kernel run program --cpus 2");
        assert_eq!(outcome.code, Some(2), "{}", outcome.err);
        assert!(outcome.err.contains(cause), "{}", outcome.err);
    }
}

#[test]
fn claims_are_measured_again_under_another_accelerator_or_sandbox() {
    let scratch = Scratch::new();
    scratch.fuzz_until(&format!("{SMALL} --accel tcg"), &[("/corpus", 2)]);
    let rechecked = |options: &str| {
        let err = (scratch.ok(&format!("kernel fuzz c --retriage-only {options}"))).err;
        let cause = err.split_once("measured with another ");
        cause.map(|it| {
            (
                it.1.lines().next().unwrap().to_owned(),
                scratch.figure("/run/executions") > 0,
            )
        })
    };
    assert_eq!(rechecked(""), None);
    assert_eq!(
        rechecked("--sandbox user"),
        Some(("--sandbox".into(), true))
    );

    let (dir, name) = (scratch.path("c"), "kernel-conditions-1");
    let reader = Reader::open(&dir).unwrap();
    let stored = String::from_utf8(reader.state(Scope::Build, name).unwrap().unwrap()).unwrap();
    let mut campaign = Campaign::open_existing(&dir, Mode::Kernel).unwrap();
    let build = reader.build().unwrap().unwrap();
    campaign.use_build(&build, Generation::Latest).unwrap();
    let mut batch = Batch::default();
    let under_kvm = stored.replace("Emulation", "Kvm").into_bytes();
    batch.states.push((Scope::Build, name.into(), under_kvm));
    campaign.save(&batch).unwrap();
    drop(campaign);
    assert_eq!(rechecked(""), Some(("--accel".into(), true)));
}
