//! How long the host may sleep before its guest has a batch of results, or would stand idle.

use std::time::Duration;

use kernel_protocol::mailbox::{COMPARISON_RESERVE, TRACE_WORDS};

/// Handling results one by one would find the host's caches cold each time, and leave a guest's so.
const BATCH: usize = 32;
const SHORTEST_NAP: Duration = Duration::from_micros(50);
const LONGEST_NAP: Duration = Duration::from_millis(4);
/// The running means follow about this many programs.
const MEMORY: u32 = 16;
/// Past this, the guest may wait for the host to read its traces.
const TRACE_LIMIT: u64 = TRACE_WORDS as u64 - COMPARISON_RESERVE;

#[derive(Default)]
pub struct Forecast {
    /// Running means for one program.
    time: Duration,
    trace_words: u64,
    /// Where the last collected trace ended.
    position: u64,
}

impl Forecast {
    pub fn record(&mut self, time: Duration, position: u64) {
        self.time = (self.time * (MEMORY - 1) + time) / MEMORY;
        let words = position.checked_sub(self.position).unwrap_or(position);
        self.trace_words = (self.trace_words * u64::from(MEMORY - 1) + words) / u64::from(MEMORY);
        self.position = position;
    }

    /// How many results to wait for: few enough that the guest still has work, and room for traces.
    pub fn batch(&self, under_way: usize) -> usize {
        let room = TRACE_LIMIT.saturating_sub(self.position) / self.trace_words.max(1);
        (under_way / 2).min(room as usize).clamp(1, BATCH)
    }

    /// About half the time that so many programs take.
    pub fn nap(&self, programs: usize) -> Duration {
        (self.time * programs as u32 / 2).clamp(SHORTEST_NAP, LONGEST_NAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_wakes_before_the_queue_or_the_trace_buffer_runs_out() {
        let mut forecast = Forecast::default();
        (0..100).for_each(|_| forecast.record(Duration::from_micros(40), 0));
        assert_eq!([64, 10, 1].map(|it| forecast.batch(it)), [BATCH, 5, 1]);
        assert!(forecast.nap(BATCH) < Duration::from_micros(40) * BATCH as u32);

        let step = TRACE_LIMIT / 100;
        (1..=97).for_each(|run| forecast.record(Duration::ZERO, run * step));
        assert_eq!(forecast.batch(64), 3);
    }
}
