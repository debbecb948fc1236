//! The two sides of a change, however the user gave it.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::mail::{Patch, Series};
use super::{Complaint, Revision, Store, path_of, records};
use crate::error::Error;
use crate::origin::Origin;

#[derive(Clone, Debug, Default)]
pub struct ChangeOptions {
    /// A git range, or the path of patches. `None` is what the tree has not committed.
    pub range: Option<OsString>,
    /// Folders that may lie in the tree, and are no source.
    pub left_out: Vec<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub base: Revision,
    pub head: Revision,
    /// From the one to the other, as `git diff` writes it.
    pub diff: String,
    /// The way back.
    pub reverse_diff: String,
    /// Those that it adds or alters.
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedFile {
    pub path: String,
    /// On the new side, from 1. Lines that were only removed count as the line before them.
    pub lines: Vec<RangeInclusive<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Apply,
    Revert,
}

impl Store {
    pub(crate) fn change(&self, options: &ChangeOptions) -> Result<Change, Error> {
        let left_out = options.left_out.iter();
        let left_out = Vec::from_iter(left_out.filter_map(|it| it.canonicalize().ok()));
        let (base, head) = match options.range.as_deref().map(Path::new) {
            None => self.uncommitted(&left_out)?,
            Some(path) if self.means_patches(path) => self.patched(path, &left_out)?,
            Some(range) => self.user.range(&range.to_string_lossy())?,
        };
        if base.tree == head.tree {
            return Err(match &options.range {
                Some(range) => Error::bad_input(format!("{} changes nothing", range.display()))
                    .help("a range goes from the older commit to the newer, as in HEAD~3..HEAD"),
                None => Error::bad_input("the tree has no uncommitted changes")
                    .help("name the commits to check, as in HEAD~3..HEAD, or a file of patches"),
            });
        }
        Ok(Change {
            diff: self.diff(&base, &head)?,
            reverse_diff: self.diff(&head, &base)?,
            files: self.changed(&base, &head)?,
            base,
            head,
        })
    }

    /// A mistyped path is better reported as a missing file than as a missing commit.
    fn means_patches(&self, given: &Path) -> bool {
        let text = given.to_string_lossy();
        let ends_like_one = [".patch", ".diff", ".mbox", ".mbx", "/"];
        given.exists()
            || ["/", "./", "../"].iter().any(|it| text.starts_with(it))
            || ends_like_one.iter().any(|it| text.ends_with(it))
    }

    fn uncommitted(&self, left_out: &[PathBuf]) -> Result<(Revision, Revision), Error> {
        let (base, folder) = (self.user.commit("HEAD")?, &self.user.tree);
        let mut paths = self.user.uncommitted()?;
        let inside = left_out
            .iter()
            .filter_map(|it| it.strip_prefix(folder).ok());
        let inside = Vec::from_iter(inside.filter(|it| !it.as_os_str().is_empty()));
        paths.retain(|path| !inside.iter().any(|it| path.starts_with(it)));
        let head = altered(
            &base,
            self.overlay(&base.tree, folder, &paths)?,
            Origin::UNCOMMITTED.into(),
        );
        Ok((base, head))
    }

