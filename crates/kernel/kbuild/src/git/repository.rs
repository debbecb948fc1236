//! The user's tree and its history, which are only read.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::{Complaint, Git, LIST_UNTRACKED, answer, path_of, records};
use crate::error::{Context, Error};
use crate::origin::Origin;
use crate::source::{Source, is_linux};

const DEEPEN: &str = "this clone is shallow: fetch more of it with `git fetch --deepen=N` or \
    `--unshallow` (in GitHub Actions, set fetch-depth)";

/// A state of the source that can be built.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    /// The hash of a git tree.
    pub tree: String,
    pub origin: Origin,
}

/// A Linux tree. It may be a folder of a larger repository, or be in none.
#[derive(Clone, Debug)]
pub struct Repository {
    pub(crate) tree: PathBuf,
    /// Or why there is none.
    history: Result<History, String>,
}

#[derive(Clone, Debug)]
pub(super) struct History {
    pub objects: PathBuf,
    pub hash: String,
    /// Where the tree lies in the repository. Empty, or ends in a slash.
    prefix: String,
    is_shallow: bool,
}

impl Repository {
    pub fn open(tree: &Path) -> Result<Self, Error> {
        let Source::Tree(tree) = Source::open(Some(tree))? else {
            return Err(
                Error::bad_input(format!("{} is a file, and not a tree", tree.display()))
                    .help("give --source the top folder of a Linux tree"),
            );
        };
        Self::with_file(tree, "Makefile")
    }

    /// A folder that need not hold Linux, such as that of a module.
    pub fn of_folder(folder: &Path) -> Result<Self, Error> {
        let found = folder.canonicalize();
        Self::with_file(
            found.cannot_read(folder, "give a folder of a git repository")?,
            "",
        )
    }

    /// As [`Self::open`] if the folder holds Linux, and else as [`Self::of_folder`].
    pub fn open_any(folder: &Path) -> Result<Self, Error> {
        match folder.is_dir() && !is_linux(folder) {
            true => Self::of_folder(folder),
            false => Self::open(folder),
        }
    }

    pub fn is_linux(&self) -> bool {
        is_linux(&self.tree)
    }

    pub fn path(&self) -> &Path {
        &self.tree
    }

    /// Writes the files of a revision into an empty folder. It suits a small tree.
    pub fn export(&self, revision: &Revision, folder: &Path) -> Result<(), Error> {
        let own = self.git(["rev-parse", "--absolute-git-dir"])?;
        let git = Git::new(folder)
            .env("GIT_DIR", own)
            .env("GIT_WORK_TREE", folder);
        // With an index of its own, and none of the user's hooks or sparse patterns.
        let git = git.env("GIT_INDEX_FILE", folder.join(".trapline-index"));
        let settings = ["core.hooksPath=/dev/null", "core.splitIndex=false"];
        let git = git.args(settings.iter().flat_map(|it| ["-c", it]));
        let read = ["read-tree", "--reset", "-u", "--no-sparse-checkout"];
        git.args(read)
            .args(["--no-recurse-submodules", &revision.tree])
            .text()
            .map(drop)
    }

    /// A tree that merely lies inside a repository, such as one of dot files, is not in it. So it
    /// has a history only if this file of it is committed.
    fn with_file(tree: PathBuf, file: &str) -> Result<Self, Error> {
        let history = match History::of(&tree, file) {
            Ok(history) => Ok(history),
            Err(error) => match error.cause_as::<Complaint>() {
                Some(complaint) => Err(complaint.to_string()),
                None => return Err(error),
            },
        };
        Ok(Self { tree, history })
    }

    pub fn has_history(&self) -> bool {
        self.history.is_ok()
    }

    pub(super) fn history(&self) -> Result<&History, Error> {
        self.history.as_ref().map_err(|why| {
            let tree = self.tree.display();
            Error::bad_input(format!("git has no history of {tree}: {why}"))
                .help("give --source a git clone of Linux; a patch file needs none")
        })
    }

