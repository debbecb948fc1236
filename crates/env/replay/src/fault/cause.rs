//! Deciding what went wrong in a mutant, and which frames are to blame.

use env_protocol::probes::fault::*;
use env_protocol::probes::{Misuse, MisuseKind, Stop};
use symbols::unwind::RSP;

use super::stack::{self, Frame, Unwinder};
use super::{Evidence, Kind, sanitizer, wanted};
use crate::describe;
use crate::probes::Plan;

/// A function may use so much below its stack pointer.
const RED_ZONE: u64 = 128;

/// How a title names the frames that are to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Style {
    /// The function and its caller.
    Called,
    /// As `Called`, but for a signal that the program sent itself through its C library.
    Raised,
    /// The function alone, and not what is inlined in it.
    Function,
    /// The place from which a block was allocated or freed.
    Block(&'static str),
    /// As `Called`, but none if the program's own functions have all returned.
    Exited,
    /// None: the program's own text has given the whole title.
    Told,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Line(String),
    Stack(Vec<Frame>),
    Registers([u64; 17]),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Cause {
    pub kind: Kind,
    /// The start of the title.
    pub what: String,
    pub style: Style,
    pub blamed: Vec<Frame>,
    /// Where the program's own report says that it went wrong.
    pub source: Option<String>,
    pub parts: Vec<Part>,
}

impl Cause {
    pub fn find(evidence: &Evidence, plan: &Plan) -> Option<Self> {
        let mut stop = evidence.stop?;
        let unwinder = Unwinder {
            plan,
            mapped: &evidence.mapped,
        };
        let stack_at = |stop: &Stop| {
            unwinder.stack(&stop.registers, stop.trap == BREAKPOINT, &evidence.memory)
        };
        let mut frames = stack_at(&stop);
        let mut faulted = false;
        // A handler that is still running has not mended its fault, whatever ended the mutant.
        if let Some(handled) = evidence.handled.filter(|_| evidence.misuse.is_none())
            && frames.iter().any(|frame| frame.address == handled.restorer)
        {
            (stop, frames, faulted) = (handled, stack_at(&handled), true);
        }
        if !evidence.report.is_empty() {
            return sanitizer::cause(&evidence.report, frames, faulted, &unwinder);
        }
        let mut cause = match evidence.misuse {
            Some(misuse) => Self::of_misuse(&misuse, &stop, frames, &unwinder)?,
            None if let Some(status) = evidence.status.filter(|_| !faulted) => {
                wanted::of_status(status, frames, evidence)
            }
            None if stop.timed_out != 0 => {
                let line = "Its time ran out in this loop.".into();
                Self {
                    style: Style::Function,
                    ..Self::new(Kind::Hang, "hang", line, frames)
                }
            }
            None => Self::of_signal(&stop, frames, evidence, plan)?,
        };
        if cause.kind == Kind::Crash && stop.trap != 0 {
            cause.parts.push(Part::Registers(stop.registers));
        }
        Some(cause)
    }

    pub fn new(kind: Kind, what: &str, line: String, frames: Vec<Frame>) -> Self {
        Self {
            kind,
            what: what.to_owned(),
            style: Style::Called,
            blamed: frames.clone(),
            source: None,
            parts: vec![Part::Line(line), Part::Stack(frames)],
        }
    }

    /// Blames the recursion, if there is one, and not the call that happened to be the last.
    pub fn blame_recursion(&mut self, plan: &Plan) {
        self.style = Style::Function;
        if let Some(frame) = stack::recursing(&self.blamed, plan) {
            self.blamed = vec![frame];
        }
    }

    fn of_signal(
        stop: &Stop,
        frames: Vec<Frame>,
        evidence: &Evidence,
        plan: &Plan,
    ) -> Option<Self> {
        let kind = match stop.signal as i32 {
            libc::SIGABRT | libc::SIGTRAP => Kind::Abort,
            libc::SIGSEGV | libc::SIGBUS | libc::SIGILL | libc::SIGFPE | libc::SIGSYS => {
                Kind::Crash
            }
            _ => return None,
        };
        let name = describe::signal(stop.signal.into());
        let line = match stop.trap {
            PAGE_FAULT => format!("{name} on {} {:#x}.", access(stop), stop.address),
            GENERAL_PROTECTION => format!("{name} on an impossible address or instruction."),
            _ => format!("The program raised {name}."),
        };
        let mut cause = Self::new(kind, &name, line, frames);
        let pointer = stop.registers[RSP];
        let below_stack = (evidence.memory.first_from(pointer)).is_some_and(|bottom| {
            (pointer.saturating_sub(RED_ZONE)..bottom).contains(&stop.address)
        });
        if stop.trap == PAGE_FAULT && below_stack {
            cause.what = "stack overflow".to_owned();
            cause.blame_recursion(plan);
        } else if let Some(frame) = smashed(&cause.blamed, plan) {
            // Its callers are what has been overwritten.
            cause.what = "stack smashing".to_owned();
            (cause.style, cause.blamed) = (Style::Function, vec![frame]);
        } else if stop.signal == libc::SIGABRT as u32 {
            cause.style = Style::Raised;
        }
        Some(cause)
    }

    fn of_misuse(
        misuse: &Misuse,
        stop: &Stop,
        frames: Vec<Frame>,
        unwinder: &Unwinder,
    ) -> Option<Self> {
        let kind = MisuseKind::from_number(misuse.kind as u32)?;
        let [allocated, freed] = [&misuse.allocated, &misuse.freed].map(|it| unwinder.callers(it));
        let what = match kind {
            MisuseKind::Overflow | MisuseKind::PastOverflow => "heap overflow",
            MisuseKind::UseAfterFree | MisuseKind::PastUseAfterFree => "use after free",
            MisuseKind::DoubleFree => "double free",
            MisuseKind::InvalidFree => "invalid free",
        };
        let start = match kind {
            MisuseKind::DoubleFree | MisuseKind::InvalidFree => "The program freed".to_owned(),
            MisuseKind::PastOverflow | MisuseKind::PastUseAfterFree => {
                "An earlier access went to".to_owned()
            }
            _ if stop.trap == PAGE_FAULT => format!("The guard stopped {}", access(stop)),
            _ => "The program followed a pointer from freed memory,".to_owned(),
        };
        let position = position(misuse, kind, stop);
        let line = format!("{start} {:#x}{position}.", misuse.address);
        let mut cause = Self::new(Kind::Crash, what, line, frames);
        let origin = match kind {
            MisuseKind::PastOverflow => Some(("allocated", &allocated)),
            MisuseKind::PastUseAfterFree => Some(("freed", &freed)),
            _ => None,
        };
        if let Some((how, frames)) = origin {
            (cause.style, cause.blamed) = (Style::Block(how), frames.clone());
            cause
                .parts
                .insert(1, Part::Line("It was noticed here:".to_owned()));
        }
        if allocated.is_empty() && kind != MisuseKind::InvalidFree {
            let line = "The block was allocated before the first change.";
            cause.parts.push(Part::Line(line.to_owned()));
        }
        for (how, frames) in [("allocated", allocated), ("freed", freed)] {
            if !frames.is_empty() {
                let line = Part::Line(format!("The block was {how} here:"));
                cause.parts.extend([line, Part::Stack(frames)]);
            }
        }
        Some(cause)
    }
}

/// The frame whose stack protector has found its canary changed.
fn smashed(frames: &[Frame], plan: &Plan) -> Option<Frame> {
    let is_check = |frame: &Frame| frame.symbol(plan) == Some("__stack_chk_fail");
    let check = frames.iter().position(is_check)?;
    frames.get(check + 1).copied()
}

fn access(stop: &Stop) -> &'static str {
    match stop.error {
        code if code & FETCHING != 0 => "a jump to",
        code if code & WRITING != 0 => "a write to",
        _ => "a read of",
    }
}

/// Where the address lies in relation to its block, if that is known.
fn position(misuse: &Misuse, kind: MisuseKind, stop: &Stop) -> String {
    let (address, block, size) = (misuse.address, misuse.block, misuse.size);
    let through_poison = kind == MisuseKind::UseAfterFree && stop.trap != PAGE_FAULT;
    let in_chain = kind == MisuseKind::PastOverflow && misuse.allocated.rsp == 0;
    match address.checked_sub(block) {
        _ if in_chain => ", or near it, where the allocator keeps the size of a block".to_owned(),
        _ if block == 0 || through_poison => String::new(),
        Some(offset) => format!(", at offset {offset} of a block of {size} bytes"),
        None => format!(", {} before a block of {size} bytes", block - address),
    }
}
