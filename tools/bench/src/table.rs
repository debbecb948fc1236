//! Verdicts, and the Markdown tables that show them.

use crate::spread::Spread;
use crate::text::number;

#[derive(Clone, Copy, Debug)]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Met,
    Short,
    NotMeasured,
}

/// What a figure is compared with.
pub struct Reference {
    pub name: String,
    pub value: f64,
}

/// A figure and its goal. With a reference, the goal is for the ratio of the two.
pub struct Target {
    pub name: &'static str,
    pub figure: Option<f64>,
    pub reference: Option<Reference>,
    pub goal: Goal,
}

/// A figure that has no goal.
pub struct Aside {
    pub name: &'static str,
    pub figure: String,
    pub peer: String,
}

impl Target {
    fn judged(&self) -> Option<f64> {
        let divisor = self
            .reference
            .as_ref()
            .map_or(1.0, |reference| reference.value);
        // A ratio to nothing proves nothing.
        Some(self.figure? / divisor).filter(|value| value.is_finite())
    }

    pub fn verdict(&self) -> Verdict {
        match (self.judged(), self.goal) {
            (None, _) => Verdict::NotMeasured,
            (Some(value), Goal::AtLeast(least)) if value >= least => Verdict::Met,
            (Some(value), Goal::AtMost(most)) if value <= most => Verdict::Met,
            _ => Verdict::Short,
        }
    }

    fn row(&self) -> String {
        self.row_with(&self.figure.map(number).unwrap_or_default())
    }

    fn row_with(&self, figure: &str) -> String {
        let times = if self.reference.is_some() { "x" } else { "" };
        // The ratio is rounded away from its goal, so that a near miss never reads as a hit.
        let (goal, round): (_, fn(f64) -> f64) = match self.goal {
            Goal::AtLeast(least) => (format!("at least {least}{times}"), f64::floor),
            Goal::AtMost(most) => (format!("at most {most}{times}"), f64::ceil),
        };
        let (mut reference, mut ratio) = (String::new(), String::new());
        if let Some(Reference { name, value }) =
            self.reference.as_ref().filter(|r| r.value.is_finite())
        {
            reference = format!("{name}: {}", number(*value));
            if let Some(value) = self.judged() {
                ratio = format!("{}x", round(value * 1000.0) / 1000.0);
            }
        }
        let verdict = match self.verdict() {
            Verdict::Met => "met",
            Verdict::Short => "**short**",
            Verdict::NotMeasured => "not measured",
        };
        format!(
            "| {} | {figure} | {reference} | {ratio} | {goal} | {verdict} |\n",
            self.name
        )
    }
}

pub fn render(targets: &[Target], asides: &[Aside]) -> String {
    let mut text = "| Target | trapline | Compared with | Ratio | Goal | Verdict |\n".to_owned();
    text += "|---|--:|---|--:|---|---|\n";
    text.extend(targets.iter().map(Target::row));
    if !asides.is_empty() {
        text += "\n| Without a target | trapline | Compared with |\n|---|--:|---|\n";
        text.extend(
            asides
                .iter()
                .map(|a| format!("| {} | {} | {} |\n", a.name, a.figure, a.peer)),
        );
    }
    text
}

/// Targets whose figures are medians, each with the range that it comes from.
pub fn render_spreads(rows: &[(Target, Spread)]) -> String {
    let mut text =
        "| Target | Seeds | trapline | Compared with | Ratio | Goal | Verdict |\n".to_owned();
    text += "|---|--:|--:|---|--:|---|---|\n";
    for (target, spread) in rows {
        text += &target.row_with(&format!("{} | {}", spread.seeds, spread.text()));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(figure: f64, reference: f64, goal: Goal) -> Target {
        let reference = Some(Reference {
            name: "peer".into(),
            value: reference,
        });
        Target {
            name: "Speed",
            figure: Some(figure),
            reference,
            goal,
        }
    }

    #[test]
    fn a_goal_is_met_on_its_edge_and_not_beyond() {
        assert_eq!(
            target(225.0, 9.0, Goal::AtLeast(25.0)).verdict(),
            Verdict::Met
        );
        assert_eq!(
            target(224.9, 9.0, Goal::AtLeast(25.0)).verdict(),
            Verdict::Short
        );
        assert_eq!(
            target(150.0, 300.0, Goal::AtMost(0.5)).verdict(),
            Verdict::Met
        );
        assert_eq!(
            target(150.1, 300.0, Goal::AtMost(0.5)).verdict(),
            Verdict::Short
        );
    }

    #[test]
    fn a_reference_of_zero_meets_nothing() {
        for figure in [0.0, 5.0] {
            assert_eq!(
                target(figure, 0.0, Goal::AtLeast(2.0)).verdict(),
                Verdict::NotMeasured
            );
        }
    }

    #[test]
    fn a_near_miss_is_not_rounded_into_a_hit() {
        assert_eq!(
            target(98_999.0, 100_000.0, Goal::AtLeast(0.99)).row(),
            "| Speed | 98,999 | peer: 100,000 | 0.989x | at least 0.99x | **short** |\n"
        );
    }
}
