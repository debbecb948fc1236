//! Our own repository in the cache. It makes trees of what is in no commit, and keeps the cache's
//! copy of the source at any tree.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use super::repository::{self, Repository, Revision};
use super::{ChangedFile, Git, LIST_UNTRACKED, records};
use crate::cache::Workspace;
use crate::error::Error;
use crate::files;

/// A cache that CI restores has new inodes. Were they compared, every file would count as changed.
const SETTINGS: [&str; 2] = ["core.checkStat=minimal", "core.trustCtime=false"];
/// Files are stored and checked out byte for byte.
const ATTRIBUTES: &[u8] = b"* -text -filter -ident -working-tree-encoding\n";
const CHECKOUT_INDEX: &str = "checkout.index";
const SCRATCH_INDEX: &str = "scratch.index";
const FOLDER_INDEX: &str = "folder.index";

/// Its workspace must be locked.
pub(crate) struct Store {
    pub(super) user: Repository,
    dir: PathBuf,
    copy: PathBuf,
}

impl Store {
    pub(crate) fn open(user: &Repository, workspace: &Workspace) -> Result<Self, Error> {
        let hash = user.history().map_or("sha1", |it| &it.hash);
        let store = Self {
            user: user.clone(),
            dir: workspace.dir.join(format!("git-{hash}")),
            copy: workspace.tree(),
        };
        let attributes = store.dir.join("info/attributes");
        if !attributes.exists() {
            files::remove(&store.dir)?;
            files::create_dir(&store.dir.join("info"))?;
            let init = Git::new(&store.dir).args(["init", "--bare", "--template="]);
            init.args([format!("--object-format={hash}")]).text()?;
            files::update(&attributes, ATTRIBUTES)?;
        }
        // Left by a git that was killed.
        for index in [CHECKOUT_INDEX, SCRATCH_INDEX, FOLDER_INDEX] {
            files::remove(&store.dir.join(index).with_added_extension("lock"))?;
        }
        files::create_dir(&store.copy)?;
        Ok(store)
    }

    /// It does not see the user's objects: git touches the file of one that it is asked to write.
    pub(super) fn writer(&self, folder: &Path) -> Git {
        Git::new(folder)
            .env("GIT_DIR", &self.dir)
            .env("GIT_WORK_TREE", folder)
            .env("GIT_INDEX_FILE", self.dir.join(SCRATCH_INDEX))
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
    }

