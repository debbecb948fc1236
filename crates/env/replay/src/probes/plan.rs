//! What is watched in one recording, and what all workers have seen of it.

use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use env_protocol::probes::{
    Block, Board, INT3, MAX_BLOCKS, MAX_MAPPINGS, MAX_SITES, Mapping, Site, Use, fingerprint,
};
use env_protocol::rewriting::Shortcut;
use symbols::Binary;

use super::choice::{Options, Wanted, choose, listed, unguarded};
use super::code::Code;
use super::instrumented::{self, Found};
use super::module::{Module, is_tool};
use super::seen::Seen;
use super::{Comparison, EDGE, Locations, comparisons, is_block, shortcuts};
use crate::Result;
use crate::recording::Recording;

pub struct Plan {
    locations: Locations,
    modules: Vec<Module>,
    /// With the number of each one's module.
    mappings: Vec<(Mapping, usize)>,
    sites: Vec<Site>,
    blocks: Vec<Block>,
    shortcuts: Vec<Shortcut>,
    /// The names of the files that have blocks, and what gives edges to each that has those.
    covered: Vec<String>,
    edges: Vec<String>,
    warnings: Vec<String>,
    wanted: Wanted,
    seen: Mutex<Seen>,
}

impl Plan {
    /// For runs that look only for faults. Every block counts as seen, so a debugger meets no
    /// `int3`. They are still planted to trace a run, and to find a hang's loop.
    pub fn for_faults(recording: &Recording, options: &Options) -> Result<Self> {
        let mut plan = Self::new(recording, options)?;
        plan.blocks.iter_mut().for_each(|block| block.seen = 1);
        Ok(plan)
    }

    pub fn new(recording: &Recording, options: &Options) -> Result<Self> {
        let mut files = Vec::new();
        let locations = Locations::with_files(recording, |bytes| files.push(bytes))?;
        let modules = locations.regions.iter().cloned().zip(files);
        let modules: Vec<_> = modules.map(|(at, bytes)| Module::new(at, bytes)).collect();
        let mut plan = Self {
            locations,
            modules: Vec::new(),
            mappings: Vec::new(),
            sites: Vec::new(),
            blocks: Vec::new(),
            shortcuts: Vec::new(),
            covered: Vec::new(),
            edges: Vec::new(),
            warnings: Vec::new(),
            wanted: options.wanted.clone(),
            seen: Mutex::default(),
        };
        let chosen = choose(&modules, &options.libraries, &mut plan.warnings)?;
        let found = instrumented::find(&modules, options.heap_guard);
        if options.heap_guard {
            plan.warnings.extend(unguarded(&modules, &found));
        }
        for ((module, found), chosen) in modules.into_iter().zip(found).zip(chosen) {
            plan.add(module, &found, chosen);
        }
        Ok(plan)
    }

    fn add(&mut self, module: Module, found: &Found, chosen: bool) {
        let (region, name) = (&module.region, &module.name);
        let mut code = module.code().to_vec();
        for &(offset, mark) in &region.marks {
            if let Some(byte) = code.get_mut(offset) {
                *byte = mark;
            }
        }
        let first = self.blocks.len();
        if chosen {
            self.blocks.extend(blocks(&module, &code, found));
            match self.blocks.len() {
                all if all > MAX_BLOCKS => {
                    self.blocks.truncate(MAX_BLOCKS);
                    self.warn(format!(
                        "only {MAX_BLOCKS} blocks are covered, so not all of {name}'s"
                    ));
                }
                all if all > first => self.covered.push(name.clone()),
                _ if region.is_program => self.warn(format!(
                    "{name} gives no coverage, since it has neither an unwind table nor symbols"
                )),
                _ => {}
            }
        }
        self.add_alarms(&module, &code, first);
        // A shortcut could take the place of a block's start or of a site.
        if module.is_glibc() && self.blocks.len() == first && found.sites.is_empty() {
            self.shortcuts.extend(shortcuts::find(&module));
        }
        (self.edges).extend(found.edges.map(|tool| format!("{tool} edges in {name}")));
        let fingerprint = fingerprint(0, &code);
        for &address in &region.mapped_at {
            let (bias, sites) = (address.wrapping_sub(region.address), self.sites.len());
            if self.mappings.len() == MAX_MAPPINGS || sites + found.sites.len() > MAX_SITES {
                self.warn(format!(
                    "{name} is mapped at too many addresses to watch them all"
                ));
                break;
            }
            let place = |site| instrumented::placed(site, bias);
            self.sites.extend(found.sites.iter().map(place));
            let mapping = Mapping {
                address,
                length: region.length(),
                fingerprint,
                location: region.location,
                sanitizer: found.sanitizer.into(),
                blocks: [first as u32, self.blocks.len() as u32],
                sites: [sites as u32, self.sites.len() as u32],
            };
            self.mappings.push((mapping, self.modules.len()));
        }
        self.modules.push(module);
    }

