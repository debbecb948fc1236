pub mod check;
mod gdb;
mod showing;
pub mod shown;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use base::Error;
use base::text::{safe_line, safe_lines};
use base::with_help;
use derive::Texts;
use kernel::proof::Check;
use kernel::repro::{Case, Header, Lab, Machines, Start, overlaid};
use kernel::{CFile, Calls, Setting, SyzOptions, Unfollowed};
use program::Program;
use vm::{Abilities, Cause, GuestOptions, Machine, Sandbox};

use self::check::Verdict;
use self::gdb::{Session, StopAt};
use self::showing::Showing;
use crate::config_file::ConfigFileArg;
use crate::failure::{FAILED, FINDINGS, is_broken_pipe};
use crate::interrupt;
use crate::options::{DescriptionsArg, GuestArgs, KernelArg, time_within};
use crate::output::note;

#[derive(clap::Args)]
pub struct Args {
    /// Files that each hold a program or a reproducer, which may be in C; each runs from a clean state
    #[arg(required_unless_present = "gdb_args", value_name = "PROGRAM")]
    programs: Vec<PathBuf>,
    /// Run each program this many times; with --expect-clean, in this many fresh guests
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Check a fix: run in as many fresh guests as the reproducer's reliability requires, and exit
    /// with 0 if nothing is reported, 3 if something is, and 1 if that is unclear
    #[arg(long, conflicts_with = "comparisons")]
    expect_clean: bool,
    /// Print the comparisons that each call makes, in place of its coverage
    #[arg(long, conflicts_with = "blind")]
    comparisons: bool,
    /// Look for leaks too: each run ends with a scan by kmemleak, which takes several seconds
    #[arg(long)]
    leaks: bool,
    /// Print the kernel functions that each call went through
    #[arg(long, conflicts_with_all = ["blind", "comparisons"])]
    trace: bool,
    /// Debug the guest's kernel with gdb, stopped at its report or before the program
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "report")]
    gdb: Option<StopAt>,
    /// More arguments for gdb
    #[arg(last = true)]
    gdb_args: Vec<OsString>,
    /// Kill a C reproducer after this long [default: 1m]
    #[arg(long, value_name = "TIME", value_parser = c_time)]
    time: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit with 3 if the kernel reports a bug, and with 1 if a guest is lost
    #[arg(long)]
    fail_on_finding: bool,
    #[command(flatten)]
    described: DescriptionsArg,
    #[command(flatten)]
    config_file: ConfigFileArg,
    #[command(flatten)]
    guest: GuestArgs,
}

/// One file. A plain program has the default header.
pub struct Job {
    pub path: PathBuf,
    /// As it is written.
    pub header: Header,
    /// With the user's options in the place of the file's.
    pub case: Case,
    /// The options of syzkaller's that it runs without.
    pub unfollowed: Vec<Unfollowed>,
    /// For a C reproducer, whose case has no programs.
    pub c: Option<CFile>,
}

fn c_time(text: &str) -> Result<Duration, String> {
    time_within(
        text,
        Duration::from_secs(1)..=Duration::from_secs(86_400),
        "1s to 24h",
    )
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let gives_verdict = args.expect_clean || args.fail_on_finding;
    run_all(args).map_err(|error| match gives_verdict && is_broken_pipe(&error) {
        true => anyhow::anyhow!("the output was closed before the verdict"),
        false => error,
    })
}

fn run_all(mut args: Args) -> anyhow::Result<ExitCode> {
    let mut given = GuestOptions {
        leaks: args.leaks,
        ..args.guest.options()
    };
    if args.gdb.is_some() {
        gdb::adapt(&mut given);
    } else {
        // As everywhere, `--` only ends the flags.
        args.programs
            .extend(args.gdb_args.drain(..).map(PathBuf::from));
    }
    check_gdb(&args)?;
    let (calls, mut jobs) = read_jobs(&args.programs, &args.described, &args.guest.kernel, &given)?;
    jobs.iter_mut().try_for_each(|job| fit(job, &args))?;
    let (kernel, interrupted) = (args.guest.kernel.open()?, interrupt::catch()?);
    let session = args.gdb.map(|at| Session::new(&kernel, at, &args.gdb_args));
    let session = session.transpose()?;
    let stop = session.as_ref().map_or(interrupted.clone(), Session::flag);
    let machines = Machines::default();
    let mut lab = Lab::new(&machines, &kernel, &calls, &given, &stop);
    (lab.compares, lab.traces) = (args.comparisons, args.trace);
    lab.longest_trial = Duration::MAX;
    let mut showing = Showing::new(&kernel, &calls, args.json);
    let checks = Vec::from_iter(jobs.iter().map(|job| Check {
        kernel: &kernel,
        calls: &calls,
        header: &job.header,
        case: &job.case,
        guests: args.repeat,
    }));
    for (job, check) in jobs.iter().zip(&checks) {
        lab.machine(&job.case.needs.guest)?;
        showing.prepare(&lab, job)?;
        if args.expect_clean {
            let can_tell =
                (job.c.as_ref()).map_or_else(|| check.can_tell(), |c| check.can_tell_by(c));
            can_tell.map_err(|why| refusal(&job.path, why))?;
        }
    }

    let (mut verdict, repeat) = (Verdict::Clean, args.repeat.unwrap_or(1));
    let counts = |job: &Job| args.fail_on_finding || job.c.is_some();
    if let Some((session, job)) = session.zip(jobs.first()) {
        lab.expect(&job.header);
        let own = session.run(&mut lab, job, repeat, &interrupted, &mut showing)?;
        return Ok(exit_code(if counts(job) { own } else { verdict }));
    }
    for (job, check) in jobs.iter().zip(&checks) {
        lab.expect(&job.header);
        if args.expect_clean {
            let own = check::check(check, &mut lab, job, &mut showing)?;
            warn_of_guests(lab.machine(&job.case.needs.guest)?);
            verdict = verdict.max(own);
            continue;
        }
        for _ in 0..repeat {
            let own = run_job(&mut lab, job, Start::Restored(0), &mut showing)?;
            if counts(job) {
                verdict = verdict.max(own);
            }
        }
    }
    showing.finish()?;
    Ok(exit_code(verdict))
}

