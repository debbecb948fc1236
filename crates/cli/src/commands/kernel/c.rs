use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use base::Error;
use kernel::standalone::{self, Options};
use vm::crashlog::{LEAK, RACE};
use vm::{GuestOptions, Sandbox};

use super::run::read_jobs;
use crate::options::{DescriptionsArg, KernelArg};
use crate::output::Results;

#[derive(clap::Args)]
#[command(mut_arg("kernel", |it| it.help("The kernel that the programs' derived calls come from [default: the cached test kernel]")))]
pub struct Args {
    /// Files that each hold a program or a reproducer; they run in this order, each from a clean state
    #[arg(required = true, value_name = "PROGRAM")]
    programs: Vec<PathBuf>,
    /// Run all the programs this many times [default: once, or as a reproducer needs]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Make calls as root, as a user with no capabilities, or as root of new namespaces
    #[arg(long, value_name = "none|user|namespace")]
    sandbox: Option<Sandbox>,
    /// Let the programs share a process, as they do while fuzzing
    #[arg(long)]
    one_worker: bool,
    /// Leave out the code that interrupts a blocked call, where that is possible
    #[arg(long)]
    direct: bool,
    /// Have the C print each call's result
    #[arg(long)]
    print_results: bool,
    /// The first line of the opening comment
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    described: DescriptionsArg,
    #[command(flatten)]
    kernel: KernelArg,
    /// A module that the programs' derived calls come from
    #[arg(long, value_name = "FILE.ko")]
    module: Vec<PathBuf>,
}

/// The files' own needs count too: the C gets the most that any of them asks for.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let guest = GuestOptions {
        modules: args.module.clone(),
        ..GuestOptions::default()
    };
    let (calls, jobs) = read_jobs(&args.programs, &args.described, &args.kernel, &guest)?;
    if let Some(job) = jobs.iter().find(|it| it.c.is_some()) {
        Err(Error::bad_input(format!(
            "{} is C already",
            job.path.display()
        )))?;
    }
    let needs = || jobs.iter().map(|job| &job.case.needs);
    let needed = needs().next().map(|it| it.guest.sandbox);
    if args.sandbox.is_none() && needs().any(|it| Some(it.guest.sandbox) != needed) {
        let refusal = Error::bad_input("these files need different sandboxes");
        return Err(refusal.help("choose one with --sandbox").into());
    }
    let title = (args.title).or_else(|| jobs.iter().find_map(|job| job.header.title.clone()));
    let is_titled = |start| title.as_ref().is_some_and(|it| it.starts_with(start));
    let options = Options {
        shows_leaks: is_titled(LEAK) || needs().any(|it| it.guest.leaks),
        shows_races: is_titled(RACE),
        title,
        notes: Vec::from_iter(needs().find_map(|it| standalone::guest_note(&it.guest))),
        sandbox: kernel::standalone::sandbox_of(args.sandbox.or(needed).unwrap_or_default()),
        rounds: (args.repeat.or(needs().map(|it| it.rounds).max())).unwrap_or(1),
        one_worker: args.one_worker || needs().any(|it| it.one_worker),
        linger: needs().map(|it| it.wait).max().unwrap_or_default(),
        direct: args.direct,
        print_results: args.print_results,
    };
    let programs = Vec::from_iter(jobs.into_iter().flat_map(|job| job.case.programs));
    Results.write_all(standalone::source(&calls, &programs, &options)?.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
