//! Goes back to a known state of an object, and makes a row of operations on it. Each kind of object
//! gets time by the number of its operations, whether or not it still shows new code.

use std::sync::Arc;
use std::time::Duration;

use rand::seq::IndexedRandom;

use crate::fuzz::search::mechanism::*;
use crate::fuzz::search::seeds::{DEPOSIT, OUT_OF_FOCUS_PRICE};

pub const DEFINITION: Definition = Definition {
    build: |_| Box::new(States::default()),
    share: Some(0.3),
    ..Definition::named("states")
};

/// Episodes of one kind run in a row for about this long, through code that an emulator then finds
/// in its caches.
const TURN: Duration = Duration::from_millis(30);
const FIRST_EPISODES: usize = 4;
const MOST_EPISODES: usize = 48;
const STEPS: [usize; 4] = [8, 14, 22, 32];
/// A kind's time goes by the weight of its operations, which counts as at least this.
const LEAST_BREADTH: f64 = 0.02;
/// The chance that a turn starts from a corpus entry. That is a state which its coverage tells apart.
const FROM_CORPUS: f64 = 0.15;
/// The chance that the start loses a few calls. If it then has the same outcome, it is that
/// state's history from now on, and leaves room for deeper ones.
const SHORTENED_START: f64 = 0.3;
/// The chance that an argument of the start is changed, such as a flag of the object's maker.
const VARIED_START: f64 = 0.3;
/// An episode that finds a state is charged only its time divided by this.
const WINNER_DISCOUNT: f64 = 4.0;

#[derive(Default)]
struct Account {
    /// Seconds, at its prices.
    spent: f64,
    price: f64,
    /// Of its last episodes.
    time: Option<Duration>,
}

#[derive(Default)]
struct States {
    /// By the number of the kind.
    accounts: Vec<Account>,
    figures: Tries,
}

struct EpisodeOf(usize);

impl States {
    /// The kind that is furthest behind. A new one starts level with that.
    fn next_kind(&mut self, kinds: usize) -> Option<usize> {
        let least = self.accounts.iter().map(|it| it.spent).reduce(f64::min);
        self.accounts.resize_with(kinds, || Account {
            spent: least.unwrap_or_default(),
            price: 1.0,
            time: None,
        });
        let spent = |&kind: &usize| self.accounts[kind].spent;
        (0..kinds).min_by(|one, other| spent(one).total_cmp(&spent(other)))
    }

    /// Returns how many episodes the turn has.
    fn begin_turn(&mut self, kind: usize, state: &mut State<'_>) -> usize {
        let breadth = state.archive.reweigh(kind, state.target, &state.weights);
        let mut operations = state.archive.kinds[kind].1.iter();
        let is_wanted = operations.any(|it| it.is_in_focus(&state.weights));
        let by_focus = if is_wanted { 1 } else { OUT_OF_FOCUS_PRICE };
        self.accounts[kind].price = f64::from(by_focus) / breadth.max(LEAST_BREADTH);
        self.charge(kind, DEPOSIT);
        let fitting = |time| (TURN.div_duration_f64(time) as usize).clamp(1, MOST_EPISODES);
        self.accounts[kind].time.map_or(FIRST_EPISODES, fitting)
    }

    fn charge(&mut self, kind: usize, time: Duration) {
        let account = &mut self.accounts[kind];
        account.spent += account.price * time.as_secs_f64();
    }
}

/// One of the kind's states: rather a short one, and one that has been tried little.
fn start(kind: usize, state: &mut State<'_>) -> Option<Arc<Program>> {
    let operations = &mut state.archive.kinds[kind].1;
    let places = operations.iter().enumerate().flat_map(|(at, operation)| {
        operation.states.iter().enumerate().map(move |(nth, it)| {
            let effort = f64::from(1 + it.visits) * it.history.calls.len() as f64;
            (at, nth, operation.weight / effort)
        })
    });
    let places = Vec::from_iter(places);
    let &(at, nth, _) = places.choose_weighted(&mut state.rng, |it| it.2).ok()?;
    let chosen = &mut operations[at].states[nth];
    chosen.visits += 1;
    Some(Arc::clone(&chosen.history))
}

