//! Lines over time, as SVG. They need no script, so there is no library to ship to the browser.

use askama::Template;

use super::figures::{amount, span};

const WIDTH: f64 = 580.0;
const HEIGHT: f64 = 210.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = HEIGHT - 26.0;
const MOST_TIPS: usize = 48;

/// Round steps for the time axis, in seconds. Past the last it goes by days.
const TIME_STEPS: [u32; 16] = [
    1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200,
];
const DAY: f64 = 86_400.0;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    title: &'static str,
    lines: Vec<Line>,
    /// Each label, after its place on the axis.
    levels: Vec<(f64, String)>,
    times: Vec<(f64, String)>,
    tips: Vec<Tip>,
}

struct Line {
    name: &'static str,
    points: String,
}

/// A strip that gives its figures under the pointer.
struct Tip {
    x: f64,
    width: f64,
    text: String,
}

impl Chart {
    /// Each point is a time in seconds, and a finite value for each name.
    pub fn new<const N: usize>(
        title: &'static str,
        names: [&'static str; N],
        points: &[(f64, [f64; N])],
    ) -> Self {
        let end = points.iter().map(|(time, _)| *time).fold(1.0, f64::max);
        let highest = points.iter().flat_map(|it| it.1).fold(1.0, f64::max);
        let step = round_up(highest / 4.0).max(1.0);
        let top = (highest / step).ceil() * step;
        let mut time_steps = TIME_STEPS.into_iter().map(f64::from);
        let time_step = (time_steps.find(|step| end / step <= 6.0))
            .unwrap_or_else(|| round_up(end / DAY / 6.0).max(1.0) * DAY);

        let tenths = |place: f64| (place * 10.0).round() / 10.0;
        let x = |time: f64| tenths(LEFT + (RIGHT - LEFT) * time / end);
        let y = |value: f64| tenths(BOTTOM - (BOTTOM - TOP) * value / top);
        let line = |(series, name)| {
            let place = |(time, values): &(f64, [f64; N])| {
                let value: f64 = values[series];
                format!("{},{} ", x(*time), y(value))
            };
            let points = points.iter().map(place).collect();
            Line { name, points }
        };
        let mut left = LEFT;
        let tip = |(time, values): &(f64, [f64; N])| {
            let figures =
                (names.iter().zip(values)).map(|(name, it)| format!("\n{name}: {}", amount(*it)));
            let from = std::mem::replace(&mut left, x(*time));
            Tip {
                x: from,
                width: tenths(left - from).max(0.0),
                text: span(*time) + &figures.collect::<String>(),
            }
        };
        let groups = points.chunks(points.len().div_ceil(MOST_TIPS).max(1));
        Self {
            title,
            lines: names.into_iter().enumerate().map(line).collect(),
            levels: ticks(step, top).map(|it| (y(it), amount(it))).collect(),
            times: ticks(time_step, end).map(|it| (x(it), span(it))).collect(),
            tips: groups.filter_map(<[_]>::last).map(tip).collect(),
        }
    }
}

/// To 1, 2 or 5 times a power of ten.
fn round_up(number: f64) -> f64 {
    let power = 10f64.powi(number.log10().floor() as i32);
    let mut round = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
    round.find(|it| *it >= number).unwrap_or(10.0 * power)
}

fn ticks(step: f64, end: f64) -> impl Iterator<Item = f64> {
    let all = (0..10).map(move |index| f64::from(index) * step);
    all.take_while(move |tick| *tick <= end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_have_round_labels_and_lines_span_them() {
        let chart = Chart::new("t", ["a"], &[(0.0, [0.0]), (150.0, [60_000.0])]);
        let labels = |axis: &[(f64, String)]| Vec::from_iter(axis.iter().map(|it| it.1.clone()));
        assert_eq!(labels(&chart.levels), ["0", "20,000", "40,000", "60,000"]);
        assert_eq!(labels(&chart.times)[..4], ["0s", "30s", "1m", "1m 30s"]);
        let corners = format!("{LEFT},{BOTTOM} {RIGHT},{TOP} ");
        assert_eq!(chart.lines[0].points, corners);
    }

    #[test]
    fn no_points_and_huge_ones_still_give_numbers() {
        for points in [&[][..], &[(0.0, [0.0])], &[(1e16, [1e22])]] {
            let svg = Chart::new("t", ["a"], points).render().unwrap();
            assert!(!svg.contains("NaN") && !svg.contains("inf"), "{svg}");
        }
    }
}
