//! Keeps the agent from running anywhere but in its own guest. Nothing lifts these checks.

use std::fs;
use std::path::Path;

use kernel_protocol::boot;

use crate::sandbox::Sandbox;
use crate::system;

/// Proof that the checks passed, and what the host asked for.
pub struct Options {
    pub blind: bool,
    pub leaks: bool,
    /// The user has said whether KCSAN is to run.
    pub decides_races: bool,
    pub sandbox: Sandbox,
    pub ticks_per_microsecond: u64,
}

pub fn check() -> Result<Options, String> {
    if std::process::id() != 1 {
        return Err("it is not PID 1".into());
    }
    // PID 1 of a container stops here, before anything is mounted.
    let token = fs::read_to_string(boot::TOKEN_FILE).map_err(|_| "it was given no token")?;
    if !Path::new("/proc/cmdline").exists() {
        system::mount(c"proc", c"/proc", c"")?;
    }
    let command_line = fs::read("/proc/cmdline").map_err(|error| error.to_string())?;
    let command_line = String::from_utf8_lossy(&command_line);
    let option = |name: &str| {
        let mut words = command_line.split_whitespace().rev();
        words.find_map(|word| word.strip_prefix(name))
    };
    if token.is_empty() || option(boot::TOKEN_OPTION) != Some(&token) {
        return Err("the kernel's command line does not hold its token".into());
    }
    let khz = option(boot::TICKS_OPTION).and_then(|khz| khz.parse::<u64>().ok());
    let sandbox = if option(boot::USER_OPTION).is_some() {
        Sandbox::User
    } else if option(boot::NAMESPACE_OPTION).is_some() {
        Sandbox::Namespace
    } else {
        Sandbox::None
    };
    Ok(Options {
        blind: option(boot::BLIND_OPTION).is_some(),
        leaks: option(boot::LEAKS_OPTION).is_some(),
        decides_races: option("kcsan.early_enable").is_some(),
        sandbox,
        ticks_per_microsecond: khz.unwrap_or(0).div_ceil(1000).max(1),
    })
}

/// Waits until a serial console has sent what was written to it.
pub fn flush_console() {
    // SAFETY: tcdrain takes no pointer, and fails harmlessly on what is no terminal.
    unsafe { libc::tcdrain(libc::STDERR_FILENO) };
}
