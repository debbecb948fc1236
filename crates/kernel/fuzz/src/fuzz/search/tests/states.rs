//! States that no coverage shows, in a made-up kernel of safes.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

const COMBINATION: [u64; 7] = [5, 0, 7, 2, 2, 6, 1];
const KNOBS: usize = 6;

static SAFES: LazyLock<Calls> = LazyLock::new(|| {
    let knobs = String::from_iter((0..KNOBS).map(|it| format!("knob{it}(it safe)\n")));
    let text = format!("resource safe[int32]\nbuy() safe\nturn(it safe, digit int8[0:7])\n{knobs}");
    compile(&[("safes.txt", &text)])
});

#[derive(Default)]
struct Seen {
    most_digits: usize,
    /// Three knobs of one safe, with nothing between.
    triples: BTreeSet<Vec<CallId>>,
}

/// `turn` returns how many digits are right, and every call has just one block.
fn run(program: &Program, seen: &mut Seen) -> Execution {
    program.validate(&SAFES.target).unwrap();
    let mut safes = BTreeMap::<usize, (usize, Vec<CallId>)>::new();
    let taken = program.objects_taken(&SAFES.target);
    let calls = program.calls.iter().zip(taken).map(|(call, taken)| {
        let mut result = 0;
        if let Some(safe) = taken.first() {
            let (digits, knobs) = safes.entry(safe.maker).or_default();
            if SAFES.target[call.id].base_name() == "turn" {
                let is_right = COMBINATION.get(*digits).copied() == call.number_at(1);
                *digits = if is_right { *digits + 1 } else { 0 };
                (result, seen.most_digits) = (*digits as u64, seen.most_digits.max(*digits));
                knobs.clear();
            } else {
                knobs.push(
                    SAFES
                        .target
                        .call_named(SAFES.target[call.id].plain_name())
                        .unwrap(),
                );
                seen.triples.extend(knobs.last_chunk::<3>().map(Vec::from));
            }
        }
        CallResult {
            entered: true,
            result: Some(result),
            duration: Duration::from_micros(100),
            signal: vec![1000 * u64::from(call.id.0 + 1)],
            ..CallResult::default()
        }
    });
    let calls = Vec::from_iter(calls);
    Execution {
        duration: Duration::from_micros(500 + 100 * calls.len() as u64),
        calls,
    }
}

fn fuzz_safes(off: &[&str], runs: u32) -> Seen {
    let (options, mut seen, mut until_reruns) = (without(off), Seen::default(), 0);
    let mut search = search_of(&SAFES, &options);
    for _ in 0..runs {
        let plan = search.plan(PLACE, &mut until_reruns).unwrap();
        let execution = run(plan.program(), &mut seen);
        search.finished(plan, execution, 0);
    }
    seen
}

#[test]
fn only_states_open_a_lock_that_shows_no_new_code() {
    assert_eq!(fuzz_safes(&[], 30_000).most_digits, COMBINATION.len());
    assert!(fuzz_safes(&["states"], 30_000).most_digits < COMBINATION.len());
}

#[test]
fn every_triple_of_operations_soon_has_its_turn() {
    assert_eq!(fuzz_safes(&[], 2000).triples.len(), KNOBS.pow(3));
}
