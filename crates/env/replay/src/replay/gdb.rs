//! Handing a replay to gdb.

use std::ffi::OsString;
use std::mem::offset_of;

use env_protocol::Channel;
use env_protocol::instruction::MARK;
use env_protocol::place::{CHANNEL, IMAGE};
use gdb::Gdb;

use crate::Result;

/// Attaches, hides the runtime's traps, and runs to the program's entry point.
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
        "set breakpoint pending on
set exec-wrapper false
set auto-load libthread-db off
set libthread-db-search-path /dev/null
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

pub fn attach(pid: u32, entry: u64, args: &[OsString]) -> Result<Gdb> {
    Gdb::start(&script(pid, entry), args)
}
