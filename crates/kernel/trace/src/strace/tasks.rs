//! Tells which task a line is of. On a terminal, strace leaves out the pid while it follows one
//! task, and a child's calls can come before the `clone` that made it has returned.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::What;

pub struct Tasks {
    /// The first task, whose pid may be unknown.
    first: u32,
    /// Its pid, once a line has shown that.
    first_pid: Option<u32>,
    live: BTreeSet<u32>,
    /// Those that strace has said it follows, and that have shown no call yet.
    attached: BTreeSet<u32>,
    /// The `clone`s that are under way and have no child yet, each with its task, oldest first.
    cloning: VecDeque<(u32, bool)>,
    /// The children that were seen before their `clone` returned.
    early: BTreeSet<u32>,
    /// The start of each task's unfinished call. `None` if it has been dealt with.
    pub unfinished: BTreeMap<u32, Option<String>>,
}

impl Tasks {
    pub fn new(first: u32) -> Self {
        Self {
            first,
            first_pid: None,
            live: BTreeSet::from([first]),
            attached: BTreeSet::new(),
            cloning: VecDeque::new(),
            early: BTreeSet::new(),
            unfinished: BTreeMap::new(),
        }
    }

    pub fn note_attached(&mut self, pid: u32) {
        if !self.live.contains(&pid) {
            self.attached.insert(pid);
        }
    }

    /// The task of a line, and the parent's event if the line is a child's first.
    pub fn of(&mut self, pid: Option<u32>, resumes: bool) -> (u32, Option<(u32, What)>) {
        let Some(pid) = pid else {
            let only = self.live.get(&self.first).or(self.live.first());
            return (only.copied().unwrap_or(self.first), None);
        };
        if self.first_pid == Some(pid) {
            return (self.first, None);
        }
        if !self.live.insert(pid) {
            return (pid, None);
        }
        let is_child = self.attached.remove(&pid) || !resumes;
        if is_child && let Some((parent, shares_descriptors)) = self.cloning.pop_front() {
            self.early.insert(pid);
            let fork = What::Fork {
                child: pid,
                shares_descriptors,
            };
            return (pid, Some((parent, fork)));
        }
        if self.first_pid.is_none() && self.live.contains(&self.first) {
            self.live.remove(&pid);
            self.first_pid = Some(pid);
            return (self.first, None);
        }
        (pid, None)
    }

    pub fn begin_clone(&mut self, task: u32, shares_descriptors: bool) {
        self.end_clone(task, None);
        self.cloning.push_back((task, shares_descriptors));
    }

    /// Says whether the child is new.
    pub fn end_clone(&mut self, task: u32, child: Option<u32>) -> bool {
        self.cloning.retain(|(parent, _)| *parent != task);
        child.is_some_and(|pid| {
            self.attached.remove(&pid);
            !self.early.remove(&pid) && self.live.insert(pid)
        })
    }

    pub fn end(&mut self, task: u32) {
        self.live.remove(&task);
        self.end_clone(task, None);
    }
}
