//! How far mutants run, and what the unchanged recording does from each message.
//!
//! By default a mutant runs to its end. Where that takes long, half of the time goes to mutants
//! that are cut short. A bug near the branch then takes at most twice as long to find as with short
//! runs alone, and one far from it at most twice as long as with full runs alone.

use std::time::{Duration, Instant};

use env::execute::UNLIMITED;
use env::probes::{Probing, Watch};
use patch::Patch;
use rustc_hash::FxHashSet;

use super::site::Depth;
use super::suspects::confirmation_timeout;
use super::{PatchSearch, Worker};
use crate::Result;
use crate::target::{End, Run, Target};

/// The messages of a short run.
pub const SHORT: u32 = 50;
/// Short runs are made only where full ones take this many times as long.
const WORTH_CUTTING: u32 = 2;
/// A run that takes longer than this is not repeated to time it better.
const SLOW_RUN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Depths {
    /// The time of each kind of run, at the messages that have both.
    short: Duration,
    full: Duration,
    /// The processes that were killed at work, and so never end under emulation.
    endless: FxHashSet<u32>,
}

impl Depths {
    pub fn charge(&mut self, depth: u32, cost: Duration) {
        match depth {
            SHORT => self.short += cost,
            _ => self.full += cost,
        }
    }
}

impl PatchSearch {
    /// Notes the time and the end of the unchanged recording's run from a message.
    fn note_course(&mut self, index: usize, unchanged: &Patch, run: Run, usual: Duration) {
        let (process, message) = (unchanged.process, unchanged.branch);
        for fault in run.faults() {
            if fault.is_misuse {
                // The whole recording's run stopped at its first misuse, and never met this one.
                self.suspects.sight(fault, unchanged, usual);
            } else if self.suspects.excuse(fault) {
                self.warn("excused", || {
                    format!("the recording fails under emulation from message {message} of process {process}, though it did not when it was made; such a failure is no finding")
                });
            }
        }
        self.sites[index].usual = Some(usual);
        self.sites[index].course = Some((run.end, run.calls));
    }
}

impl<T: Target> Worker<'_, T> {
    /// Runs the recording from a message as if it were a mutant, for its time and its signal.
    fn run_unchanged(&mut self, unchanged: &Patch, depth: u32) -> Result<(Run, Duration)> {
        let longest = self.shared.search().longest_replay;
        let timeout = confirmation_timeout(self.shared.rules.timeout) + longest * 2;
        let mut began = Instant::now();
        let mut run = self.run_one(unchanged, Watch::New, depth, timeout)?;
        (self.shared.search()).credit_recording(unchanged.process, &run.signal);
        // A program that reads its own code may fail on a detour.
        if !run.is_sound() && matches!(self.counting(), Probing::Counts) {
            began = Instant::now();
            self.target.set_probing(&Probing::Blocks);
            let patches = std::slice::from_ref(unchanged);
            let plain = self.target.run(patches, Watch::New, depth, timeout)?.pop();
            if let Some(plain) = plain.filter(Run::is_sound) {
                let mut search = self.shared.search();
                search.credit_recording(unchanged.process, &plain.signal);
                search.detours_harm = true;
                search.warn("detours", || {
                    "the program fails while its branches are counted, so only its blocks guide the search".into()
                });
                run = plain;
            }
        }
        Ok((run, began.elapsed()))
    }

    /// It comes at the first visit to a message.
    pub(super) fn time_recording(&mut self, index: usize, unchanged: &Patch) -> Result<()> {
        let chosen = self.shared.rules.depth;
        let depth = if chosen == UNLIMITED { SHORT } else { chosen };
        let (run, mut usual) = self.run_unchanged(unchanged, depth)?;
        // The first run from a snapshot is the slowest.
        if usual < SLOW_RUN {
            usual = usual.min(self.run_unchanged(unchanged, depth)?.1);
        }
        let mut search = self.shared.search();
        if run.hangs() {
            search.sites[index].closed = true;
            let (process, message) = (unchanged.process, unchanged.branch);
            search.warn("stuck", || {
                format!("the recording does not go on under emulation from message {message} of process {process}; such messages are left out")
            });
        } else if search.sites[index].usual.is_none() {
            search.sites[index].depth = match run.end {
                End::Depth if chosen == UNLIMITED => Depth::Untimed,
                _ => Depth::Always(chosen),
            };
            search.note_course(index, unchanged, run, usual);
        }
        Ok(())
    }

    /// The depth of a run that is not cut short.
    pub(super) fn full_depth(&mut self, index: usize) -> Result<u32> {
        let search = self.shared.search();
        let site = &search.sites[index];
        if let Depth::Always(depth) | Depth::Mixed(depth) = site.depth {
            return Ok(depth);
        }
        let (unchanged, short) = (Patch::new(site.process, site.message), site.usual);
        let is_endless = search.depths.endless.contains(&site.process);
        drop(search);
        let messages = self.shared.material.processes[&unchanged.process]
            .messages
            .all();
        let recorded = messages
            .last()
            .map_or(0, |it| it.number)
            .saturating_sub(unchanged.branch);
        let past_the_end = u32::try_from(recorded * 2 + u64::from(SHORT)).unwrap_or(UNLIMITED);
        for depth in [UNLIMITED, past_the_end]
            .into_iter()
            .skip(is_endless.into())
        {
            let (run, time) = self.run_unchanged(&unchanged, depth)?;
            let mut search = self.shared.search();
            search.spend("spine", 0, time);
            if run.hangs() {
                search.depths.endless.insert(unchanged.process);
                continue;
            }
            search.depths.charge(depth, time);
            search.note_course(index, &unchanged, run, time);
            search.sites[index].depth = if time > short.unwrap_or_default() * WORTH_CUTTING {
                Depth::Mixed(depth)
            } else {
                Depth::Always(depth)
            };
            return Ok(depth);
        }
        self.shared.search().sites[index].depth = Depth::Always(SHORT);
        Ok(SHORT)
    }

    pub(super) fn next_depth(&mut self, index: usize) -> Result<u32> {
        let search = self.shared.search();
        match search.sites[index].depth {
            Depth::Mixed(_) | Depth::Untimed if search.depths.short < search.depths.full => {
                Ok(SHORT)
            }
            _ => {
                drop(search);
                self.full_depth(index)
            }
        }
    }
}
