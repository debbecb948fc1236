pub mod check;
pub mod shown;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use base::Error;
use base::text::{safe_line, safe_lines};
use base::with_help;
use derive::Texts;
use kernel::proof::Check;
use kernel::repro::{Case, Header, Lab, Machines, Start, Trial, overlaid};
use kernel::{Calls, Setting, SyzOptions, Unfollowed};
use program::Program;
use vm::{Abilities, Cause, GuestOptions, Machine};

use self::check::Verdict;
use self::shown::Run;
use crate::config_file::ConfigFileArg;
use crate::failure::{FAILED, FINDINGS, is_broken_pipe};
use crate::interrupt;
use crate::options::{DescriptionsArg, GuestArgs, KernelArg};
use crate::output::{note, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Files that each hold a program or a reproducer; each runs from a clean state
    #[arg(required = true, value_name = "PROGRAM")]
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
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let gives_verdict = args.expect_clean || args.fail_on_finding;
    run_all(args).map_err(|error| match gives_verdict && is_broken_pipe(&error) {
        true => anyhow::anyhow!("the output was closed before the verdict"),
        false => error,
    })
}

fn run_all(args: Args) -> anyhow::Result<ExitCode> {
    let given = GuestOptions {
        leaks: args.leaks,
        ..args.guest.options()
    };
    let (calls, jobs) = read_jobs(&args.programs, &args.described, &args.guest.kernel, &given)?;
    let (kernel, stop) = (args.guest.kernel.open()?, interrupt::catch()?);
    let machines = Machines::default();
    let mut lab = Lab::new(&machines, &kernel, &calls, &given, &stop);
    (lab.compares, lab.longest_trial) = (args.comparisons, std::time::Duration::MAX);
    let checks = Vec::from_iter(jobs.iter().map(|job| Check {
        kernel: &kernel,
        calls: &calls,
        header: &job.header,
        case: &job.case,
        guests: args.repeat,
    }));
    for (job, check) in jobs.iter().zip(&checks) {
        lab.machine(&job.case.needs.guest)?;
        if args.expect_clean {
            (check.can_tell()).map_err(|why| refusal(&job.path, why))?;
        }
    }

    let (mut runs, mut verdict) = (Vec::new(), Verdict::Clean);
    let mut show = |lab: &Lab<'_>, job: &Job, trial: Trial| {
        let with_coverage = !job.case.needs.guest.blind && !args.comparisons;
        for run in shown(lab, &calls, job, trial)? {
            match args.json {
                true => runs.push(run),
                false => run.print(with_coverage)?,
            }
        }
        anyhow::Ok(())
    };
    for (index, job) in jobs.iter().enumerate() {
        lab.expect(&job.header);
        if args.expect_clean {
            let own = check::check(&checks[index], &mut lab, job, args.json, &mut show)?;
            warn_of_guests(lab.machine(&job.case.needs.guest)?);
            verdict = verdict.max(own);
            continue;
        }
        for repetition in 0..args.repeat.unwrap_or(1) {
            let trial = lab.run(&job.case, Start::Used)?;
            if (index, repetition) == (0, 0) {
                warn_of_missing(trial.abilities, &jobs, args.comparisons);
            }
            warn_of_guests(lab.machine(&job.case.needs.guest)?);
            if let Some(stop) = trial.stop.as_ref().filter(|_| args.fail_on_finding) {
                verdict = verdict.max(match stop.cause {
                    Cause::Report(_) => Verdict::Reported,
                    Cause::Lost(_) => Verdict::Unclear,
                });
            }
            show(&lab, job, trial)?;
        }
    }
    if args.json {
        print_json(&runs)?;
    }
    Ok(ExitCode::from(match verdict {
        Verdict::Clean => 0,
        Verdict::Unclear => FAILED,
        Verdict::Reported => FINDINGS,
    }))
}

/// The trial's last round, as far as it got.
fn shown<'c>(
    lab: &Lab<'_>,
    calls: &'c Calls,
    job: &Job,
    mut trial: Trial,
) -> anyhow::Result<Vec<Run<'c>>> {
    if let Some(Cause::Report(report)) = trial.stop.as_mut().map(|stop| &mut stop.cause) {
        report.text = lab.machine(&job.case.needs.guest)?.symbolise(&report.text);
    }
    let count = trial.executions.len().max(1);
    trial.executions.resize_with(count, Default::default);
    let ran = (1..).zip(job.case.programs.iter().zip(&trial.executions));
    let runs = ran.map(|(number, (program, execution))| {
        let stop = trial.stop.take_if(|_| number == count).map(|stop| *stop);
        Run::new(calls, &job.path, program, execution, stop, lab.compares)
    });
    Ok(runs.collect())
}

pub fn warn_of_guests(machine: &Machine) {
    for text in machine.take_warnings() {
        note(&safe_lines(&format!("warning: {text}")));
    }
}

fn warn_of_missing(abilities: Abilities, jobs: &[Job], comparisons: bool) {
    let properties = || {
        jobs.iter()
            .flat_map(|job| &job.case.programs)
            .flat_map(|it| &it.calls)
            .map(|call| call.properties)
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
    for (_, what, needs) in missing.into_iter().filter(|it| it.0) {
        note(&with_help(
            format!("warning: the guest offers no {what}, so programs run without"),
            format!("it needs {needs}"),
        ));
    }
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
        let text = base::file::read_text(path, 4)?;
        let header = Header::parse(&text).map_err(|why| refusal(path, why))?;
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
        files.push((path, text, header, syzkaller, needs));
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
    for (path, text, header, syzkaller, needs) in files {
        let case = match needs {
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
        });
    }
    Ok((calls, jobs))
}

fn refusal(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::bad_input(format!("{}: {why}", path.display()))
}
