//! Changes and their builds, in a git history of the tiny tree.

use super::*;
use crate::{
    Builder, Change, ChangeOptions, Config, DoesNotBuild, Kept, Origin, Repository, Revision,
};

fn git(tree: &Path, line: &str) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.org"])
        .env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = git
        .args(line.split(' '))
        .current_dir(tree)
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

impl Fixture {
    /// `base`, and then two commits: one edits `a.c`, and one renames `b.c` and adds a driver.
    fn with_history() -> Self {
        let fixture = Self::new();
        let tree = &fixture.tree;
        write(&tree.join(".gitignore"), ".*\n!.gitignore\n*.o\n");
        git(tree, "init -q -b main");
        fixture.commit("base");
        write(&tree.join("a.c"), "second a\n");
        fixture.commit("edit");
        git(tree, "mv b.c c.c");
        write(&tree.join("drivers/new/new.c"), "new driver\n");
        fixture.commit("add");
        fixture
    }

    fn commit(&self, tag: &str) {
        git(&self.tree, "add -A");
        git(&self.tree, &format!("commit -qm {tag}"));
        git(&self.tree, &format!("tag {tag}"));
    }

    fn builder(&self) -> Builder {
        let repository = Repository::open(&self.tree).unwrap();
        Builder::open_in(&self.cache(), &repository, &self.options, &mut |_| {}).unwrap()
    }

    fn change(&self, range: impl AsRef<Path>) -> Result<Change, Error> {
        let range = Some(range.as_ref().as_os_str().to_owned());
        self.builder().change(&ChangeOptions {
            range: range.filter(|it| !it.is_empty()),
            left_out: vec![self.tree.join("drivers/campaign")],
        })
    }

    fn revision(&self, name: &str) -> Revision {
        Repository::open(&self.tree).unwrap().commit(name).unwrap()
    }

    fn build_at(&self, revision: &Revision) -> Result<Built, Error> {
        let (mut events, mut builder) = (Vec::new(), self.builder());
        let kept = builder.build(revision, &Config::default(), &mut |it| events.push(it))?;
        Ok(Built {
            image: fs::read_to_string(kept.folder.join(IMAGE)).unwrap(),
            folder: kept.folder,
            events,
        })
    }

    /// Returns the path of a file beside the tree.
    fn save(&self, name: &str, text: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        write(&path, text);
        path
    }
}

fn paths(change: &Change) -> Vec<&str> {
    change.files.iter().map(|it| &*it.path).collect()
}

#[test]
fn each_commit_costs_only_what_differs_and_earlier_kernels_stay() {
    let fixture = Fixture::with_history();
    let build = |name| fixture.build_at(&fixture.revision(name)).unwrap();
    let [base, edit, add] = ["base", "edit", "add"].map(build);
    assert_eq!([&base, &edit, &add].map(Built::compiled), [2, 1, 2]);
    assert_eq!(add.image, "second a\nfirst b\nnew driver\n");
    let again = build("base");
    assert_eq!((again.compiled(), &*again.image), (0, "first a\nfirst b\n"));
    assert_eq!(again.folder, base.folder);
}

#[test]
fn a_commit_that_does_not_compile_is_told_from_other_failures() {
    let fixture = Fixture::with_history();
    write(&fixture.tree.join("a.c"), "broken\n");
    fixture.commit("broken");
    let error = fixture.build_at(&fixture.revision("broken")).unwrap_err();
    assert!(error.is::<DoesNotBuild>() && error.to_string().contains("a.c:1: error"));
    let mended = fixture.build_at(&fixture.revision("add")).unwrap();
    assert!(mended.image.starts_with("second a"));
}

#[test]
fn uncommitted_changes_take_in_new_files_and_leave_the_repository_untouched() {
    let fixture = Fixture::with_history();
    let tree = &fixture.tree;
    git(tree, "gc -q");
    write(&tree.join("drivers/staged/staged.c"), "staged\n");
    git(tree, "add drivers/staged");
    // Its contents are those of an object in the user's pack.
    write(&tree.join("a.c"), "first a\n");
    fs::remove_file(tree.join("c.c")).unwrap();
    for file in [
        "drivers/new/untracked.c",
        "drivers/campaign/repro.c",
        "other-campaign/repro.c",
        "0001-fix.patch",
        ".config",
        "a.o",
    ] {
        write(&tree.join(file), "untracked\n");
    }
    let before = snapshot(tree);
    let change = fixture.change("").unwrap();
    let expected = ["a.c", "drivers/new/untracked.c", "drivers/staged/staged.c"];
    assert_eq!(paths(&change), expected);
    assert_eq!(change.files[0].lines, [1..=1]);
    let image = fixture.build_at(&change.head).unwrap().image;
    assert_eq!(image, "first a\nnew driver\nuntracked\nstaged\n");
    assert!(
        change
            .head
            .origin
            .to_string()
            .ends_with("(\"add\") with uncommitted changes")
    );
    assert_eq!(snapshot(tree), before);
}

