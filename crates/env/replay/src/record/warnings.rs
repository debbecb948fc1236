//! What a user should know of the things that could not be captured.

use calltable::Arg;
use env_protocol::{Kind, Role, flag};

use crate::describe::call_name;
use crate::recording::Event;

const MAX_WARNINGS: usize = 32;
const MEMORY_FILES: [&str; 2] = ["/dev/shm/", "/memfd:"];
const UNSEEN: &str = "what another process writes there is not recorded";

#[derive(Default)]
pub struct Warnings(pub Vec<String>);

impl Warnings {
    pub fn add(&mut self, warning: String) {
        if self.0.len() < MAX_WARNINGS && !self.0.contains(&warning) {
            self.0.push(warning);
        }
    }

    pub fn inspect(&mut self, event: &Event) {
        if let Some(warning) = event.head.is(Kind::Call).then(|| about(event)).flatten() {
            self.add(warning);
        }
    }
}

fn about(event: &Event) -> Option<String> {
    let head = &event.head;
    let name = || call_name(head.number);
    let number = i64::from(head.number);
    if head.has(flag::REFUSED) {
        return match number {
            // C libraries and common tools try these, and do just as well without.
            libc::SYS_rseq
            | libc::SYS_clone3
            | libc::SYS_copy_file_range
            | libc::SYS_pkey_alloc
            | libc::SYS_madvise => None,
            _ if calltable::lookup(head.number).is_none() => None,
            libc::SYS_io_uring_setup | libc::SYS_io_uring_enter | libc::SYS_io_uring_register => {
                Some(
                    "io_uring cannot be recorded, so the program was told that the kernel lacks it"
                        .to_owned(),
                )
            }
            libc::SYS_seccomp | libc::SYS_prctl if head.result == 0 => Some(
                "the program's seccomp filter was not installed, since it would stop the recording"
                    .to_owned(),
            ),
            _ if head.result == -i64::from(libc::EAGAIN) => Some(
                "the program was refused a process or a thread, since no more can be recorded at once; \
                 `ulimit -f` and `ulimit -v` lower the number of processes"
                    .to_owned(),
            ),
            _ => Some(format!(
                "a use of {} cannot be recorded, so the program was told that it failed",
                name()
            )),
        };
    }
    if head.has(flag::UNKNOWN) {
        let kinds = calltable::args_of(head.number);
        let request = match kinds.first() {
            Some(Arg::Fd) => head.args[1] as u32,
            _ => head.args[0] as u32,
        };
        return Some(format!(
            "{} request {request:#x} is not known, so what it wrote to memory is not recorded",
            name()
        ));
    }
    let shares_file = head.has(flag::BACKED) && head.args[3] as i32 & libc::MAP_SHARED != 0;
    match number {
        _ if head.has(flag::SHARES) => Some(format!(
            "the program has shared memory in common with its child; {UNSEEN}"
        )),
        libc::SYS_shmat if head.result >= 0 => Some(format!(
            "the program attached System V shared memory; {UNSEEN}"
        )),
        libc::SYS_mmap if shares_file => {
            let path = String::from_utf8_lossy(event.piece(Role::File).unwrap_or(b"a file"));
            // Caches are mapped in the same way, read-only, and do not change.
            let changes = head.args[2] as i32 & libc::PROT_WRITE != 0
                || MEMORY_FILES.iter().any(|start| path.starts_with(start));
            changes.then(|| format!("the program mapped {path} as shared memory; {UNSEEN}"))
        }
        _ => None,
    }
}
