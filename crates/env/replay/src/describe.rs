//! Events as text, for traces and for reports of where a replay went astray.

use std::fmt::Write;
use std::io;
use std::sync::atomic::Ordering::SeqCst;

use calltable::Arg;
use env_protocol::{Channel, Kind, Role, instruction};

use crate::recording::Event;

/// A trace shows this much of a message.
const SHOWN_BYTES: usize = 32;

const SIGNALS: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG",
    "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];

pub fn signal(number: u64) -> String {
    match SIGNALS.get((number as usize).wrapping_sub(1)) {
        Some(name) => format!("SIG{name}"),
        None => format!("signal {number}"),
    }
}

pub fn instruction(number: u32) -> &'static str {
    match number {
        instruction::RDTSC => "rdtsc",
        instruction::RDTSCP => "rdtscp",
        instruction::CPUID => "cpuid",
        _ => "rdrand",
    }
}

pub fn call_name(number: u32) -> String {
    calltable::lookup(number)
        .map_or_else(|| format!("call_{number}"), |call| call.name().to_owned())
}

/// A call with its arguments. Those that point to one of the event's pieces show its bytes.
pub fn call(event: &Event) -> String {
    let kinds = calltable::lookup(event.head.number).map_or(&[Arg::Ptr; 6][..], |call| call.args());
    let args = kinds.iter().zip(event.head.args).map(|(kind, value)| {
        let piece = event
            .pieces
            .iter()
            .find(|piece| piece.address == value && value != 0);
        match (kind, piece) {
            (Arg::Path, Some(piece)) => format!("\"{}\"", piece.bytes.escape_ascii()),
            (Arg::Sent | Arg::Received, Some(piece)) => excerpt(&piece.bytes),
            (Arg::DirFd, _) if value as i32 == libc::AT_FDCWD => "AT_FDCWD".to_owned(),
            (Arg::Int | Arg::Fd | Arg::DirFd, _) => (value as i32).to_string(),
            (Arg::Long, _) => (value as i64).to_string(),
            _ if value == 0 => "0".to_owned(),
            (Arg::Flags, _) => format!("{:#x}", value as u32),
            _ => format!("{value:#x}"),
        }
    });
    format!(
        "{}({})",
        call_name(event.head.number),
        args.collect::<Vec<_>>().join(", ")
    )
}

fn excerpt(bytes: &[u8]) -> String {
    let more = if bytes.len() > SHOWN_BYTES { "..." } else { "" };
    format!(
        "\"{}\"{more}",
        bytes[..bytes.len().min(SHOWN_BYTES)].escape_ascii()
    )
}

/// One line, without control characters.
pub fn event(event: &Event) -> String {
    let head = &event.head;
    let mut line = match head.thread {
        0 => String::new(),
        thread => format!("[thread {thread}] "),
    };
    let _ = match Kind::from_number(head.kind) {
        Some(Kind::Call) => write!(line, "{} = {}", call(event), result(head.result)),
        Some(Kind::Start) => write!(
            line,
            "start of {}",
            event.piece(Role::File).unwrap_or_default().escape_ascii()
        ),
        Some(Kind::Map | Kind::Enter) => write!(line, "the program's first mappings"),
        Some(Kind::Signal) => write!(
            line,
            "{} at {:#x}",
            signal(head.number.into()),
            head.args[0]
        ),
        Some(Kind::Instruction) => {
            write!(line, "{} at {:#x}", instruction(head.number), head.args[0])
        }
        Some(Kind::Thread) => write!(line, "start of the thread"),
        Some(Kind::LoopSkip) => write!(line, "leap to {:#x}", head.args[0]),
        _ if head.number != 0 => write!(line, "death by {}", signal(head.number.into())),
        _ => write!(line, "end of the process"),
    };
    line
}

fn result(value: i64) -> String {
    match value {
        -4095..0 => format!("-1, {}", io::Error::from_raw_os_error(-value as i32)),
        0..=0xffff_ffff => value.to_string(),
        _ => format!("{value:#x}"),
    }
}

/// Why a runtime gave up.
pub fn breakage(channel: &Channel) -> io::Error {
    match [0, 1].map(|at| channel.words[at].load(SeqCst)) {
        [0, _] => io::Error::other("trapline's runtime met a fault of its own"),
        [call, error] => {
            let error = io::Error::from_raw_os_error(error as i32);
            let call = call_name(call as u32);
            let text = format!("trapline's runtime could not use {call}: {error}");
            io::Error::new(error.kind(), text)
        }
    }
}
