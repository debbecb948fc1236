//! The options that shape the search of `kernel fuzz`.

use std::path::PathBuf;

use base::Error;
use clap::builder::PossibleValuesParser;
use kernel::{FocusOptions, ResourceTyping, SearchOptions, Strategy};

#[derive(clap::Args)]
#[command(next_help_heading = "Search")]
pub struct SearchArgs {
    /// Steer towards a source folder, a source file or a function of the kernel
    #[arg(long, value_name = "PATH|FUNCTION", conflicts_with = "blind")]
    focus: Vec<String>,
    /// Steer towards the lines that a patch or a git range changed, and report those never reached
    #[arg(long, value_name = "PATCH|RANGE", conflicts_with = "blind")]
    focus_diff: Vec<PathBuf>,
    /// Who chooses calls. The pickers are uniform, heuristic, frontier and relations
    #[arg(long, value_name = "bandit|round-robin|PICKER", default_value_t)]
    strategy: Strategy,
    /// Whether chains follow a producer with a consumer; `shadow` only counts
    #[arg(long, value_name = "off|shadow|live", default_value_t)]
    resource_typing: ResourceTyping,
    /// Switch these mechanisms on
    #[arg(long, value_name = "MECHANISMS", value_delimiter = ',', value_parser = mechanism())]
    with: Vec<String>,
    /// Switch these mechanisms off
    #[arg(long, value_name = "MECHANISMS", value_delimiter = ',', value_parser = mechanism())]
    without: Vec<String>,
}

fn mechanism() -> PossibleValuesParser {
    PossibleValuesParser::new(kernel::mechanisms())
}

impl SearchArgs {
    pub fn options(&self) -> Result<SearchOptions, Error> {
        if let Some(both) = self.with.iter().find(|it| self.without.contains(it)) {
            return Err(
                Error::bad_input(format!("both --with and --without name {both}")).help(
                    "take it out of one, in the \
                 --config-file too",
                ),
            );
        }
        Ok(SearchOptions {
            strategy: self.strategy,
            resource_typing: self.resource_typing,
            with: self.with.clone(),
            without: self.without.clone(),
        })
    }

    pub fn focus(&self) -> FocusOptions {
        FocusOptions {
            places: self.focus.clone(),
            diffs: self.focus_diff.clone(),
            resolved: None,
        }
    }
}
