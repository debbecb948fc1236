//! `--sync`: its options, and its figures in words.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use base::text::safe_line;
use fleet::{Options, Storage};
use indicatif::{HumanBytes, HumanCount};
use store::SyncRun;

use crate::options::time_within;
use crate::private;

#[derive(clap::Args)]
#[command(next_help_heading = "Fleet")]
pub struct SyncArgs {
    // Not parsed by clap, whose errors repeat the value with any password in it.
    /// Share the corpus and findings with other workers, through file:///FOLDER or s3://BUCKET/PREFIX
    #[arg(long, value_name = "URL")]
    sync: Option<String>,
    /// The usual time between two syncs
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = interval)]
    sync_interval: Duration,
    /// Send even from a campaign with imported traces, whose programs can hold their data
    #[arg(long)]
    sync_private: bool,
}

fn interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(100)..=Duration::from_secs(86_400);
    time_within(text, allowed, "100ms to 24h")
}

impl SyncArgs {
    pub fn options(&self, dir: &Path) -> base::Result<Option<Options>> {
        let storage = self.sync.as_deref().map(Storage::open).transpose()?;
        let sends = self.sync_private || !private::is_private(dir);
        if storage.is_some() && !sends {
            private::warn(
                dir,
                "this run only receives, unless --sync-private is given",
            );
        }
        Ok(storage.map(|storage| Options {
            storage,
            interval: self.sync_interval,
            sends,
        }))
    }
}

/// For the status line.
pub fn brief(sync: &SyncRun) -> String {
    format!(
        "sync{}: {} sent, {} received, {} of them kept",
        if sync.error.is_some() { " failing" } else { "" },
        HumanCount(sync.programs_sent),
        HumanCount(sync.programs_received),
        HumanCount(sync.programs_admitted),
    )
}

/// For `status`.
pub fn write(out: &mut impl Write, sync: &SyncRun) -> io::Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let last = sync.last_success.map_or(String::new(), |then| {
        let age = Duration::from_secs(now.as_secs().saturating_sub(then));
        format!(" (the last {} ago)", humantime::format_duration(age))
    });
    writeln!(out, "storage     {}", safe_line(&sync.storage))?;
    writeln!(
        out,
        "syncs       {}{last}, {} failed; {} requests, {} up, {} down",
        sync.syncs,
        sync.failures,
        sync.requests,
        HumanBytes(sync.bytes_sent),
        HumanBytes(sync.bytes_received),
    )?;
    if let Some(error) = &sync.error {
        writeln!(out, "failing     {}", safe_line(error))?;
    }
    if sync.damaged > 0 {
        writeln!(out, "damaged     objects passed over: {}", sync.damaged)?;
    }
    writeln!(
        out,
        "sent        programs {}, findings {}",
        sync.programs_sent, sync.findings_sent
    )?;
    writeln!(
        out,
        "received    programs {} ({} kept, {} waiting, {} refused), findings {}",
        sync.programs_received,
        sync.programs_admitted,
        sync.programs_waiting,
        sync.programs_refused,
        sync.findings_received,
    )
}
