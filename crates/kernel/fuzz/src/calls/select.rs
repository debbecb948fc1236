//! Decides which calls are enabled, and why the others are not.

use glob::Pattern;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use syzlang::{CallDef, CallId, ResourceId, Target};

use super::{Arch, Precedence, impossible};
use crate::{Error, Result};

const CANARY_GROUP: &str = "canary";
const DERIVED_CANARY_GROUP: &str = "auto_dev_canary";
/// A few ways to make a resource give variety. All of them would bury the calls asked for.
const PRODUCERS_PULLED_IN: usize = 3;

/// What the user asked for. Each word is a call, a system call, a group or a glob of those.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Choice {
    pub enable: Vec<String>,
    pub disable: Vec<String>,
    pub canary: bool,
    pub arch: Arch,
}

impl Choice {
    /// Why the call cannot be used, on whatever kernel.
    fn why_barred(&self, call: &CallDef, is_disabled: bool) -> Option<&'static str> {
        if call.compat {
            (self.arch == Arch::Bits64).then_some("--arch 64 leaves out the 32-bit entry")
        } else if is_disabled {
            Some("named by --disable")
        } else if call.attributes.disabled {
            Some("its description disables it")
        } else if call.attributes.automatic && self.enable.is_empty() {
            Some("a tool wrote its description; name it with --enable")
        } else if [CANARY_GROUP, DERIVED_CANARY_GROUP].contains(&&*call.group) && !self.canary {
            Some("it needs --canary")
        } else if self.arch == Arch::Bits32 && call.twin.is_none() {
            impossible(call).or(Some("it has no 32-bit form"))
        } else {
            impossible(call)
        }
    }
}

/// Calls are chosen in their 64-bit form, and each twin then follows its call.
pub struct Selection<'t> {
    pub(super) target: &'t Target,
    pub(super) arch: Arch,
    /// By `CallId`: why the call cannot be used, whether it is wanted or not.
    barred: Vec<Option<String>>,
    /// By `CallId`: whether `--enable` names it, or is absent.
    wanted: Vec<bool>,
    /// By `ResourceId`: the calls that make it or a subtype.
    producers: Vec<Vec<CallId>>,
}

impl<'t> Selection<'t> {
    pub fn new(target: &'t Target, choice: &Choice) -> Result<Self> {
        let disabled = matching(target, &choice.disable, "--disable")?;
        let wanted = match choice.enable.is_empty() {
            true => vec![true; target.calls.len()],
            false => matching(target, &choice.enable, "--enable")?,
        };
        let barred = (target.calls.iter().zip(&disabled))
            .map(|(call, &disabled)| choice.why_barred(call, disabled).map(String::from));
        let mut barred = Vec::from_iter(barred);
        // A whole group that is left out hands over to the derived calls, and a single call not.
        let in_use = target
            .calls
            .iter()
            .enumerate()
            .filter(|it| wanted[it.0] && !disabled[it.0]);
        let in_use = FxHashSet::from_iter(in_use.map(|it| &*it.1.group));
        let counts = |call: &CallDef| {
            in_use.contains(&*call.group)
                && (!call.attributes.automatic || !choice.enable.is_empty())
        };
        for (id, group) in Precedence::new(target, counts).displaced {
            barred[id.0 as usize]
                .get_or_insert_with(|| format!("the written group {group} takes its place"));
        }
        let mut producers = vec![Vec::new(); target.resources.len()];
        for id in target.call_ids().filter(|&id| !target[id].compat) {
            for resource in target[id]
                .produces
                .iter()
                .flat_map(|&made| target.lineage(made))
            {
                producers[resource.0 as usize].push(id);
            }
        }
        producers.iter_mut().for_each(Vec::dedup);
        Ok(Self {
            target,
            arch: choice.arch,
            barred,
            wanted,
            producers,
        })
    }