    fn patched(&self, path: &Path, left_out: &[PathBuf]) -> Result<(Revision, Revision), Error> {
        let Series { patches, base } = Series::read(self, path)?;
        let find = |name: Option<String>| match name {
            Some(name) if self.user.has_history() => self.user.find(&name),
            _ => Ok(None),
        };
        let present = match self.user.has_history() {
            true => self.user.commit("HEAD")?,
            false => Revision {
                tree: self.whole_folder(left_out)?,
                origin: Origin::default(),
            },
        };
        let named_base = find(base)?;
        let made_on = find(patches[0].commit.as_ref().map(|it| format!("{it}^")))?;
        // Reverting is tried before applying, since a patch that only adds may apply twice.
        let attempts = [
            (named_base.as_ref(), Direction::Apply),
            (Some(&present), Direction::Revert),
            (Some(&present), Direction::Apply),
            (made_on.as_ref(), Direction::Apply),
        ];
        // One that only removes may revert twice, so the hashes of its files decide if they can.
        let is_unapplied = self.starts_from(&present, &patches)?;
        let count = match patches.len() {
            1 => "1 patch".to_owned(),
            many => format!("{many} patches"),
        };
        let mut refusal = None;
        for (start, direction) in attempts {
            let Some(start) = start.filter(|_| direction == Direction::Apply || !is_unapplied)
            else {
                continue;
            };
            match (self.apply(start, &patches, direction), direction) {
                (Ok(tree), Direction::Apply) => {
                    return Ok((start.clone(), altered(start, tree, count)));
                }
                (Ok(tree), Direction::Revert) => {
                    let base = altered(start, tree, format!("{count} reverted"));
                    return Ok((base, start.clone()));
                }
                (Err(error), _) if !error.is_bad_input() => return Err(error),
                (Err(error), Direction::Apply) => refusal = refusal.or(Some(error)),
                (Err(_), Direction::Revert) => {}
            }
        }
        Err(refusal.expect("applying to the present tree is always tried"))
    }

    /// Whether the first patch was made from a file that this tree has.
    fn starts_from(&self, start: &Revision, patches: &[Patch]) -> Result<bool, Error> {
        let diff = String::from_utf8_lossy(&patches[0].diff);
        let before = diff.lines().filter_map(|line| {
            let (before, _) = line.strip_prefix("index ")?.split_once("..")?;
            (before.len() >= 7).then_some(before)
        });
        let before = Vec::from_iter(before);
        let touched = self.touched(&patches[..1], &self.scratch("patched")?)?;
        let list = self
            .reader(&self.user.tree)
            .args(["ls-tree", &start.tree, "--"]);
        let list = list.args(touched).text()?;
        let mut blobs = list.lines().filter_map(|it| it.split_whitespace().nth(2));
        Ok(blobs.any(|blob| before.iter().any(|it| blob.starts_with(it))))
    }

    /// Every path that the patches name. Git lists only the new name of a file that is renamed.
    fn touched(&self, patches: &[Patch], folder: &Path) -> Result<Vec<PathBuf>, Error> {
        let mut paths = Vec::new();
        for patch in patches {
            for reverse in [&[][..], &["--reverse"]] {
                let list = self.writer(folder).args(["apply", "--numstat", "-z"]);
                let list = list.args(reverse).feed(&patch.diff);
                let list = list.map_err(|error| refused(patch, "is damaged", error))?;
                let names = records(&list).filter_map(|it| it.splitn(3, |&it| it == b'\t').nth(2));
                paths.extend(names.map(path_of));
            }
        }
        // Git refuses to apply the others, and says why.
        paths.retain(|it| it.is_relative() && it.iter().all(|part| part != ".."));
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// Works on a folder with only the files that are touched. Returns the tree that results.
    fn apply(
        &self,
        start: &Revision,
        patches: &[Patch],
        direction: Direction,
    ) -> Result<String, Error> {
        let folder = self.scratch("patched")?;
        let paths = self.touched(patches, &folder)?;
        self.extract(&start.tree, &paths, &folder)?;
        let mut ordered = Vec::from_iter(patches);
        if direction == Direction::Revert {
            ordered.reverse();
        }
        for patch in ordered {
            let apply = self.writer(&folder).args(["apply", "--whitespace=nowarn"]);
            let apply = apply.args((direction == Direction::Revert).then_some("--reverse"));
            let fault = format!("does not apply to {}", start.origin);
            (apply.feed(&patch.diff)).map_err(|error| refused(patch, &fault, error))?;
        }
        self.overlay(&start.tree, &folder, &paths)
    }
}

fn altered(start: &Revision, tree: String, changes: String) -> Revision {
    let origin = Origin {
        changes: Some(changes),
        ..start.origin.clone()
    };
    Revision { tree, origin }
}

fn refused(patch: &Patch, fault: &str, error: Error) -> Error {
    match error.cause_as::<Complaint>() {
        Some(why) => Error::bad_input(format!("`{}` {fault}:\n    {why}", patch.name)).help(
            "check out the commit that the series was made for, or apply it with `git am -3` \
             and give the range",
        ),
        None => error,
    }
}
