use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use base::text::safe_lines;
use base::with_help;
use kbuild::{Kernel, Need, Unseen};
use vm::{Accelerator, Guest, GuestOptions, Machine, qemu_version};

use crate::options::KernelArg;
use crate::output::Results;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    kernel: KernelArg,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Grade {
    Ok,
    /// Fuzzing works, but not as well as it could.
    Note,
    Problem,
}

#[derive(Default)]
struct Checkup {
    problems: usize,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // A path that names no kernel is bad input. A test kernel that is not built is a gap.
    let kernel = match args.kernel.open() {
        Err(error) if args.kernel.kernel.is_some() => return Err(error.into()),
        kernel => kernel,
    };
    let mut checkup = Checkup::default();
    let has_qemu = checkup.qemu()?;
    checkup.kvm()?;
    match kernel {
        Ok(kernel) => checkup.kernel(&kernel, has_qemu)?,
        Err(error) => checkup.say(Grade::Problem, &error.to_string())?,
    }
    Ok(ExitCode::from(u8::from(checkup.problems > 0)))
}

impl Checkup {
    fn say(&mut self, grade: Grade, text: &str) -> io::Result<()> {
        self.problems += usize::from(grade == Grade::Problem);
        let label = match grade {
            Grade::Ok => "ok",
            Grade::Note => "note",
            Grade::Problem => "problem",
        };
        writeln!(
            Results,
            "{label:<8} {}",
            safe_lines(text).replace("\n  ", "\n         ")
        )
    }

    fn qemu(&mut self) -> io::Result<bool> {
        let version = qemu_version();
        match &version {
            Ok(text) => self.say(Grade::Ok, text)?,
            Err(error) => self.say(Grade::Problem, &error.to_string())?,
        }
        Ok(version.is_ok())
    }

    fn kvm(&mut self) -> io::Result<()> {
        let Some(obstacle) = Accelerator::kvm_obstacle() else {
            return self.say(Grade::Ok, "KVM is available");
        };
        let help = "turn on virtualisation (nested, in a virtual machine) and join the kvm group";
        self.say(
            Grade::Note,
            &with_help(format!("no KVM, so guests are emulated: {obstacle}"), help),
        )
    }

    fn kernel(&mut self, kernel: &Kernel, has_qemu: bool) -> io::Result<()> {
        self.say(
            Grade::Ok,
            &format!("Linux {} at {}", kernel.release, kernel.image.display()),
        )?;
        if kernel.config.is_none() {
            self.say(
                Grade::Note,
                &with_help(
                    "its options cannot be checked, nor which kinds of bug it can show",
                    "give its build folder, which has .config",
                ),
            )?;
        }
        let is_bare = (kernel.config.as_ref()).is_some_and(|it| !it.is_built_in("DEBUG_INFO"));
        if is_bare || kernel.vmlinux.is_none() {
            self.say(
                Grade::Note,
                &with_help(
                    "no vmlinux with debug information, so reports get no source lines",
                    "set CONFIG_DEBUG_INFO_DWARF5=y, and give --kernel the build folder",
                ),
            )?;
        }
        if (kernel.config.as_ref()).is_some_and(|it| it.is_built_in("DEBUG_WX")) {
            let text = "CONFIG_DEBUG_WX walks every page table at each boot, which is slow";
            self.say(Grade::Note, &with_help(text, "turn it off and rebuild"))?;
        }
        let gaps = kernel.gaps();
        for gap in &gaps {
            let (grade, otherwise) = match gap.need {
                Need::Required => (Grade::Problem, ""),
                Need::Coverage => (Grade::Problem, ", or pass --blind"),
                Need::Advised => (Grade::Note, ""),
            };
            let (option, why) = (gap.option, gap.why);
            self.say(
                grade,
                &with_help(
                    format!("no {option}: {why}"),
                    format!("set {option}=y and rebuild{otherwise}"),
                ),
            )?;
        }
        for unseen in kernel.unseen().unwrap_or_default() {
            let Unseen { kind, option } = unseen;
            if gaps.iter().all(|gap| gap.option != option) {
                let profile = (unseen.profile()).map(|it| format!(", as `--profile {it}` does"));
                let help = format!("build it with {option}=y{}", profile.unwrap_or_default());
                self.say(
                    Grade::Note,
                    &with_help(format!("it cannot show {kind}"), help),
                )?;
            }
        }
        if has_qemu && gaps.iter().all(|gap| gap.need != Need::Required) {
            self.boot(kernel, gaps.iter().any(|gap| gap.need == Need::Coverage))?;
        }
        Ok(())
    }

    fn boot(&mut self, kernel: &Kernel, blind: bool) -> io::Result<()> {
        let began = Instant::now();
        let booted = Machine::new(
            kernel,
            &GuestOptions {
                blind,
                ..GuestOptions::default()
            },
        )
        .and_then(|machine| {
            Guest::boot(&machine, &AtomicBool::new(false))?;
            Ok((machine.accelerator(), machine.take_warnings()))
        });
        let (seconds, coverage) = (
            began.elapsed().as_secs_f64(),
            if blind { "without" } else { "with" },
        );
        match booted {
            Ok((accelerator, warnings)) => {
                (warnings.iter()).try_for_each(|text| self.say(Grade::Note, text))?;
                let text = format!(
                    "a guest came up {coverage} coverage in {seconds:.1} s, under {accelerator}"
                );
                self.say(Grade::Ok, &text)
            }
            Err(error) => self.say(Grade::Problem, &error.to_string()),
        }
    }
}
