//! `trapline kernel bisect`: names the commit that brought a bug in, or the one that fixed it.

mod recipe;
mod shown;

use std::path::PathBuf;
use std::process::ExitCode;

use base::Error;
use base::text::safe_line;
use kbuild::{DoesNotBuild, Kernel, Repository};
use kernel::Setting;
use kernel::bisect::{BAD_END_SLOT, Bisection, Builds, Ends, Event, Named, Parts, cite};
use kernel::repro::{Header, Origin, Reproducer, Stage, TRIES, is_retriable};
use store::{Finding, Reader};
use vm::Accelerator;

use self::shown::Printer;
use crate::building::BuildFlags;
use crate::commands::repro::{self, is_of_kernel};
use crate::options::DescriptionsArg;
use crate::output::note;
use crate::{described, interrupt};

#[derive(clap::Args)]
#[command(mut_arg("profile", |it| it.help("Build with this profile [default: the configuration that the finding was met with]")))]
pub struct Args {
    /// The campaign folder; a run may be live in it
    dir: PathBuf,
    /// The finding's id, or the start of it
    finding: String,
    /// A git clone of Linux, or of the finding's module; it is only read
    #[arg(long, value_name = "TREE")]
    source: PathBuf,
    /// A commit without the bug
    #[arg(long, value_name = "REV")]
    good: String,
    /// A commit with the bug [default: the one where it was last seen, or else HEAD]
    #[arg(long, value_name = "REV")]
    bad: Option<String>,
    /// Name the commit that fixed the bug; --good is then the later one
    #[arg(long)]
    fix: bool,
    /// Forget what earlier runs have found, and try each commit again
    #[arg(long)]
    again: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    build: BuildFlags,
    /// For a module's history: the kernel to build it against [default: the finding's]
    #[arg(long, value_name = "K")]
    kernel: Option<PathBuf>,
    /// Where the finding's modules are now: all of them, in order [default: where they were]
    #[arg(long, value_name = "FILE.ko")]
    module: Vec<PathBuf>,
    /// Where the campaign's set-up program is, if it has moved
    #[arg(long, value_name = "PROGRAM")]
    setup: Option<PathBuf>,
    #[command(flatten)]
    described: DescriptionsArg,
    /// Use KVM or emulation, and never the other [default: KVM if it works]
    #[arg(long, value_name = "kvm|tcg")]
    accel: Option<Accelerator>,
    /// Copy what the guests of the latest commit print to a file
    #[arg(long, value_name = "FILE")]
    console_log: Option<PathBuf>,
}

/// The finding, and what it was met with.
struct Subject {
    reader: Reader,
    finding: Finding,
    origin: Origin,
    /// With the user's options in the place of the finding's.
    setting: Setting,
}

impl Subject {
    fn open(args: &Args) -> anyhow::Result<Self> {
        let reader = Reader::open(&args.dir)?;
        if !is_of_kernel(&reader, &args.dir)? {
            let refusal = format!("{} is the campaign of a recording", args.dir.display());
            Err(Error::bad_input(refusal).help("use `git bisect run` with `trapline env check`"))?;
        }
        let finding = reader.finding(&args.finding)?;
        let origin = Origin::of(&reader, &finding)?;
        let mut setting = origin.setting.clone();
        let header = Header::of(&finding).unwrap_or_default();
        // The reproducer may have been made with other files than the finding was met with.
        if !header.carried.is_empty() {
            (setting.descriptions, setting.no_builtin_descriptions) = (Vec::new(), false);
        } else if !header.descriptions.is_empty() {
            setting.descriptions = header.descriptions;
        }
        if setting.guest.modules.is_empty() {
            setting.guest.modules = header.needs.guest.modules;
        }
        let mut setting = args.described.over(setting);
        let guest = &mut setting.guest;
        if !args.module.is_empty() {
            guest.modules.clone_from(&args.module);
        }
        guest.setup = args.setup.clone().or(guest.setup.take());
        (guest.accelerator, guest.console_log) = (args.accel, args.console_log.clone());
        Ok(Self {
            reader,
            finding,
            origin,
            setting: setting.absolute(),
        })
    }

    /// The kernel that the finding was met on, if it and its modules are still as they were.
    fn first_kernel(&self) -> Option<Kernel> {
        let kernel = Kernel::open(Some(&self.origin.kernel)).ok()?;
        (self.origin.is_build(&self.setting.identity(&kernel).ok()?)).then_some(kernel)
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let subject = Subject::open(&args)?;
    let (finding, setting) = (&subject.finding, &subject.setting);
    let repository = Repository::open_any(&args.source)?;
    let seen = finding.last_seen_on.as_ref();
    let named = Named {
        good: &args.good,
        bad: args.bad.as_deref(),
        is_fix: args.fix,
        seen: (seen.filter(|it| it.changes.is_none())).and_then(|it| it.commit.as_deref()),
    };
    let ends = named.ends(&repository, &mut |line| note(&safe_line(line)))?;

    let (stop, is_building) = interrupt::catch_between_builds()?;
    let printer = Printer::new(&repository);
    let parts = Parts {
        repository: &repository,
        modules: setting.guest.modules.clone(),
        owner: &finding.path,
        is_building: &is_building,
    };
    let (mut builds, recipe) = recipe::builds(parts, &args, &subject, &printer)?;
    let reservation = repro::kernel::reserve(finding, &stop, &|| true)?;
    note(&safe_line(&format!(
        "bisecting {}: {}",
        finding.id, finding.title
    )));
    if !is_retriable(finding) {
        let (kernel, setting) = kernel_with_bug(&subject, &mut builds, &ends, &printer)?;
        note("it has no reproducer, so one is made first");
        let calls =
            described::for_finding(&setting, &subject.reader, finding, &subject.origin, &kernel)?;
        let reproducer = Reproducer {
            campaign: &args.dir,
            finding,
            kernel: &kernel,
            calls: &calls,
            setting: &setting,
            tries: TRIES,
            again: Stage::of(finding) == Stage::NotFound,
            has_spare_core: false,
            stop: &stop,
        };
        repro::kernel::make(&reproducer, &reservation)?;
    }
    let calls = described::for_reproducer(setting, &subject.reader, finding)?;
    let bisection = Bisection {
        finding,
        ends: &ends,
        builds: &mut builds,
        calls: &calls,
        setting,
        recipe: &recipe,
        again: args.again,
        stop: &stop,
        tell: &|event| printer.show(event),
    };
    let concluded = bisection.run();
    printer.clear();
    let conclusion = concluded.map_err(|error| match error.is_interrupted() {
        true => error.help("the same command goes on from here"),
        false => error,
    })?;
    shown::print(&repository, finding, &ends, &conclusion, args.json)
}

/// With the setting that has its modules.
fn kernel_with_bug(
    subject: &Subject,
    builds: &mut Builds<'_>,
    ends: &Ends,
    printer: &Printer<'_>,
) -> base::Result<(Kernel, Setting)> {
    let mut setting = subject.setting.clone();
    if let Some(kernel) = subject.first_kernel() {
        return Ok((kernel, setting));
    }
    let mut progress = |it| printer.show(Event::Building(ends.bad(), it));
    let built = builds.at(ends.bad(), BAD_END_SLOT, &mut progress);
    printer.clear();
    let built = built.map_err(|error| match error.is::<DoesNotBuild>() {
        true => {
            let commit = cite(builds.repository, ends.bad());
            Error::failed(format!("{commit} does not build: {error}"))
        }
        false => error,
    })?;
    setting.guest.modules = built.modules;
    Ok((built.kernel, setting))
}
