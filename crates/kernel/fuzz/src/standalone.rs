//! Standalone C reproducers: written, compiled here, and run only in a guest.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base::Context;
use csource::Part;
pub use csource::{CONFIRMATION, Options, Sandbox};
use kernel_protocol::standalone::{END_LINE, LIVE, OUTPUT_LINE, PART_BYTES, TIMED_OUT};
use program::Program;
use vm::{Cause, Event, Guest, GuestOptions, Machine, POLL, Request, StoppingRaces, loss};

use crate::{Calls, Error, Result};

/// In the order in which they are tried.
const COMPILERS: [&str; 3] = ["gcc", "cc", "clang"];
const SHOWN_LINES: usize = 20;
/// For the agent's wait on a task that will not die.
const GRACE: Duration = Duration::from_secs(10);
/// The agent takes a part of the binary within milliseconds.
const HANDOVER_LOOKS: u32 = 60_000;

/// In the opening comment, before the flags of the guest that the C needs.
pub(crate) const GUEST_NOTE: &str = "trapline's guest had: ";
/// Compilers once allowed these, and reproducers are kept for years.
const LENIENT: [&str; 3] = [
    "-Wno-error=implicit-function-declaration",
    "-Wno-error=incompatible-pointer-types",
    "-Wno-error=int-conversion",
];
/// Otherwise `printf` would hold its lines back, and a crash would lose them.
const BY_LINES: &str = "#include <stdio.h>
__attribute__((constructor)) static void by_lines(void) { setvbuf(stdout, 0, _IOLBF, 0); }\n";

/// A static program. It never exists as a file on this machine once it is compiled.
pub struct Binary {
    bytes: Vec<u8>,
    /// What the compiler said.
    pub warnings: String,
    /// What it prints is passed on at once, which changes its timing.
    is_live: bool,
}

pub struct Outcome {
    pub end: End,
    pub console: String,
    /// What the binary printed, unless the guest stopped before that was passed on.
    pub output: String,
}

pub enum End {
    Stopped(Cause),
    /// With no report. 128 and more stand for signals.
    Exited(i32),
    /// It was killed at its limit, and there was no report.
    TimedOut,
}

impl Outcome {
    /// Why the guest stopped, if it did.
    pub fn cause(&self) -> Option<&Cause> {
        match &self.end {
            End::Stopped(cause) => Some(cause),
            _ => None,
        }
    }

    pub fn title(&self) -> Option<&str> {
        match &self.end {
            End::Stopped(Cause::Report(report)) => Some(&report.title),
            _ => None,
        }
    }
}

/// The sandbox that a C file must set up to act as the agent does in this one.
pub fn sandbox_of(sandbox: vm::Sandbox) -> Sandbox {
    match sandbox {
        vm::Sandbox::None => Sandbox::None,
        vm::Sandbox::User => Sandbox::User,
        vm::Sandbox::Namespace => Sandbox::Namespace,
    }
}

/// The programs run in order.
pub fn source(calls: &Calls, programs: &[Program], options: &Options) -> Result<String> {
    let parts = programs.iter().map(|program| Part {
        program,
        effects: (program.calls.iter().map(|call| calls.effects_as_made(call))).collect(),
    });
    csource::generate(&calls.target, &parts.collect::<Vec<_>>(), options).map_err(Error::bad_input)
}

/// `None` for a default guest.
pub fn guest_note(guest: &GuestOptions) -> Option<String> {
    let phrases = crate::repro::phrases(guest);
    (!phrases.is_empty()).then(|| format!("{GUEST_NOTE}{}", phrases.join(" ")))
}

pub fn compile(source: &str) -> Result<Binary> {
    let refusal = |said| {
        Error::failed(said)
            .help("it needs a static C library (on Debian, libc6-dev; on Fedora, glibc-static)")
    };
    build(
        &[("repro.c", source.as_bytes())],
        &["-Wall".as_ref()],
        refusal,
    )
}

/// For a user's file, whose bytes these are.
pub(crate) fn compile_file(path: &Path, source: &[u8]) -> Result<Binary> {
    let full = std::path::absolute(path).cannot("find the C file's folder")?;
    let name = format!(
        "#line 1 \"{}\"\n",
        path.as_os_str().as_bytes().escape_ascii()
    );
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    let source = [name.as_bytes(), source].concat();
    let files = [("repro.c", &source[..]), ("lines.c", BY_LINES.as_bytes())];
    let flags = LENIENT
        .into_iter()
        .chain(["-w", "-pthread", "-lm", "-iquote"]);
    let mut flags = Vec::from_iter(flags.map(OsStr::new));
    flags.push(full.parent().unwrap_or(&full).as_os_str());
    let refusal = |said| {
        Error::bad_input(format!("{}: {said}", path.display()))
            .help("it must compile for x86-64, with a static C library (on Debian, libc6-dev)")
    };
    build(&files, &flags, refusal).map(|it| Binary {
        is_live: true,
        ..it
    })
}

