//! One module for each command.

mod corpus;
mod cover;
mod doctor;
mod env;
mod findings;
mod kernel;
mod manual;
mod repro;
mod serve;
pub mod status;

use std::process::ExitCode;
use std::time::Instant;

/// A fuzzer for the Linux system-call boundary
#[derive(clap::Parser)]
#[command(name = "trapline", version)]
pub enum Cli {
    /// Check QEMU, KVM and a kernel's options, and name the fix for each gap
    Doctor(doctor::Args),
    /// Fuzz a Linux kernel in QEMU
    #[command(subcommand)]
    Kernel(kernel::Command),
    /// Record a program's environment, replay it and fuzz it
    #[command(subcommand)]
    Env(env::Command),
    /// Show a campaign's figures, during a run or after it
    Status(status::Args),
    /// List a campaign's findings, or write one up as a report
    Findings(findings::Args),
    /// Confirm a finding, shrink it, and show what it takes
    Repro(repro::Args),
    /// Report the corpus's coverage: addresses, lcov or HTML
    Cover(cover::Args),
    /// Serve a campaign's dashboard
    Serve(serve::Args),
    /// Look after a campaign's corpus
    #[command(subcommand)]
    Corpus(corpus::Command),
    /// Print completions for a shell
    Completions(manual::CompletionsArgs),
    /// Write the man pages, one for each command, into a folder
    Man(manual::ManArgs),
}

impl Cli {
    pub fn run(self, launched: Instant) -> anyhow::Result<ExitCode> {
        match self {
            Self::Doctor(args) => doctor::run(args),
            Self::Kernel(command) => command.run(launched),
            Self::Env(command) => command.run(launched),
            Self::Corpus(command) => command.run(),
            Self::Repro(args) => repro::run(args),
            Self::Status(args) => status::run(args),
            Self::Findings(args) => findings::run(args),
            Self::Cover(args) => cover::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Completions(args) => manual::completions(args),
            Self::Man(args) => manual::man(args),
        }
    }
}