    /// The module's blocks are those from `first` on.
    fn add_alarms(&mut self, module: &Module, code: &[u8], first: usize) {
        for &(address, alarm) in &module.alarms {
            let offset = address.wrapping_sub(module.region.address);
            let Some(&original) = code.get(offset as usize) else {
                continue;
            };
            let block = Block {
                location: module.region.location + offset as u32,
                original,
                alarm: alarm as u8,
                ..Block::default()
            };
            match self.blocks[first..].binary_search_by_key(&block.location, |it| it.location) {
                Ok(at) => self.blocks[first + at] = block,
                Err(at) => self.blocks.insert(first + at, block),
            }
        }
    }

    /// Whether a run can have a fault and still exit with status zero.
    pub fn sees_quiet_faults(&self) -> bool {
        let has_sanitizer = self.mappings.iter().any(|(it, _)| it.sanitizer != 0);
        let has_alarms = self.modules.iter().any(|it| !it.alarms.is_empty());
        has_sanitizer || has_alarms || !self.wanted.is_empty()
    }

    pub(crate) fn wanted(&self) -> &Wanted {
        &self.wanted
    }

    fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// One line on what gives feedback.
    pub fn summary(&self) -> String {
        let mut line = format!("{} blocks", self.blocks.len());
        if !self.covered.is_empty() {
            line += &format!(" in {}", listed(&self.covered));
        }
        if self.has_edges() {
            line += &format!("; {}", listed(&self.edges));
        }
        line
    }

    pub fn locations(&self) -> &Locations {
        &self.locations
    }

    /// The programs and the covered libraries of a process. Each comes with what is added to an
    /// address of its code, with wrapping, to give a location.
    pub fn files(&self, process: u32) -> impl Iterator<Item = (&Path, u64)> {
        let wanted = move |it: &&Module| {
            it.region.processes.contains(&process)
                && (it.region.is_program || self.covered.contains(&it.name))
        };
        let regions = self.modules.iter().filter(wanted).map(|it| &it.region);
        regions.map(|it| (&*it.path, u64::from(it.location).wrapping_sub(it.address)))
    }

    pub fn has_edges(&self) -> bool {
        !self.edges.is_empty()
    }

    pub fn blocks(&self) -> usize {
        self.blocks.len()
    }

    /// How many blocks any run has reached, those that were retired included.
    pub fn covered(&self) -> usize {
        self.seen().covered.len()
    }

    /// Marks elements as seen, for all workers.
    pub fn retire(&self, elements: &[u64]) {
        self.count(&mut elements.to_vec(), true);
    }

    /// Has elements reported once more.
    pub fn revive(&self, elements: &[u64]) {
        let mut seen = self.seen();
        for &element in elements {
            seen.set(element, false);
        }
    }

    pub(super) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn block(&self, element: u64) -> Option<usize> {
        let found = (self.blocks).binary_search_by_key(&element, |block| block.location.into());
        found.ok()
    }

    /// The code of the block that holds a location, and the most that the block can span.
    pub(super) fn block_around(&self, location: u32) -> Option<(Code<'_>, Range<u32>)> {
        let next = self.blocks.partition_point(|it| it.location <= location);
        let block = self.blocks[..next].last().filter(|it| it.alarm == 0)?;
        let modules = (self.modules).partition_point(|it| it.region.location <= block.location);
        let end = self.blocks.get(next).map_or(EDGE, |it| it.location);
        Some((
            Code::of(self.modules[..modules].last()?),
            block.location..end,
        ))
    }

