//! What fresh guests have shown of a finding on one kernel.

use store::Tried;
use vm::{Cause, Stop};

/// So many guests may stop for another cause before any is quiet, and as many again for each that
/// is. A second bug that strikes in half of them then hides the first one time in seven.
const MASKED_FOR_EACH_QUIET: u32 = 3;

/// A guest that stopped.
pub struct Met {
    pub stop: Box<Stop>,
    /// The text of what it ran.
    pub programs: String,
}

impl Met {
    /// Empty for a guest that was lost.
    pub fn title(&self) -> &str {
        match &self.stop.cause {
            Cause::Report(report) => &report.title,
            Cause::Lost(_) => "",
        }
    }
}

pub enum Standing {
    Recurs(Met),
    /// Every call was made, in as many fresh guests as the reproducer's reliability needs.
    Absent,
    /// Nothing was reported, but a call was turned away or fell short, as this says. The kernel may
    /// be from before the driver or its command existed.
    Lacking(String),
    /// Another bug came first.
    Hidden(Met),
    Unclear(String),
}

impl Standing {
    /// Why it is neither there nor gone.
    pub fn doubt(&self) -> Option<String> {
        match self {
            Self::Recurs(_) | Self::Absent => None,
            Self::Lacking(why) | Self::Unclear(why) => Some(why.clone()),
            Self::Hidden(met) => Some(format!("its guest first {}", met.stop.cause)),
        }
    }

    /// Stores it as the finding's latest try.
    pub(crate) fn note(
        &self,
        finding: &store::Finding,
        build: &store::BuildName,
    ) -> base::Result<()> {
        let doubt = self.doubt();
        let tried = match (self, &doubt) {
            (_, Some(why)) => Tried::Unclear(why),
            (Self::Absent, None) => Tried::Absent,
            (_, None) => Tried::Recurred,
        };
        finding.clone().note_tried(build, tried)
    }
}

/// Each guest counts in one of the three numbers.
#[derive(Default)]
pub struct Tally {
    pub hits: u32,
    pub quiet: u32,
    /// Those that stopped for another bug, or were lost.
    pub masked: u32,
    pub(super) first_hit: Option<Met>,
    /// The first report of another bug, or else the first lost guest.
    pub(super) first_mask: Option<Met>,
    /// How the calls fell short, if they did in every quiet guest.
    pub shortfall: Option<String>,
    /// Why no number of quiet guests would prove anything. It ends the tally.
    pub(super) obstacle: Option<String>,
}

impl Tally {
    pub fn guests(&self) -> u32 {
        self.hits + self.quiet + self.masked
    }

    pub(super) fn add_hit(&mut self, met: Met) {
        self.hits += 1;
        self.first_hit.get_or_insert(met);
    }

    pub(super) fn add_mask(&mut self, met: Met) {
        self.masked += 1;
        if (self.first_mask.as_ref()).is_none_or(|it| it.title().is_empty()) {
            self.first_mask = Some(met);
        }
    }

    pub(super) fn add_quiet(&mut self, shortfall: Option<String>) {
        if self.quiet == 0 || shortfall.is_none() {
            self.shortfall = shortfall;
        }
        self.quiet += 1;
    }

    /// Whether other stops come so often that more guests are not worth their time.
    pub fn is_masked(&self) -> bool {
        self.masked >= MASKED_FOR_EACH_QUIET * (1 + self.hits + self.quiet)
    }

    /// Whether more guests are needed, where `needed` quiet ones show that the bug is gone.
    pub fn is_open(&self, needed: u32) -> bool {
        self.hits == 0 && self.quiet < needed && !self.is_masked()
    }

    pub fn standing(self, needed: u32) -> Standing {
        if let Some(met) = self.first_hit {
            return Standing::Recurs(met);
        }
        match (self.obstacle, self.first_mask, self.shortfall) {
            (None, _, None) if self.quiet >= needed => Standing::Absent,
            (None, _, Some(why)) if self.quiet >= needed => Standing::Lacking(why),
            (_, Some(met), _) if !met.title().is_empty() => Standing::Hidden(met),
            (Some(why), ..) => Standing::Unclear(why),
            (None, Some(met), _) => Standing::Unclear(format!("the guest {}", met.stop.cause)),
            (None, None, _) => Standing::Unclear("too few guests were tried".into()),
        }
    }
}
