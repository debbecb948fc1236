//! `env fuzz --sync`: workers that hold one recording share patches and findings.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;
use store::Reader;

use crate::harness::{Running, Scene, run};

fn coverage(dir: &Path) -> BTreeSet<u64> {
    let addresses = Reader::open(dir).and_then(|reader| reader.coverage());
    addresses.unwrap_or_default().into_iter().collect()
}

/// Turns the scene to a new campaign that has only the recording of `first`.
pub fn copy_recording(scene: &mut Scene, first: &Path, name: &str) {
    scene.campaign = scene.path(name);
    fs::create_dir(&scene.campaign).unwrap();
    let mut copy = scene.command("cp");
    copy.arg("-a").arg(first.join("recording"));
    run(copy.arg(&scene.campaign)).code(0);
}

#[test]
fn holders_of_a_recording_share_its_patches_and_findings() {
    let mut scene = Scene::configured();
    let (first, storage) = (scene.campaign.clone(), scene.path("storage"));
    let url = format!("file://{}", storage.display());
    let found = scene.find("crash", "start_legacy_pool", &["--sync", &url]);
    let shown = scene.on_campaign("status", &[]).code(0);
    shown.prints(&url).prints("sent        programs");
    let count = found.json["count"].clone();

    copy_recording(&mut scene, &first, "dashboard");
    let gathered = scene.on_campaign("corpus import", &[&url]).code(0);
    gathered.prints("1 new finding");
    let found = scene.only_finding("crash", "start_legacy_pool");
    assert_eq!(
        [&found.json["count"], &found.json["elsewhere"]],
        [&count; 2]
    );
    let folder = fs::metadata(found.json["path"].as_str().unwrap()).unwrap();
    assert_eq!(folder.permissions().mode() & 0o077, 0);
    assert!(scene.figure("/corpus") > 0);
    scene.recurs(&found, 1);

    copy_recording(&mut scene, &first, "second");
    let mut second = Running::start(&mut scene.env("fuzz", &["--sync", &url]));
    second.wait_for("the peer's patches to be judged", || {
        let status = Reader::open(&scene.campaign).ok()?.status().ok()?;
        let sync = status.run.sync?;
        let is_done = sync.programs_received > 0 && sync.programs_waiting == 0;
        (is_done && sync.findings_received + status.findings > 0).then_some(())?;
        (coverage(&scene.campaign).is_superset(&coverage(&first))).then_some(())
    });
    second.signal(Signal::INT);
    second.finish().code(0).prints("received");
    assert!(scene.figure("/run/executions_by_purpose/import") > 0);
    assert_eq!(scene.figure("/run/sync/programs_refused"), 0);

    // The same program, recorded again, is another recording.
    let other = Scene::configured();
    (other.on_campaign("corpus import", &[&url])).refuses("no results of this recording");
}

#[test]
fn a_bucket_without_credentials_is_refused_before_anything_is_done() {
    let scene = Scene::configured();
    // Should the check ever fail, the request goes to a listener of this test's.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    for (url, cause) in [
        ("s3://bucket/prefix", "AWS_ACCESS_KEY_ID is not set"),
        ("s3://id:hunter2@bucket", "a password"),
    ] {
        let mut fuzz = scene.env("fuzz", &["--sync", url, "--max-execs", "1"]);
        let refusal = run(fuzz.env("AWS_ENDPOINT_URL", &endpoint)).refuses(cause);
        assert!(!refusal.stderr.contains("hunter2"));
    }
    assert_eq!(scene.figure("/run/executions"), 0);
}
