//! The command line: parses, calls the library crates, and prints.

#![forbid(unsafe_code)]

mod building;
mod commands;
mod config_file;
mod dashboard;
mod described;
mod failure;
mod fuzzing;
mod interrupt;
mod live;
mod markdown;
mod options;
mod output;
mod private;
mod remembered;
mod search_options;
mod sync;
mod target;

use std::process::ExitCode;
use std::time::Instant;

fn main() -> ExitCode {
    let launched = Instant::now();
    interrupt::survive_file_size_limit();
    let cli = config_file::parse::<commands::Cli>(std::env::args_os().collect());
    cli.and_then(|cli| cli.run(launched))
        .unwrap_or_else(|error| failure::report(&error))
}