    /// Those of the blocks that have been seen since the last call with this cursor. Some repeat.
    pub fn new_comparisons(&self, cursor: &mut usize) -> Vec<Comparison> {
        let elements = self.seen().changes_from(*cursor).to_vec();
        *cursor += elements.len();
        let blocks = elements.into_iter().filter(|it| is_block(*it));
        let blocks = blocks.filter_map(|it| self.block_around(it as u32));
        let each = blocks.map(|(code, range)| comparisons::find(code, &code.block(range)));
        each.flatten().collect()
    }

    /// Counts what a run has met, and drops what is no element. With `claim` it also marks them
    /// as seen, and drops those that were.
    pub(super) fn count(&self, elements: &mut Vec<u64>, claim: bool) {
        if elements.is_empty() {
            return;
        }
        let mut seen = self.seen();
        elements.retain(|&element| {
            let block = self.block(element).is_some();
            seen.covered.extend(block.then_some(element));
            let known = block
                || match self.has_edges() {
                    true => edge(element).is_some(),
                    false => is_count(element),
                };
            known && (!claim || seen.set(element, true))
        });
    }

    pub(super) fn fill(&self, board: &Board) {
        board.wants_output.set((!self.wanted.is_empty()).into());
        (self.wanted.statuses.iter()).for_each(|it| board.statuses[usize::from(*it)].set(1));
        (self.mappings.iter()).for_each(|(mapping, _)| _ = board.mappings.push(*mapping));
        (self.sites.iter()).for_each(|site| _ = board.sites.push(*site));
        (self.blocks.iter()).for_each(|block| _ = board.blocks.push(*block));
        (self.shortcuts.iter()).for_each(|shortcut| _ = board.shortcuts.push(*shortcut));
    }

    /// Tells a board whether an element counts as seen. Returns whether its code must change.
    pub(super) fn mark(&self, board: &Board, element: u64, seen: bool) -> bool {
        if let Some((index, bit)) = edge(element).filter(|_| self.has_edges()) {
            let bits = board.edges[index].get();
            board.edges[index].set(if seen { bits | bit } else { bits & !bit });
        }
        let slot = self
            .block(element)
            .and_then(|at| board.blocks.items().get(at));
        slot.is_some_and(|slot| {
            let (old, seen) = (slot.get(), seen.into());
            slot.set(Block { seen, ..old });
            old.seen != seen
        })
    }

    /// The number of the module that one of these mappings has at an address, and that address as
    /// its file gives it.
    pub(crate) fn resolve(&self, mapped: &[u32], address: u64) -> Option<(usize, u64)> {
        mapped.iter().find_map(|number| {
            let (mapping, module) = self.mappings.get(*number as usize)?;
            let offset = address.wrapping_sub(mapping.address);
            let start = self.modules[*module].region.address;
            (offset < mapping.length).then(|| (*module, start.wrapping_add(offset)))
        })
    }

    pub(crate) fn module(&self, number: usize) -> &Module {
        &self.modules[number]
    }
}

fn is_count(element: u64) -> bool {
    element as u32 >= EDGE && (1..=8).contains(&(element >> 32))
}

/// An edge's number, and the bit of its bucket.
fn edge(element: u64) -> Option<(usize, u8)> {
    let (index, bucket) = ((element as u32).checked_sub(EDGE)? as usize, element >> 32);
    let valid = is_count(element) && index < env_protocol::probes::MAX_EDGES;
    valid.then(|| (index, 1 << (bucket - 1)))
}

/// `code` has the recording's marks.
fn blocks(module: &Module, code: &[u8], found: &Found) -> Vec<Block> {
    let starts = Binary::parse(&module.bytes).map(|binary| binary.block_starts());
    let replaced = Vec::from_iter(found.sites.iter().filter_map(|site| {
        let length = Use::from_number(site.purpose as u32)?.replaced() as u64;
        Some(site.address..site.address.saturating_add(length))
    }));
    let blocks = starts
        .unwrap_or_default()
        .into_iter()
        .filter_map(|address| {
            let offset = address.checked_sub(module.region.address)?;
            let original = *code.get(offset as usize)?;
            let usable = original != INT3
                && !replaced.iter().any(|range| range.contains(&address))
                && !module.symbol(address).is_some_and(is_tool);
            usable.then_some(Block {
                location: module.region.location + offset as u32,
                original,
                ..Block::default()
            })
        });
    blocks.collect()
}