fn exit_code(verdict: Verdict) -> ExitCode {
    ExitCode::from(match verdict {
        Verdict::Clean => 0,
        Verdict::Unclear => FAILED,
        Verdict::Reported => FINDINGS,
    })
}

fn check_gdb(args: &Args) -> base::Result<()> {
    let (why, help) = if args.gdb.is_none() {
        return Ok(());
    } else if args.programs.len() != 1 {
        ("--gdb takes one file", "give it before any `--`")
    } else if args.json {
        (
            "gdb needs the standard output that --json would take",
            "leave out one of them",
        )
    } else if args.expect_clean {
        (
            "--expect-clean takes several fresh guests, and gdb has one",
            "leave out one of them",
        )
    } else {
        return Ok(());
    };
    Err(Error::bad_input(why).help(help))
}

/// Gives a job the options that depend on its kind, or refuses them.
fn fit(job: &mut Job, args: &Args) -> base::Result<()> {
    let refuse = |why: &str| Err(refusal(&job.path, why));
    let Some(file) = &mut job.c else {
        return match args.trace && job.case.needs.guest.blind {
            true => refuse("it runs with --blind, so there is no coverage for --trace"),
            false => Ok(()),
        };
    };
    file.limit = args.time.unwrap_or(file.limit);
    if args.trace || args.comparisons {
        refuse("C gives no coverage, which --trace and --comparisons need; run its program")
    } else if ![Sandbox::None, job.header.needs.guest.sandbox]
        .contains(&job.case.needs.guest.sandbox)
    {
        refuse("C starts as root and sets up its own sandbox, so --sandbox cannot change that")
    } else if args.leaks && !job.header.needs.guest.leaks {
        refuse(
            "it does not scan for leaks, as only the C of a leak does, so --leaks would show none",
        )
    } else if args.gdb.is_some() && args.repeat > Some(1) {
        refuse("each run of C takes a fresh guest, and gdb has one, so --repeat cannot be used")
    } else {
        Ok(())
    }
}

/// Runs it once, and shows the result. C runs in the guest that `c_start` names.
fn run_job(
    lab: &mut Lab<'_>,
    job: &Job,
    c_start: Start,
    showing: &mut Showing<'_>,
) -> anyhow::Result<Verdict> {
    let options = &job.case.needs.guest;
    if let Some(file) = &job.c {
        let outcome = lab.run_c(options, c_start, file)?;
        warn_of_guests(lab.machine(options)?);
        let verdict = verdict_of(outcome.cause());
        return showing.outcome(lab, job, outcome).map(|()| verdict);
    }
    let trial = lab.run(&job.case, Start::Used)?;
    for warning in missing(trial.abilities, job, lab.compares) {
        showing.warn_once(warning);
    }
    warn_of_guests(lab.machine(options)?);
    let verdict = verdict_of(trial.stop.as_ref().map(|stop| &stop.cause));
    showing.trial(lab, job, trial).map(|()| verdict)
}

fn verdict_of(cause: Option<&Cause>) -> Verdict {
    match cause {
        None => Verdict::Clean,
        Some(Cause::Lost(_)) => Verdict::Unclear,
        Some(Cause::Report(_)) => Verdict::Reported,
    }
}

pub fn warn_of_guests(machine: &Machine) {
    for text in machine.take_warnings() {
        note(&safe_lines(&format!("warning: {text}")));
    }
}

/// A warning for each thing that the job asks of a guest that lacks it.
fn missing(abilities: Abilities, job: &Job, comparisons: bool) -> Vec<String> {
    let properties = || {
        let calls = job.case.programs.iter().flat_map(|it| &it.calls);
        calls.map(|call| call.properties)
    };
    let missing = [
        (
            comparisons && !abilities.comparisons,
            "comparisons",
            "CONFIG_KCOV_ENABLE_COMPARISONS",
        ),
        (
            properties().any(|it| it.fail_nth > 0) && !abilities.faults,
            "fault injection",
            "CONFIG_FAULT_INJECTION_DEBUG_FS and CONFIG_FAILSLAB",
        ),
        (
            properties().any(|it| it.remote) && !abilities.remote,
            "remote coverage",
            "CONFIG_KCOV on Linux 5.5 or later, and no --blind",
        ),
    ];
    let warning = |(_, what, needs)| {
        with_help(
            format!("warning: the guest offers no {what}, so programs run without"),
            format!("it needs {needs}"),
        )
    };
    missing.into_iter().filter(|it| it.0).map(warning).collect()
}

