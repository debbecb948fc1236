//! `trapline kernel build`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use base::text::safe_line;

use crate::building::{BuildFlags, BuildPrinter};

#[derive(clap::Args)]
pub struct Args {
    /// A kernel tree, which is never changed, or a tarball [default: Debian's linux-source-6.12]
    #[arg(long, value_name = "TREE|TARBALL")]
    source: Option<PathBuf>,
    #[command(flatten)]
    flags: BuildFlags,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = args.flags.options(args.source.as_deref())?;
    let label = match options.toolchain.arguments().join(" ").as_str() {
        "" => format!("{} kernel", options.profile),
        chosen => format!("{} kernel, {}", options.profile, safe_line(chosen)),
    };
    let mut printer = BuildPrinter::new(label);
    let folder = kbuild::build(&options, &mut |progress| printer.show(progress))?;
    drop(printer);
    writeln!(io::stdout(), "{}", folder.display())?;
    Ok(ExitCode::SUCCESS)
}
