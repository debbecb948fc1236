//! How a bisection builds its commits: as the finding's kernel was built, unless the user says.

use base::Error;
use kbuild::{Base, BuildOptions, Config, Kept, Kernel, Profile, detector};
use kernel::bisect::{Builds, Event, Parts};
use kernel::{CONFIG_FILE, Provenance};

use super::shown::Printer;
use super::{Args, Subject};
use crate::commands::repro::kernel::open_kernel;
use crate::output::note;

/// Also returns a text that changes whenever commits would be built differently.
pub(super) fn builds<'a>(
    parts: Parts<'a>,
    args: &Args,
    subject: &Subject,
    printer: &Printer<'_>,
) -> anyhow::Result<(Builds<'a>, String)> {
    let mut options = args.build.options(Some(&args.source))?;
    if !parts.repository.is_linux() {
        let kernel = kernel_for_modules(args, subject)?;
        let recipe = format!("{} {:?}", kernel.identity()?, options.toolchain);
        return Ok((parts.of_module(kernel, options.toolchain)?, recipe));
    }
    if args.kernel.is_some() {
        let error = Error::bad_input("--kernel is for the history of a module, and this is Linux");
        Err(error.help("to build with that kernel's options, give its .config to --config"))?;
    }
    let mut extra = Config::default();
    if !args.build.names_profile() && options.base.is_none() {
        extra = follow_finding(&mut options, subject)?;
    } else if let Some(kernel) = subject.first_kernel() {
        extra = Kept::extra_options_of(&kernel).unwrap_or_default();
    }
    let recipe = format!("{options:?} {extra}");
    let mut progress = |it| printer.show(Event::Building("", it));
    Ok((parts.of_linux(&options, extra, &mut progress)?, recipe))
}

fn kernel_for_modules(args: &Args, subject: &Subject) -> anyhow::Result<Kernel> {
    if subject.setting.guest.modules.is_empty() {
        let source = args.source.display();
        let error = Error::bad_input(format!(
            "{source} is not Linux, and the finding needs no module"
        ));
        Err(error.help("give --source the top folder of a git clone of Linux"))?;
    }
    open_kernel(args.kernel.as_deref(), &subject.origin)
}

/// Returns the options that go on top, in the same build folder.
fn follow_finding(options: &mut BuildOptions, subject: &Subject) -> anyhow::Result<Config> {
    let finding = &subject.finding;
    let known = Provenance::of_report(finding).unwrap_or_default();
    let is_clang = known
        .compiler
        .as_ref()
        .is_some_and(|it| it.contains("clang"));
    if is_clang && options.toolchain.arguments().is_empty() {
        note("warning: the finding's kernel was built with clang; LLVM=1 builds these with it too");
    }
    // The folder that `kernel check` built in is used again, which saves a whole build.
    if let Ok(kernel) = Kernel::open(Some(&subject.origin.kernel))
        && kernel.config.as_ref().map(ToString::to_string) == known.config
        && let Some((profile, extra)) =
            Kept::plain_profile_of(&kernel).zip(Kept::extra_options_of(&kernel))
    {
        options.profile = profile;
        return Ok(extra);
    }
    let Some(config) = known.config else {
        let needs_kcsan = detector(&finding.title) == Some("CONFIG_KCSAN");
        options.profile = if needs_kcsan {
            Profile::Kcsan
        } else {
            Profile::Kasan
        };
        note(&base::with_help(
            format!(
                "warning: the finding's configuration is not known, so the {} profile is built",
                options.profile
            ),
            "if the bug needs other options, pass them with --config",
        ));
        return Ok(Config::default());
    };
    // The first release kept none, and the kernel's own may change before the next run.
    if !finding.path.join(CONFIG_FILE).exists() {
        finding.attach(CONFIG_FILE, &config)?;
    }
    let path = finding.path.join(CONFIG_FILE);
    (options.base, _) = Base::sort_out(Some(&path), &[])?;
    // It has its sanitizers already, and another may hide the bug.
    options.profile = Profile::Fast;
    Ok(Config::default())
}
