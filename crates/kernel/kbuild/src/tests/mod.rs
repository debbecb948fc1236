//! Whole builds of a tiny stand-in for the kernel's tree.

mod choices;
mod git;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::SystemTime;

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::build::build_in;
use crate::cache::{self, IMAGE, Workspace};
use crate::source::Source;
use crate::{Base, BuildOptions, BuildProgress, Error, Profile, Stage};

pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

struct Fixture {
    dir: TempDir,
    tree: PathBuf,
    options: BuildOptions,
}

#[derive(Debug)]
struct Built {
    folder: PathBuf,
    image: String,
    events: Vec<BuildProgress>,
}

impl Built {
    fn compiled(&self) -> u64 {
        let compiling = self
            .events
            .iter()
            .filter(|event| event.stage == Stage::Compiling);
        compiling.map(|event| event.done).max().unwrap_or(0)
    }
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let tree = dir.path().join("my linux");
        write(&tree.join("Makefile"), include_str!("fake.mk"));
        write(&tree.join("Kconfig"), "");
        write(&tree.join("drivers/Makefile"), "");
        write(&tree.join("a.c"), "first a\n");
        write(&tree.join("b.c"), "first b\n");
        let options = BuildOptions {
            source: Some(tree.clone()),
            ..BuildOptions::default()
        };
        Self { dir, tree, options }
    }

    fn cache(&self) -> PathBuf {
        self.dir.path().join("cache")
    }

    fn build(&self) -> Result<Built, Error> {
        let mut events = Vec::new();
        let folder = build_in(&self.cache(), &self.options, &mut |event| {
            events.push(event)
        })?;
        let image = fs::read_to_string(folder.join(IMAGE)).unwrap();
        Ok(Built {
            folder,
            image,
            events,
        })
    }

    fn pack(&mut self) {
        let tarball = self.dir.path().join("linux.tar.gz");
        let mut tar = Command::new("tar");
        tar.args(["--mtime=2001-01-01", "-czf"])
            .arg(&tarball)
            .arg("my linux");
        assert!(tar.current_dir(self.dir.path()).status().unwrap().success());
        self.options.source = Some(tarball);
    }

    fn add_fragment(&mut self, text: &str) {
        let path = self.dir.path().join("extra.config");
        write(&path, text);
        (self.options.base, self.options.extra) = Base::sort_out(None, &[path]).unwrap();
    }

    fn build_in_place(&self) {
        for product in [
            ".config",
            "include/config/auto.conf",
            "generated.h",
            "a.o",
            "tool",
            ".tool.cmd",
        ] {
            write(&self.tree.join(product), "product");
        }
    }
}

fn snapshot(tree: &Path) -> BTreeMap<PathBuf, (u64, SystemTime)> {
    let state = |entry: walkdir::DirEntry| {
        let found = entry.metadata().unwrap();
        (entry.into_path(), (found.len(), found.modified().unwrap()))
    };
    WalkDir::new(tree)
        .into_iter()
        .map(Result::unwrap)
        .map(state)
        .collect()
}

#[test]
fn a_tree_built_in_place_gets_the_canary_and_stays_unchanged() {
    let fixture = Fixture::new();
    fixture.build_in_place();
    write(&fixture.tree.join(".git/HEAD"), "");
    write(&fixture.tree.join("out/include/config/auto.conf"), "");
    write(&fixture.tree.join("out/big"), "");
    let before = snapshot(&fixture.tree);
    let built = fixture.build().unwrap();
    assert!(
        built.image.contains("obj-y += trapline-canary/") && built.image.contains("canary_warn")
    );
    assert_eq!(snapshot(&fixture.tree), before);
    for left_out in [".git", "a.o", "tool", "out", "generated.h"] {
        assert!(
            !built
                .folder
                .with_file_name("source")
                .join(left_out)
                .exists(),
            "{left_out}"
        );
    }

    write(&fixture.tree.join("generated.h"), "built in place again");
    assert_eq!(fixture.build().unwrap().compiled(), 0);
}

#[test]
fn generated_headers_are_left_out_but_the_tools_stand_ins_are_kept() {
    let fixture = Fixture::new();
    let headers = [
        ("include/generated/a.h", false),
        ("arch/x86/include/generated/a.h", false),
        ("tools/include/generated/a.h", true),
    ];
    for (header, _) in headers {
        write(&fixture.tree.join(header), "");
    }
    let mirror = fixture.build().unwrap().folder.with_file_name("source");
    for (header, is_kept) in headers {
        assert_eq!(mirror.join(header).exists(), is_kept, "{header}");
    }
}

#[test]
fn links_are_not_written_through_and_bad_ones_are_skipped() {
    let fixture = Fixture::new();
    let outside = fixture.dir.path().join("drivers");
    fs::rename(fixture.tree.join("drivers"), &outside).unwrap();
    symlink(&outside, fixture.tree.join("drivers")).unwrap();
    symlink(".", fixture.tree.join("source")).unwrap();
    symlink("nowhere", fixture.tree.join("dangling")).unwrap();
    let before = snapshot(&outside);
    assert!(fixture.build().unwrap().image.contains("canary_warn"));
    assert_eq!(snapshot(&outside), before);
}

