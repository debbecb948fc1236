//! A recording's campaign goes on with the options of its last run.

use crate::harness::Scene;

#[test]
fn a_resumed_campaign_keeps_its_options_until_they_are_forgotten() {
    let scene = Scene::configured();
    let dictionary = scene.path("words.dict");
    std::fs::write(&dictionary, "# ours\r\"word\"\r").unwrap();
    let options = [
        "--dict",
        dictionary.to_str().unwrap(),
        "--only",
        "settings",
        "--timeout",
        "80ms",
    ];
    let run = |flags: &[&str]| {
        scene
            .fuzz(&[&["--max-execs", "1"], flags].concat())
            .code(0)
            .stderr
    };
    run(&options);
    let said = run(&[]);
    for kept in ["--only=settings", "words.dict", "--timeout=80ms"] {
        assert!(said.contains(kept), "{said}");
    }
    std::fs::remove_file(dictionary).unwrap();
    scene.fuzz(&["--max-execs", "1"]).code(2);
    run(&["--forget", "dict,timeout"]);
    assert!(run(&[]).contains("resuming with --only=settings ("));
}
