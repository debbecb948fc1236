//! How much time a pass gives to each message.

use std::time::Duration;

use rand::RngExt;
use rustc_hash::FxHashMap;

use super::site::Site;
use super::yields::Yield;

/// Passes start this long, in seconds, and each is twice as long as the last.
const FIRST_SECONDS: f64 = 0.3;
const GROWTH: f64 = 2.0;
/// Longer passes would be slow to notice that another message has begun to pay.
const LONGEST_SECONDS: f64 = 8.0;
/// A pass is at least this many times as long as its base replay takes.
const BASE_REPLAY_FACTOR: f64 = 20.0;

/// A shorter visit would not pay for its snapshot, so it is made longer and rarer.
const SHORTEST_VISIT: f64 = 0.02;
/// The most of a pass that outgoing messages get, since they can only get short writes and errors.
const OUTGOING_SHARE: f64 = 0.08;
/// The most messages of one source and direction that the first pass visits.
const FIRST_SAMPLE: usize = 64;

/// Each pass leaves this much of a message's yield.
const FADING: f64 = 0.6;
/// The weight of a message that never pays, where one that pays at the mean rate adds 1.
const BARREN: f64 = 0.2;

#[derive(Clone, Copy)]
pub struct Visit {
    pub site: usize,
    /// Every visit runs one batch, however little time it has.
    pub time: Duration,
}

/// One small batch at every message. A source of many gives only a sample, so that a long log or
/// stream does not hold up the others.
pub fn first_pass(sites: &[Site]) -> Vec<Visit> {
    let flow = |site: &Site| (site.process, site.source, site.outgoing);
    let (mut counts, mut passed) = (
        FxHashMap::<_, usize>::default(),
        FxHashMap::<_, usize>::default(),
    );
    (sites.iter()).for_each(|site| *counts.entry(flow(site)).or_default() += 1);
    let mut is_sampled = |site: &Site| {
        let before = passed
            .entry(flow(site))
            .and_modify(|it| *it += 1)
            .or_default();
        before.is_multiple_of(counts[&flow(site)].div_ceil(FIRST_SAMPLE))
    };
    let open = (0..sites.len()).filter(|&site| !sites[site].closed);
    let open = open.filter(|&site| is_sampled(&sites[site]));
    let time = Duration::ZERO;
    in_replay_order(open.map(|site| Visit { site, time }).collect(), sites)
}

/// Going back would cost a new base replay.
fn in_replay_order(mut visits: Vec<Visit>, sites: &[Site]) -> Vec<Visit> {
    visits.sort_by_key(|visit| (sites[visit.site].process, sites[visit.site].start));
    visits
}

/// `spine` is the time that the last pass spent on getting from message to message.
pub fn later_pass(
    sites: &mut [Site],
    passes: u64,
    base_replay: Duration,
    rng: &mut impl RngExt,
) -> Vec<Visit> {
    let grown = FIRST_SECONDS * GROWTH.powi(passes.min(64) as i32);
    let seconds = (grown.min(LONGEST_SECONDS)).max(BASE_REPLAY_FACTOR * base_replay.as_secs_f64());
    let mut visits = Vec::new();
    for (site, share) in shares(sites).into_iter().enumerate() {
        let due = share * seconds;
        if rng.random::<f64>() * SHORTEST_VISIT < due || !sites[site].imports.is_empty() {
            let time = Duration::from_secs_f64(due.max(SHORTEST_VISIT));
            visits.push(Visit { site, time });
        }
    }
    sites.iter_mut().for_each(|site| site.recent.fade(FADING));
    in_replay_order(visits, sites)
}

/// Each message's part of the time. They add up to 1, unless all are closed.
pub(super) fn shares(sites: &[Site]) -> Vec<f64> {
    let mean_rate = Yield::mean_rate(sites.iter().map(|site| &site.recent));
    let weight =
        |site: &Site| f64::from(!site.closed) * site.prior * (BARREN + site.promise(mean_rate));
    let weights = Vec::from_iter(sites.iter().map(weight));
    let sum = |outgoing: bool| -> f64 {
        let side = sites
            .iter()
            .zip(&weights)
            .filter(|(site, _)| site.outgoing == outgoing);
        side.map(|(_, weight)| weight).sum()
    };
    let (incoming, outgoing) = (sum(false), sum(true));
    let outgoing_share = if incoming == 0.0 {
        1.0
    } else {
        (outgoing / (incoming + outgoing)).min(OUTGOING_SHARE)
    };
    let share = |(site, weight): (&Site, f64)| {
        if site.outgoing {
            outgoing_share * weight / outgoing.max(f64::MIN_POSITIVE)
        } else {
            (1.0 - outgoing_share) * weight / incoming.max(f64::MIN_POSITIVE)
        }
    };
    sites.iter().zip(weights).map(share).collect()
}
