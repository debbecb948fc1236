//! What `kernel run` shows of one run of one program.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use base::text::{safe_line, safe_lines};
use kernel::standalone::{End, Outcome};
use kernel::{Calls, Operands, Visit};
use program::Program;
use serde::Serialize;
use vm::{CallResult, Cause, Execution};

use crate::output::Results;

#[derive(Default, Serialize)]
pub struct Run<'a> {
    program: String,
    calls: Vec<Call<'a>>,
    finding: Option<Finding>,
    /// How the guest stopped, if it did so without a report.
    guest_lost: Option<&'static str>,
    /// One word for that.
    diagnosis: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    c: Option<CRun>,
}

/// A C reproducer has this in place of calls.
#[derive(Serialize)]
struct CRun {
    /// 128 and more stand for signals. `None` if it did not end by itself.
    exit_code: Option<i32>,
    timed_out: bool,
    output: String,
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
    /// The agent answered, and the kernel never saw the call.
    refused: bool,
    /// The error is from the kernel's reply to a netlink request.
    #[serde(skip_serializing_if = "Option::is_none")]
    rejection: Option<Rejection>,
    #[serde(skip)]
    fail_nth: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparisons: Option<Vec<Operands>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace: Option<Vec<Visit>>,
}

/// Offsets count from the start of the rejected message.
#[derive(Serialize)]
struct Rejection {
    message: Option<String>,
    bad_offset: Option<u32>,
    /// The fields that lead to the attribute at that offset.
    bad_attribute: Option<String>,
    missing_type: Option<u16>,
    missing_nest: Option<u32>,
}

#[derive(Serialize)]
struct Finding {
    title: String,
    kind: &'static str,
    report: String,
}

impl Rejection {
    fn new(calls: &Calls, call: &program::Call, it: &program::Rejection) -> Self {
        Self {
            message: it.message.clone(),
            bad_offset: it.bad_offset,
            bad_attribute: call.bad_attribute(&calls.target, it),
            missing_type: it.missing_type,
            missing_nest: it.missing_nest,
        }
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        let message = self.message.as_ref();
        let message = message.map(|text| format!("the kernel says: {}", safe_line(text)));
        let bad = self.bad_offset.map(|offset| match &self.bad_attribute {
            Some(name) => format!("bad attribute at offset {offset}: {name}"),
            None => format!("bad attribute at offset {offset}"),
        });
        let missing = self.missing_type.map(|kind| match self.missing_nest {
            Some(offset) => format!("missing attribute {kind}, in the nest at offset {offset}"),
            None => format!("missing attribute {kind}"),
        });
        [message, bad, missing].into_iter().flatten()
    }
}

impl<'a> Run<'a> {
    pub fn new(
        calls: &'a Calls,
        path: &Path,
        program: &Program,
        execution: &Execution,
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
                refused: result.refused,
                rejection: (result.rejection.as_ref()).map(|it| Rejection::new(calls, call, it)),
                fail_nth: call.properties.fail_nth,
                comparisons: compared
                    .then(|| result.comparisons.iter().map(Operands::new).collect()),
                trace: None,
            });
        Self {
            calls: calls.collect(),
            ..Self::empty(path)
        }
    }

    pub fn empty(path: &Path) -> Self {
        Self {
            program: path.to_string_lossy().into(),
            ..Self::default()
        }
    }

    /// Also returns why the guest stopped, for [`Self::add_stop`].
    pub fn of_c(path: &Path, outcome: Outcome) -> (Self, Option<Cause>) {
        let timed_out = matches!(outcome.end, End::TimedOut);
        let (exit_code, cause) = match outcome.end {
            End::Exited(code) => (Some(code), None),
            End::Stopped(cause) => (None, Some(cause)),
            End::TimedOut => (None, None),
        };
        let c = Some(CRun {
            exit_code,
            timed_out,
            output: outcome.output,
        });
        (
            Self {
                c,
                ..Self::empty(path)
            },
            cause,
        )
    }

    pub fn add_stop(&mut self, cause: Cause) {
        self.diagnosis = cause.diagnosis();
        match cause {
            Cause::Report(it) => {
                self.finding = Some(Finding {
                    title: it.title,
                    kind: it.kind.as_str(),
                    report: it.text,
                });
            }
            Cause::Lost(how) => self.guest_lost = Some(how),
        }
    }

    /// Those of its first calls.
    pub fn add_traces(&mut self, mut traces: impl Iterator<Item = Vec<Visit>>) {
        for call in &mut self.calls {
            call.trace = Some(traces.next().unwrap_or_default());
        }
    }

    pub fn print(&self, with_coverage: bool) -> io::Result<()> {
        let mut out = Results;
        writeln!(out, "{}", safe_line(&self.program))?;
        let width = self
            .calls
            .iter()
            .map(|call| call.name.len())
            .max()
            .unwrap_or(0);
        for (index, call) in self.calls.iter().enumerate() {
            let mut outcome = match (call.result, call.errno) {
                (_, Some(errno)) => format!("= -1 {}", base::errno::described(errno)),
                (Some(value @ ..0x10000), _) => format!("= {value}"),
                (Some(value), _) => format!("= {value:#x}"),
                (None, _) if call.entered => "did not return".into(),
                (None, _) => "was not made".into(),
            };
            if call.refused {
                outcome += " (the agent refuses this call)";
            }
            if call.rejection.is_some() {
                outcome += " (in the netlink reply)";
            }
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
            for line in call.rejection.iter().flat_map(Rejection::lines) {
                writeln!(out, "      {line}")?;
            }
            for it in call.comparisons.iter().flatten() {
                let constant = if it.constant { " (constant)" } else { "" };
                let (pc, bits, first, second) = (&it.pc, 8 * it.bytes, &it.first, &it.second);
                writeln!(
                    out,
                    "      {pc} {bits:>2} bits: {first}{constant} with {second}"
                )?;
            }
            for visit in call.trace.iter().flatten() {
                let module = (visit.module.as_ref()).map_or(String::new(), |it| format!(" [{it}]"));
                let inlined = if visit.inlined { " [inline]" } else { "" };
                let name = safe_line(&format!("{}{module}{inlined}", visit.function));
                writeln!(out, "      {}{name}", "  ".repeat(visit.depth))?;
            }
        }
        if let Some(c) = &self.c {
            (c.output.lines()).try_for_each(|line| writeln!(out, "  | {}", safe_lines(line)))?;
            match c.exit_code {
                Some(code @ 129..193) => writeln!(out, "  it ended with signal {}", code - 128)?,
                Some(code) => writeln!(out, "  it exited with {code}")?,
                None if c.timed_out => writeln!(out, "  it was killed when its --time was up")?,
                None => {}
            }
        }
        if let Some(Finding { title, report, .. }) = &self.finding {
            writeln!(
                out,
                "finding: {}\n\n{}\n",
                safe_line(title),
                safe_lines(report)
            )?;
        }
        if let Some(how) = self.guest_lost {
            writeln!(out, "the guest {how}, with no report from the kernel")?;
        }
        Ok(())
    }
}
