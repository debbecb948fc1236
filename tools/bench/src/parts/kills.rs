//! `kill -9` at random moments, and a check after each that nothing reported as saved is gone.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base::Error;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use crate::bench::{Bench, PATIENCE, remove_folder};
use crate::options::Part;
use crate::process::{self, Process};
use crate::saved::Saved;

/// A mature campaign may find nothing for a while; it is then killed all the same.
const WAIT_FOR_A_SAVE: Duration = Duration::from_secs(20);
/// Leaves the fuzzer most of the machine between two looks at its campaign.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Kills {
    pub kills: u64,
    pub while_creating: u64,
    /// Kills of a run that had been seen to save a program.
    pub while_saving: u64,
    pub mean_seconds_to_kill: f64,
    pub programs_reported: usize,
    /// What went wrong, and at which kill.
    pub faults: Vec<String>,
}

struct Killer<'a> {
    bench: &'a Bench,
    campaign: &'a Path,
    rng: Xoshiro256PlusPlus,
    saved: Saved,
    figures: Kills,
}

pub fn measure(bench: &Bench) -> Result<Kills> {
    let mut killer = Killer {
        bench,
        campaign: &bench.campaign(Part::Kills),
        rng: Xoshiro256PlusPlus::seed_from_u64(bench.options.seed),
        saved: Saved::default(),
        figures: Kills::default(),
    };
    // One in 20 comes at creation. Of the rest, a fifth come 1.5 s into a 3 s boot on average and
    // the others 0.75 s after the first save, which makes a mean of about 3.5 s.
    let kills = bench.options.kills;
    let creations = kills.div_ceil(20);
    for round in 0..kills {
        killer.figures.kills += 1;
        let lived = if round < creations {
            killer.kill_while_creating()?
        } else if killer.rng.random_ratio(1, 5) {
            killer.kill_while_booting()?
        } else {
            killer.kill_while_saving()?
        };
        killer.figures.mean_seconds_to_kill += lived.as_secs_f64() / kills as f64;
        killer.check_campaign();
    }
    killer.figures.programs_reported = killer.saved.ids.len();
    ensure!(
        killer.figures.while_saving > 0,
        Error::failed("no kill came while programs were being saved").help("give more --kills")
    );
    Ok(killer.figures)
}

impl Killer<'_> {
    fn kill_while_creating(&mut self) -> Result<Duration> {
        remove_folder(self.campaign)?;
        self.saved = Saved::default();
        let (mut fuzzer, start) = self.start()?;
        while !self.campaign.exists() && start.elapsed() < PATIENCE {
            fuzzer.expect_running()?;
            sleep(Duration::from_micros(200));
        }
        sleep(self.up_to(Duration::from_millis(30)));
        let lived = self.kill(fuzzer, start)?;
        self.figures.while_creating += 1;

        // A campaign that was cut off this early has reported nothing. It only has to resume.
        let mut resume = self.bench.fuzz(self.campaign, 0)?;
        self.bench.run(
            Part::Kills,
            resume.args(["--max-execs", "1"]),
            Duration::ZERO,
        )?;
        Ok(lived)
    }

    fn kill_while_booting(&mut self) -> Result<Duration> {
        let (fuzzer, start) = self.start()?;
        sleep(self.up_to(Duration::from_secs(3)));
        self.kill(fuzzer, start)
    }

    fn kill_while_saving(&mut self) -> Result<Duration> {
        let before = self.saved.ids.len();
        let (mut fuzzer, start) = self.start()?;
        while self.saved.ids.len() <= before && start.elapsed() < WAIT_FOR_A_SAVE {
            sleep(BETWEEN_LOOKS);
            fuzzer.expect_running()?;
            self.look();
        }
        sleep(self.up_to(Duration::from_millis(1500)));
        // The less time between a report and the kill, the harder the test.
        self.look();
        self.figures.while_saving += u64::from(self.saved.ids.len() > before);
        self.kill(fuzzer, start)
    }

    fn start(&self) -> Result<(Process, Instant)> {
        let mut command = self.bench.fuzz(self.campaign, self.figures.kills)?;
        Ok((self.bench.start(Part::Kills, &mut command)?, Instant::now()))
    }

    fn kill(&mut self, mut fuzzer: Process, start: Instant) -> Result<Duration> {
        fuzzer.expect_running()?;
        let lived = start.elapsed();
        drop(fuzzer);
        let survivors = process::end_orphans()?;
        if survivors > 0 {
            self.fault(&format!("processes that outlived trapline: {survivors}"));
        }
        Ok(lived)
    }

    fn check_campaign(&mut self) {
        self.look();
        let mut check = self.bench.trapline.command(["corpus", "check"]);
        if let Err(error) = process::output(check.arg(self.campaign)) {
            self.fault(&format!("{error:#}"));
        }
    }

    fn look(&mut self) {
        for loss in self.saved.catch_up(self.bench, self.campaign) {
            self.fault(&loss);
        }
    }

    fn fault(&mut self, what: &str) {
        self.figures
            .faults
            .push(format!("kill {}: {what}", self.figures.kills));
    }

    fn up_to(&mut self, most: Duration) -> Duration {
        self.rng.random_range(Duration::ZERO..most)
    }
}
