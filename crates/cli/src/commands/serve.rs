//! `trapline serve`: the dashboard of a campaign, running or not.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::Duration;

use store::Reader;

use crate::dashboard::HttpArgs;
use crate::interrupt;
use crate::output::{Results, note};
use crate::target::{CodeArgs, Target};

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    #[command(flatten)]
    code: CodeArgs,
    #[command(flatten)]
    http: HttpArgs,
}

pub fn run(Args { dir, code, http }: Args) -> anyhow::Result<ExitCode> {
    let stop = interrupt::catch()?;
    let reader = Reader::open(&dir)?;
    let target = Target { dir, code };
    target.check_options(&reader)?;
    let mut dashboard = http.bind(target)?;
    if let Some(url) = dashboard.start()? {
        note("serving the dashboard until Ctrl-C");
        writeln!(Results, "{url}")?;
    }
    while !stop.load(Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(ExitCode::SUCCESS)
}
