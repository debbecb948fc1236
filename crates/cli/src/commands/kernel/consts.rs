use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use base::Error;
use base::text::safe_line;
use syzlang::Abi;
use syzlang::descriptions::{self, Headers};

use crate::options::KernelArg;
use crate::output::note;

#[derive(clap::Args)]
pub struct Args {
    /// Description files, or folders of them; FILE.const is written beside each
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    kernel: KernelArg,
    /// Another folder to look for headers in
    #[arg(long, short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let kernel = args.kernel.open()?;
    let (source, build) = kernel.headers().ok_or_else(|| {
        Error::bad_input(format!(
            "there are no headers with {}",
            kernel.image.display()
        ))
        .help("give --kernel the folder that it was built in")
    })?;
    let headers = Headers {
        source,
        build,
        include: args.include,
    };
    for report in descriptions::extract_consts(&args.files, &headers)? {
        let path = safe_line(&report.path.to_string_lossy());
        writeln!(io::stdout(), "{path}: {} constants", report.found)?;
        if !report.missing.is_empty() {
            note(&format!(
                "warning: {path}: the headers lack {}",
                report.missing.join(", ")
            ));
        }
        if let Some(error) = report.without_i386 {
            note(&format!(
                "warning: {path} has no 32-bit values: for i386, {error}"
            ));
        }
    }
    for (abi, when) in [(Abi::Amd64, ""), (Abi::I386, " for i386")] {
        for mismatch in descriptions::check_layouts(&args.files, &headers, abi)?.mismatches {
            note(&format!(
                "warning: {}{when}",
                safe_line(&mismatch.to_string())
            ));
        }
    }
    Ok(ExitCode::SUCCESS)
}
