use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use kernel::guest::{Abilities, CallResult, Cause, Execution, LOCATION_BASE, Machine, Stop};
use kernel::{Calls, Runner};
use program::Program;
use serde::Serialize;

use crate::config_file::ConfigFileArg;
use crate::failure::{BadInput, FINDINGS};
use crate::interrupt;
use crate::options::{DescriptionsArg, GuestArgs, load_calls, read_text};
use crate::output::{Results, note, plain, plain_lines, print_json};

#[derive(clap::Args)]
pub struct Args {
    /// Files that each hold one program; each runs from a clean state
    #[arg(required = true, value_name = "PROGRAM")]
    programs: Vec<PathBuf>,
    /// Run each program this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Print the comparisons that each call makes, in place of its coverage
    #[arg(long, conflicts_with = "blind")]
    comparisons: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Exit with 3 if the kernel reports a bug
    #[arg(long)]
    fail_on_finding: bool,
    #[command(flatten)]
    described: DescriptionsArg,
    #[command(flatten)]
    config_file: ConfigFileArg,
    #[command(flatten)]
    guest: GuestArgs,
}

#[derive(Serialize)]
struct Run<'a> {
    program: String,
    calls: Vec<Call<'a>>,
    finding: Option<Finding>,
    /// How the guest stopped, if it did so without a report.
    guest_lost: Option<&'static str>,
}

#[derive(Serialize)]
struct Call<'a> {
    name: &'a str,
    entered: bool,
    /// Negative for an error. `None` if the call did not return.
    result: Option<i64>,
    errno: Option<i32>,
    blocked: bool,
    microseconds: u128,
    /// Distinct program counters.
    coverage: usize,
    fault_injected: bool,
    #[serde(skip)]
    fail_nth: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparisons: Option<Vec<Comparison>>,
}

/// In hexadecimal, since many readers of JSON round large numbers.
#[derive(Serialize)]
struct Comparison {
    pc: String,
    bytes: u8,
    /// `first` is a constant in the kernel's source.
    constant: bool,
    first: String,
    second: String,
}

#[derive(Serialize)]
struct Finding {
    title: String,
    kind: &'static str,
    report: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let calls = load_calls(&args.described.descriptions)?;
    let programs = args.programs.iter().map(|path| read_program(&calls, path));
    let programs = programs.collect::<Result<Vec<_>, _>>()?;
    let options = args.guest.options();
    let machine = Machine::new(&args.guest.kernel.open()?, &options)?;
    let repeat = args.repeat as usize;
    let (mut runs, mut found, mut printed) = (Vec::new(), false, Ok(()));
    let interrupted = interrupt::catch()?;
    let mut runner = Runner::new(&machine, &interrupted).one_at_a_time();
    warn_of_missing(runner.abilities()?, &programs, args.comparisons);
    runner.run(
        programs.len() * repeat,
        |index| {
            let program = &programs[index / repeat];
            match args.comparisons {
                true => calls.request_comparisons(program).clean(),
                false => calls.request(program, true),
            }
        },
        |index, execution, stop| {
            let (path, program) = (&args.programs[index / repeat], &programs[index / repeat]);
            let run = Run::new(&calls, path, program, &execution, stop, args.comparisons);
            found |= run.finding.is_some();
            if args.json {
                runs.push(run);
            } else if printed.is_ok() {
                printed = run.print(!options.blind && !args.comparisons);
            }
        },
    )?;
    printed?;
    if args.json {
        print_json(&runs)?;
    }
    Ok(ExitCode::from(if found && args.fail_on_finding {
        FINDINGS
    } else {
        0
    }))
}

fn warn_of_missing(abilities: Abilities, programs: &[Program], comparisons: bool) {
    let manners = || {
        programs
            .iter()
            .flat_map(|it| &it.calls)
            .map(|call| call.manner)
    };
    let missing = [
        (
            comparisons && !abilities.comparisons,
            "comparisons",
            "CONFIG_KCOV_ENABLE_COMPARISONS",
        ),
        (
            manners().any(|it| it.fail_nth > 0) && !abilities.faults,
            "fault injection",
            "CONFIG_FAULT_INJECTION_DEBUG_FS and CONFIG_FAILSLAB",
        ),
        (
            manners().any(|it| it.remote) && !abilities.remote,
            "remote coverage",
            "CONFIG_KCOV on Linux 5.5 or later, and no --blind",
        ),
    ];
    for (_, what, needs) in missing.into_iter().filter(|it| it.0) {
        note(&format!(
            "warning: the guest offers no {what}, so programs run without\n  help: it needs {needs}"
        ));
    }
}

