//! Runs of one length on a marked kernel, which differ only in their flags and seeds.

use std::time::Duration;

use super::times::Times;
use super::{Half, MarkedKernel};
use crate::bench::Bench;
use crate::effect::Effect;
use crate::seeded::{Outcome, Setting, kept};
use crate::trapline::Switches;

#[derive(Clone, Copy)]
pub struct Series {
    pub kernel: MarkedKernel,
    pub time: Duration,
}

impl Series {
    pub fn default_setting(self) -> Setting {
        self.named("default")
    }

    /// What trapline's defaults are, once a run has told.
    pub fn defaults(self, bench: &Bench) -> Option<Switches> {
        let runs = kept::outcomes(bench, &self.default_setting());
        runs.into_iter().next().map(|run| run.switches)
    }

    pub fn setting(self, name: &str, flags: Vec<String>, defaults: &Switches) -> Setting {
        Setting {
            flags,
            defaults: Some(defaults.clone()),
            ..self.named(name)
        }
    }

    /// Uniform choice, with every mechanism off.
    pub fn baseline(self, defaults: &Switches) -> Setting {
        let flags = ["--strategy", "uniform", "--resource-typing", "off"];
        let mut flags = Vec::from(flags.map(str::to_owned));
        for name in &defaults.mechanisms {
            flags.extend(["--without".to_owned(), name.clone()]);
        }
        self.setting("baseline", flags, defaults)
    }

    /// The halves that may be shown.
    pub fn halves(self, bench: &Bench) -> Vec<(Half, Times<'static>)> {
        let held_out = bench.options.held_out.then_some(Half::HeldOut);
        let times = |half| Times {
            markers: self.kernel.markers_of(half),
            limit: self.time.as_secs_f64(),
        };
        let halves = [Half::Tuning].into_iter().chain(held_out);
        halves.map(|half| (half, times(half))).collect()
    }

    fn named(self, name: &str) -> Setting {
        let profile = self.kernel.profile();
        let name = format!("{}-{}s/{name}", profile.name(), self.time.as_secs());
        Setting::new(&name, profile, self.time, &[])
    }
}

/// A figure of `runs` against that of the `others` with the same seeds.
pub fn paired(
    runs: &[Outcome],
    others: &[Outcome],
    figure: impl Fn(&Outcome) -> f64,
) -> Option<Effect> {
    Effect::of(runs.iter().filter_map(|run| {
        let other = others.iter().find(|it| it.seed == run.seed)?;
        Some(figure(run) / figure(other))
    }))
}
