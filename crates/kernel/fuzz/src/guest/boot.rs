//! Waits for a new guest's agent, and explains a guest that does not come up.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use wire::boot::{ERROR_LINE, NO_KCOV, READY_LINE};

use super::machine::{Machine, QEMU, no_coverage};
use super::qemu::Qemu;
use crate::{Error, Result};

/// A distribution's kernel takes half a minute on a busy host, and a set-up program may follow.
const BOOT_TIMEOUT: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(2);
const SHOWN_LINES: usize = 30;
const MAX_LINE_BYTES: usize = 300;

/// Returns the page frame of the mailbox's header.
pub fn wait_for_agent(qemu: &mut Qemu, machine: &Machine, stop: &AtomicBool) -> Result<u64> {
    let began = Instant::now();
    let mut lines = VecDeque::new();
    let mut line = String::new();
    let mut buffer = [0; 4096];
    let problem = loop {
        if stop.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if began.elapsed() > BOOT_TIMEOUT {
            break format!(
                "the agent did not start within {} s",
                BOOT_TIMEOUT.as_secs()
            );
        }
        let Some(bytes) = qemu.read_console(&mut buffer) else {
            break "QEMU ended before the agent started".into();
        };
        machine.log_console(bytes);
        if bytes.is_empty() {
            std::thread::sleep(POLL);
        }
        let mut refusal = None;
        for &byte in bytes {
            if byte == b'\n' {
                if let Some(frame) = after(&line, READY_LINE).and_then(|it| it.parse().ok()) {
                    return Ok(frame);
                }
                match after(&line, ERROR_LINE) {
                    Some(NO_KCOV) => return Err(no_coverage(&machine.kernel_path)),
                    Some(reason) => refusal = Some(reason.to_owned()),
                    None => lines.push_back(line.clone()),
                }
                line.clear();
            } else if (byte == b' ' || byte.is_ascii_graphic()) && line.len() < MAX_LINE_BYTES {
                line.push(byte.into());
            }
        }
        lines.drain(..lines.len().saturating_sub(SHOWN_LINES));
        if let Some(reason) = refusal {
            break reason;
        }
    };
    let complaints = qemu.complaints();
    if let Some((_, refusal)) = complaints.rsplit_once(": -device ") {
        return Err(Error::BadInput(format!(
            "--device {refusal}\n  help: `{QEMU} -device help` lists the devices"
        )));
    }
    let said = lines.iter().map(String::as_str).chain(complaints.lines());
    let said: String = said.map(|line| format!("\n  | {line}")).collect();
    Err(Error::Failed(format!(
        "the guest did not come up: {problem}{said}\n  \
         help: run `trapline doctor`, or look at the boot with --append loglevel=7 --console-log FILE"
    )))
}

fn after<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    Some(line.split_once(marker)?.1.trim())
}