fn read_program(calls: &Calls, path: &Path) -> Result<Program, BadInput> {
    let text = read_text(path, 4)?;
    let program =
        Program::parse(&calls.target, &text).map_err(|it| BadInput(it.render(path, &text)))?;
    let mut made = program.calls.iter().map(|call| &calls.target[call.id]);
    match made.find(|call| call.number.is_none()) {
        Some(call) => Err(BadInput(format!(
            "{}: the agent has no pseudo-call {}",
            path.display(),
            call.name
        ))),
        None => Ok(program),
    }
}

impl Comparison {
    fn new(it: &program::Comparison) -> Self {
        Self {
            pc: format!("{:#x}", LOCATION_BASE | u64::from(it.site)),
            bytes: it.bytes,
            constant: it.constant,
            first: format!("{:#x}", it.first),
            second: format!("{:#x}", it.second),
        }
    }
}

impl<'a> Run<'a> {
    fn new(
        calls: &'a Calls,
        path: &Path,
        program: &Program,
        execution: &Execution,
        stop: Option<Stop>,
        compared: bool,
    ) -> Self {
        let not_run = CallResult::default();
        let results = execution.calls.iter().chain(std::iter::repeat(&not_run));
        let calls = program
            .calls
            .iter()
            .zip(results)
            .map(|(call, result)| Call {
                name: &calls.target[call.id].name,
                entered: result.entered,
                result: result.result.map(|value| value as i64),
                errno: result.errno(),
                blocked: result.blocked,
                microseconds: result.duration.as_micros(),
                coverage: BTreeSet::from_iter(result.signal.iter().copied().map(engine::location))
                    .len(),
                fault_injected: result.fault_injected,
                fail_nth: call.manner.fail_nth,
                comparisons: compared
                    .then(|| result.comparisons.iter().map(Comparison::new).collect()),
            });
        let (finding, guest_lost) = match stop.map(|stop| stop.cause) {
            Some(Cause::Report(it)) => (
                Some(Finding {
                    title: it.title,
                    kind: it.kind.as_str(),
                    report: it.text,
                }),
                None,
            ),
            Some(Cause::Lost(how)) => (None, Some(how)),
            None => (None, None),
        };
        Self {
            program: path.to_string_lossy().into(),
            calls: calls.collect(),
            finding,
            guest_lost,
        }
    }

    fn print(&self, with_coverage: bool) -> io::Result<()> {
        let mut out = Results;
        writeln!(out, "{}", plain(&self.program))?;
        let width = self
            .calls
            .iter()
            .map(|call| call.name.len())
            .max()
            .unwrap_or(0);
        for (index, call) in self.calls.iter().enumerate() {
            let mut outcome = match (call.result, call.errno) {
                (_, Some(errno)) => format!("= -1 {}", nix::errno::Errno::from_raw(errno)),
                (Some(value @ ..0x10000), _) => format!("= {value}"),
                (Some(value), _) => format!("= {value:#x}"),
                (None, _) if call.entered => "did not return".into(),
                (None, _) => "was not made".into(),
            };
            if call.blocked {
                outcome += " (blocked, and was interrupted)";
            }
            if call.fault_injected {
                outcome += &format!(" (allocation {} was made to fail)", call.fail_nth);
            } else if call.fail_nth > 0 && call.result.is_some() {
                outcome += " (no allocation was made to fail)";
            }
            if call.result.is_some() && with_coverage {
                outcome = format!("{outcome:<12}  [{} program counters]", call.coverage);
            }
            writeln!(out, "  #{index:<2} {:<width$} {outcome}", call.name)?;
            for it in call.comparisons.iter().flatten() {
                let constant = if it.constant { " (constant)" } else { "" };
                let (pc, bits, first, second) = (&it.pc, 8 * it.bytes, &it.first, &it.second);
                writeln!(
                    out,
                    "      {pc} {bits:>2} bits: {first}{constant} with {second}"
                )?;
            }
        }
        if let Some(Finding { title, report, .. }) = &self.finding {
            writeln!(
                out,
                "finding: {}\n\n{}\n",
                plain(title),
                plain_lines(report)
            )?;
        }
        if let Some(how) = self.guest_lost {
            writeln!(out, "the guest {how}, with no report from the kernel")?;
        }
        Ok(())
    }
}
