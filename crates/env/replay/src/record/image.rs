//! The events that describe an image as the kernel has loaded it.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use env_protocol::place::{RESERVED, overlaps};
use env_protocol::{Head, Kind, Launch, Role};
use zerocopy::IntoBytes;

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
    let args = [launch.entry, launch.stack, hide_vdso(tracee, launch.stack)?];
    let time = super::now();
    let event = |kind, args: [u64; 3]| {
        Event::new(Head {
            time,
            ..Head::with_args(kind, &args)
        })
    };
    let mut start = event(Kind::Start, args);
    start.push(Role::File, 0, program.as_os_str().as_bytes().to_vec());
    let command = fs::read(format!("/proc/{}/cmdline", tracee.pid))?;
    start.push(Role::Command, 0, command);
    let mut events = vec![start];
    let mappings = tracee.mappings()?;
    for mapping in mappings
        .iter()
        .filter(|it| it.is_vdso() || !it.is_the_kernels())
    {
        if overlaps(&(mapping.start..mapping.start + mapping.length), &RESERVED) {
            return Err(io::Error::other(format!(
                "it lies at {:#x}, which trapline needs",
                RESERVED.start
            )));
        }
        let args = [mapping.start, mapping.length, mapping.protection];
        let mut event = event(Kind::Map, args);
        let is_file = mapping.name.is_absolute();
        let file = if mapping.name == program {
            &link
        } else {
            &mapping.name
        };
        // The kernel has cleared the tail of the writable ones.
        let is_pristine = is_file && mapping.protection & libc::PROT_WRITE as u64 == 0;
        if is_pristine && let Some(pieces) = libraries.name(file, mapping, &tracee.memory) {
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
        let read = tracee.memory.read_exact_at(word.as_mut_bytes(), address);
        read.map(|()| word)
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
                .write_all_at([libc::AT_IGNORE, 0].as_bytes(), at)?,
            _ => {}
        }
    }
    Ok(entry)
}
