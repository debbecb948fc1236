//! What each mechanism of the search is worth: the default against one switch the other way.

use std::collections::BTreeSet;

use crate::bench::Bench;
use crate::effect::{Effect, percent};
use crate::markers::MarkedKernel;
use crate::markers::series::{Series, paired};
use crate::seeded::{Outcome, Setting, conditions, kept};
use crate::spread::Spread;
use crate::text::number;
use crate::trapline::Switches;

/// The rows that have a flag of their own.
const FLAGS: [&str; 3] = ["strategy", "resource-typing", "arch"];
/// What `--ablate` calls the row with everything off.
const BASELINE: &str = "baseline";

/// One of [`FLAGS`], or else a name that `--with` and `--without` take.
#[derive(Clone, Copy)]
struct Mechanism<'a>(&'a str);

impl<'a> Mechanism<'a> {
    /// Those that trapline lists, on or off, any others that were `asked` for, and the flags.
    fn all(defaults: &'a Switches, asked: &'a [String]) -> impl Iterator<Item = Self> {
        let listed = defaults.mechanisms.iter().chain(&defaults.mechanisms_off);
        let names = listed.chain(asked).map(String::as_str);
        let names =
            BTreeSet::from_iter(names.filter(|&name| !FLAGS.contains(&name) && name != BASELINE));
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

    fn row(self, bench: &Bench, defaults: &Switches) -> Row {
        let setting = series(bench).setting(self.0, self.reversal(defaults).into(), defaults);
        let runs = kept::outcomes(bench, &setting);
        let is_on_by_default = self.is_on(defaults);
        Row {
            name: self.0.to_owned(),
            heading: format!("{} | `{}`", self.label(), setting.flags.join(" ")),
            is_on_by_default,
            was_switched: (runs.iter()).all(|run| self.is_on(&run.switches) != is_on_by_default),
            setting,
            runs,
        }
    }
}

/// A setting that departs from the default, and its finished runs.
struct Row {
    name: String,
    /// Its first two cells.
    heading: String,
    is_on_by_default: bool,
    /// A mechanism stays off if the kernel lacks what it needs.
    was_switched: bool,
    setting: Setting,
    runs: Vec<Outcome>,
}

fn series(bench: &Bench) -> Series {
    Series {
        kernel: MarkedKernel::Reference,
        time: bench.options.short_time,
    }
}

/// There are none until a run has told what the defaults are.
fn rows(bench: &Bench) -> Vec<Row> {
    let Some(defaults) = series(bench).defaults(bench) else {
        return Vec::new();
    };
    let setting = series(bench).baseline(&defaults);
    let runs = kept::outcomes(bench, &setting);
    let baseline = Row {
        name: BASELINE.to_owned(),
        heading: "All together | `--strategy uniform`, and every mechanism off".to_owned(),
        is_on_by_default: true,
        was_switched: runs.iter().all(|run| run.switches.mechanisms.is_empty()),
        setting,
        runs,
    };
    let mechanisms = Mechanism::all(&defaults, &bench.options.ablate);
    let others = mechanisms.map(|it| it.row(bench, &defaults));
    [baseline].into_iter().chain(others).collect()
}

/// The default, and the rows that were asked for. One whose switch did nothing gets no more seeds.
pub fn settings(bench: &Bench) -> Vec<Setting> {
    let asked = &bench.options.ablate;
    let is_due = |row: &Row| row.was_switched && (asked.is_empty() || asked.contains(&row.name));
    let rows = rows(bench).into_iter().filter(is_due);
    let default = series(bench).default_setting();
    [default]
        .into_iter()
        .chain(rows.map(|row| row.setting))
        .collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Better {
    Higher,
    Lower,
}

/// What a table judges the mechanisms by.
struct Measure<'a> {
    title: String,
    /// The headings of two columns, and what fills them.
    columns: [&'static str; 2],
    cells: &'a dyn Fn(&[Outcome]) -> Option<[String; 2]>,
    figure: &'a dyn Fn(&Outcome) -> f64,
    better: Better,
}

pub fn report(bench: &Bench) -> Option<String> {
    let default = kept::outcomes(bench, &series(bench).default_setting());
    let mut rows = rows(bench);
    rows.retain(|row| !row.runs.is_empty());
    if rows.is_empty() {
        return None;
    }
    let all = default.iter().chain(rows.iter().flat_map(|row| &row.runs));
    let mut text = format!(
        "The marked reference kernel. {} A change is against the default of the same seed, with \
         its 95% interval. \"Would show\" is the least change that these seeds would show four \
         times in five, so \"not shown\" says nothing of a smaller one.\n",
        conditions(all, bench.options.short_time)
    );
    for (half, times) in series(bench).halves(bench) {
        let time = Measure {
            title: format!("Time to a marker of the {} half", half.name()),
            columns: ["Found", "Median seconds"],
            cells: &|runs| {
                Some([
                    format!("{:.0}%", times.percent_found(runs)),
                    times.median_text(runs),
                ])
            },
            figure: &|run| times.typical(run),
            better: Better::Lower,
        };
        text += &time.table(&default, &rows)?;
    }
    let coverage = Measure {
        title: "Coverage".to_owned(),
        columns: ["Programs a second", "Program counters in the corpus"],
        cells: &|runs| {
            let speed = Spread::of(runs.iter().map(Outcome::programs_per_second))?;
            let corpus = Spread::of(runs.iter().map(Outcome::coverage_corpus))?;
            Some([number(speed.median), corpus.text()])
        },
        figure: &Outcome::coverage_corpus,
        better: Better::Higher,
    };
    Some(text + &coverage.table(&default, &rows)?)
}

impl Measure<'_> {
    fn table(&self, default: &[Outcome], rows: &[Row]) -> Option<String> {
        let cells = |runs: &[Outcome]| {
            Some(format!(
                "{} | {}",
                runs.len(),
                (self.cells)(runs)?.join(" | ")
            ))
        };
        let mut table = format!(
            "\n### {}\n\n\
             | Mechanism | Run with | Seeds | {} | Change | Would show | Seeds for 5% | The mechanism |\n\
             |---|---|--:|--:|--:|--:|--:|--:|---|\n\
             | The default | | {} | | | | |\n",
            self.title,
            self.columns.join(" | "),
            cells(default)?
        );
        for row in rows {
            let effect = paired(&row.runs, default, self.figure);
            let change = effect.map(|it| it.text()).unwrap_or_default();
            let power = match effect.and_then(|it| it.certainty) {
                Some(it) => format!(
                    "{:.1}% | {}",
                    percent(it.detectable),
                    number(it.seeds_needed)
                ),
                None => " | ".to_owned(),
            };
            let verdict = if row.was_switched {
                verdict(effect, self.better, row.is_on_by_default)
            } else {
                "**was not switched**"
            };
            let (heading, cells) = (&row.heading, cells(&row.runs)?);
            table += &format!("| {heading} | {cells} | {change} | {power} | {verdict} |\n");
        }
        Some(table)
    }
}

/// Judges the mechanism, and not the row that turned it the other way.
fn verdict(effect: Option<Effect>, better: Better, is_on_by_default: bool) -> &'static str {
    let Some(interval) = effect.and_then(|it| it.certainty) else {
        return "too few seeds";
    };
    if (interval.low..=interval.high).contains(&1.0) {
        return "not shown";
    }
    let row_is_better = (interval.low > 1.0) == (better == Better::Higher);
    if row_is_better == is_on_by_default {
        "**costs**"
    } else {
        "helps"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_is_on_the_mechanism_whichever_way_its_default_and_the_measure_lie() {
        let (rose, fell) = (Effect::of([1.2, 1.21, 1.22]), Effect::of([0.8, 0.81, 0.82]));
        for (effect, better, on_by_default, off_by_default) in [
            (rose, Better::Higher, "**costs**", "helps"),
            (fell, Better::Higher, "helps", "**costs**"),
            (rose, Better::Lower, "helps", "**costs**"),
            (fell, Better::Lower, "**costs**", "helps"),
        ] {
            assert_eq!(verdict(effect, better, true), on_by_default);
            assert_eq!(verdict(effect, better, false), off_by_default);
        }
    }

    #[test]
    fn one_seed_or_a_wide_spread_gives_no_verdict() {
        let judge = |ratios: &[f64]| verdict(Effect::of(ratios.to_vec()), Better::Higher, true);
        assert_eq!(judge(&[2.0]), "too few seeds");
        assert_eq!(judge(&[1.01, 1.02, 1.3]), "not shown");
    }

    #[test]
    fn each_switch_is_turned_away_from_its_default() {
        let reversals = |strategy: &str, resource_typing: &str, arch: &str| {
            let defaults = Switches {
                mechanisms: ["mutator-weights".to_owned()].into(),
                mechanisms_off: ["races".to_owned()].into(),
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
        assert!(
            words.starts_with("--with costs --without mutator-weights --with races --strategy")
        );
        assert!(words.ends_with("--strategy uniform --resource-typing off --arch 64"));
        let words = reversals("uniform", "shadow", "64");
        assert!(words.ends_with("--strategy bandit --resource-typing live --arch both"));
    }
}
