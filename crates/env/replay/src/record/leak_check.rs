//! The environment that a sanitizer reads, in which its check for leaks is off.

use std::{fs, io};

use memchr::memmem;

use crate::proc::{self, Mapping};

const NAME: &str = "LSAN_OPTIONS";

/// Writes it to the process's `descriptor`. False if the code at `caller` is no LeakSanitizer's.
pub fn write_environment(pid: i32, caller: u64, descriptor: u32) -> io::Result<bool> {
    if !is_sanitizer(pid, caller)? {
        return Ok(false);
    }
    let environment = fs::read(format!("/proc/{pid}/environ"))?;
    fs::write(
        format!("/proc/{pid}/fd/{descriptor}"),
        without_leak_check(&environment),
    )?;
    Ok(true)
}

/// A sanitizer makes its calls itself, from the file that holds the name of its options. That holds
/// whether it is linked in, loaded as a library or stripped of its symbols.
fn is_sanitizer(pid: i32, caller: u64) -> io::Result<bool> {
    let (mappings, memory) = (proc::mappings_of(pid)?, proc::memory_of(pid)?);
    let Some(code) = mappings.iter().find(|it| it.holds(caller)) else {
        return Ok(false);
    };
    let is_constant = |it: &&Mapping| it.protection & libc::PROT_WRITE as u64 == 0;
    let of_file = mappings.iter().filter(|it| it.name == code.name);
    let has_name = |it: &Mapping| reads_options(&it.read(&memory));
    Ok(code.name.is_absolute() && of_file.filter(is_constant).any(has_name))
}

/// Whether some of a program or library holds the name of LeakSanitizer's options.
pub fn reads_options(bytes: &[u8]) -> bool {
    memmem::find(bytes, NAME.as_bytes()).is_some()
}

/// A sanitizer takes the first variable of a name, and the last value of an option. It reads
/// `LSAN_OPTIONS` after `ASAN_OPTIONS`.
pub fn without_leak_check(environment: &[u8]) -> Vec<u8> {
    let start = format!("{NAME}=");
    let mut variables = environment.split(|byte| *byte == 0);
    let own = variables.find(|variable| variable.starts_with(start.as_bytes()));
    let own = own.unwrap_or(start.as_bytes());
    [own, b":detect_leaks=0\0", environment].concat()
}
