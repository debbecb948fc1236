//! How soon the markers are reached: by default, by the baseline, and with any flags to try.

use crate::bench::Bench;
use crate::markers::MarkedKernel;
use crate::markers::series::{Series, paired};
use crate::markers::times::Times;
use crate::seeded::{Outcome, Setting, conditions, kept};
use crate::spread::Spread;
use crate::text::number;

const DEFAULT: &str = "The default";
const BASELINE: &str = "The baseline";

fn series(bench: &Bench, kernel: MarkedKernel) -> Series {
    let time = bench.options.time;
    Series { kernel, time }
}

/// The default and, once a run of it has told what the defaults are, the other settings.
fn labelled(bench: &Bench, kernel: MarkedKernel) -> Vec<(String, Setting)> {
    let series = series(bench, kernel);
    let mut all = vec![(DEFAULT.to_owned(), series.default_setting())];
    if let Some(defaults) = series.defaults(bench) {
        all.push((BASELINE.to_owned(), series.baseline(&defaults)));
        for text in &bench.options.try_flags {
            let name = format!("try-{}", &blake3::hash(text.as_bytes()).to_hex()[..8]);
            let flags = text.split_whitespace().map(str::to_owned).collect();
            all.push((format!("`{text}`"), series.setting(&name, flags, &defaults)));
        }
    }
    all
}

pub fn settings(bench: &Bench, kernel: MarkedKernel) -> Vec<Setting> {
    let all = labelled(bench, kernel).into_iter();
    all.map(|(_, setting)| setting).collect()
}

struct Row {
    label: String,
    runs: Vec<Outcome>,
}

pub fn report(bench: &Bench, kernel: MarkedKernel) -> Option<String> {
    let rows = labelled(bench, kernel)
        .into_iter()
        .map(|(label, setting)| Row {
            label,
            runs: kept::outcomes(bench, &setting),
        });
    let rows: Vec<Row> = rows.filter(|row| !row.runs.is_empty()).collect();
    let default = &rows.first()?.runs;
    let mut text = conditions(rows.iter().flat_map(|row| &row.runs), bench.options.time);
    text += " The baseline is uniform choice with every mechanism off. \
        A change is against the default of the same seed, with its 95% interval.\n";
    for (half, times) in series(bench, kernel).halves(bench) {
        text += &format!("\n### The {} half\n\n", half.name());
        text += &summary(&rows, default, &times)?;
        if let Some(baseline) = rows.iter().find(|row| row.label == BASELINE) {
            let ratio = ratio_of_medians(
                times.median(default),
                times.median(&baseline.runs),
                times.limit,
            );
            text += &format!("\nThe default's median over the baseline's: {ratio}.\n");
        }
        text += &format!("\n{}", each_marker(&rows, &times));
    }
    Some(text)
}

fn summary(rows: &[Row], default: &[Outcome], times: &Times<'_>) -> Option<String> {
    let mut table = "| Setting | Seeds | Found | Median seconds | Change in time \
        | Program counters in the corpus | Change |\n|---|--:|--:|--:|--:|--:|--:|\n"
        .to_owned();
    for Row { label, runs } in rows {
        let change = |figure: &dyn Fn(&Outcome) -> f64| {
            let effect = paired(runs, default, figure).filter(|_| label != DEFAULT);
            effect.map(|it| it.text()).unwrap_or_default()
        };
        table += &format!(
            "| {label} | {} | {:.0}% | {} | {} | {} | {} |\n",
            runs.len(),
            times.percent_found(runs),
            times.median_text(runs),
            change(&|run| times.typical(run)),
            Spread::of(runs.iter().map(Outcome::coverage_corpus))?.text(),
            change(&Outcome::coverage_corpus),
        );
    }
    Some(table)
}

/// A median that lies past the end of the runs gives only a bound.
fn ratio_of_medians(default: f64, baseline: f64, limit: f64) -> String {
    match (default.is_finite(), baseline.is_finite()) {
        (true, true) => number(default / baseline),
        (true, false) => format!("under {}", number(default / limit)),
        (false, true) => format!("over {}", number(limit / baseline)),
        (false, false) => "unknown, since neither found half".to_owned(),
    }
}

fn each_marker(rows: &[Row], times: &Times<'_>) -> String {
    let line = |name: &str, cell: &dyn Fn(&Outcome) -> String| {
        let cells = rows
            .iter()
            .map(|row| Vec::from_iter(row.runs.iter().map(cell)).join("; "));
        format!("| {name} | {} |\n", Vec::from_iter(cells).join(" | "))
    };
    let labels = Vec::from_iter(rows.iter().map(|row| row.label.as_str())).join(" | ");
    let rule = "--:|".repeat(rows.len());
    let mut table = format!("| Seconds to a marker (its depth) | {labels} |\n|---|{rule}\n");
    table += &line("Seed", &|run| run.seed.to_string());
    for marker in &times.markers {
        let name = format!("`{}` ({})", marker.name, marker.depth());
        table += &line(&name, &|run| match times.seconds(run, marker) {
            f64::INFINITY => "missed".to_owned(),
            seconds => format!("{seconds:.1}"),
        });
    }
    table
        + &line("Program counters in the corpus", &|run| {
            number(run.coverage_corpus())
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_past_the_end_gives_a_bound_and_no_ratio() {
        let ratio = |default, baseline| ratio_of_medians(default, baseline, 600.0);
        assert_eq!(ratio(30.0, 120.0), "0.250");
        assert_eq!(ratio(30.0, f64::INFINITY), "under 0.050");
        assert_eq!(ratio(f64::INFINITY, 300.0), "over 2");
        assert!(ratio(f64::INFINITY, f64::INFINITY).starts_with("unknown"));
    }
}
