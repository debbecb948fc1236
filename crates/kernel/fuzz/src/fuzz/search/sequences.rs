//! Strings the operations of objects together, so that each pair and triple of them has its turn.

use std::hash::BuildHasher;

use program::{Episode, Maker, Object, Program, Rng};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rustc_hash::FxBuildHasher;
use syzlang::CallId;

use super::archive::{Archive, Kind};
use super::operation::Operation;

/// Pairs and triples share these by hash, so memory does not grow with the operations.
const SLOTS: usize = 1 << 22;
/// Of this many operations that are drawn, the one that has followed the last two least is made.
const DRAWS: usize = 3;
/// The chance that a step works on the episode's own object, where there are others.
const OWN_OBJECT: f64 = 0.75;
// The chances of the ways to make a step. The rest repeat an example as it is.
const EXPLORE: f64 = 0.04;
const NEW_ARGUMENTS: f64 = 0.25;
const VARIED: f64 = 0.3;
/// The chance that a step is the last operation again, which counters and queues need.
const AGAIN: f64 = 0.12;
/// The chances that a step copies or closes a descriptor, whatever the weights of those operations.
const SHARE_OR_RELEASE: [(&str, f64); 2] = [("dup", 0.01), ("close", 0.03)];

pub struct Sequences {
    /// How often each has been made.
    counts: Vec<u8>,
    pub pairs: u64,
    pub triples: u64,
}

/// An object of the episode, or a group, with its last two operations.
struct Thread {
    object: Option<Object>,
    kind: usize,
    last: [Option<CallId>; 2],
}

impl Default for Sequences {
    fn default() -> Self {
        Self {
            counts: vec![0; SLOTS],
            pairs: 0,
            triples: 0,
        }
    }
}

fn slots(thread: &Thread, next: CallId) -> [usize; 2] {
    [[None, thread.last[1]], thread.last]
        .map(|last| FxBuildHasher.hash_one((thread.kind, last, next)) as usize % SLOTS)
}

impl Sequences {
    /// `start` and about `steps` more calls, mostly on its last call's object of the kind with
    /// this number.
    pub fn after(
        &mut self,
        start: &Program,
        kind: usize,
        steps: usize,
        archive: &Archive,
        maker: &mut Maker<'_>,
    ) -> Program {
        let target = maker.target;
        let lifetime = SHARE_OR_RELEASE.map(|(name, chance)| (target.call_named(name), chance));
        let last = start.calls.last().map(|it| maker.table.primary(it.id));
        let taken = start.objects_taken(target).pop().unwrap_or_default();
        let mut episode = maker.episode(start, steps);
        let mut candidates = taken.into_iter().chain(episode.objects().into_iter().rev());
        let mut threads = vec![Thread {
            object: candidates.find(|it| Kind::Resource(it.kind) == archive.kinds[kind].0),
            kind,
            last: [None, last],
        }];
        while episode.has_room() {
            follow_objects(&mut threads, &episode.objects(), archive);
            let rng = episode.rng();
            let thread = match threads.len() {
                0 => break,
                count if count == 1 || rng.random_bool(OWN_OBJECT) => &mut threads[0],
                count => &mut threads[rng.random_range(1..count)],
            };
            let forced = lifetime.iter().find(|it| rng.random_bool(it.1));
            let forced = forced.and_then(|it| it.0);
            let wanted = forced.or(thread.last[1].filter(|_| rng.random_bool(AGAIN)));
            let operations = &archive.kinds[thread.kind].1;
            let wanted = (operations.iter()).find(|it| Some(it.id) == wanted && it.weight > 0.0);
            match wanted.or_else(|| self.least_tried(thread, operations, rng)) {
                Some(operation) if !rng.random_bool(EXPLORE) => {
                    self.count(thread, operation.id);
                    thread.last = [thread.last[1], Some(operation.id)];
                    make(operation, thread.object, &mut episode);
                }
                _ => episode.explore(),
            }
        }
        episode.into_program()
    }

    fn least_tried<'o>(
        &self,
        thread: &Thread,
        operations: &'o [Operation],
        rng: &mut Rng,
    ) -> Option<&'o Operation> {
        let drawn = (0..DRAWS).filter_map(|_| operations.choose_weighted(rng, |it| it.weight).ok());
        // A light operation is in fewer pairs, and must not win for that alone.
        let tries = |it: &Operation| {
            let [pair, triple] = slots(thread, it.id).map(|at| f64::from(self.counts[at]));
            (1.0 + pair) * (1.0 + triple) / it.weight
        };
        drawn.min_by(|one, other| tries(one).total_cmp(&tries(other)))
    }

    fn count(&mut self, thread: &Thread, next: CallId) {
        let totals = [&mut self.pairs, &mut self.triples];
        for (slot, total) in slots(thread, next).into_iter().zip(totals) {
            *total += u64::from(self.counts[slot] == 0);
            self.counts[slot] = self.counts[slot].saturating_add(1);
        }
    }
}

/// Ends the threads of closed objects, and begins one for each new object.
fn follow_objects(threads: &mut Vec<Thread>, open: &[Object], archive: &Archive) {
    threads.retain(|it| it.object.is_none_or(|object| open.contains(&object)));
    for &object in open {
        if threads.iter().all(|it| it.object != Some(object))
            && let Some(kind) = archive.number(Kind::Resource(object.kind))
        {
            threads.push(Thread {
                object: Some(object),
                kind,
                last: [None; 2],
            });
        }
    }
}

fn make(operation: &Operation, object: Option<Object>, episode: &mut Episode<'_>) {
    let rng = episode.rng();
    let (is_new, varies) = (rng.random_bool(NEW_ARGUMENTS), rng.random_bool(VARIED));
    match operation.states.choose(rng).filter(|_| !is_new) {
        Some(example) => episode.repeat(&example.history, object, varies),
        None => episode.make(operation.id, object),
    }
}
