//! Checking what a mutant was told of paths that the recording never saw.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use env_protocol::control_block::Guess;

use crate::probes::Observed;
use crate::sources::text;

/// A fault came after a wrong guess about this path, so the real program may not have it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongGuess(pub String);

/// The C library does without these, and its callers cannot tell.
pub fn is_optional(path: &Path) -> bool {
    let places = [
        "/usr/share/locale",
        "/usr/share/locale-langpack",
        "/etc/localtime",
        "/proc/sys/vm/overcommit_memory",
        "/sys/devices/system/cpu",
    ];
    places.iter().any(|place| path.starts_with(place))
}

/// Python imports this once an exception has gone uncaught, and does without it.
fn begins_python_report(path: &Path) -> bool {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
    path.ends_with("traceback.py") && folder.as_bytes().starts_with(b"python3")
}

/// The first path in a mutant's log about which it was told something false, and how many alarms
/// came before it. Paths are only looked up, and never opened.
fn first_wrong(log: &[u8]) -> Option<(String, usize)> {
    let entries = log.split(|byte| *byte == 0).filter_map(<[u8]>::split_first);
    let mut guesses =
        Vec::from_iter(entries.map(|(kind, path)| (*kind, Path::new(OsStr::from_bytes(path)))));
    if let Some(report) = guesses
        .iter()
        .position(|(_, path)| begins_python_report(path))
    {
        guesses.truncate(report);
        // That import looks through the script's own folder first.
        guesses.pop_if(|(_, path)| path.is_dir());
    }
    let mut seen = HashSet::new();
    let wrong = guesses.iter().position(|&(kind, path)| {
        let exists = || path.is_absolute() && !is_optional(path) && path.exists();
        kind == Guess::Unfollowed as u8 || (seen.insert(path) && exists())
    })?;
    let alarms = guesses[..wrong]
        .iter()
        .filter(|it| it.0 == Guess::Alarm as u8);
    Some((
        text(guesses[wrong].1.as_os_str().as_bytes()),
        alarms.count(),
    ))
}

/// The path of a wrong guess that came before all of a mutant's faults. If some came before the
/// guess, they stand, and the later ones are dropped.
pub(super) fn check(log: &[u8], observed: &mut Observed) -> Option<String> {
    observed.faults().next()?;
    let (path, alarms) = first_wrong(log)?;
    if alarms == 0 {
        return Some(path);
    }
    // The fault that ended it may be one of the alarms.
    if observed.reported.len() >= alarms {
        observed.reported.truncate(alarms);
        observed.fault.take_if(|fault| !fault.is_sequel);
    }
    None
}