#[test]
fn only_edited_files_are_compiled_again() {
    let fixture = Fixture::new();
    assert_eq!(fixture.build().unwrap().compiled(), 3);
    assert!(
        fixture
            .build()
            .unwrap()
            .events
            .iter()
            .all(|event| event.stage == Stage::Mirroring)
    );

    write(&fixture.tree.join("b.c"), "first b\n");
    write(&fixture.tree.join("a.c"), "other a\n");
    let edited = File::options()
        .write(true)
        .open(fixture.tree.join("a.c"))
        .unwrap();
    edited.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let built = fixture.build().unwrap();
    assert_eq!(built.compiled(), 1);
    assert!(built.image.contains("other a"));
}

#[test]
fn deletions_and_edits_to_the_hooked_makefile_reach_the_build() {
    let fixture = Fixture::new();
    fixture.build().unwrap();
    fs::remove_file(fixture.tree.join("b.c")).unwrap();
    write(&fixture.tree.join("drivers/Makefile"), "obj-y += mine/");
    let image = fixture.build().unwrap().image;
    assert!(
        image.starts_with("obj-y += mine/\nobj-y += trapline-canary/\nfirst a"),
        "{image}"
    );
    assert!(!image.contains("first b"));
}

#[test]
fn a_cache_inside_the_tree_is_not_mirrored_into_itself() {
    let mut fixture = Fixture::new();
    let tree = fixture.dir.path().join("linux");
    fs::rename(&fixture.tree, &tree).unwrap();
    fixture.options.source = Some(tree.clone());
    let build = || build_in(&tree.join("cache"), &fixture.options, &mut |_| {}).unwrap();
    build();
    assert!(!build().with_file_name("source").join("cache").exists());
}

#[test]
fn a_tarball_is_built_once_until_it_changes() {
    let mut fixture = Fixture::new();
    fixture.build_in_place();
    fixture.pack();
    assert_eq!(fixture.build().unwrap().compiled(), 3);
    assert!(fixture.build().unwrap().events.is_empty());

    write(&fixture.tree.join("a.c"), "a newer release\n");
    fixture.pack();
    assert!(fixture.build().unwrap().image.contains("a newer release"));
}

#[test]
fn a_fragment_gets_a_folder_seeded_from_the_profile() {
    let mut fixture = Fixture::new();
    let plain = fixture.build().unwrap().folder;
    write(
        &plain.join("tools/.x.cmd"),
        format!("cc -o {}/tools/x", plain.canonicalize().unwrap().display()),
    );
    let before = snapshot(&plain);
    fixture.add_fragment("CONFIG_SMP=n\n");
    let built = fixture.build().unwrap();
    assert_eq!(built.compiled(), 0);
    assert_eq!(snapshot(&plain), before);
    let read = |name| fs::read_to_string(built.folder.join(name)).unwrap();
    assert!(read(".config").ends_with("# CONFIG_SMP is not set\n"));
    assert!(read("tools/.x.cmd").contains(built.folder.file_name().unwrap().to_str().unwrap()));
}

#[test]
fn an_option_that_is_dropped_is_warned_of_every_time() {
    let mut fixture = Fixture::new();
    fixture.options.profile = Profile::Kasan;
    fixture.add_fragment("CONFIG_UNKNOWN=y\n");
    for _ in 0..2 {
        let events = fixture.build().unwrap().events;
        let warnings: Vec<_> = events
            .into_iter()
            .filter_map(|event| event.warning)
            .collect();
        assert!(
            matches!(&warnings[..], [only] if only.starts_with("CONFIG_UNKNOWN=y")),
            "{warnings:?}"
        );
    }
}

#[test]
fn a_failed_build_shows_its_error_and_is_no_kernel_until_mended() {
    let fixture = Fixture::new();
    let folder = fixture.build().unwrap().folder;
    write(&fixture.tree.join("a.c"), "broken\n");
    let error = fixture.build().unwrap_err().to_string();
    assert!(
        error.contains(r"a.c:1: error: \u{1b}[31mbroken") && error.ends_with("build.log"),
        "{error}"
    );
    assert!(!cache::is_complete(&folder));

    write(&fixture.tree.join("a.c"), "mended\n");
    assert_eq!(fixture.build().unwrap().compiled(), 1);
    assert!(cache::is_complete(&folder));
}

#[test]
fn sources_that_are_not_linux_are_refused() {
    let mut fixture = Fixture::new();
    fs::remove_file(fixture.tree.join("Kconfig")).unwrap();
    fixture.pack();
    for (source, reason) in [
        ("linux.tar.gz", "does not hold the source of Linux"),
        ("my linux", "does not hold the source of Linux"),
        ("my linux/Makefile", "cannot unpack"),
        ("absent", "cannot read"),
    ] {
        fixture.options.source = Some(fixture.dir.path().join(source));
        let error = fixture.build().unwrap_err();
        assert!(
            (error.is_bad_input()) && error.to_string().contains(reason),
            "{error}"
        );
    }
}

#[test]
fn a_second_build_waits_for_the_first() {
    let fixture = Fixture::new();
    let workspace = Workspace::new(
        &fixture.cache(),
        &Source::open(Some(&fixture.tree)).unwrap().name(),
    );
    let (sender, stages) = mpsc::channel();
    std::thread::scope(|scope| {
        let lock = workspace.lock(|| {}).unwrap();
        let second = scope.spawn(|| {
            build_in(&fixture.cache(), &fixture.options, &mut |event| {
                sender.send(event.stage).unwrap()
            })
        });
        assert_eq!(stages.recv().unwrap(), Stage::Waiting);
        assert!(!workspace.tree().exists());
        drop(lock);
        assert!(cache::is_complete(&second.join().unwrap().unwrap()));
    });
}
