//! The figures of the latest run. They are stored as JSON, where fields may come and go.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize};

use crate::Mode;

/// The keys that [`Run::executions_by_purpose`] always has when it is read.
pub const PURPOSES: [&str; 7] = [
    "generate", "mutate", "hints", "triage", "retriage", "minimise", "recheck",
];

/// A writer fills in `coverage_seen`, `coverage_corpus` and `run`. A reader takes the
/// rest from the tables and the lock, so they never claim what is not saved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// `None` only if its record was damaged, until the next run.
    pub mode: Option<Mode>,
    pub live: bool,
    /// All stored programs, dormant ones included.
    pub corpus: u64,
    pub dormant: u64,
    pub set_aside: u64,
    pub findings: u64,
    pub coverage_seen: u64,
    pub coverage_corpus: u64,
    pub run: Run,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub jobs: u64,
    pub seed: u64,
    #[serde(deserialize_with = "seconds")]
    pub seconds: f64,
    #[serde(deserialize_with = "seconds")]
    pub startup_seconds: f64,
    /// The part of the start-up that went on opening the campaign.
    #[serde(deserialize_with = "seconds")]
    pub load_seconds: f64,
    pub executions: u64,
    pub calls: u64,
    pub executions_by_purpose: BTreeMap<String, u64>,
    #[serde(deserialize_with = "seconds_by_name")]
    pub seconds_by_purpose: BTreeMap<String, f64>,
    /// The time in which jobs ran nothing, by its cause, as far as that is known.
    #[serde(deserialize_with = "seconds_by_name")]
    pub seconds_lost: BTreeMap<String, f64>,
    pub backlog: Backlog,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<SyncRun>,
    /// The figures that only the run's own half has. They stand beside the others in the JSON.
    #[serde(flatten)]
    pub own: serde_json::Map<String, serde_json::Value>,
}

/// A row of [`Run::time_table`].
pub struct TimeSpent<'r> {
    pub purpose: &'r str,
    /// `None` for time in which nothing ran.
    pub executions: Option<u64>,
    pub seconds: f64,
    pub share: f64,
}

impl Run {
    /// Where the time of all jobs went. The rows add up to it.
    pub fn time_table(&self) -> Vec<TimeSpent<'_>> {
        let names = self
            .executions_by_purpose
            .keys()
            .chain(self.seconds_by_purpose.keys());
        let others = BTreeSet::from_iter(
            names
                .map(String::as_str)
                .filter(|it| !PURPOSES.contains(it)),
        );
        let mut rows = Vec::from_iter(PURPOSES.into_iter().chain(others).map(|name| {
            let executions = self.executions_by_purpose.get(name).copied();
            (
                name,
                executions.or(Some(0)),
                *self.seconds_by_purpose.get(name).unwrap_or(&0.0),
            )
        }));
        rows.extend(
            self.seconds_lost
                .iter()
                .map(|(cause, &seconds)| (&**cause, None, seconds)),
        );
        let known: f64 = rows.iter().map(|row| row.2).sum();
        let total = known.max(self.seconds * self.jobs.max(1) as f64);
        rows.push(("between runs", None, total - known));
        let row = |(purpose, executions, seconds)| TimeSpent {
            purpose,
            executions,
            seconds,
            share: if total > 0.0 { seconds / total } else { 0.0 },
        };
        rows.into_iter().map(row).collect()
    }
}

/// What a run has exchanged with its fleet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SyncRun {
    pub storage: String,
    /// Syncs that worked, and those that did not.
    pub syncs: u64,
    pub failures: u64,
    /// Why the latest failed, if it did.
    pub error: Option<String>,
    /// Seconds since 1970.
    pub last_success: Option<u64>,
    pub requests: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
    pub programs_sent: u64,
    pub programs_received: u64,
    /// Of those received: the ones that cannot run here, have yet to, and joined the corpus.
    pub programs_refused: u64,
    pub programs_waiting: u64,
    pub programs_admitted: u64,
    /// A finding is sent again as its count grows, and received once.
    pub findings_sent: u64,
    pub findings_received: u64,
    pub findings_refused: u64,
    /// Objects that failed their checks.
    pub damaged: u64,
}

/// Programs that wait for each kind of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Backlog {
    pub triage: u64,
    pub minimise: u64,
    pub retriage: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flakiness {
    pub calls: BTreeMap<String, CallFlakiness>,
    /// Programs by reliability: bucket `n` starts at `10 * n` percent.
    pub histogram: [u64; 10],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallFlakiness {
    pub triaged: u64,
    pub admitted: u64,
    /// Signal elements that were seen but did not come back reliably.
    pub flaky_signal: u64,
}

// JSON writes a float that is not finite as null, which must not cost the whole status.
fn seconds<'de, D: Deserializer<'de>>(json: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or_default())
}

fn seconds_by_name<'de, D: Deserializer<'de>>(json: D) -> Result<BTreeMap<String, f64>, D::Error> {
    let map = BTreeMap::<String, Option<f64>>::deserialize(json)?;
    Ok(map
        .into_iter()
        .map(|(name, seconds)| (name, seconds.unwrap_or_default()))
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_missing_and_null_fields_do_not_break_reading() {
        let json = r#"{"coverage_seen": 7, "later": [1],
            "run": {"calls": 3, "seconds": null, "seconds_by_purpose": {"x": null}, "more": {}}}"#;
        let status: Status = serde_json::from_str(json).unwrap();
        assert_eq!((status.coverage_seen, status.run.calls), (7, 3));
        assert_eq!(status.run.seconds, 0.0);
    }

    #[test]
    fn the_time_table_adds_up_to_the_time_of_all_jobs() {
        let run = Run {
            jobs: 2,
            seconds: 50.0,
            seconds_by_purpose: [("mutate".into(), 1.0), ("bursts".into(), 2.0)].into(),
            seconds_lost: [("restarts".into(), 90.0)].into(),
            ..Run::default()
        };
        let table = run.time_table();
        let shares = table
            .iter()
            .filter(|it| it.seconds > 0.0)
            .map(|it| (it.purpose, it.share));
        let expected = [
            ("mutate", 0.01),
            ("bursts", 0.02),
            ("restarts", 0.9),
            ("between runs", 0.07),
        ];
        assert_eq!(Vec::from_iter(shares), expected);
    }
}
