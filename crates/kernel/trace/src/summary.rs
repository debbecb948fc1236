//! What became of a trace's calls.

use std::collections::BTreeMap;

/// Further names of one reason are counted together.
const MAX_NAMES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftOut {
    Startup,
    Process,
    Inherited,
    OtherProcess,
    Unmapped,
    Dependent,
    Setting,
    Undescribed,
    UnknownName,
    Unreadable,
    Unfinished,
    Limit,
}

impl LeftOut {
    /// A word for scripts, and the reason for people.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Startup => ("startup", "the work of the loader and the C library"),
            Self::Process => ("process", "they start, end, move or wait for a task"),
            Self::Inherited => ("inherited", "their descriptor was not opened in the trace"),
            Self::OtherProcess => ("other_process", "they act on another process"),
            Self::Unmapped => ("unmapped", "their memory was not mapped in the trace"),
            Self::Dependent => ("dependent", "they need a call that was left out"),
            Self::Setting => (
                "setting",
                "they would change the guest's /dev, /proc or /sys",
            ),
            Self::Undescribed => ("undescribed", "no description can make them"),
            Self::UnknownName => (
                "unknown_name",
                "a constant's value is unknown; `strace -X raw` prints numbers",
            ),
            Self::Unreadable => (
                "unreadable",
                "their lines are broken; `strace -o FILE` keeps other output apart",
            ),
            Self::Unfinished => ("unfinished", "they never returned"),
            Self::Limit => ("limit", "they are past a limit on the size of an import"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub calls: u64,
    /// Those that some program has.
    pub used: u64,
    /// Among the used, those with an argument that the trace does not show in full.
    pub incomplete: u64,
    /// For each reason, how many calls of each name.
    pub left_out: BTreeMap<LeftOut, BTreeMap<String, u64>>,
}

impl Summary {
    pub(crate) fn leave_out(&mut self, reason: LeftOut, name: &str) {
        let names = self.left_out.entry(reason).or_default();
        let has_room = names.len() < MAX_NAMES || names.contains_key(name);
        let name = if has_room { name } else { "others" };
        *names.entry(name.into()).or_default() += 1;
    }

    /// The calls that add nothing to those that are used.
    pub fn repeats(&self) -> u64 {
        let left_out: u64 = self.left_out.values().flat_map(|it| it.values()).sum();
        self.calls.saturating_sub(self.used + left_out)
    }
}