    pub(super) fn reader(&self, folder: &Path) -> Git {
        let git = self.writer(folder);
        match self.user.history() {
            Ok(history) => git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(&history.objects)),
            Err(_) => git,
        }
    }

    fn in_copy(&self) -> Git {
        (self.reader(&self.copy))
            .env("GIT_INDEX_FILE", self.dir.join(CHECKOUT_INDEX))
            .args(SETTINGS.iter().flat_map(|it| ["-c", it]))
    }

    /// Brings the copy of the source to this tree. Files that are right already keep their times.
    pub(crate) fn check_out(&self, tree: &str) -> Result<(), Error> {
        let unfinished = self.dir.join("unfinished");
        let was_cut_short = unfinished.exists();
        files::update(&unfinished, b"")?;
        let read = self.in_copy().args(["read-tree", "--reset", "-u", tree]);
        read.text().map_err(lacks_objects)?;
        if was_cut_short {
            self.in_copy().args(["clean", "-fdxq"]).text()?;
        }
        // Some trees commit one, and then make refuses to build elsewhere.
        files::remove(&self.copy.join(".config"))?;
        files::remove(&unfinished)
    }

    /// Changes whenever a file does that configuring reads, in what is checked out.
    pub(crate) fn kconfig_version(&self) -> Result<String, Error> {
        let list = self.in_copy().args(["ls-files", "--stage", "--"]);
        let read = ["*Kconfig*", "*.config", "*defconfig", "Makefile", "scripts"];
        Ok(files::short_hash(&list.args(read).feed(&[])?))
    }

    /// The C files of what is checked out that hold this text.
    pub(crate) fn c_files_with(&self, text: &str) -> Result<Vec<String>, Error> {
        let grep = self
            .in_copy()
            .args(["grep", "-lzF", "-e", text, "--", "*.c"]);
        Ok(names(&super::answer(grep.feed(&[]))?.unwrap_or_default()))
    }

    /// An empty folder.
    pub(super) fn scratch(&self, name: &str) -> Result<PathBuf, Error> {
        let folder = self.dir.join(name);
        files::remove(&folder)?;
        files::create_dir(&folder)?;
        Ok(folder)
    }

    /// Writes those of these files that the tree has into `folder`.
    pub(super) fn extract(
        &self,
        tree: &str,
        paths: &[PathBuf],
        folder: &Path,
    ) -> Result<(), Error> {
        self.reader(folder).args(["read-tree", tree]).text()?;
        let all = self.reader(folder).args(["ls-files", "-z"]).feed(&[])?;
        let wanted = HashSet::<_>::from_iter(paths.iter().map(PathBuf::as_path));
        let present = records(&all).map(super::path_of);
        let present = Vec::from_iter(present.filter(|it| wanted.contains(it.as_path())));
        let write = self
            .reader(folder)
            .args(["checkout-index", "-z", "--stdin"]);
        write.feed(&joined(&present)).map_err(lacks_objects)?;
        Ok(())
    }

    /// The tree that is `base`, but for these files, which are as `folder` has or lacks them.
    pub(super) fn overlay(
        &self,
        base: &str,
        folder: &Path,
        paths: &[PathBuf],
    ) -> Result<String, Error> {
        self.reader(folder).args(["read-tree", base]).text()?;
        let update = ["update-index", "--add", "--remove", "--replace"];
        let update = self.writer(folder).args(update).args(["-z", "--stdin"]);
        update.feed(&joined(paths))?;
        let write = self.writer(folder).args(["write-tree", "--missing-ok"]);
        write.text()
    }

    /// The tree of a source without a history, less what its `.gitignore` files name.
    pub(super) fn whole_folder(&self, left_out: &[PathBuf]) -> Result<String, Error> {
        let inside = left_out.iter();
        let inside = inside.filter_map(|it| it.strip_prefix(&self.user.tree).ok());
        let rules = inside.map(|it| format!("--exclude=/{}/", it.display()));
        let git = || {
            (self.writer(&self.user.tree))
                .env("GIT_INDEX_FILE", self.dir.join(FOLDER_INDEX))
                .args(["-c", "core.looseCompression=1"])
        };
        let list = git().args(LIST_UNTRACKED).args(rules).args(["--cached"]);
        let update = ["update-index", "--add", "--remove", "--replace"];
        let update = git().args(update).args(["-z", "--stdin"]);
        update.feed(&list.feed(&[])?)?;
        git().args(["write-tree"]).text()
    }

    pub(super) fn diff(&self, base: &Revision, head: &Revision) -> Result<String, Error> {
        repository::diff(self.reader(&self.dir), base, head).map_err(lacks_objects)
    }

    /// The files that `head` has and that differ from those of `base`.
    pub(super) fn changed(
        &self,
        base: &Revision,
        head: &Revision,
    ) -> Result<Vec<ChangedFile>, Error> {
        let compare = |form: &[&str]| {
            let git = self.reader(&self.dir).args(["-c", "core.quotePath=false"]);
            let git = git.args(["diff-tree", "-r", "--find-renames", "--diff-filter=d"]);
            git.args(form).args([&base.tree, &head.tree]).feed(&[])
        };
        let mut lines = lines_by_file(&String::from_utf8_lossy(&compare(&["--unified=0"])?));
        let file = |path: String| ChangedFile {
            lines: lines.remove(&path).unwrap_or_default(),
            path,
        };
        Ok(names(&compare(&["-z", "--name-only"])?)
            .into_iter()
            .map(file)
            .collect())
    }
}

/// Of a diff without context.
fn lines_by_file(diff: &str) -> HashMap<String, Vec<RangeInclusive<usize>>> {
    let hunks_of = |file: &str| {
        let path = file.lines().find_map(|it| it.strip_prefix("+++ b/"))?;
        let hunks = file.lines().filter_map(|line| {
            let new = line.strip_prefix("@@ -")?.split(' ').nth(1)?;
            let (first, count) = new.split_once(',').unwrap_or((new, "1"));
            let (first, count): (usize, usize) = (first.parse().ok()?, count.parse().ok()?);
            Some(first..=first + count.saturating_sub(1))
        });
        Some((path.trim_end().to_owned(), hunks.collect()))
    };
    diff.split("\ndiff --git ").filter_map(hunks_of).collect()
}

fn names(output: &[u8]) -> Vec<String> {
    let names = records(output).map(|it| String::from_utf8_lossy(it).into_owned());
    names.collect()
}

fn lacks_objects(error: Error) -> Error {
    error.help(
        "check the free space in the cache; a partial clone (--filter) must first fetch the \
         files of both sides, as `git diff` of them does",
    )
}

fn joined(paths: &[PathBuf]) -> Vec<u8> {
    let ended = paths.iter().map(|it| [it.as_os_str().as_bytes(), b"\0"]);
    Vec::from_iter(ended.flatten()).concat()
}

/// A colon would otherwise split it in two.
fn quoted(path: &Path) -> OsString {
    let mut text = vec![b'"'];
    for &byte in path.as_os_str().as_bytes() {
        if byte == b'"' || byte == b'\\' {
            text.push(b'\\');
        }
        text.push(byte);
    }
    text.push(b'"');
    OsString::from_vec(text)
}
