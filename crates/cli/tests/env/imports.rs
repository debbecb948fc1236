//! A recording, or strace's output, as the source of a kernel campaign. No imported program runs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::harness::{Outcome, Scene, run};

const PIPE: &str = "pipe2([3, 4], 0) = 0\nfork() = 8\nread(3, \"swordfish\", 9) = 9\n";

fn trapline(scene: &Scene, line: &str) -> Outcome {
    run(scene.command(&scene.trapline).args(line.split(' ')))
}

fn programs(scene: &Scene, campaign: &str) -> String {
    let listed = trapline(scene, &format!("corpus list {campaign} --json")).code(0);
    let listed: Vec<Value> = serde_json::from_slice(&listed.bytes).unwrap();
    String::from_iter(listed.iter().map(|it| it["text"].as_str().unwrap()))
}

/// With all that is in it.
fn is_closed(path: &Path) -> bool {
    let mut inner = fs::read_dir(path).into_iter().flatten();
    fs::metadata(path).unwrap().permissions().mode() & 0o077 == 0
        && inner.all(|it| is_closed(&it.unwrap().path()))
}

#[test]
fn a_recording_gives_programs_with_the_structs_that_its_calls_were_given() {
    let (scene, _) = Scene::recorded("workload");
    let import = format!("corpus import seeded {}", scene.campaign.display());
    let first = trapline(&scene, &import).code(0);
    first
        .prints("loader")
        .says("can hold the traced program's data");
    let text = programs(&scene, "seeded");
    for part in [
        "'swordfish'",
        "{0x1, 0x0, 0x3, 0x5",
        "=0x4d2, 0x4)",
        "{0x80000001",
        "0x10e1",
        "ioctl$SIOCGIF(",
        "sendmsg$unix(",
        "write$pipe(",
        "sendmsg$nl_route_get_",
    ] {
        assert!(text.contains(part), "{part}\n{text}");
    }
    assert!(!text.contains("libc") && !text.contains("ledger"), "{text}");
    trapline(&scene, &import)
        .code(0)
        .prints("imported    0 programs");

    // The recording's own campaign is no place for programs.
    let into_itself = [scene.campaign.to_str().unwrap()];
    scene.on_campaign("corpus import", &into_itself).code(2);
    scene.replay(&[]).code(0);
}

#[test]
fn a_recording_of_format_1_is_read_to_its_end() {
    let scene = Scene::new();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/env/format-1");
    fs::create_dir_all(scene.path("old/recording")).unwrap();
    for name in ["index", "process-1.zst"] {
        fs::copy(stored.join(name), scene.path("old/recording").join(name)).unwrap();
    }
    // Its program only copies its input to its output, which leaves nothing to import.
    trapline(&scene, "corpus import seeded old/recording")
        .code(2)
        .prints("traced      3 calls")
        .prints("was not opened in the trace (write)");
}

#[test]
fn whatever_holds_a_traces_programs_is_private() {
    let scene = Scene::new();
    scene.write("out.7", PIPE);
    scene.write("out.8", "write(4, \"swordfish\", 9) = 9\n");
    scene.write("plain.prog", "sync()\n");
    trapline(&scene, "corpus import seeded work/plain.prog").code(0);
    assert!(!scene.path("seeded/private").exists());
    trapline(&scene, "corpus import seeded work/out").code(0);
    assert!(programs(&scene, "seeded").contains("'swordfish'"));
    for (line, made) in [
        ("corpus import copy seeded", "copy"),
        ("corpus export seeded all.db", "all.db"),
        ("corpus export copy all", "all"),
    ] {
        trapline(&scene, line).code(0).says("traced program's data");
        assert!(is_closed(&scene.path(made)), "{line}");
    }
    assert!(is_closed(&scene.path("seeded")));
}

#[test]
fn a_trace_without_a_usable_call_makes_no_campaign() {
    let scene = Scene::new();
    scene.write("trace", "write(1, \"a\", 1) = 1\n");
    let refused = trapline(&scene, "corpus import seeded work/trace").code(2);
    refused
        .prints("not opened in the trace")
        .says("no call that can be used");
    assert!(!scene.path("seeded").exists());
}
