//! The commits between two ends, and which of them to try next.
//!
//! It looks for the first commit that behaves as the newer end does. A branch that forked before
//! the older end may behave so for no reason of its own: it may never have had the bug, or never
//! the earlier fix. So a commit is tried only once one of its ancestors is known to behave as the
//! older end does, and the point where a branch forked is tried before the branch.

use std::collections::HashMap;

/// Weighing a commit walks its ancestors, so of a long history only so many are weighed.
const MOST_WEIGHED: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It behaves as the older end does.
    Old,
    New,
    Skipped,
}

struct Node {
    hash: String,
    parents: Vec<usize>,
    /// Otherwise it is only the parent of one that is, and its own parents are left out.
    is_in_range: bool,
    mark: Option<Mark>,
}

/// Parents come before their children.
#[derive(Default)]
pub struct Graph {
    nodes: Vec<Node>,
    indices: HashMap<String, usize>,
}

/// What the marks so far leave open. Each list is by node.
struct Picture {
    /// The earliest commit that is known to behave the new way.
    tip: usize,
    is_suspect: Vec<bool>,
    descends_from_old: Vec<bool>,
    /// Its branch has behaved the new way since it forked.
    is_beside: Vec<bool>,
}

impl Graph {
    /// From `git rev-list --topo-order --reverse --parents NEW ^OLD`.
    pub fn parse(listing: &str) -> Self {
        let mut graph = Self::default();
        for line in listing.lines() {
            let mut hashes = line.split_whitespace();
            let Some(hash) = hashes.next() else { continue };
            let parents = hashes.map(|it| graph.index_or_add(it)).collect();
            let index = graph.index_or_add(hash);
            graph.nodes[index].parents = parents;
            graph.nodes[index].is_in_range = true;
        }
        graph
    }

    fn index_or_add(&mut self, hash: &str) -> usize {
        *self.indices.entry(hash.into()).or_insert_with(|| {
            self.nodes.push(Node {
                hash: hash.into(),
                parents: Vec::new(),
                is_in_range: false,
                mark: None,
            });
            self.nodes.len() - 1
        })
    }

    pub fn mark(&mut self, hash: &str, mark: Mark) {
        let index = self.index_or_add(hash);
        self.nodes[index].mark = Some(mark);
    }

    pub fn parents(&self, hash: &str) -> impl Iterator<Item = &str> {
        let parents = self.indices.get(hash).map(|&it| &self.nodes[it].parents);
        (parents.into_iter().flatten()).map(|&it| &*self.nodes[it].hash)
    }

    pub fn is_ancestor(&self, ancestor: &str, of: &str) -> bool {
        let [ancestor, of] = [ancestor, of].map(|it| self.indices.get(it).copied());
        (ancestor.zip(of)).is_some_and(|(ancestor, of)| self.and_ancestors(|it| it == of)[ancestor])
    }

    fn and_ancestors(&self, is_start: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut found = Vec::from_iter((0..self.nodes.len()).map(is_start));
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if found[index] {
                node.parents.iter().for_each(|&it| found[it] = true);
            }
        }
        found
    }

    fn and_descendants(&self, is_start: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut found = Vec::<bool>::with_capacity(self.nodes.len());
        for (index, node) in self.nodes.iter().enumerate() {
            found.push(is_start(index) || node.parents.iter().any(|&it| found[it]));
        }
        found
    }

    fn picture(&self) -> Picture {
        let (all, has) = (0..self.nodes.len(), |it: usize, mark| {
            self.nodes[it].mark == Some(mark)
        });
        let is_cleared = self.and_ancestors(|it| has(it, Mark::Old));
        let is_open = |it: usize| self.nodes[it].is_in_range && !is_cleared[it];
        let tip = all.clone().find(|&it| is_open(it) && has(it, Mark::New));
        let tip = tip.expect("the newer end is marked first");
        let below_tip = self.and_ancestors(|it| it == tip);
        let descends_from_old = self.and_descendants(|it| has(it, Mark::Old));
        let from_new_fork = self.and_descendants(|it| !is_open(it) && has(it, Mark::New));
        let is_beside = |it: usize| it != tip && from_new_fork[it] && !descends_from_old[it];
        Picture {
            tip,
            is_suspect: all.clone().map(|it| below_tip[it] && is_open(it)).collect(),
            is_beside: all.map(is_beside).collect(),
            descends_from_old,
        }
    }

    /// The commits that may be the first to behave the new way, the newest first.
    pub fn suspects(&self) -> Vec<&str> {
        let picture = self.picture();
        let all = (0..=picture.tip).rev();
        let left = all.filter(|&it| picture.is_suspect[it] && !picture.is_beside[it]);
        left.map(|it| &*self.nodes[it].hash).collect()
    }

    /// `None` when no try could tell more.
    pub fn next(&self) -> Option<&str> {
        let picture = self.picture();
        let is_untried = |it: &usize| picture.is_suspect[*it] && self.nodes[*it].mark.is_none();
        let (rooted, unrooted): (Vec<_>, Vec<_>) = (0..self.nodes.len())
            .filter(is_untried)
            .partition(|&it| picture.descends_from_old[it]);
        let unrooted = Vec::from_iter(unrooted.into_iter().filter(|&it| !picture.is_beside[it]));
        // A fork clears no suspect, so it is worth a build only if the others halve them badly.
        let is_fork_due = unrooted.len() > rooted.len();
        let chosen = (is_fork_due.then(|| self.fork(&picture)).flatten())
            .or_else(|| self.middle(&picture, &rooted))
            .or_else(|| self.fork(&picture))
            .or_else(|| self.middle(&picture, &unrooted));
        Some(&self.nodes[chosen?].hash)
    }

    /// The one that halves the suspects best. The neighbours of a skipped commit are likely to be
    /// broken too, so it is the one furthest from both ends and from those.
    fn middle(&self, picture: &Picture, candidates: &[usize]) -> Option<usize> {
        let weight =
            |index: usize| count(&self.and_ancestors(|it| it == index), &picture.is_suspect);
        let is_skipped =
            |it: &usize| picture.is_suspect[*it] && self.nodes[*it].mark == Some(Mark::Skipped);
        let skipped = (0..self.nodes.len()).filter(is_skipped).map(weight);
        let walls = Vec::from_iter(skipped.chain([0, weight(picture.tip)]));
        sample(candidates).max_by_key(|&index| {
            let weight = weight(index);
            walls.iter().map(|it| it.abs_diff(weight)).min()
        })
    }

    /// The untried point from which the most suspects branch off that have no known past.
    fn fork(&self, picture: &Picture) -> Option<usize> {
        let all = 0..self.nodes.len();
        let is_adrift = all.map(|it| picture.is_suspect[it] && !picture.descends_from_old[it]);
        let is_adrift = Vec::from_iter(is_adrift);
        let adrift = self.nodes.iter().zip(&is_adrift).filter(|it| *it.1);
        let parents = adrift.flat_map(|(node, _)| node.parents.iter().copied());
        let forks = parents.filter(|&it| !picture.is_suspect[it] && self.nodes[it].mark.is_none());
        sample(&Vec::from_iter(forks))
            .max_by_key(|&fork| count(&self.and_descendants(|it| it == fork), &is_adrift))
    }
}

fn sample(all: &[usize]) -> impl Iterator<Item = usize> {
    let step = all.len().div_ceil(MOST_WEIGHED).max(1);
    all.iter().copied().step_by(step)
}

fn count(these: &[bool], among: &[bool]) -> usize {
    these.iter().zip(among).filter(|(a, b)| **a && **b).count()
}