    /// The 64-bit calls that nothing bars yet.
    pub(super) fn candidates(&self) -> impl Iterator<Item = CallId> + '_ {
        self.unbarred().filter(|&id| !self.target[id].compat)
    }

    /// The twins that nothing bars yet, whatever bars their 64-bit calls.
    pub(super) fn twins(&self) -> impl Iterator<Item = CallId> + '_ {
        self.unbarred().filter(|&id| self.target[id].compat)
    }

    fn unbarred(&self) -> impl Iterator<Item = CallId> + '_ {
        let ids = self.target.call_ids();
        ids.filter(|id| self.barred[id.0 as usize].is_none())
    }

    pub(super) fn bar(&mut self, call: CallId, reason: String) {
        self.barred[call.0 as usize] = Some(reason);
    }

    /// By `CallId`: why the call is disabled, or `None` if it is enabled.
    pub fn reasons(&self) -> Vec<Option<String>> {
        let depths = self.depths();
        let enabled = self.with_producers(&depths);
        let reason = |id: CallId| {
            let index = id.0 as usize;
            if let (None, None) = (&self.barred[index], depths[index]) {
                let lacking = self
                    .needs(id)
                    .find(|&need| self.depth_of(need, &depths).is_none())?;
                return Some(format!(
                    "no enabled call makes the {} that it needs",
                    self.target[lacking].name
                ));
            }
            let unwanted = || (!enabled[index]).then(|| "not named by --enable".into());
            self.barred[index].clone().or_else(unwanted)
        };
        let through_entry = |id: CallId| match (self.target[id].compat, self.target[id].twin) {
            (true, Some(plain)) => reason(plain).or_else(|| self.barred[id.0 as usize].clone()),
            _ => reason(id).or_else(|| {
                (self.arch == Arch::Bits32).then(|| "--arch 32 leaves out the 64-bit entry".into())
            }),
        };
        self.target.call_ids().map(through_entry).collect()
    }

    /// How many calls are enabled. A call and its twin count as one.
    pub fn count(&self) -> usize {
        let counted = |call: &CallDef| call.compat == (self.arch == Arch::Bits32);
        let calls = self.target.calls.iter().zip(self.reasons());
        calls
            .filter(|(call, reason)| counted(call) && reason.is_none())
            .count()
    }

    /// The enabled calls, or an error that says why there are none.
    pub fn enabled(&self) -> Result<Vec<CallId>> {
        let reasons = self.reasons();
        let ids = || self.target.call_ids().zip(&reasons);
        let enabled: Vec<_> = ids()
            .filter(|(_, why)| why.is_none())
            .map(|(id, _)| id)
            .collect();
        if !enabled.is_empty() {
            return Ok(enabled);
        }
        let is_example = |id: CallId| self.wanted[id.0 as usize] && !self.target[id].compat;
        let examples: String = (ids().filter(|(id, _)| is_example(*id)).take(5))
            .filter_map(|(id, why)| {
                Some(format!("\n  {}: {}", self.target[id].name, why.as_ref()?))
            })
            .collect();
        Err(Error::bad_input(format!("no calls are enabled{examples}"))
            .help("`trapline kernel calls` gives every reason"))
    }

    pub fn has_canary(&self) -> bool {
        let mut calls = self.target.calls.iter().zip(self.reasons());
        calls.any(|(call, reason)| call.group == CANARY_GROUP && reason.is_none())
    }

    /// A resource that no description makes has only its special values, which are always there.
    fn needs(&self, call: CallId) -> impl Iterator<Item = ResourceId> + '_ {
        let needs = self.target[call].needs.iter().copied();
        needs.filter(|need| !self.producers[need.0 as usize].is_empty())
    }

    fn depth_of(&self, resource: ResourceId, depths: &[Option<u32>]) -> Option<u32> {
        self.producers[resource.0 as usize]
            .iter()
            .filter_map(|id| depths[id.0 as usize])
            .min()
    }

    /// By `CallId`: the longest chain of producers that must come first. `None` if there is none.
    fn depths(&self) -> Vec<Option<u32>> {
        let mut depths = vec![None; self.target.calls.len()];
        for depth in 0.. {
            let made: Vec<bool> = (0..self.producers.len() as u32)
                .map(|resource| self.depth_of(ResourceId(resource), &depths).is_some())
                .collect();
            let reached: Vec<_> = (self.candidates())
                .filter(|&id| depths[id.0 as usize].is_none())
                .filter(|&id| self.needs(id).all(|need| made[need.0 as usize]))
                .collect();
            if reached.is_empty() {
                break;
            }
            reached
                .iter()
                .for_each(|id| depths[id.0 as usize] = Some(depth));
        }
        depths
    }

    /// By `CallId`: the wanted calls that can be made, and the producers that they need.
    fn with_producers(&self, depths: &[Option<u32>]) -> Vec<bool> {
        let mut enabled: Vec<_> = depths
            .iter()
            .zip(&self.wanted)
            .map(|(d, &w)| d.is_some() && w)
            .collect();
        let mut pending: Vec<_> = self
            .target
            .call_ids()
            .filter(|id| enabled[id.0 as usize])
            .collect();
        let mut settled = vec![false; self.producers.len()];
        while let Some(call) = pending.pop() {
            for need in self.needs(call) {
                if std::mem::replace(&mut settled[need.0 as usize], true) {
                    continue;
                }
                // Only the shallowest will do: `dup` makes a descriptor, but never the first.
                let least = self.depth_of(need, depths);
                let mut makers = self.producers[need.0 as usize].clone();
                makers.retain(|id| depths[id.0 as usize] == least);
                if makers.iter().any(|id| enabled[id.0 as usize]) {
                    continue;
                }
                let distance = |maker: &CallDef| {
                    let foreign = maker.group != self.target[call].group;
                    (!maker.produces.contains(&need), foreign, maker.name.len())
                };
                makers.sort_by_key(|&id| distance(&self.target[id]));
                for &maker in makers.iter().take(PRODUCERS_PULLED_IN) {
                    enabled[maker.0 as usize] = true;
                    pending.push(maker);
                }
            }
        }
        enabled
    }
}

/// By `CallId`: whether any of `words` names the call.
fn matching(target: &Target, words: &[String], flag: &str) -> Result<Vec<bool>> {
    let mut matched = vec![false; target.calls.len()];
    for word in words
        .iter()
        .map(|word| word.trim())
        .filter(|word| !word.is_empty())
    {
        let glob = Pattern::new(word)
            .map_err(|error| Error::bad_input(format!("{flag} {word:?}: {}", error.msg)))?;
        let mut known = target
            .unavailable
            .iter()
            .any(|it| glob.matches(&it.name) || glob.matches(&it.group));
        for (call, matched) in target.calls.iter().zip(&mut matched) {
            if [call.plain_name(), call.base_name(), &call.group]
                .iter()
                .any(|name| glob.matches(name))
            {
                (*matched, known) = (true, true);
            }
        }
        if !known {
            return Err(
                Error::bad_input(format!("{flag} {word:?} matches no call or group"))
                    .help("`trapline kernel calls` lists them"),
            );
        }
    }
    Ok(matched)
}
