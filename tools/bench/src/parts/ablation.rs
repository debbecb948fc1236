//! What each mechanism of the search is worth: the default against one switch the other way.

use std::collections::BTreeSet;

use crate::bench::Bench;
use crate::seeded::{Outcome, Setting, conditions, kept};
use crate::spread::Spread;
use crate::text::number;
use crate::trapline::{Profile, Switches};

/// The rows that have a flag of their own.
const FLAGS: [&str; 3] = ["strategy", "resource-typing", "arch"];

/// One of [`FLAGS`], or else a name that `--with` and `--without` take.
#[derive(Clone, Copy)]
struct Mechanism<'a>(&'a str);

impl<'a> Mechanism<'a> {
    /// Those that trapline has on by default, any others that were `asked` for, and the flags.
    fn all(defaults: &'a Switches, asked: &'a [String]) -> impl Iterator<Item = Self> {
        let names = defaults.mechanisms.iter().chain(asked).map(String::as_str);
        let names = BTreeSet::from_iter(names.filter(|name| !FLAGS.contains(name)));
        names.into_iter().chain(FLAGS).map(Self)
    }

    fn label(self) -> String {
        match self.0 {
            "strategy" => "Adaptive choice of calls".to_owned(),
            "resource-typing" => "Resource typing".to_owned(),
            "arch" => "32-bit calls".to_owned(),
            name => format!("`{name}`"),
        }
    }

    fn is_on(self, switches: &Switches) -> bool {
        match self.0 {
            "strategy" => switches.strategy != "uniform",
            // `shadow` only counts, and generates what `off` does.
            "resource-typing" => switches.resource_typing == "live",
            "arch" => switches.arch != "64",
            name => switches.mechanisms.contains(name),
        }
    }

    /// The flag and value that turn it the other way from `defaults`.
    fn reversal(self, defaults: &Switches) -> [String; 2] {
        let words = match (self.0, self.is_on(defaults)) {
            ("strategy", true) => ["--strategy", "uniform"],
            ("strategy", false) => ["--strategy", "bandit"],
            ("resource-typing", true) => ["--resource-typing", "off"],
            ("resource-typing", false) => ["--resource-typing", "live"],
            ("arch", true) => ["--arch", "64"],
            ("arch", false) => ["--arch", "both"],
            (name, true) => ["--without", name],
            (name, false) => ["--with", name],
        };
        words.map(str::to_owned)
    }

    fn setting(self, bench: &Bench, defaults: &Switches) -> Setting {
        Setting {
            name: format!("ablation-{}", self.0),
            flags: self.reversal(defaults).into(),
            defaults: Some(defaults.clone()),
            ..default_setting(bench)
        }
    }
}

pub fn default_setting(bench: &Bench) -> Setting {
    Setting::new("default", Profile::Fast, bench.options.short_time, &[])
}

/// The default and, once a run of it has told what the defaults are, the rows that were asked for.
pub fn settings(bench: &Bench) -> Vec<Setting> {
    let mut settings = vec![default_setting(bench)];
    if let Some(run) = kept::outcomes(bench, &settings[0]).first() {
        let asked = &bench.options.ablate;
        settings.extend(
            Mechanism::all(&run.switches, asked)
                .filter(|mechanism| asked.is_empty() || asked.iter().any(|it| it == mechanism.0))
                .map(|mechanism| mechanism.setting(bench, &run.switches)),
        );
    }
    settings
}

pub fn report(bench: &Bench) -> Option<String> {
    let default = kept::outcomes(bench, &default_setting(bench));
    let defaults = &default.first()?.switches;
    let mut table = "| Mechanism | Run with | Seeds | Program counters in the corpus | Change \
        | Program counters seen | Programs a second | The mechanism |\n\
        |---|---|--:|--:|--:|--:|--:|---|\n"
        .to_owned();
    table += &format!("| The default | | {} | |\n", figures(&default, &default)?);
    let mut others = Vec::new();
    for mechanism in Mechanism::all(defaults, &bench.options.ablate) {
        let setting = mechanism.setting(bench, defaults);
        let runs = kept::outcomes(bench, &setting);
        if let Some(figures) = figures(&runs, &default) {
            let (label, flags) = (mechanism.label(), setting.flags.join(" "));
            let verdict = verdict(mechanism, &default, &runs);
            table += &format!("| {label} | `{flags}` | {figures} | {verdict} |\n");
        }
        others.extend(runs);
    }
    let conditions = conditions(default.iter().chain(&others), bench.options.short_time);
    Some(format!("The `fast` profile. {conditions}\n\n{table}"))
}

