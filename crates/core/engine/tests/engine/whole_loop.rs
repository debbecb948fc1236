//! Ten simulated minutes in two guests, with batches, late results and deaths.
//! `--nocapture` prints the figures of docs/internals/triage.md.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use rand::RngExt;
use trapline_engine::*;

use crate::rig::*;

const KINDS: u32 = 300;

/// A call shows its kind, a path for its argument, a path for its neighbour,
/// and now and then noise. A fifth of the argument paths are 10% to 80%
/// reliable, and one in fifty exists only in a guest's first boot.
fn flaky(step: &mut CallContext) -> PartResult {
    let (kind, arg) = (u64::from(step.call.kind), u64::from(step.call.arg));
    let mut signal = vec![kind];
    let path = kind * 16 + arg;
    let reliability = match path % 50 {
        0..10 => 0.1 + (path % 50) as f64 * 0.07,
        10..25 => 0.87,
        25 if step.place.boot > 0 => 0.0,
        _ => 0.98,
    };
    if step.chance(reliability) {
        signal.extend((0..3).map(|block| 10_000 + path * 3 + block));
    }
    if let Some(previous) = step.before.last() {
        signal.push(u64::from(previous.kind % 8 + 1) << 32 | kind);
    }
    signal.extend(
        (0..8)
            .filter(|&n| step.chance(0.01 * n as f64))
            .map(|n| 1000 + kind % 40 * 8 + n),
    );
    ok(signal)
}

fn mutant(rig: &mut Rig) -> (Fake, Option<EntryId>) {
    let parent = rig.engine.pick(None, &mut rig.rng);
    let id = parent.map(|entry| entry.id);
    let mut calls = parent.map_or(Vec::new(), |entry| entry.input.0.to_vec());
    calls.truncate(6);
    let (kind, arg) = (rig.rng.random_range(0..KINDS), rig.rng.random_range(0..16));
    calls.insert(
        rig.rng.random_range(0..=calls.len()),
        Call {
            kind,
            arg,
            uses: None,
        },
    );
    (Fake(calls.into()), id)
}

enum Work {
    Asked(Request<Fake>),
    Explore(Fake, Option<EntryId>),
}

/// Fuzzes until each guest has run this long, and returns each purpose's share.
fn fuzz(rig: &mut Rig, seconds: u64) -> HashMap<Purpose, f64> {
    let mut spent = HashMap::new();
    let mut total = Duration::ZERO;
    let mut batches = [Vec::new(), Vec::new()];
    for guest in [0, 1].into_iter().cycle() {
        let place = rig.places[guest];
        let dies = rig.rng.random_bool(0.002);
        rig.places[guest].boot += u32::from(dies);
        for (position, work) in std::mem::take(&mut batches[guest]).into_iter().enumerate() {
            match work {
                Work::Asked(request) if dies => {
                    let loss = if position == 0 {
                        Loss::Running
                    } else {
                        Loss::Waiting
                    };
                    rig.engine.lost(request.ticket, loss, Duration::ZERO);
                }
                Work::Asked(request) => {
                    let cost = MS * (4 + request.input.parts() as u32);
                    let run = rig.execute(&request.input, place);
                    rig.engine.complete(request.ticket, &run, cost);
                    *spent.entry(request.purpose).or_insert(0.0) += cost.as_secs_f64();
                    total += cost;
                }
                Work::Explore(..) if dies => {}
                Work::Explore(program, parent) => {
                    let cost = MS * (1 + program.parts() as u32);
                    let run = rig.execute(&program, place);
                    rig.engine.spend(cost);
                    if let Some(parent) = parent {
                        rig.engine.time_mutant(parent, cost);
                    }
                    rig.engine
                        .observe(&program, &run, cost, place.executor, parent);
                    total += cost;
                }
            }
        }
        if total.as_secs() < 2 * seconds {
            for _ in 0..32 {
                let work = rig
                    .engine
                    .next(rig.places[guest], Scope::All)
                    .map(Work::Asked)
                    .unwrap_or_else(|| {
                        let (program, parent) = mutant(rig);
                        Work::Explore(program, parent)
                    });
                batches[guest].push(work);
            }
        } else if batches.iter().all(Vec::is_empty) {
            break;
        }
    }
    spent
        .into_iter()
        .map(|(purpose, time)| (purpose, time / total.as_secs_f64()))
        .collect()
}

fn two_guests() -> Rig {
    Rig {
        places: vec![place(0), place(1)],
        ..Rig::new(flaky)
    }
}

#[test]
fn a_flaky_campaign_keeps_its_shares_passes_an_audit_and_survives_a_rebuild() {
    let mut rig = two_guests();
    let mut saved = BTreeMap::new();
    let early = fuzz(&mut rig, 60);
    saved.extend(
        rig.engine
            .take_changes()
            .into_iter()
            .map(|entry| (entry.id, entry)),
    );
    let late = fuzz(&mut rig, 540);
    rig.engine.flush_counts();
    saved.extend(
        rig.engine
            .take_changes()
            .into_iter()
            .map(|entry| (entry.id, entry)),
    );
    assert!(
        saved.values().eq(rig.engine.entries()),
        "every change was emitted"
    );
    let summary = rig.engine.summary();
    println!("first minute {early:.3?}\nthe rest {late:.3?}\n{summary:?}");
    assert!((0.27..0.282).contains(&early.values().sum::<f64>()));
    assert!(early[&Purpose::Triage] > 0.15 && early[&Purpose::Minimise] > 0.04);
    assert!(late.values().sum::<f64>() < 0.282);

    let claims: Vec<_> = saved
        .values()
        .flat_map(|entry| &entry.claims)
        .map(|c| c.element)
        .collect();
    assert_eq!(
        claims.len(),
        BTreeSet::from_iter(&claims).len(),
        "one holder each"
    );
    let claimed = BTreeSet::from_iter(claims.into_iter().map(location));
    assert_eq!(claimed.len(), summary.coverage_corpus);
    assert!(claimed.len() > 10_000);
    let mut regained = BTreeSet::new();
    for entry in saved.values().filter(|entry| entry.state == State::Active) {
        for _ in 0..3 {
            let run = rig.execute(
                &entry.input,
                Place {
                    executor: 0,
                    boot: 1000,
                },
            );
            let signal = run.parts.iter().flat_map(|call| &call.signal);
            regained.extend(signal.copied().map(location));
        }
    }
    let regained = regained.intersection(&claimed).count();
    println!("audit {regained} of {}", claimed.len());
    assert!(regained * 100 >= claimed.len() * 99);

    let mut rebuilt = two_guests();
    for entry in saved
        .into_values()
        .filter(|entry| entry.state == State::Active)
    {
        let state = State::Retriage {
            value: entry.claims.len() as u32,
        };
        rebuilt.engine.restore(Entry { state, ..entry });
    }
    let shares = fuzz(&mut rebuilt, 20);
    assert!(
        (0.48..0.505).contains(&shares[&Purpose::Retriage]),
        "{shares:?}"
    );
    while rebuilt.engine.summary().retriage_backlog > 0 {
        fuzz(&mut rebuilt, 10);
    }
    let back = rebuilt.engine.summary().coverage_corpus;
    println!("after the rebuild {back}");
    assert!(back * 100 >= claimed.len() * 95);
}
