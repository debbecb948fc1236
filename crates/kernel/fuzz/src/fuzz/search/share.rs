//! The bounded share of the time that a mechanism gets for following up on what exploring found.

use std::time::Duration;

/// The seconds that a run is charged until its result says better.
const ESTIMATE: f64 = 0.003;
/// A mechanism saves up its share of at most this many seconds.
const SAVING_SECONDS: f64 = 5.0;
/// A mechanism waits until it has earned this much, and then spends it all. Runs of one kind then
/// follow one another through the same code, which an emulator finds in its caches.
const TURN_SECONDS: f64 = 0.06;
const AMPLIFICATION: f64 = 4.0;
/// Shares are of all time when the engine leaves this much of it. When it leaves less, they shrink
/// too, or nothing would remain for new programs and mutants.
const USUAL_EXPLORING: f64 = 0.72;

/// What all follow-up work may take together.
const MOST_IN_ALL: f64 = 0.6;

pub struct Share {
    part: f64,
    /// Seconds earned and not spent.
    credit: f64,
}

impl Share {
    pub fn new(part: f64) -> Self {
        Self { part, credit: 0.0 }
    }

    /// Shrinks the shares alike, if they would leave too little for new programs and mutants.
    pub fn fit(shares: Vec<&mut Self>) {
        let scale = (MOST_IN_ALL / shares.iter().map(|it| it.part).sum::<f64>()).min(1.0);
        shares.into_iter().for_each(|it| it.part *= scale);
    }

    /// `time` has passed, on any run but the engine's.
    pub fn earn(&mut self, time: Duration, is_amplified: bool) {
        let boost = if is_amplified { AMPLIFICATION } else { 1.0 };
        let credit = self.credit + boost * self.part / USUAL_EXPLORING * time.as_secs_f64();
        self.credit = credit.min(TURN_SECONDS.max(self.part * SAVING_SECONDS));
    }

    pub fn can_begin_turn(&self) -> bool {
        self.credit >= TURN_SECONDS
    }

    pub fn can_go_on(&self) -> bool {
        self.credit > 0.0
    }

    /// The mechanism has nothing to do, and is asked again once it has earned a little more.
    pub fn skip_turn(&mut self) {
        self.credit = self.credit.min(0.9 * TURN_SECONDS);
    }

    pub fn reserve(&mut self) {
        self.credit -= ESTIMATE;
    }

    pub fn settle(&mut self, cost: Duration) {
        self.credit += ESTIMATE - cost.as_secs_f64();
    }
}
