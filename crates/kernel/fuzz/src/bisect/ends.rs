//! From the commits that the user names to the ends of a bisection, and the history between them.

use kbuild::Repository;

use super::graph::Graph;
use super::search::Ends;
use crate::{Error, Result};

/// Names as the user gave them.
pub struct Named<'a> {
    pub good: &'a str,
    pub bad: Option<&'a str>,
    pub is_fix: bool,
    /// The commit that the finding was last seen at, which may be of another repository.
    pub seen: Option<&'a str>,
}

fn hash(repository: &Repository, name: &str) -> Result<String> {
    Ok(repository.commit(name)?.origin.commit.unwrap_or_default())
}

/// `None` if they have no commit in common.
fn fork(repository: &Repository, one: &str, other: &str) -> Option<String> {
    repository.git(["merge-base", one, other]).ok()
}

impl Named<'_> {
    /// `tell` gets a line for each choice that is made for the user.
    pub fn ends(&self, repository: &Repository, tell: &mut dyn FnMut(&str)) -> Result<Ends> {
        let good = hash(repository, self.good)?;
        let precedes = |one: &str, other: &str| {
            one != other && fork(repository, one, other).as_deref() == Some(one)
        };
        let seen = self.seen.and_then(|it| hash(repository, it).ok());
        let seen = seen.filter(|it| match self.is_fix {
            true => precedes(it, &good),
            false => precedes(&good, it),
        });
        let bad = match (self.bad, seen) {
            (Some(name), _) => hash(repository, name)?,
            (None, Some(seen)) => {
                tell(&format!(
                    "--bad is {seen:.12}, where the finding was last seen"
                ));
                seen
            }
            (None, None) => hash(repository, "HEAD")?,
        };
        let bad_name = self.bad.unwrap_or("HEAD");
        if bad == good {
            let error = Error::bad_input(format!("{} and {bad_name} are one commit", self.good));
            return Err(error.help("give --good a commit without the bug, and --bad one with it"));
        }
        if !self.is_fix && precedes(&bad, &good) {
            let error = Error::bad_input(format!("{} is later than {bad_name}", self.good));
            return Err(error.help("to find the commit that fixed the bug, add --fix"));
        }
        // Git's own bisection wants the names this way round, whatever is looked for.
        let is_swapped = self.is_fix && precedes(&good, &bad);
        if is_swapped {
            tell(&format!(
                "{} is the older, so it is taken to have the bug, and {bad_name} the fix",
                self.good
            ));
        }
        let (start, newer) = match self.is_fix && !is_swapped {
            true => (bad, good),
            false => (good, bad),
        };
        let older = fork(repository, &start, &newer).ok_or_else(|| {
            Error::bad_input(format!(
                "{} and {bad_name} have no commit in common",
                self.good
            ))
            .help("if the clone is shallow, run `git fetch --unshallow`")
        })?;
        if older != start {
            tell(&format!(
                "{start:.12} is on another branch, so the search starts where that forked, at {older:.12}"
            ));
        }
        Ok(Ends {
            older,
            newer,
            is_fix: self.is_fix,
        })
    }
}

pub(super) fn history(repository: &Repository, ends: &Ends) -> Result<Graph> {
    let list = ["rev-list", "--topo-order", "--reverse", "--parents"];
    let range = [&*ends.newer, "--not", &ends.older, "--"];
    Ok(Graph::parse(
        &repository.git(list.into_iter().chain(range))?,
    ))
}
