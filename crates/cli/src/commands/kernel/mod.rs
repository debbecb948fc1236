//! `trapline kernel`.

mod bisect;
mod build;
mod c;
mod calls;
mod check;
mod consts;
mod describe;
mod fuzz;
mod interfaces;
mod run;

use std::process::ExitCode;
use std::time::Instant;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build and cache a test kernel, and print its folder
    Build(build::Args),
    /// Start a campaign, or resume one
    Fuzz(Box<fuzz::Args>),
    /// Fuzz a change, and say which bugs are new
    Check(Box<check::Args>),
    /// Run program files in a guest, and print each call's result and coverage
    Run(Box<run::Args>),
    /// Name the commit that brought a finding's bug in, or the one that fixed it
    Bisect(Box<bisect::Args>),
    /// Print program files as a standalone C file
    C(c::Args),
    /// List the calls, and why each disabled one is disabled
    Calls(Box<calls::Args>),
    /// List a kernel's devices, families, file systems and settings, and what describes each
    Interfaces(Box<interfaces::Args>),
    /// Write the descriptions that are derived for some of a kernel's interfaces
    Describe(Box<describe::Args>),
    /// Take the constants that descriptions name from a kernel's headers
    Consts(consts::Args),
}

impl Command {
    pub fn run(self, launched: Instant) -> anyhow::Result<ExitCode> {
        match self {
            Self::Build(args) => build::run(args),
            Self::Fuzz(args) => fuzz::run(*args, launched),
            Self::Check(args) => check::run(*args, launched),
            Self::Run(args) => run::run(*args),
            Self::Bisect(args) => bisect::run(*args),
            Self::C(args) => c::run(args),
            Self::Calls(args) => calls::run(*args),
            Self::Interfaces(args) => interfaces::run(*args),
            Self::Describe(args) => describe::run(*args),
            Self::Consts(args) => consts::run(args),
        }
    }
}
