//! `trapline cover`: the corpus's coverage.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use store::Reader;

use crate::output::warn_of_damage;

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Pcs)]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One hexadecimal address a line, sorted
    Pcs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reader = Reader::open(&args.dir)?;
    let mut out = BufWriter::new(io::stdout().lock());
    match args.format {
        Format::Pcs => {
            for address in reader.coverage()? {
                writeln!(out, "{address:#x}")?;
            }
        }
    }
    out.flush()?;
    warn_of_damage(&reader);
    Ok(ExitCode::SUCCESS)
}
