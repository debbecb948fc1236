//! The time and memory that it takes to open a large corpus, against one a tenth of its size.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use program::{CallTable, Rng};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};
use store::{Batch, Campaign, Claim, Generation, Mode, Reader, Standing};
use syzlang::{CallId, Target};

use crate::bench::{Bench, copy_folder};
use crate::options::Part;
use crate::process;
use crate::trapline::Profile;

const SMALL: u64 = 20_000;
pub const LARGE: u64 = 200_000;
const OPENINGS: usize = 3;
const PROGRAMS_PER_BATCH: usize = 5_000;
/// Each program claims this many elements at most, and half as many on average.
const MOST_CLAIMS: usize = 20;

#[derive(Debug, Deserialize, Serialize)]
pub struct Scale {
    pub small: Opening,
    pub large: Opening,
}

/// The median of a few openings, by time.
#[derive(Debug, Deserialize, Serialize)]
pub struct Opening {
    pub programs: u64,
    pub load_seconds: f64,
    pub peak_megabytes: f64,
}

pub fn measure(bench: &Bench) -> Result<Scale> {
    let [small, large] = campaigns(bench, Part::Scale, [SMALL, LARGE])?;
    Ok(Scale {
        small: median_opening(bench, &small, SMALL)?,
        large: median_opening(bench, &large, LARGE)?,
    })
}

/// Makes a campaign with each of these numbers of programs.
pub fn campaigns<const N: usize>(
    bench: &Bench,
    part: Part,
    sizes: [u64; N],
) -> Result<[PathBuf; N]> {
    // A short real run records the build, and finds real addresses for the claims.
    let start = bench.campaign(part);
    let mut command = bench.fuzz(&start, 0)?;
    bench.run(part, command.args(["--max-execs", "2000"]), Duration::ZERO)?;

    let target = syzlang::descriptions::load(&[])?;
    let table = CallTable::new(&target, &enabled_calls(bench, &target)?)?;
    let folders = sizes.map(|programs| bench.folder(part).join(programs.to_string()));
    for (folder, programs) in folders.iter().zip(sizes) {
        copy_folder(&start, folder)?;
        fill(folder, programs, &target, &table, bench.options.seed)?;
    }
    Ok(folders)
}

/// Programs with other calls would go dormant, and so be cheaper to load than real ones.
fn enabled_calls(bench: &Bench, target: &Target) -> Result<Vec<CallId>> {
    #[derive(Deserialize)]
    struct Listed {
        name: String,
        enabled: bool,
    }
    let mut command = bench.trapline.command(["kernel", "calls"]);
    command
        .arg("--kernel")
        .arg(bench.kernel(Profile::Reference)?)
        .arg("--json");
    let calls: Vec<Listed> = serde_json::from_str(&process::output(&mut command)?)?;
    let enabled = calls.iter().filter(|call| call.enabled);
    Ok(enabled
        .filter_map(|call| target.call_named(&call.name))
        .collect())
}

/// Adds distinct generated programs until the campaign holds `programs`.
fn fill(folder: &Path, programs: u64, target: &Target, table: &CallTable, seed: u64) -> Result<()> {
    let reader = Reader::open(folder)?;
    let (stored, addresses) = (reader.status()?.corpus, reader.coverage()?);
    let build = reader.build()?.context("the first run recorded no build")?;
    drop(reader);

    let mut campaign = Campaign::open_existing(folder, Mode::Kernel)?;
    campaign.use_build(&build, Generation::Latest)?;
    let mut rng = Rng::seed_from_u64(seed);
    let mut texts = HashSet::new();
    let mut batch = Batch::default();
    while stored + (texts.len() as u64) < programs {
        let program = program::generate(target, table, &mut rng);
        let text = program.to_text(target);
        if !texts.insert(text.clone()) {
            continue;
        }
        let id = campaign.next_id();
        let last_call = 1 << (program.calls.len() - 1);
        batch.programs.push(store::Program {
            id,
            text,
            minimised: true,
            succeeded_calls: last_call,
            claiming_calls: last_call,
            ..store::Program::default()
        });
        let claims = claims(&addresses, &mut rng).context("the first run found no coverage")?;
        batch.standings.push((
            id,
            Standing {
                claims,
                dormant: None,
            },
        ));
        if batch.programs.len() == PROGRAMS_PER_BATCH {
            campaign.save(&std::mem::take(&mut batch))?;
        }
    }
    Ok(campaign.save(&batch)?)
}

/// New edges to real addresses: a program is only ever stored for signal that no other has.
fn claims(addresses: &[u64], rng: &mut Rng) -> Option<Vec<Claim>> {
    let count = rng.random_range(1..=MOST_CLAIMS);
    let claim = |_| {
        let location = *addresses.choose(rng)? as u32;
        let element = u64::from(rng.random::<u32>()) << 32 | u64::from(location);
        Some(Claim {
            element,
            hits: 3,
            runs: 3,
        })
    };
    (0..count).map(claim).collect()
}

fn median_opening(bench: &Bench, campaign: &Path, programs: u64) -> Result<Opening> {
    let mut openings = Vec::new();
    for _ in 0..OPENINGS {
        let mut command = bench.fuzz(campaign, 0)?;
        let peak_megabytes = bench.run(
            Part::Scale,
            command.args(["--max-execs", "1"]),
            Duration::ZERO,
        )?;
        let status = bench.trapline.status(campaign)?;
        let in_use = status
            .corpus
            .saturating_sub(status.dormant + status.run.backlog.retriage);
        ensure!(
            in_use >= programs,
            "only {in_use} of {programs} programs were taken into use"
        );
        let load_seconds = status
            .run
            .load_seconds
            .context("the status has no load_seconds")?;
        openings.push(Opening {
            programs,
            load_seconds,
            peak_megabytes,
        });
    }
    openings.sort_by(|a, b| a.load_seconds.total_cmp(&b.load_seconds));
    Ok(openings.swap_remove(OPENINGS / 2))
}
