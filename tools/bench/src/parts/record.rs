//! What recording costs: against a native run, and as the recording grows tenfold.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use base::Error;
use program::Rng;
use rand::{Rng as _, RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::bench::{Bench, remove_folder};
use crate::options::Part;
use crate::table::{self, Aside, Goal, Reference, Target};
use crate::text::number;
use crate::{process, results};

const ROUNDS: usize = 5;
/// The work is doubled until a native run takes this many seconds, which leaves a margin over one.
const SHORTEST: f64 = 1.6;
const MEGABYTE: u64 = 1_000_000;

#[derive(Debug, Deserialize, Serialize)]
pub struct Record {
    sqlite3: Overhead,
    xz: Overhead,
    small: Growth,
    large: Growth,
}

#[derive(Debug, Deserialize, Serialize)]
struct Overhead {
    native: Cost,
    recorded: Cost,
    replayed: Cost,
}

#[derive(Debug, Deserialize, Serialize)]
struct Growth {
    megabytes: f64,
    recorded: Cost,
    replayed: Cost,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
struct Cost {
    seconds: f64,
    /// Of the largest process.
    peak_megabytes: f64,
}

pub fn measure(bench: &Bench) -> Result<Record> {
    let folder = bench.folder(Part::Record);
    let data = folder.join("data");
    let mut rng = Rng::seed_from_u64(bench.options.seed);
    let sqlite3 = overhead(bench, |scale| {
        let rows = 100_000 * scale;
        let script = format!(
            "create table t(id integer primary key, name text, amount integer);
             with recursive n(i) as (select 1 union all select i + 1 from n where i < {rows})
             insert into t select i, printf('customer %d', i * 7919 % 100003), i * 31 % 1000 from n;
             create index by_name on t(name);
             update t set amount = amount + 1 where id % 3 = 0;
             select name, sum(amount) from t group by name order by 2 desc limit 3;"
        );
        Ok(words(&[
            "sqlite3",
            "-init",
            "/dev/null",
            "data.db",
            &script,
        ]))
    })?;
    let xz = overhead(bench, |scale| {
        let mut text = BufWriter::new(File::create(&data)?);
        for line in 0..20_000 * scale {
            writeln!(
                text,
                "{line} GET /item/{} {}",
                rng.random_range(0..5000),
                rng.random::<u16>()
            )?;
        }
        text.flush()?;
        Ok(words(&["xz", "-T1", "-c", "../data"]))
    })?;
    let mut growth = |megabytes| {
        // Bytes that cannot be compressed, so that the recording is as large as they are.
        let (mut file, mut block) = (File::create(&data)?, vec![0; MEGABYTE as usize]);
        for _ in 0..megabytes {
            rng.fill_bytes(&mut block);
            file.write_all(&block)?;
        }
        let Overhead {
            recorded, replayed, ..
        } = rounds(
            bench,
            &words(&["dd", "if=../data", "of=/dev/null", "bs=4096"]),
        )?;
        let megabytes = size(&folder.join("run/campaign"))? as f64 / MEGABYTE as f64;
        anyhow::Ok(Growth {
            megabytes,
            recorded,
            replayed,
        })
    };
    let (small, large) = (growth(10)?, growth(100)?);
    fs::remove_file(data)?;
    remove_folder(&folder.join("run"))?;
    Ok(Record {
        sqlite3,
        xz,
        small,
        large,
    })
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}

fn size(path: &Path) -> io::Result<u64> {
    match path.is_dir() {
        true => fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum(),
        false => Ok(path.metadata()?.len()),
    }
}

fn overhead(
    bench: &Bench,
    mut prepare: impl FnMut(u64) -> Result<Vec<String>>,
) -> Result<Overhead> {
    let mut scale = 1;
    loop {
        let program = prepare(scale)?;
        if native(bench, &program)?.seconds >= SHORTEST {
            return rounds(bench, &program);
        }
        scale *= 2;
        ensure!(scale <= 1024, "{} never took a second", program[0]);
    }
}

/// The medians of runs that take turns, so that a busy machine slows all alike.
fn rounds(bench: &Bench, program: &[String]) -> Result<Overhead> {
    let mut costs: [Vec<Cost>; 3] = Default::default();
    for _ in 0..ROUNDS {
        costs[0].push(native(bench, program)?);
        clear(bench)?;
        let mut record = bench.trapline.command(["env", "record"]);
        record.args(["campaign", "--no-check", "--"]);
        costs[1].push(cost(bench, record.args(program))?);
        // It fails unless it is faithful.
        costs[2].push(cost(
            bench,
            bench.trapline.command(["env", "replay"]).arg("campaign"),
        )?);
    }
    let [native, recorded, replayed] = costs.map(|mut costs| {
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        costs[ROUNDS / 2]
    });
    Ok(Overhead {
        native,
        recorded,
        replayed,
    })
}

fn clear(bench: &Bench) -> Result<()> {
    let folder = bench.folder(Part::Record).join("run");
    remove_folder(&folder)?;
    Ok(fs::create_dir(folder)?)
}

fn native(bench: &Bench, program: &[String]) -> Result<Cost> {
    clear(bench)?;
    cost(bench, process::command(&program[0]).args(&program[1..]))
}

fn cost(bench: &Bench, command: &mut Command) -> Result<Cost> {
    let folder = bench.folder(Part::Record);
    let log = folder.join("errors.log");
    command
        .current_dir(folder.join("run"))
        .stdout(File::create(folder.join("run/output"))?)
        .stderr(File::create(&log)?);
    let start = Instant::now();
    let child = command.spawn().map(|child| child.id() as libc::pid_t);
    let child = child.map_err(|cause| {
        let name = command.get_program().display();
        Error::failed(format!("cannot start {name}"))
            .cause(cause)
            .help("install it")
    })?;
    let mut status = 0;
    // SAFETY: `rusage` holds only integers, for which zero is valid, and `wait4` writes only to
    // the two locals that it is given.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(child, &mut status, 0, &mut usage), usage)
    };
    let seconds = start.elapsed().as_secs_f64();
    ensure!(
        waited == child && status == 0,
        Error::failed(format!("{command:?} failed"))
            .help(format!("its errors are in {}", log.display()))
    );
    Ok(Cost {
        seconds,
        peak_megabytes: usage.ru_maxrss as f64 / 1024.0,
    })
}

/// The part's table, if it is finished.
pub fn report(bench: &Bench) -> Option<String> {
    let Record {
        sqlite3,
        xz,
        small,
        large,
    } = serde_json::from_value(results::load(bench, Part::Record)?.figures).ok()?;
    let target = |name, figure, other: String, value, most| Target {
        name,
        figure: Some(figure),
        reference: Some(Reference { name: other, value }),
        goal: Goal::AtMost(most),
    };
    let slowed = |name, run: &Overhead| {
        target(
            name,
            run.recorded.seconds,
            "native".into(),
            run.native.seconds,
            2.0,
        )
    };
    let growth = (large.megabytes / small.megabytes * 100.0).floor() / 100.0;
    let grown = |name, figure: fn(&Growth) -> f64| {
        target(
            name,
            figure(&large),
            format!("{} MB", number(small.megabytes)),
            figure(&small),
            growth,
        )
    };
    let targets = [
        slowed("Seconds to record sqlite3", &sqlite3),
        slowed("Seconds to record `xz -T1`", &xz),
        grown("Seconds to record 100 MB", |it| it.recorded.seconds),
        grown("Seconds to replay 100 MB", |it| it.replayed.seconds),
        grown("Peak MB to record 100 MB", |it| it.recorded.peak_megabytes),
        grown("Peak MB to replay 100 MB", |it| it.replayed.peak_megabytes),
    ];
    let asides = [
        ("Seconds to replay sqlite3", sqlite3),
        ("Seconds to replay `xz -T1`", xz),
    ]
    .map(|(name, run)| Aside {
        name,
        figure: number(run.replayed.seconds),
        peer: format!("native: {}", number(run.native.seconds)),
    });
    let method =
        format!("Medians of {ROUNDS} runs. Recording leaves out its check, which is one replay.");
    Some(format!("{}\n{method}\n", table::render(&targets, &asides)))
}
