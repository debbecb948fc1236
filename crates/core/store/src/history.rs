//! Coverage and speed over the whole life of a campaign, in a bounded number of samples.

use serde::{Deserialize, Serialize};

use crate::database::{Database, Result};
use crate::{Reader, Status};

/// Fields may be added, with a default. Any other change needs a new name.
const RECORD: &str = "history-1";
/// Past this many, every other sample goes, and later ones come half as often.
const MOST_SAMPLES: usize = 256;

/// Times and counts add up over all runs. The time between runs is left out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub milliseconds: u64,
    pub executions: u64,
    pub calls: u64,
    pub coverage_seen: u64,
    pub coverage_corpus: u64,
}

impl Sample {
    /// Where a run stands that began at `self`.
    fn after(self, status: &Status) -> Self {
        let run = &status.run;
        Self {
            milliseconds: self.milliseconds.saturating_add((run.seconds * 1e3) as u64),
            executions: self.executions.saturating_add(run.executions),
            calls: self.calls.saturating_add(run.calls),
            coverage_seen: status.coverage_seen,
            coverage_corpus: status.coverage_corpus,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct History {
    /// Where the latest run began.
    start: Sample,
    thinnings: u32,
    samples: Vec<Sample>,
}

impl History {
    fn end(&self) -> u64 {
        self.samples.last().map_or(0, |last| last.milliseconds)
    }

    /// Keeps `sample` if one is due, and says whether it was.
    fn offer(&mut self, sample: Sample) -> bool {
        let interval = 2u64.saturating_pow(self.thinnings).saturating_mul(1000);
        if sample.milliseconds / interval <= self.end() / interval {
            return false;
        }
        self.samples.push(sample);
        if self.samples.len() > MOST_SAMPLES {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            self.thinnings = self.thinnings.saturating_add(1);
        }
        true
    }
}

/// Takes note of a status that is about to replace the saved one.
pub(crate) fn note(database: &Database, status: &Status) -> Result<()> {
    let mut history: History = database.meta(RECORD)?.unwrap_or_default();
    let saved: Status = database.meta("status")?.unwrap_or_default();
    let is_new_run = status.run.seconds < saved.run.seconds;
    if is_new_run {
        history.start = history.start.after(&saved);
        history.offer(history.start);
    }
    if history.offer(history.start.after(status)) || is_new_run {
        database.put_meta(RECORD, &history)?;
    }
    Ok(())
}

impl Reader {
    /// Oldest first, at rising times. The last is the latest save.
    pub fn history(&self) -> crate::Result<Vec<Sample>> {
        self.read(|database| {
            let mut history: History = database.meta(RECORD)?.unwrap_or_default();
            let saved = database.meta("status")?.unwrap_or_default();
            let now = history.start.after(&saved);
            if now.milliseconds > history.end() {
                history.samples.push(now);
            }
            Ok(history.samples)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_few_samples_that_are_evenly_spread() {
        let mut history = History::default();
        for save in 0..200_000 {
            history.offer(Sample {
                milliseconds: save * 510,
                ..Sample::default()
            });
            assert!(history.samples.len() <= MOST_SAMPLES);
        }
        let samples = &history.samples;
        assert!(samples.len() > MOST_SAMPLES / 2 && samples[0].milliseconds < 2000);
        let even = 200_000 * 510 / samples.len() as u64;
        for pair in samples.windows(2) {
            let gap = pair[1].milliseconds - pair[0].milliseconds;
            assert!((even / 2..even * 2).contains(&gap), "{gap} against {even}");
        }
    }
}
