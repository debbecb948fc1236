//! The processes below a fuzzer that the benchmark started, found through their parents and never by name.

use std::fs;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

use crate::process::{children, status_field};

/// What could leak.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Holdings {
    /// The fuzzer's heap, resident. Guests' memory, which it maps too, is not in it.
    pub megabytes: f64,
    pub descriptors: u64,
    pub threads: u64,
    /// The fuzzer and all that it started, zombies and living orphans included.
    pub processes: u64,
}

impl Holdings {
    /// `None` once the fuzzer has ended.
    pub fn of(fuzzer: u32) -> Option<Self> {
        let status = fs::read_to_string(format!("/proc/{fuzzer}/status")).ok()?;
        // The benchmark adopts orphans, and reaps them only at the end.
        let mut roots = children(std::process::id()).ok()?;
        roots.retain(|&pid| is_alive(pid));
        let sizes = roots.iter().map(|&pid| 1 + descendants(id(pid)).len());
        Some(Self {
            megabytes: status_field(&status, "RssAnon:")? as f64 / 1024.0,
            descriptors: fs::read_dir(format!("/proc/{fuzzer}/fd")).ok()?.count() as u64,
            threads: status_field(&status, "Threads:")?,
            processes: sizes.sum::<usize>() as u64,
        })
    }
}

pub fn descendants(root: u32) -> Vec<Pid> {
    let below = children(root).unwrap_or_default().into_iter();
    below
        .flat_map(|child| [child].into_iter().chain(descendants(id(child))))
        .collect()
}

/// Whether `victim` was alive below `root`, and so was killed.
pub fn kill(root: u32, victim: Pid) -> bool {
    // The descriptor is taken first, so the id cannot pass to a stranger after the check.
    pidfd_open(victim, PidfdFlags::empty()).is_ok_and(|handle| {
        descendants(root).contains(&victim)
            && is_alive(victim)
            && pidfd_send_signal(handle, Signal::KILL).is_ok()
    })
}

fn is_alive(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", id(pid)));
    status.is_ok_and(|it| !it.contains("\nState:\tZ"))
}

fn id(pid: Pid) -> u32 {
    pid.as_raw_nonzero().get().cast_unsigned()
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;
    use crate::process::command;

    #[test]
    fn only_a_descendant_is_killed() {
        let start = || command("sleep").arg("60").spawn().unwrap();
        let (mut one, mut other) = (start(), start());
        assert!(!kill(one.id(), Pid::from_child(&other)));
        assert!(other.try_wait().unwrap().is_none());
        for child in [&mut one, &mut other] {
            assert!(kill(std::process::id(), Pid::from_child(child)));
            assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        }
    }
}
