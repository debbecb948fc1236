//! `trapline cover`: the corpus's coverage.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base::Context;
use base::Error;
use base::text::safe_line;
use env::recording::Recording;
use store::Reader;

use crate::output::{note, warn_of_damage};
use crate::target::{CodeArgs, Target};

#[derive(clap::Args)]
pub struct Args {
    /// The campaign folder
    dir: PathBuf,
    /// What to print [default: html for FILE.html, lcov for FILE.info or FILE.lcov, or else pcs]
    #[arg(long, value_enum)]
    format: Option<Format>,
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

impl Format {
    fn for_file(path: &Path) -> Self {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        match ending.to_str() {
            Some("html" | "htm") => Self::Html,
            Some("info" | "lcov") => Self::Lcov,
            _ => Self::Pcs,
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let by_name = args.output.as_deref().map_or(Format::Pcs, Format::for_file);
    let format = args.format.unwrap_or(by_name);
    let is_private = Recording::exists(&args.dir);
    let reader = Reader::open(&args.dir)?;
    if format == Format::Html && args.output.is_none() && io::stdout().is_terminal() {
        let help = "name a file for it, such as `--output coverage.html`";
        Err(Error::bad_input("the report is not for a terminal").help(help))?;
    }
    if is_private {
        envfuzz::catch_up(&args.dir, &Default::default())?;
    }
    let target = Target {
        dir: args.dir,
        code: args.code,
    };
    // Called once there is something to write, so that a refusal leaves an earlier file as it is.
    let open = || open_output(args.output.as_deref(), format, is_private).map(BufWriter::new);
    if format == Format::Pcs {
        let (addresses, mut out) = (target.addresses(&reader)?, open()?);
        for address in addresses {
            writeln!(out, "{address:#x}")?;
        }
        out.flush()?;
    } else {
        let (coverage, mut out) = (target.coverage(&reader)?, open()?);
        let mut notes = coverage.notes().to_vec();
        match format {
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

fn open_output(path: Option<&Path>, format: Format, is_private: bool) -> anyhow::Result<File> {
    let Some(path) = path else {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        // The report quotes the recording, and the shell has made its file with the usual mode.
        if is_private && format == Format::Html {
            base::file::make_private(&stdout).cannot("make the report private")?;
        }
        return Ok(stdout);
    };
    let created = match is_private {
        true => base::file::create_private(path),
        false => File::create(path),
    };
    Ok(created
        .map_err(|cause| Error::bad_input(format!("cannot write {}: {cause}", path.display())))?)
}
