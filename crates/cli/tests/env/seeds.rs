//! Plain files as contents of a source.

use std::collections::BTreeSet;
use std::fs;

use crate::harness::{INPUT, Scene};

#[test]
fn seeds_go_in_and_come_out_again() {
    for (command, source) in [
        ("PROGRAM input", "input"),
        ("cat input | PROGRAM", "pipe:1"),
    ] {
        let scene = Scene::new();
        let command = command.replace("PROGRAM", &scene.rebuild(&["-DCHUNK=4"]));
        scene.record(&["sh", "-c", &command]).code(0);
        let seeds: [&[u8]; 5] = [b"123", b"", &[b'~'; 70_000], b"\xff", INPUT.as_bytes()];
        fs::create_dir_all(scene.path("afl/default/queue/.state")).unwrap();
        fs::write(scene.path("afl/default/fuzzer_stats"), "no seed").unwrap();
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(scene.path(&format!("afl/default/queue/id:{number}")), seed).unwrap();
        }
        let import = |source| scene.on_campaign("corpus import", &["afl", "--as", source]);
        import("nothing").refuses("names no source");
        import(source)
            .code(0)
            .prints("4 files")
            .says("a fault on 1 file");
        import(source).code(0).prints("duplicates  5");

        scene
            .on_campaign("corpus export", &["out", "--as", source])
            .code(0);
        let files = fs::read_dir(scene.path("out")).unwrap();
        let contents = BTreeSet::from_iter(files.map(|it| fs::read(it.unwrap().path()).unwrap()));
        assert!(contents == BTreeSet::from(seeds.map(Vec::from)), "{source}");
        scene.check().code(3).prints("new");
        scene.only_finding("crash", "digest");
    }
}
