//! The peers' figures to compare with: measured ones where there are any, and else recorded ones.

use serde::Deserialize;

use super::syzkaller::{HEARTBEAT, Syzkaller};
use super::trinity::Trinity;
use crate::table::Reference;
use crate::text::number;

/// Ten minutes, unless a name says otherwise, on the reference kernel, in QEMU 7.2 with one
/// emulated CPU, on two shared AMD EPYC cores: syzkaller 475a4c20 and Trinity 85b22ffb.
pub mod recorded {
    pub const SYZKALLER_PROGRAMS_PER_SECOND: f64 = 9.0;
    pub const SYZKALLER_COVERAGE_CORPUS: f64 = 7_400.0;
    pub const SYZKALLER_COVERAGE_CORPUS_IN_AN_HOUR: f64 = 23_149.0;
    pub const SYZKALLER_STARTUP_SECONDS: f64 = 48.0;
    pub const SYZKALLER_MEGABYTES: f64 = 300.0;
    pub const TRINITY_CALLS_PER_SECOND: f64 = 187.0;
    pub const TRINITY_SUCCESS_PERCENT: f64 = 29.0;
    pub const TRINITY_COVERAGE_SEEN: f64 = 25_413.0;
    pub const BARE_CALLS_PER_SECOND: f64 = 16_700.0;
}

pub fn peer(name: &str, measured: Option<f64>, recorded: f64) -> Reference {
    let source = if measured.is_some() {
        "measured"
    } else {
        "recorded baseline"
    };
    Reference {
        name: format!("{name}, {source}"),
        value: measured.unwrap_or(recorded),
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Peers {
    syzkaller: Option<Syzkaller>,
    syzkaller_long: Option<Syzkaller>,
    trinity: Option<Trinity>,
}

impl Peers {
    /// A shorter run is mostly warm-up, and would be too easy to beat.
    pub fn syzkaller_coverage_in_an_hour(&self) -> Reference {
        let run = self.longest_syzkaller();
        let run = run.filter(|run| run.seconds + HEARTBEAT.as_secs_f64() >= 3600.0);
        let minutes = run.map_or(60.0, |run| minutes(run.seconds));
        peer(
            &format!("syzkaller at {minutes} minutes"),
            run.map(|run| run.coverage_corpus as f64),
            recorded::SYZKALLER_COVERAGE_CORPUS_IN_AN_HOUR,
        )
    }

    pub fn syzkaller_programs_per_second(&self) -> Reference {
        let rate = self.longest_syzkaller().map(|run| run.programs_per_second);
        peer("syzkaller", rate, recorded::SYZKALLER_PROGRAMS_PER_SECOND)
    }

    pub fn trinity_coverage_seen(&self) -> Reference {
        let seen = self.trinity.as_ref().and_then(|run| run.coverage_seen);
        let seen = seen.map(|seen| seen as f64);
        peer("Trinity", seen, recorded::TRINITY_COVERAGE_SEEN)
    }

    /// A table of the peers that were measured, if any were.
    pub fn report(&self) -> Option<String> {
        let syzkaller = self.syzkaller_runs().map(|run| {
            format!(
                "| syzkaller | {} | {} | {} in the corpus | {} programs a second |\n",
                minutes(run.seconds),
                run.boots,
                number(run.coverage_corpus as f64),
                number(run.programs_per_second)
            )
        });
        let trinity = self.trinity.iter().map(|run| {
            format!(
                "| Trinity | {} | {} | {} seen | {} calls a second |\n",
                minutes(run.seconds),
                run.boots,
                number(run.coverage_seen.map_or(f64::NAN, |seen| seen as f64)),
                number(run.calls_per_second)
            )
        });
        let rows: String = syzkaller.chain(trinity).collect();
        let head = "| Peer | Minutes | Boots | Program counters | Speed |\n|---|--:|--:|--:|--:|\n";
        (!rows.is_empty()).then(|| format!("{head}{rows}"))
    }

    fn syzkaller_runs(&self) -> impl Iterator<Item = &Syzkaller> {
        self.syzkaller.iter().chain(&self.syzkaller_long)
    }

    fn longest_syzkaller(&self) -> Option<&Syzkaller> {
        self.syzkaller_runs()
            .max_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }
}

fn minutes(seconds: f64) -> f64 {
    (seconds / 60.0).round()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn syzkaller(seconds: f64, coverage_corpus: u64) -> Option<Syzkaller> {
        Some(Syzkaller {
            seconds,
            coverage_corpus,
            ..Syzkaller::default()
        })
    }

    #[test]
    fn only_a_whole_hour_of_syzkaller_replaces_its_recorded_hour() {
        let mut peers = Peers {
            syzkaller: syzkaller(600.0, 7_000),
            syzkaller_long: syzkaller(3_000.0, 19_000),
            trinity: None,
        };
        let Reference { name, value } = peers.syzkaller_coverage_in_an_hour();
        assert_eq!(name, "syzkaller at 60 minutes, recorded baseline");
        assert_eq!(value, recorded::SYZKALLER_COVERAGE_CORPUS_IN_AN_HOUR);

        peers.syzkaller_long = syzkaller(3_596.0, 21_000);
        let Reference { name, value } = peers.syzkaller_coverage_in_an_hour();
        assert_eq!(name, "syzkaller at 60 minutes, measured");
        assert_eq!(value, 21_000.0);
    }
}
