//! The events that describe an image as the kernel has loaded it.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use env_protocol::place::RESERVED;
use env_protocol::{Head, Kind, Launch, Plain, Role};

use super::libraries::Libraries;
use super::vdso;
use crate::recording::Event;
use crate::tracee::Tracee;

pub fn executable(pid: i32) -> PathBuf {
    format!("/proc/{pid}/exe").into()
}

/// A start, and then a map for each mapping.
pub fn capture(
    tracee: &Tracee,
    launch: &Launch,
    libraries: &mut Libraries,
) -> io::Result<Vec<Event>> {
    let link = executable(tracee.pid);
    let program = fs::read_link(&link)?;
    let args = [
        launch.entry,
        launch.stack,
        hide_vdso(tracee, launch.stack)?,
        0,
        0,
        0,
    ];
    let mut start = Event::new(Head {
        args,
        time: super::now(),
        ..Head::new(Kind::Start)
    });
    start.push(Role::File, 0, program.as_os_str().as_bytes().to_vec());
    start.push(
        Role::Command,
        0,
        fs::read(format!("/proc/{}/cmdline", tracee.pid))?,
    );
    let time = start.head.time;
    let mut events = vec![start];
    for mapping in tracee
        .mappings()?
        .iter()
        .filter(|mapping| mapping.is_vdso() || !mapping.is_the_kernels())
    {
        if mapping.start < RESERVED.end && RESERVED.start < mapping.start + mapping.length {
            return Err(io::Error::other(format!(
                "it lies at {:#x}, which trapline needs",
                RESERVED.start
            )));
        }
        let args = [mapping.start, mapping.length, mapping.protection, 0, 0, 0];
        let mut event = Event::new(Head {
            args,
            time,
            ..Head::new(Kind::Map)
        });
        let is_file = mapping.name.is_absolute();
        let file = if mapping.name == program {
            &link
        } else {
            &mapping.name
        };
        // The kernel has cleared the tail of the writable ones.
        let is_pristine = is_file && mapping.protection & libc::PROT_WRITE as u64 == 0;
        if let Some(pieces) = is_pristine
            .then(|| libraries.name(file, mapping, &tracee.memory))
            .flatten()
        {
            event.pieces = pieces;
        } else if is_file || mapping.name == Path::new("[stack]") {
            event.push(Role::Content, mapping.start, mapping.read(&tracee.memory));
        } else if mapping.is_vdso() {
            let bytes = vdso::with_real_calls(mapping.read(&tracee.memory))?;
            tracee.memory.write_all_at(&bytes, mapping.start)?;
            event.push(Role::Content, mapping.start, bytes);
        }
        events.push(event);
    }
    Ok(events)
}

/// Takes the vDSO out of the auxiliary vector, so that the C library asks the kernel for the time.
/// Returns the program's entry point, which it meets on the way.
fn hide_vdso(tracee: &Tracee, stack: u64) -> io::Result<u64> {
    let word = |address| {
        let mut word = 0u64;
        tracee
            .memory
            .read_exact_at(word.bytes_mut(), address)
            .map(|()| word)
    };
    let mut at = stack + 8 * (word(stack)? + 2);
    while word(at)? != 0 {
        at += 8;
    }
    let mut entry = 0;
    for at in (at + 8..).step_by(16) {
        match word(at)? {
            libc::AT_NULL => break,
            libc::AT_ENTRY => entry = word(at + 8)?,
            libc::AT_SYSINFO_EHDR => tracee
                .memory
                .write_all_at([libc::AT_IGNORE, 0].bytes(), at)?,
            _ => {}
        }
    }
    Ok(entry)
}
