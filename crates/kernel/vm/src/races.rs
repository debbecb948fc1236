//! Which data races stop a guest. The kernel has many harmless ones, and none does it damage.

use crate::crashlog::{RACE, Report};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum StoppingRaces {
    /// The guest goes on, and [`Guest::take_race`](crate::Guest::take_race) has their reports.
    #[default]
    None,
    Titled(String),
    All,
}

impl StoppingRaces {
    /// Whether `report` is of a race that the guest goes on from.
    pub(crate) fn passes(&self, report: &Report) -> bool {
        report.title.starts_with(RACE)
            && !report.text.contains("Kernel panic - ")
            && match self {
                Self::None => true,
                Self::Titled(title) => *title != report.title,
                Self::All => false,
            }
    }
}