/// Without up to three calls in a row, unless the last call needs them.
fn shortened(start: &Program, state: &mut State<'_>) -> Program {
    let last = start.calls.len().saturating_sub(1);
    let (needed, first) = (start.dependencies(last), state.rng.random_range(0..=last));
    let cut = first..last.min(first + state.rng.random_range(1..=3));
    start.with_calls(state.target, |at| {
        !cut.contains(&at) || needed.contains(&at)
    })
}

/// A few operations on one object of any kind, for a mechanism that runs them in its own way.
pub(super) fn any_episode(steps: usize, state: &mut State<'_>) -> Option<Program> {
    let kinds = state.archive.kinds.len();
    let drawn = [(); 3].map(|()| state.rng.random_range(0..kinds.max(1)));
    let weighed = drawn.into_iter().filter(|&kind| kind < kinds);
    let weighed = weighed.map(|kind| {
        (
            kind,
            state.archive.reweigh(kind, state.target, &state.weights),
        )
    });
    let (kind, _) = weighed.max_by(|one, other| one.1.total_cmp(&other.1))?;
    let start = start(kind, state)?;
    Some(state.episode(&start, kind, steps))
}

impl Mechanism for States {
    fn propose(&mut self, state: &mut State<'_>) -> Vec<Proposal> {
        let Some(behind) = self.next_kind(state.archive.kinds.len()) else {
            return Vec::new();
        };
        let entry = state
            .rng
            .random_bool(FROM_CORPUS)
            .then(|| state.pick_entry());
        let entry = (entry.flatten()).and_then(|(_, it)| Some((state.kind_of_last_call(&it)?, it)));
        let kind = entry.as_ref().map_or(behind, |it| it.0);
        let episodes = (0..self.begin_turn(kind, state)).filter_map(|_| {
            let entry = entry.as_ref().map(|it| Arc::clone(&it.1));
            let mut start = entry.or_else(|| start(kind, state))?;
            if state.rng.random_bool(SHORTENED_START) {
                start = shortened(&start, state).into();
            } else if state.rng.random_bool(VARIED_START) {
                start = state.make_unpicked(|maker, _| maker.vary(&start)).into();
            }
            let steps = *STEPS.choose(&mut state.rng)?;
            let mut episode = state.episode(&start, kind, steps);
            (episode.calls.iter_mut()).for_each(|call| call.properties = Default::default());
            Some(Proposal {
                separate_from: Some(start.calls.len()),
                ..Proposal::new(DEFINITION.name, episode, EpisodeOf(kind))
            })
        });
        episodes.collect()
    }

    fn observe(&mut self, run: &Run<'_>, state: &mut State<'_>) {
        let found = (state.archive).learn(run, state.target, &state.weights, &mut state.rng);
        if let Some(&EpisodeOf(kind)) = run.proposal.note() {
            let discount = match found.contains(&kind) {
                true => WINNER_DISCOUNT,
                false => 1.0,
            };
            self.charge(kind, run.time.div_f64(discount));
            let time = &mut self.accounts[kind].time;
            *time = Some((time.unwrap_or(run.time) * 3 + run.time) / 4);
            self.figures.count(!found.is_empty(), run.has_new_edges());
        }
    }

    fn end_window(&mut self, state: &mut State<'_>) {
        for kind in 0..state.archive.kinds.len() {
            state.archive.reweigh(kind, state.target, &state.weights);
        }
    }

    fn report(&self, state: &State<'_>, out: &mut SearchFigures) {
        out.set(DEFINITION.name, &self.figures);
        let (archive, sequences) = (&state.archive, &state.sequences);
        let figures = json!({
            "kinds": archive.kinds.len(),
            "operations": archive.kinds.iter().map(|it| it.1.len()).sum::<usize>(),
            "states": archive.states,
            "pairs": sequences.pairs,
            "triples": sequences.triples,
        });
        out.set("objects", figures);
    }
}
