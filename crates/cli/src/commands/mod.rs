//! One module for each command.

mod corpus_check;
mod corpus_export;
mod corpus_gather;
mod corpus_import;
mod corpus_import_report;
mod corpus_list;
mod corpus_replay;
mod corpus_sources;
mod cover;
mod doctor;
mod env_fuzz;
mod env_record;
mod env_replay;
mod env_show;
mod findings;
mod findings_markdown;
mod kernel_build;
mod kernel_c;
mod kernel_calls;
mod kernel_consts;
mod kernel_fuzz;
mod kernel_run;
mod kernel_run_check;
mod kernel_run_shown;
mod manual;
mod repro;
mod repro_kernel;
mod serve;
mod status;
mod status_env;
mod status_search;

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
    Kernel(KernelCommand),
    /// Record a program's environment, replay it and fuzz it
    #[command(subcommand)]
    Env(EnvCommand),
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
    Corpus(CorpusCommand),
    /// Print completions for a shell
    Completions(manual::CompletionsArgs),
    /// Write the man pages, one for each command, into a folder
    Man(manual::ManArgs),
}

#[derive(clap::Subcommand)]
pub enum KernelCommand {
    /// Build and cache a test kernel, and print its folder
    Build(kernel_build::Args),
    /// Start a campaign, or resume one
    Fuzz(Box<kernel_fuzz::Args>),
    /// Run program files in a guest, and print each call's result and coverage
    Run(Box<kernel_run::Args>),
    /// Print program files as a standalone C file
    C(kernel_c::Args),
    /// List the calls, and why each disabled one is disabled
    Calls(Box<kernel_calls::Args>),
    /// Take the constants that descriptions name from a kernel's headers
    Consts(kernel_consts::Args),
}

#[derive(clap::Subcommand)]
pub enum EnvCommand {
    /// Run a command, and record all that it gets from the system
    Record(env_record::Args),
    /// Run a recorded program again, cut off from the system, and print its output
    Replay(env_replay::Args),
    /// List a recording's processes, sources and messages
    Show(env_show::Args),
    /// Fuzz a recording: start a campaign in its folder, or resume one
    Fuzz(Box<env_fuzz::Args>),
}

#[derive(clap::Subcommand)]
pub enum CorpusCommand {
    /// List the stored programs
    List(corpus_list::Args),
    /// Verify every stored entry, and set the damaged ones aside
    Check(corpus_check::Args),
    /// Run every program again from a fresh start, and report the coverage that came back
    Audit(corpus_replay::Args),
    /// Write the fewest programs that reliably reach the same coverage to a new campaign
    Distill(corpus_replay::DistillArgs),
    /// Add programs from files, folders, syzkaller's corpus.db, other campaigns or a fleet
    Import(corpus_import::Args),
    /// Write the programs as syzkaller reads them: a corpus.db, or a folder
    Export(corpus_export::Args),
}

impl Cli {
    pub fn run(self, launched: Instant) -> anyhow::Result<ExitCode> {
        match self {
            Self::Doctor(args) => doctor::run(args),
            Self::Kernel(KernelCommand::Build(args)) => kernel_build::run(args),
            Self::Kernel(KernelCommand::Fuzz(args)) => kernel_fuzz::run(*args, launched),
            Self::Kernel(KernelCommand::Run(args)) => kernel_run::run(*args),
            Self::Kernel(KernelCommand::C(args)) => kernel_c::run(args),
            Self::Kernel(KernelCommand::Calls(args)) => kernel_calls::run(*args),
            Self::Kernel(KernelCommand::Consts(args)) => kernel_consts::run(args),
            Self::Env(EnvCommand::Record(args)) => env_record::run(args),
            Self::Env(EnvCommand::Replay(args)) => env_replay::run(args),
            Self::Env(EnvCommand::Show(args)) => env_show::run(args),
            Self::Env(EnvCommand::Fuzz(args)) => env_fuzz::run(*args, launched),
            Self::Repro(args) => repro::run(args),
            Self::Status(args) => status::run(args),
            Self::Findings(args) => findings::run(args),
            Self::Cover(args) => cover::run(args),
            Self::Serve(args) => serve::run(args),
            Self::Completions(args) => manual::completions(args),
            Self::Man(args) => manual::man(args),
            Self::Corpus(CorpusCommand::List(args)) => corpus_list::run(args),
            Self::Corpus(CorpusCommand::Check(args)) => corpus_check::run(args),
            Self::Corpus(CorpusCommand::Audit(args)) => corpus_replay::audit(args),
            Self::Corpus(CorpusCommand::Distill(args)) => corpus_replay::distill(args),
            Self::Corpus(CorpusCommand::Import(args)) => corpus_import::run(args),
            Self::Corpus(CorpusCommand::Export(args)) => corpus_export::run(args),
        }
    }
}
