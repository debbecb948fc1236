//! Shares of the time, by measured cost.

use std::time::Duration;

use crate::{Config, Purpose};

/// The engine's clock: nanoseconds of reported runs, summed over all executors.
pub(crate) type Time = u64;

pub(crate) const SECOND: Time = 1_000_000_000;

/// The parts of the common share that come before triage. At the default of
/// 28% they are 6% and 5% of all time.
const RECHECK_PART: f64 = 6.0 / 28.0;
const MINIMISE_PART: f64 = 5.0 / 28.0;

const RETRIAGE_SHARE: f64 = 0.5;

/// An account saves up its share of at most this many seconds, so that a quiet
/// hour does not buy a long pause in exploring.
const SAVING_SECONDS: f64 = 30.0;

/// Who pays for a run.
#[derive(Clone, Copy)]
pub(crate) enum Account {
    /// Triage, minimising and rechecks together.
    Common,
    /// The common account, and the part of it set aside for rechecks.
    Recheck,
    /// The common account, and the part of it set aside for minimising.
    Minimise,
    Retriage,
    /// Beside the common account, for triage that brings many locations.
    NewCode,
    /// The common account, and the part of it that triage may take without bringing a location.
    OldCode,
}

impl Account {
    pub fn of(purpose: Purpose) -> Self {
        match purpose {
            Purpose::Triage => Self::Common,
            Purpose::Minimise => Self::Minimise,
            Purpose::Recheck => Self::Recheck,
            Purpose::Retriage => Self::Retriage,
        }
    }

    /// Indexes into the budget's funds.
    fn funds(self) -> &'static [usize] {
        match self {
            Self::Common => &[0],
            Self::Recheck => &[0, 1],
            Self::Minimise => &[0, 2],
            Self::Retriage => &[3],
            Self::NewCode => &[4],
            Self::OldCode => &[0, 5],
        }
    }
}

struct Fund {
    share: f64,
    /// Seconds earned and not spent.
    credit: f64,
    /// The expected cost of its runs in flight.
    reserved: Duration,
}

pub(crate) struct Budget {
    funds: [Fund; 6],
    now: Time,
}

impl Budget {
    pub fn new(config: &Config) -> Self {
        let share = config.share;
        let share = if share > 0.0 { share.min(1.0) } else { 0.0 };
        let shares = [
            share,
            share * RECHECK_PART,
            share * MINIMISE_PART,
            RETRIAGE_SHARE,
            config.new_code_share,
            config.old_code_share,
        ];
        let funds = shares.map(|share| Fund {
            share,
            credit: 0.0,
            reserved: Duration::ZERO,
        });
        Self { funds, now: 0 }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// Time has gone by, on whatever purpose.
    pub fn pass(&mut self, cost: Duration) {
        let nanos = Time::try_from(cost.as_nanos()).unwrap_or(Time::MAX);
        self.now = self.now.saturating_add(nanos);
        for fund in &mut self.funds {
            let earned = fund.credit + fund.share * cost.as_secs_f64();
            fund.credit = earned.min(fund.share * SAVING_SECONDS);
        }
    }

    pub fn allows(&self, account: Account) -> bool {
        let mut funds = account.funds().iter().map(|&i| &self.funds[i]);
        funds.all(|fund| fund.credit > fund.reserved.as_secs_f64())
    }

    pub fn reserve(&mut self, account: Account, estimate: Duration) {
        for &i in account.funds() {
            self.funds[i].reserved = self.funds[i].reserved.saturating_add(estimate);
        }
    }

    /// Replaces a reservation by what the run really cost.
    pub fn settle(&mut self, account: Account, estimate: Duration, cost: Duration) {
        for &i in account.funds() {
            let fund = &mut self.funds[i];
            fund.reserved = fund.reserved.saturating_sub(estimate);
            fund.credit -= cost.as_secs_f64();
        }
        self.pass(cost);
    }
}
