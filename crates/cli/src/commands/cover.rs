//! `trapline cover`: the corpus's coverage.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use base::text::safe_line;
use store::Reader;

use crate::failure::BadInput;
use crate::output::{note, warn_of_damage};
use crate::target::{CodeArgs, Target};

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Pcs)]
    format: Format,
    /// Write to this file, and not to standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    code: CodeArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// One hexadecimal address a line, sorted
    Pcs,
    /// A tracefile for genhtml and its kin
    Lcov,
    /// A report in one file, by folder, file, function and line
    Html,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let reader = Reader::open(&args.dir)?;
    if args.format == Format::Html && args.output.is_none() && io::stdout().is_terminal() {
        let help = "name a file for it, such as `--output coverage.html`";
        Err(BadInput(format!(
            "the report is not for a terminal\n  help: {help}"
        )))?;
    }
    let target = Target {
        dir: args.dir,
        code: args.code,
    };
    // Called once there is something to write, so that a refusal leaves an earlier file as it is.
    let open =
        || -> Result<BufWriter<Box<dyn Write>>, BadInput> {
            Ok(BufWriter::new(match &args.output {
                None => Box::new(io::stdout().lock()),
                Some(path) => Box::new(File::create(path).map_err(|cause| {
                    BadInput(format!("cannot write {}: {cause}", path.display()))
                })?),
            }))
        };
    if args.format == Format::Pcs {
        let (addresses, mut out) = (target.addresses(&reader)?, open()?);
        for address in addresses {
            writeln!(out, "{address:#x}")?;
        }
        out.flush()?;
    } else {
        let (coverage, mut out) = (target.coverage(&reader)?, open()?);
        let mut notes = coverage.notes().to_vec();
        match args.format {
            Format::Lcov => notes.extend(coverage.write_lcov(&mut out)?),
            _ => coverage.write_html(&mut out)?,
        }
        out.flush()?;
        for text in notes {
            note(&safe_line(&format!("warning: {text}")));
        }
        note(&coverage.summary());
    }
    warn_of_damage(&reader);
    Ok(ExitCode::SUCCESS)
}
