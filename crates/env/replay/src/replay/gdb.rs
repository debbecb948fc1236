//! Handing a replay to gdb.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::mem::offset_of;
use std::os::fd::AsRawFd;
use std::process::{Child, Command};

use env_protocol::Channel;
use env_protocol::instruction::MARK;
use env_protocol::place::{CHANNEL, IMAGE};
use rustix::fs::MemfdFlags;

use crate::{Result, command, error};

pub struct Debugger {
    pub child: Child,
    /// gdb opens it through `/proc`.
    _script: File,
}

/// Attaches, hides the runtime's traps, and runs to the program's entry point. gdb's own `run` would
/// start the real program outside the replay, so it is made to continue instead.
fn script(pid: u32, entry: u64) -> String {
    let byte = |offset: u8| format!("*(unsigned char *)($pc + {offset})");
    let [first, second, third] = [0, 1, 2].map(byte);
    let marked = format!("{first} == {MARK} || {second} == {MARK} || {third} == {MARK}");
    let time_stamp = format!("{first} == 0x0f && ({second} == 0x31 || {second} == 0x01)");
    let (waiting, start, end) = (
        CHANNEL + offset_of!(Channel, waiting) as u64,
        IMAGE.start,
        IMAGE.end,
    );
    format!(
        "set confirm off
set breakpoint pending on
set exec-wrapper false
set auto-load libthread-db off
set libthread-db-search-path /dev/null
define run
continue
end
pipe attach {pid} | cat >/dev/null
pipe handle SIGSYS SIGSEGV nostop noprint pass | cat >/dev/null
set language c
pipe catch signal SIGSEGV | cat >/dev/null
condition $bpnum ((unsigned long)$pc < {start} || (unsigned long)$pc >= {end}) \
&& !($_siginfo.si_code == 128 && ({marked} || {time_stamp}))
set var *(int *){waiting} = 0
pipe tbreak *{entry} | cat >/dev/null
set language auto
continue
"
    )
}

impl Debugger {
    pub fn attach(pid: u32, entry: u64, args: &[OsString]) -> Result<Self> {
        let write = || {
            let mut file = File::from(rustix::fs::memfd_create("gdb", MemfdFlags::CLOEXEC)?);
            file.write_all(script(pid, entry).as_bytes()).map(|()| file)
        };
        let file = write().map_err(error::system("write gdb's script"))?;
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        let child = Command::new("gdb")
            .args(["-q", "-x", &path])
            .args(args)
            .spawn();
        let child = child.map_err(|error| {
            command::refusal("gdb".as_ref(), error, "install gdb, or put it on PATH")
        })?;
        Ok(Self {
            child,
            _script: file,
        })
    }
}