fn figures(runs: &[Outcome], default: &[Outcome]) -> Option<String> {
    let corpus = Spread::of(runs.iter().map(Outcome::coverage_corpus))?;
    let base = Spread::of(default.iter().map(Outcome::coverage_corpus))?;
    let percent = (corpus.median / base.median - 1.0) * 100.0;
    let change = if percent.is_normal() {
        format!("{percent:+.1}%")
    } else {
        String::new()
    };
    Some(format!(
        "{} | {} | {change} | {} | {}",
        runs.len(),
        corpus.text(),
        Spread::of(runs.iter().map(Outcome::coverage_seen))?.text(),
        number(Spread::of(runs.iter().map(Outcome::programs_per_second))?.median),
    ))
}

/// Judges the mechanism, and not the row, by the program counters in the corpus.
fn verdict(mechanism: Mechanism<'_>, default: &[Outcome], reversed: &[Outcome]) -> &'static str {
    let is_on = |run: &Outcome| mechanism.is_on(&run.switches);
    let all = |runs: &[Outcome], on| runs.iter().all(|run| is_on(run) == on);
    let Some((on, off)) = [(default, reversed), (reversed, default)]
        .into_iter()
        .find(|(on, off)| all(on, true) && all(off, false))
    else {
        return "**was not switched**";
    };
    // One run has no range, so any difference at all would look clear.
    let range = |runs: &[Outcome]| {
        Spread::of(runs.iter().map(Outcome::coverage_corpus)).filter(|spread| spread.seeds > 1)
    };
    match range(on).zip(range(off)) {
        None => "too few seeds",
        Some((on, off)) if on.least > off.most => "helps",
        Some((on, off)) if on.most < off.least => "**costs**",
        Some(_) => "ranges overlap",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(hints: bool, coverage: &[u64]) -> Vec<Outcome> {
        let run = |&coverage| {
            let mut run = Outcome::default();
            run.status.coverage_corpus = coverage;
            run.switches.mechanisms = hints.then(|| "hints".to_owned()).into_iter().collect();
            run
        };
        coverage.iter().map(run).collect()
    }

    #[test]
    fn the_verdict_is_on_the_mechanism_whichever_way_its_default_lies() {
        for (on, off, expected) in [
            ([5, 6], [3, 4], "helps"),
            ([3, 4], [5, 6], "**costs**"),
            ([4, 9], [1, 4], "ranges overlap"),
            ([1, 4], [4, 9], "ranges overlap"),
        ] {
            let (on, off) = (runs(true, &on), runs(false, &off));
            assert_eq!(verdict(Mechanism("hints"), &on, &off), expected);
            assert_eq!(verdict(Mechanism("hints"), &off, &on), expected);
        }
    }

    #[test]
    fn one_seed_or_a_switch_that_did_nothing_gives_no_verdict() {
        let on = runs(true, &[5, 6]);
        let against = |reversed: Vec<_>| verdict(Mechanism("hints"), &on, &reversed);
        assert_eq!(against(runs(false, &[1])), "too few seeds");
        assert_eq!(against(runs(true, &[1, 2])), "**was not switched**");
    }

    #[test]
    fn each_switch_is_turned_away_from_its_default() {
        let reversals = |strategy: &str, resource_typing: &str, arch: &str| {
            let defaults = Switches {
                mechanisms: ["mutator-weights".to_owned()].into(),
                strategy: strategy.into(),
                resource_typing: resource_typing.into(),
                arch: arch.into(),
            };
            let asked = ["costs", "arch"].map(String::from);
            let mechanisms = Mechanism::all(&defaults, &asked);
            let words: Vec<_> = mechanisms.flat_map(|it| it.reversal(&defaults)).collect();
            words.join(" ")
        };
        let words = reversals("bandit", "live", "both");
        assert!(words.starts_with("--with costs --without mutator-weights --strategy"));
        assert!(words.ends_with("--strategy uniform --resource-typing off --arch 64"));
        let words = reversals("uniform", "shadow", "64");
        assert!(words.ends_with("--strategy bandit --resource-typing live --arch both"));
    }
}
