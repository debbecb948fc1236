//! Ctrl-C as a request to stop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

/// A flag that SIGINT, SIGTERM and SIGHUP set.
pub fn catch() -> io::Result<Arc<AtomicBool>> {
    let stop = catch_termination()?;
    flag::register(SIGINT, Arc::clone(&stop))?;
    Ok(stop)
}

/// As [`catch`], without Ctrl-C.
pub fn catch_termination() -> io::Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    flag::register(SIGTERM, Arc::clone(&stop))?;
    if !hangup_is_ignored() {
        flag::register(SIGHUP, Arc::clone(&stop))?;
    }
    Ok(stop)
}

/// As [`catch`], with a second flag. While that is set, the signals end the process at once, as a
/// build needs.
pub fn catch_between_builds() -> io::Result<(Arc<AtomicBool>, Arc<AtomicBool>)> {
    let is_building = Arc::new(AtomicBool::new(false));
    let hangup = (!hangup_is_ignored()).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        flag::register_conditional_default(signal, Arc::clone(&is_building))?;
    }
    Ok((catch()?, is_building))
}

/// As [`catch`], but it holds the signal's number.
pub fn catch_number() -> io::Result<Arc<AtomicUsize>> {
    let stop = Arc::new(AtomicUsize::new(0));
    let hangup = (!hangup_is_ignored()).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM].into_iter().chain(hangup) {
        flag::register_usize(signal, Arc::clone(&stop), signal as usize)?;
    }
    Ok(stop)
}

/// Makes a write past the limit on file size fail like one to a full disk. It takes a handler, since
/// a recorded program would inherit an ignored signal.
pub fn survive_file_size_limit() {
    let _ = flag::register(SIGXFSZ, Arc::default());
}

/// Makes Ctrl-C do nothing here, since it is meant for an interactive child.
pub fn leave_to_child() -> io::Result<()> {
    flag::register(SIGINT, Arc::default()).map(drop)
}

/// As under `nohup`.
fn hangup_is_ignored() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 != 0)
}
