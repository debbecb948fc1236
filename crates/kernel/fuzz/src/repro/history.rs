//! The last programs of a finding, and the ways to run them again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use program::Program;
use syzlang::Target;
use vm::{Execution, GuestOptions};

use super::case::{Case, Needs, SEPARATOR};
use super::header::MAX_PROGRAMS;

/// Deferred work and RCU callbacks come well within this.
const WAIT: Duration = Duration::from_secs(2);
/// The kernel's detectors of hung tasks and stalls take longer.
const WAIT_FOR_HANG: Duration = Duration::from_secs(45);

/// What a finding stores of the programs that its guest had finished, and of the one that it
/// stopped in. Each has a comment line for its heading.
pub(crate) fn to_text(
    target: &Target,
    finished: &VecDeque<Arc<Program>>,
    running: Option<(&Program, &Execution)>,
) -> String {
    let mut text = String::new();
    for (index, program) in finished.iter().enumerate() {
        let age = finished.len() - index;
        text += &format!("# {age} before the end\n{}\n", program.to_text(target));
    }
    if let Some((program, execution)) = running {
        let entered = execution.calls.iter().filter(|call| call.entered).count();
        text += &format!(
            "# running, and {entered} calls in\n{}",
            program.to_text(target)
        );
    }
    text
}

/// Reads what [`to_text`] or [`Case::to_text`] wrote. A program comes back with all of its calls,
/// or not at all: one that was cut short, or has a call that is not described now, is left out.
pub(crate) fn parse(target: &Target, text: &str) -> Vec<Program> {
    let lines = Vec::from_iter(text.lines());
    let is_heading = |line: &&str| line.starts_with('#');
    // The store keeps the end of a long history, which then starts in the middle of a program.
    let start = (lines.iter().position(is_heading)).filter(|&at| lines[at] != SEPARATOR);
    let parts = lines[start.unwrap_or(0)..].split(is_heading);
    let read = parts.filter_map(|part| Program::parse_stored(target, &part.join("\n")).ok());
    let mut programs = Vec::from_iter(read.map(|(program, _)| program));
    programs.retain(|it| !(it.calls.iter()).any(|call| crate::calls::is_unknown(&target[call.id])));
    programs.split_off(programs.len().saturating_sub(MAX_PROGRAMS))
}

/// The cases to try, from the cheap and likely to the slow. `histories` has the programs of each
/// occurrence.
pub(super) fn suspects(histories: &[Vec<Program>], guest: &GuestOptions, hangs: bool) -> Vec<Case> {
    let mut histories = Vec::from_iter(histories.iter().filter(|it| !it.is_empty()));
    histories.sort_by_key(|history| history.last().map(|it| it.calls.len()));
    let patient = if hangs { WAIT_FOR_HANG } else { 5 * WAIT };
    // All programs or only the last; one worker; rounds; wait.
    let ways = [
        (false, false, 100, WAIT),
        (true, true, 2, WAIT),
        (false, true, 2000, WAIT),
        (true, false, 2, patient),
        (true, true, 20, patient),
    ];
    let mut cases = Vec::new();
    for (all, one_worker, rounds, wait) in ways {
        cases.extend(histories.iter().map(|history| Case {
            programs: history[if all { 0 } else { history.len() - 1 }..].to_vec(),
            needs: Needs {
                guest: guest.clone(),
                rounds,
                one_worker,
                wait,
            },
        }));
    }
    cases
}
