//! The list of mechanisms. A new one is a file here and a line in [`ALL`]; the command line,
//! `status`, the dashboard and the benchmark learn of it from that.

mod amendments;
mod arguments;
mod bursts;
mod call_results;
mod chains;
mod experiments;
mod faults;
mod generate;
mod hints;
pub mod import;
pub mod layouts;
mod mutate;
mod plateau;
mod races;
mod remote;
mod states;
mod walks;

use vm::Abilities;

use super::mechanism::Definition;
use crate::fuzz::search_options::SearchOptions;

/// They are asked and told in this order. Of those without a share, the first that proposes
/// anything has its way.
pub(super) const ALL: &[Definition] = &[
    mutate::DEFINITION,
    chains::DEFINITION,
    chains::REUSE,
    arguments::DEFINITION,
    plateau::DEFINITION,
    COSTS,
    SILENT_SITES,
    mutate::WEIGHTS,
    hints::DEFINITION,
    layouts::DEFINITION,
    amendments::DEFINITION,
    walks::DEFINITION,
    bursts::DEFINITION,
    states::DEFINITION,
    remote::DEFINITION,
    faults::DEFINITION,
    races::DEFINITION,
    experiments::DEFINITION,
    import::DEFINITION,
    call_results::DEFINITION,
    generate::DEFINITION,
];

/// Whether slow calls are drawn less often.
pub(super) const COSTS: Definition = Definition::named("costs");

/// Whether each kind of run has a guest that keeps only the sites that it needs.
pub const SILENT_SITES: Definition = Definition::named("silent-sites");

/// The names that `--with` and `--without` take.
pub fn switches() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter(|it| it.has_switch).map(|it| it.name)
}

/// What a guest with these abilities lacks for the mechanism.
pub fn lack(name: &str, abilities: Abilities) -> Option<&'static str> {
    (ALL.iter().find(|it| it.name == name)?.lack)(abilities)
}

/// The mechanisms that are switched on and can work.
pub(super) fn on(options: &SearchOptions, abilities: Abilities) -> Vec<&'static str> {
    let is_on = |name: &str| {
        !options.without.iter().any(|it| it == name) && lack(name, abilities).is_none()
    };
    let on = (ALL.iter()).filter(|it| is_on(it.name) && it.part_of.is_none_or(is_on));
    on.map(|it| it.name).collect()
}