    /// The output of a git command in the tree. It must be one that only reads.
    pub fn git(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String, Error> {
        self.history()?;
        Git::new(&self.tree).args(args).text()
    }

    /// The commit that git knows by this name.
    pub fn commit(&self, name: &str) -> Result<Revision, Error> {
        self.find(name)?.ok_or_else(|| {
            let help = match self.history() {
                Ok(history) if history.is_shallow => DEEPEN,
                _ => "give a branch, a tag or a hash that `git log` shows there",
            };
            let tree = self.tree.display();
            Error::bad_input(format!("{tree} has no commit `{name}`")).help(help)
        })
    }

    pub(super) fn find(&self, name: &str) -> Result<Option<Revision>, Error> {
        let resolve = |name: &str| {
            answer(self.git(["rev-parse", "--verify", "--quiet", "--end-of-options", name]))
        };
        // In two steps, since a name such as `:/text` takes in whatever follows it.
        let Some(object) = resolve(name)?.filter(|it| !it.starts_with('^')) else {
            return Ok(None);
        };
        let Some(commit) = resolve(&format!("{object}^{{commit}}"))? else {
            return Ok(None);
        };
        let Some(tree) = resolve(&format!("{commit}:{}", self.history()?.prefix))? else {
            return Ok(None);
        };
        let described = self.git(["rev-list", "--max-count=1", "--format=%s", &commit, "--"])?;
        let origin = Origin {
            commit: Some(commit),
            subject: described.lines().nth(1).unwrap_or_default().to_owned(),
            changes: None,
        };
        Ok(Some(Revision { tree, origin }))
    }

    /// The commit that a range starts from, and its last.
    pub fn range(&self, range: &str) -> Result<(Revision, Revision), Error> {
        let Some((from, to)) = range.split_once("...").or_else(|| range.split_once("..")) else {
            return self.one_commit(range);
        };
        let or_head = |name: &str| self.commit(if name.is_empty() { "HEAD" } else { name });
        let (from, to) = (or_head(from)?, or_head(to)?);
        // What `from` has gained since the two parted is no part of the change.
        let commits = [&from, &to].map(|it| it.origin.commit.as_deref().unwrap_or_default());
        match answer(self.git(["merge-base", commits[0], commits[1]]))? {
            Some(fork) => Ok((self.commit(&fork)?, to)),
            None if self.history()?.is_shallow && range.contains("...") => {
                Err(Error::bad_input(format!("`{range}` has no common commit")).help(DEEPEN))
            }
            None => Ok((from, to)),
        }
    }

    /// A branch's name could as well mean the commits since it, and the wrong guess would pass
    /// a change that was never tested.
    fn one_commit(&self, given: &str) -> Result<(Revision, Revision), Error> {
        let bare = given.strip_suffix("^!").or(given.strip_suffix("^-"));
        let last = self.commit(bare.unwrap_or(given))?;
        let commit = last.origin.commit.as_deref().unwrap_or_default();
        if bare.is_none() && !commit.starts_with(given) && !["HEAD", "@"].contains(&given) {
            return Err(
                Error::bad_input(format!("`{given}` is no range")).help(format!(
                    "write {given}..HEAD for the commits since it, HEAD..{given} for those that it \
                 adds, or '{given}^!' for that commit alone"
                )),
            );
        }
        Ok((self.commit(&format!("{commit}^"))?, last))
    }

    /// The unified diff of a range, with paths from the top of the tree.
    pub fn diff(&self, range: &str) -> Result<String, Error> {
        let (base, head) = self.range(range)?;
        diff(Git::new(&self.tree), &base, &head)
    }

    /// The files that differ from the last commit, and the new ones that could be source.
    pub(super) fn uncommitted(&self) -> Result<Vec<PathBuf>, Error> {
        let prefix = &self.history()?.prefix;
        let status = Git::new(&self.tree)
            .args(["status", "--porcelain=v1", "-z", "--untracked-files=no"])
            .args(["--no-renames", "--ignore-submodules=all", "--", "."])
            .feed(&[])?;
        let changed = records(&status)
            .filter_map(|record| Some(path_of(record.get(3..)?.strip_prefix(prefix.as_bytes())?)));
        let untracked = Git::new(&self.tree).args(LIST_UNTRACKED).feed(&[])?;
        let new = records(&untracked).map(path_of);
        Ok(changed
            .chain(new.filter(|it| self.could_be_source(it)))
            .collect())
    }

    /// Trees gather patches, logs, disk images and campaigns, mostly at their top.
    fn could_be_source(&self, untracked: &Path) -> bool {
        const MOST_BYTES: u64 = 32 << 20;
        let top = self.tree.join(untracked.iter().next().unwrap_or_default());
        let name = untracked.to_string_lossy();
        let is_in_source = ["Makefile", "Kbuild", "Kconfig"]
            .iter()
            .any(|it| top.join(it).is_file() || name.starts_with(it));
        let found = self.tree.join(untracked).symlink_metadata();
        (is_in_source || top.ends_with("include") || top.ends_with("arch"))
            && found.is_ok_and(|it| !it.is_dir() && it.len() <= MOST_BYTES)
    }

    /// What the files of the tree are now. `None` without a history.
    pub fn origin(&self) -> Option<Origin> {
        let mut origin = self.commit("HEAD").ok()?.origin;
        if !self.uncommitted().ok()?.is_empty() {
            origin.changes = Some(Origin::UNCOMMITTED.into());
        }
        Some(origin)
    }
}

impl History {
    fn of(tree: &Path, file: &str) -> Result<Self, Error> {
        let facts = Git::new(tree)
            .args(["rev-parse", "--git-path", "objects", "--show-object-format"])
            .args(["--is-shallow-repository", "--show-prefix"])
            .feed(&[])?;
        let tracked = ["cat-file", "-e", &format!("HEAD:./{file}")];
        Git::new(tree).args(tracked).feed(&[])?;
        let mut facts = facts.split(|&it| it == b'\n');
        let objects = tree.join(path_of(facts.next().unwrap_or_default()));
        let mut next = || String::from_utf8_lossy(facts.next().unwrap_or_default()).into_owned();
        Ok(Self {
            objects,
            hash: next(),
            is_shallow: next() == "true",
            prefix: next(),
        })
    }
}

/// Plumbing, so that no setting of the user's changes its form.
pub(super) fn diff(git: Git, base: &Revision, head: &Revision) -> Result<String, Error> {
    let git = git.args(["diff-tree", "-r", "--patch", "--find-renames"]);
    let bytes = git.args([&base.tree, &head.tree]).feed(&[])?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