/// What the user has given goes before what a reproducer names.
pub fn read_jobs(
    paths: &[PathBuf],
    described: &DescriptionsArg,
    kernel: &KernelArg,
    given: &GuestOptions,
) -> anyhow::Result<(Calls, Vec<Job>)> {
    let (mut files, mut descriptions) = (Vec::new(), described.descriptions.clone());
    let (mut alone, mut unpacked) = (described.no_builtin_descriptions, Vec::new());
    for path in paths {
        let (text, c) = read_file(path)?;
        let header = match &c {
            Some(file) => Some(file.header.clone()),
            None => Header::parse(&text).map_err(|why| refusal(path, why))?,
        };
        let syzkaller = match header {
            Some(_) => None,
            None => SyzOptions::parse(&text).map_err(|why| refusal(path, why))?,
        };
        let own_needs = header.as_ref().map(|it| it.needs.clone());
        let mut needs = own_needs.or(syzkaller.as_ref().map(SyzOptions::needs));
        let mut phrases = Vec::new();
        if let Some(needs) = &mut needs {
            needs.guest = overlaid(&needs.guest, given)?;
            phrases = needs.phrases();
        }
        if let Some(header) = &header {
            let named = &header.descriptions;
            let has_files = !named.is_empty() && named.iter().all(|it| it.exists());
            let carries = described.descriptions.is_empty() && !has_files;
            let folder = (carries.then(|| header.carried.unpack()).transpose()?).flatten();
            let named = if folder.is_some() { &[][..] } else { named };
            descriptions.extend(folder.iter().map(|it| it.path().to_owned()));
            unpacked.extend(folder);
            for own in named {
                if described.descriptions.is_empty() && !descriptions.contains(own) {
                    phrases.push(format!("--descriptions {}", own.display()));
                    descriptions.push(own.clone());
                }
            }
            if header.no_builtin_descriptions && !std::mem::replace(&mut alone, true) {
                phrases.push("--no-builtin-descriptions".into());
            }
        }
        if !phrases.is_empty() {
            let (path, phrases) = (path.display(), phrases.join(", "));
            note(&safe_line(&format!("{path} runs with {phrases}")));
        }
        files.push((path, text, header, syzkaller, needs, c));
    }
    let setting = Setting {
        guest: given.clone(),
        descriptions,
        no_builtin_descriptions: alone,
        no_derive: described.no_derive,
    };
    let mut carried = Texts::default();
    for header in files.iter().filter_map(|it| it.2.as_ref()) {
        carried.fill_from(&header.derived);
    }
    let programs = String::from_iter(files.iter().flat_map(|it| [&it.1, "\n"]));
    let calls = crate::described::for_programs(&setting, carried, &programs, || kernel.open())?;
    let mut jobs = Vec::new();
    for (path, text, header, syzkaller, needs, c) in files {
        let case = match needs {
            Some(needs) if c.is_some() => Ok(Case {
                programs: Vec::new(),
                needs,
            }),
            Some(needs) => Case::parse(&calls.target, &text, needs),
            None => Program::parse(&calls.target, &text).map(|it| Case::plain(it, given.clone())),
        };
        let mut case = case.map_err(|error| Error::bad_input(error.render(path, &text)))?;
        if let Some(name) = case.pseudo_call(&calls.target) {
            Err(refusal(
                path,
                format!("the agent has no pseudo-call {name}"),
            ))?;
        }
        let unfollowed = syzkaller.map_or(Vec::new(), |it| it.apply(&mut case));
        if !unfollowed.is_empty() {
            let options = Vec::from_iter(unfollowed.iter().map(|it| &*it.option)).join(", ");
            note(&safe_line(&format!(
                "warning: {} runs without these options of syzkaller's: {options}",
                path.display()
            )));
        }
        jobs.push(Job {
            path: path.clone(),
            header: header.unwrap_or_default(),
            case,
            unfollowed,
            c,
        });
    }
    Ok((calls, jobs))
}

/// The text of a program, or else no text and compiled C.
fn read_file(path: &Path) -> base::Result<(String, Option<CFile>)> {
    // A pipe can be read only once, and is taken for a program.
    let source = path
        .is_file()
        .then(|| base::file::read_bytes(path, CFile::MAX_MEBIBYTES));
    match source {
        Some(Ok(source)) if CFile::is_one(path, &source) => {
            Ok((String::new(), Some(CFile::compile(path, &source)?)))
        }
        Some(Err(error)) if CFile::is_one(path, &[]) => Err(error),
        _ => Ok((base::file::read_text(path, 4)?, None)),
    }
}

fn refusal(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::bad_input(format!("{}: {why}", path.display()))
}