#[test]
fn a_range_starts_where_its_two_ends_parted() {
    let fixture = Fixture::with_history();
    git(&fixture.tree, "checkout -q -b upstream base");
    write(&fixture.tree.join("upstream.c"), "");
    fixture.commit("later");
    git(&fixture.tree, "checkout -q main");
    let hash = &fixture.revision("edit").origin.commit.unwrap()[..10];
    for (range, base, head) in [
        ("upstream..", "base", "add"),
        ("upstream...main", "base", "add"),
        ("HEAD~1..HEAD", "edit", "add"),
        ("HEAD", "edit", "add"),
        ("edit^!", "base", "edit"),
        (hash, "base", "edit"),
    ] {
        let change = fixture.change(range).unwrap();
        let expected = (fixture.revision(base), fixture.revision(head));
        assert_eq!((change.base, change.head), expected, "{range}");
    }
}

#[test]
fn patches_give_the_same_two_sides_however_they_come() {
    let fixture = Fixture::with_history();
    let tree = &fixture.tree;
    git(tree, "format-patch -q --cover-letter -o ../folder base");
    let mbox = git(tree, "format-patch --cover-letter --stdout base");
    let mails = Vec::from_iter(mbox.split("\nFrom ").skip(1));
    let reply = "From x Mon Sep 17 00:00:00 2001\nSubject: Re: [PATCH 1/2] edit\n\n\
                 --- a/a.c\n+++ b/a.c\n@@ -1 +1 @@\n-second a\n+better a\n";
    let thread = format!("From {}\nFrom {}\n{reply}", mails[1], mails[0]);
    let given = [
        fixture.dir.path().join("folder"),
        fixture.save("series.mbox", &mbox),
        fixture.save("crlf", &format!("\u{feff}{}", mbox.replace('\n', "\r\n"))),
        fixture.save("thread", &thread),
        fixture.save("plain.diff", &git(tree, "diff base add")),
    ];
    let sides = ["base", "add"].map(|it| fixture.revision(it).tree);
    // Both before and after the user has applied them.
    for present in ["base", "add"] {
        git(tree, &format!("checkout -q {present}"));
        let before = snapshot(tree);
        for path in &given {
            let change = fixture.change(path).unwrap();
            assert_eq!([change.base.tree, change.head.tree], sides, "{path:?}");
        }
        assert_eq!(snapshot(tree), before);
    }
}

#[test]
fn a_series_goes_on_the_base_that_it_names() {
    let fixture = Fixture::with_history();
    let mbox = git(&fixture.tree, "format-patch --stdout --base=edit edit");
    git(&fixture.tree, "checkout -q base");
    let change = fixture.change(fixture.save("mbox", &mbox)).unwrap();
    assert_eq!(change.base, fixture.revision("edit"));
}

#[test]
fn a_tree_without_git_takes_patches() {
    let fixture = Fixture::with_history();
    let patch = fixture.save("patch", &git(&fixture.tree, "diff edit base"));
    fs::remove_dir_all(fixture.tree.join(".git")).unwrap();
    let change = fixture.change(patch).unwrap();
    let image = |side| fixture.build_at(side).unwrap().image;
    assert!(
        image(&change.base).starts_with("second a") && image(&change.head).starts_with("first a")
    );
    let error = fixture.change("").unwrap_err();
    assert!(
        error.is_bad_input() && error.to_string().contains("no history"),
        "{error}"
    );
}

#[test]
fn a_tree_that_ignores_everything_as_debians_does_still_gives_its_files() {
    let fixture = Fixture::with_history();
    let tree = &fixture.tree;
    let patch = git(tree, "diff edit add -- drivers");
    write(&tree.join(".gitignore"), "*.o\n/*\n!/debian/\n");
    fixture.commit("packaged");
    write(&tree.join("drivers/new/more.c"), "more\n");
    write(&tree.join("drivers/new/more.o"), "");
    assert_eq!(paths(&fixture.change("").unwrap()), ["drivers/new/more.c"]);

    fs::remove_dir_all(tree.join(".git")).unwrap();
    let change = fixture.change(fixture.save("patch", &patch)).unwrap();
    assert_eq!(fixture.build_at(&change.base).unwrap().image, "more\n");
}

