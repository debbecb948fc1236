//! The measurements of trapline itself.

pub mod ablation;
pub mod bare;
pub mod canary;
pub mod corpus;
pub mod dashboard;
pub mod depth;
pub mod engines;
pub mod env;
pub mod focus;
pub mod fuzz;
pub mod host;
pub mod kills;
pub mod known_bug;
pub mod markers;
pub mod record;
pub mod repro;
pub mod scale;
pub mod soak;

use crate::bench::Bench;
use crate::markers::MarkedKernel;
use crate::options::Part;
use crate::seeded::Setting;

/// The settings of seeded `parts`, longest first so that the last runs of a queue end close together.
pub fn settings(bench: &Bench, parts: &[Part]) -> Vec<Setting> {
    let mut all = Vec::new();
    for part in parts {
        let settings = match part {
            Part::Depth => vec![depth::setting(bench)],
            Part::Engines => Vec::from_iter(engines::setting(bench)),
            Part::Ablation => ablation::settings(bench),
            Part::Focus => focus::settings(bench).into(),
            Part::Canary => canary::settings(bench).into(),
            Part::Markers => markers::settings(bench, MarkedKernel::Reference),
            Part::MarkersWide => markers::settings(bench, MarkedKernel::Wide),
            _ => Vec::new(),
        };
        for setting in settings {
            if !all.contains(&setting) {
                all.push(setting);
            }
        }
    }
    all.sort_by_key(|setting| std::cmp::Reverse(setting.time));
    all
}
