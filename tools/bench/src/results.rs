//! Finished parts on disk, so that a benchmark can stop and resume.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use base::Error;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::bench::{Bench, remove_folder};
use crate::options::Part;
use crate::trapline::Profile;

const FORMAT: u32 = 1;
const FIGURES: &str = "figures.json";
/// Marks a folder as the benchmark's own, and so as safe to delete from.
const MARKER: &str = "trapline-bench";

#[derive(Deserialize, Serialize)]
pub struct Finished {
    format: u32,
    pub finished_at: String,
    settings: Value,
    pub figures: Value,
}

impl Finished {
    /// The figures in `folder`, if they were measured with the settings that are `wanted`.
    pub fn read(folder: &Path, wanted: &Value) -> Option<Self> {
        let finished: Self = serde_json::from_slice(&fs::read(folder.join(FIGURES)).ok()?).ok()?;
        // A path that was not given this time does not make the figures that it gave stale.
        let holds =
            |(name, value): (&String, &Value)| value.is_null() || finished.settings[name] == *value;
        (finished.format == FORMAT && wanted.as_object()?.iter().all(holds)).then_some(finished)
    }

    pub fn write(folder: &Path, settings: Value, figures: Value) -> Result<()> {
        let finished = Self {
            format: FORMAT,
            finished_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            settings,
            figures,
        };
        write_json(folder.join(FIGURES), &finished)
    }
}

/// Creates the output folder, or checks that it is one, and locks it while the file is open.
pub fn claim_folder(out: &Path) -> Result<fs::File> {
    let name = out.display();
    fs::create_dir_all(out).with_context(|| format!("cannot create {name}"))?;
    let marker = out.join(MARKER);
    ensure!(
        marker.exists() || fs::read_dir(out)?.next().is_none(),
        Error::failed(format!("{name} holds files that are not a benchmark's"))
            .help("give --out a new or empty folder")
    );
    let file = fs::File::create(marker).with_context(|| format!("cannot write in {name}"))?;
    ensure!(
        file.try_lock().is_ok(),
        Error::failed(format!("another benchmark is using {name}"))
            .help("wait for it, since both would be slowed")
    );
    Ok(file)
}

/// The part's figures, if it was finished with the settings that hold now.
pub fn load(bench: &Bench, part: Part) -> Option<Finished> {
    Finished::read(&bench.folder(part), &settings(bench, part))
}

pub fn save(bench: &Bench, part: Part, figures: Value) -> Result<()> {
    Finished::write(&bench.folder(part), settings(bench, part), figures)
}

/// Saves figures that another part came by, unless this one has its own under any settings.
pub fn offer(bench: &Bench, part: Part, figures: Value) -> Result<()> {
    if bench.folder(part).join(FIGURES).exists() {
        return Ok(());
    }
    fs::create_dir_all(bench.folder(part))?;
    save(bench, part, figures)
}

/// Empties the part's folder, and drops the figures that were derived from it.
pub fn reset(bench: &Bench, part: Part) -> Result<()> {
    if part == Part::Fuzz {
        for &derived in Part::value_variants()
            .iter()
            .filter(|p| p.needs_fuzzed_campaign())
        {
            remove_folder(&bench.folder(derived))?;
        }
    }
    remove_folder(&bench.folder(part))?;
    Ok(fs::create_dir(bench.folder(part))?)
}

pub fn write_json(path: PathBuf, value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value)? + "\n";
    fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// The settings that the part's figures depend on.
fn settings(bench: &Bench, part: Part) -> Value {
    let options = &bench.options;
    let text = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
    let (seconds, seed) = (options.time.as_secs(), options.seed);
    let mut settings = match part {
        Part::Fuzz | Part::Jobs | Part::Audit | Part::Restarts => {
            json!({"seconds": seconds, "seed": seed})
        }
        Part::Rebuild => {
            json!({"seconds": seconds, "seed": seed, "changed_kernel": text(&options.changed_kernel)})
        }
        // The seeded parts keep their settings with each run.
        Part::Bare
        | Part::Depth
        | Part::Engines
        | Part::Ablation
        | Part::Focus
        | Part::Canary
        | Part::Markers
        | Part::MarkersWide => {
            json!({})
        }
        Part::SyzkallerLong => {
            json!({"seconds": options.syzkaller_time.as_secs(), "peer": text(&options.syzkaller)})
        }
        Part::Syzkaller => json!({"seconds": seconds, "peer": text(&options.syzkaller)}),
        Part::Trinity => json!({"seconds": seconds, "peer": text(&options.trinity)}),
        Part::KnownBug => {
            let (time, kernel) = (options.known_bug_time, bench.kernel_name(Profile::Fast));
            return json!({"seconds": time.as_secs(), "seed": seed, "kernel": kernel});
        }
        Part::Repro => {
            let [fast, kasan, kcsan] =
                [Profile::Fast, Profile::Kasan, Profile::Kcsan].map(|it| bench.kernel_name(it));
            let bugs = Some(&options.repro_bugs).filter(|_| options.parts().contains(&part));
            return json!({"seed": seed, "bugs": bugs, "fast": fast, "kasan": kasan, "kcsan": kcsan});
        }
        Part::SoakKernel => {
            let (time, kernel) = (options.soak_time, bench.kernel_name(Profile::Fast));
            return json!({"seconds": time.as_secs(), "seed": seed, "kernel": kernel});
        }
        Part::SoakEnv => {
            let (time, program) = (options.soak_time, options.env_memory_program.name());
            return json!({"seconds": time.as_secs(), "seed": seed, "program": program});
        }
        Part::Record | Part::Host => return json!({"seed": seed}),
        // These too keep their settings with each run.
        Part::Env | Part::EnvJobs | Part::EnvMemory => return json!({}),
        Part::Kills => json!({"kills": options.kills, "seed": seed}),
        Part::Scale | Part::Dashboard => json!({"seed": seed}),
    };
    settings["kernel"] = bench.kernel_name(Profile::Reference).into();
    settings
}