#[test]
fn a_tree_may_be_a_folder_of_a_larger_repository() {
    let fixture = Fixture::new();
    write(&fixture.dir.path().join(".gitignore"), "cache\n");
    git(fixture.dir.path(), "init -q");
    fixture.commit("base");
    write(&fixture.tree.join("a.c"), "second a\n");
    assert_eq!(paths(&fixture.change("").unwrap()), ["a.c"]);
    fixture.commit("edit");
    assert_eq!(paths(&fixture.change("base..edit").unwrap()), ["a.c"]);
}

#[test]
fn what_cannot_be_a_change_is_refused_with_the_reason() {
    let mut fixture = Fixture::with_history();
    let diff = |to| format!("--- a/{to}\n+++ b/{to}\n@@ -1 +1 @@\n-other\n+text\n");
    let file = |name, text: &str| fixture.save(name, text).to_str().unwrap().to_owned();
    for (range, reason) in [
        ("".into(), "no uncommitted changes"),
        ("add..base".into(), "changes nothing"),
        ("absent..HEAD".into(), "no commit `absent`"),
        ("--output=x..HEAD".into(), "no commit `--output=x`"),
        ("base".into(), "write base..HEAD"),
        ("absent.mbox".into(), "absent.mbox"),
        (file("letter", "Dear all,\n"), "holds no patch"),
        (file("empty", ""), "holds no patch"),
        (file("stale", &diff("a.c")), "`stale` does not apply to"),
        (file("outside", &diff("../x")), "`outside` does not apply"),
        (
            file("short", &diff("a.c").replace("+1", "+1,9")),
            "is damaged",
        ),
    ] {
        let error = fixture.change(&range).unwrap_err();
        assert!(
            error.is_bad_input() && error.to_string().contains(reason),
            "{range}: {error}"
        );
    }
    git(&fixture.tree, "clone -q --no-local --depth=1 . ../shallow");
    fixture.tree.set_file_name("shallow");
    assert!(
        fixture
            .change("HEAD")
            .unwrap_err()
            .to_string()
            .contains("shallow")
    );
}

#[test]
fn a_new_driver_is_built_with_its_new_option() {
    let fixture = Fixture::with_history();
    let tree = &fixture.tree;
    write(
        &tree.join("Kconfig"),
        "config NEW\n\tbool \"New\"\nconfig UNKNOWN\n\tbool \"No\"\n",
    );
    let rules = "obj-$(CONFIG_NEW) += new/new.o\nobj-$(CONFIG_UNKNOWN) += new/lost.o\n";
    write(&tree.join("drivers/Makefile"), rules);
    write(&tree.join("drivers/new/new.c"), "newer\n");
    write(&tree.join("drivers/new/lost.c"), "");
    let (change, mut builder) = (fixture.change("").unwrap(), fixture.builder());
    let built = builder.build_change(&change, &mut |_| {}).unwrap();
    assert_eq!(built.options.to_string(), "CONFIG_NEW=y\n");
    let config = Config::read(&built.kernel.folder.join(".config")).unwrap();
    assert!(config.is_built_in("NEW"));
    assert!(matches!(&built.unbuilt[..], [only] if only.file == "drivers/new/lost.c"));
}

#[test]
fn old_kernels_make_room_unless_a_campaign_uses_them() {
    let fixture = Fixture::with_history();
    let (mut builder, base) = (fixture.builder(), fixture.revision("base"));
    let mut build = |number: usize| {
        let extra = Config::parse(&format!("CONFIG_N={number}")).unwrap();
        builder.build(&base, &extra, &mut |_| {}).unwrap()
    };
    let pinned = build(0);
    pinned.pin(&fixture.tree).unwrap();
    let others = Vec::from_iter((1..=18).map(build));
    let is_there = |kept: &&Kept| kept.folder.exists();
    assert!(is_there(&&pinned) && is_there(&&others[17]));
    assert_eq!(others.iter().filter(is_there).count(), 16);
}

#[test]
fn a_build_of_a_git_tree_records_its_commit() {
    let fixture = Fixture::with_history();
    let origin = || {
        let image = fixture.build().unwrap().folder.join(IMAGE);
        Origin::of_image(&image).unwrap()
    };
    assert_eq!(origin(), fixture.revision("add").origin);
    write(&fixture.tree.join("a.c"), "third a\n");
    assert_eq!(origin().changes.as_deref(), Some("uncommitted changes"));
}