fn build(
    files: &[(&str, &[u8])],
    flags: &[&OsStr],
    refusal: impl FnOnce(String) -> Error,
) -> Result<Binary> {
    let folder = tempfile::tempdir().cannot("make a folder for the C compiler")?;
    for (name, source) in files {
        std::fs::write(folder.path().join(name), source).cannot("write the C file")?;
    }
    let mut tries = COMPILERS.iter().map(|&name| {
        let mut compiler = Command::new(name);
        compiler
            .args(["-static", "-s", "-o", "repro"])
            .args(files.iter().map(|it| it.0))
            .args(flags)
            .current_dir(folder.path())
            // Ctrl-C would make it fail before the caller knows that it is to stop.
            .process_group(0)
            .stdin(Stdio::null());
        (name, compiler.output())
    });
    let is_missing = |error: &std::io::Error| error.kind() == ErrorKind::NotFound;
    let Some((name, output)) = tries.find(|it| !it.1.as_ref().is_err_and(is_missing)) else {
        return Err(Error::failed(format!(
            "there is no C compiler: none of {} is on the PATH",
            COMPILERS.join(", ")
        ))
        .help("install one with a static C library (on Debian, gcc and libc6-dev)"));
    };
    let output = output.cannot("run the C compiler")?;
    let warnings = String::from_utf8_lossy(&output.stderr).into_owned();
    if !output.status.success() {
        let said = warnings.lines().take(SHOWN_LINES);
        let said: String = said.map(|line| format!("\n  | {line}")).collect();
        return Err(refusal(format!(
            "`{name} -static` failed on the C reproducer ({}){said}",
            output.status
        )));
    }
    let bytes =
        std::fs::read(folder.path().join("repro")).cannot("read the compiled reproducer")?;
    Ok(Binary {
        bytes,
        warnings,
        is_live: false,
    })
}

/// Runs it as root in a fresh guest. The wait for a hang's report comes on top of `limit`.
pub fn run(
    machine: &Machine,
    binary: &Binary,
    limit: Duration,
    stop: &AtomicBool,
) -> Result<Outcome> {
    run_with(machine, binary, &[CONFIRMATION], limit, stop)
}

/// As [`run`], with other arguments.
pub fn run_with(
    machine: &Machine,
    binary: &Binary,
    arguments: &[&str],
    limit: Duration,
    stop: &AtomicBool,
) -> Result<Outcome> {
    let mut guest = Guest::boot(machine, stop)?;
    guest.stopping_races = StoppingRaces::All;
    run_in(&mut guest, binary, arguments, limit, stop)
}

/// The guest must have had no request yet.
pub(crate) fn run_in(
    guest: &mut Guest<'_>,
    binary: &Binary,
    arguments: &[&str],
    limit: Duration,
    stop: &AtomicBool,
) -> Result<Outcome> {
    let live = if binary.is_live { LIVE } else { "" };
    let order = format!("{}{live}\n{}", limit.as_millis(), arguments.join("\n"));
    // The empty part shows that the last has been taken.
    let parts = [order.as_bytes()]
        .into_iter()
        .chain(binary.bytes.chunks(PART_BYTES));
    for part in parts.chain([&[][..]]) {
        let mut looks = 0..HANDOVER_LOOKS;
        while !guest.hand_over(part) {
            if stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted());
            }
            if let Some(Event::Stopped(stop)) = guest.poll() {
                return Ok(outcome(End::Stopped(stop.cause), stop.console));
            }
            if looks.next().is_none() {
                return Ok(outcome(
                    End::Stopped(Cause::Lost(loss::AGENT_STUCK)),
                    guest.console(),
                ));
            }
            std::thread::sleep(POLL);
        }
    }
    // The agent serves it once the binary has ended.
    guest.submit(&Request::probing(&[]));
    // The guest counts the limit in its own ticks, which a busy host stretches.
    let (began, patience) = (
        Instant::now(),
        limit.saturating_mul(2).saturating_add(GRACE),
    );
    loop {
        if stop.load(Ordering::Relaxed) {
            return Err(Error::interrupted());
        }
        if began.elapsed().saturating_sub(guest.time_in_gdb()) < patience {
            guest.excuse_silence();
        }
        match guest.poll() {
            None => std::thread::sleep(2 * POLL),
            Some(Event::Stopped(stop)) => {
                return Ok(outcome(End::Stopped(stop.cause), stop.console));
            }
            Some(Event::Finished(_)) => {
                let console = guest.console();
                return Ok(outcome(end(&console)?, console));
            }
        }
    }
}

fn marked<'c>(console: &'c str, marker: &'c str) -> impl Iterator<Item = &'c str> {
    (console.lines()).filter_map(move |line| Some(line.split_once(marker)?.1))
}

fn outcome(end: End, console: String) -> Outcome {
    let lines = marked(&console, OUTPUT_LINE);
    Outcome {
        end,
        output: lines.flat_map(|line| [line, "\n"]).collect(),
        console,
    }
}

fn end(console: &str) -> Result<End> {
    let why = match marked(console, END_LINE).last() {
        Some(TIMED_OUT) => return Ok(End::TimedOut),
        Some(text) => match text.parse() {
            Ok(code) => return Ok(End::Exited(code)),
            Err(_) => text,
        },
        None => "the console does not say how it ended",
    };
    Err(
        Error::failed(format!("the guest could not run the C reproducer: {why}"))
            .help("look at what it prints with --console-log FILE"),
    )
}
