//! Putting the runtime into a process that has just executed a program, with ptrace.

use std::fs::File;
use std::io;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use env_protocol::place::IMAGE;
use env_protocol::{Launch, Mode};
use libc::{c_int, c_uint, pid_t, user_regs_struct};
use object::{Object, ObjectSegment};
use zerocopy::IntoBytes;

use crate::proc::{Mapping, mappings_of, memory_of};

/// The ELF parser reads headers in place.
#[repr(align(8))]
struct Aligned<T: ?Sized>(T);

static RUNTIME: &Aligned<[u8]> = &Aligned(*include_bytes!(env!("TRAPLINE_RUNTIME")));

const SYSCALL: [u8; 2] = [0x0f, 0x05];
const CALL_STOP: c_int = libc::SIGTRAP | 0x80;
const CODE_SEGMENT_64: u64 = 0x33;
pub const OPTIONS: c_int = libc::PTRACE_O_TRACESYSGOOD | libc::PTRACE_O_TRACEEXEC;

fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// A request whose last argument is a number.
pub fn request(request: c_uint, task: pid_t, data: c_int) -> io::Result<()> {
    // SAFETY: callers pass only requests that touch none of this process's memory.
    checked(unsafe { libc::ptrace(request, task, 0usize, data as usize) })
}

/// A request that reads or fills one `T`.
fn transfer<T>(request: c_uint, task: pid_t, value: &mut T) -> io::Result<()> {
    // SAFETY: callers pair each request with the type that it transfers, which is all integers.
    checked(unsafe { libc::ptrace(request, task, size_of::<T>(), &raw mut *value) })
}

/// The task and status of the next change in a child or tracee of this thread.
pub fn wait(task: pid_t, flags: c_int) -> io::Result<Option<(pid_t, c_int)>> {
    let (mut status, flags) = (0, flags | libc::__WALL | libc::__WNOTHREAD);
    loop {
        // SAFETY: the kernel writes only the status.
        let found = unsafe { libc::waitpid(task, &raw mut status, flags) };
        match checked(found) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            done => return done.map(|()| (found != 0).then_some((found, status))),
        }
    }
}

/// Starts a command that stops before its first instruction, with the shared memory at descriptor
/// `place`. It dies with this thread.
pub fn spawn(
    command: &mut Command,
    shared: RawFd,
    place: RawFd,
    own_session: bool,
) -> io::Result<Child> {
    let prepare = move || {
        let trap = 1u64 << (libc::SIGTRAP - 1);
        // SAFETY: these calls take numbers, or read a local, and all may be made after a fork.
        unsafe {
            checked(libc::dup2(shared, place))?;
            checked(libc::fcntl(place, libc::F_SETFD, 0))?;
            checked(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
            if own_session {
                checked(libc::setsid())?;
            }
            // A replay works without this, but a debugger then finds the symbols where the
            // kernel would have put them.
            libc::personality((libc::personality(0xffff_ffff) | libc::ADDR_NO_RANDOMIZE) as _);
            checked(libc::syscall(
                libc::SYS_rt_sigprocmask,
                libc::SIG_UNBLOCK,
                &raw const trap,
                0usize,
                8usize,
            ))?;
        }
        request(libc::PTRACE_TRACEME, 0, 0)
    };
    // SAFETY: the closure neither allocates nor takes locks.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// A process that stands at its image's first instruction.
pub struct Tracee {
    pub pid: pid_t,
    pub memory: File,
    registers: user_regs_struct,
    mask: u64,
}

impl Tracee {
    /// Takes a child of [`spawn`].
    pub fn spawned(pid: pid_t) -> io::Result<Self> {
        match wait(pid, 0)? {
            Some((_, status)) if libc::WIFSTOPPED(status) => {
                request(libc::PTRACE_SETOPTIONS, pid, OPTIONS)?
            }
            _ => return Err(io::Error::other("it ended before its first instruction")),
        }
        Self::stopped(pid)
    }

    /// Takes a process that has reported an `execve`, and is still inside it.
    pub fn executing(pid: pid_t) -> io::Result<Self> {
        run_to_call_stop(pid)?;
        Self::stopped(pid)
    }

    fn stopped(pid: pid_t) -> io::Result<Self> {
        // SAFETY: the registers are all integers.
        let (mut registers, mut mask) = (unsafe { std::mem::zeroed::<user_regs_struct>() }, 0u64);
        transfer(libc::PTRACE_GETREGS, pid, &mut registers)?;
        transfer(libc::PTRACE_GETSIGMASK, pid, &mut mask)?;
        Ok(Self {
            pid,
            memory: memory_of(pid)?,
            registers,
            mask,
        })
    }

    pub fn is_64_bit(&self) -> bool {
        self.registers.cs == CODE_SEGMENT_64
    }

    pub fn mappings(&self) -> io::Result<Vec<Mapping>> {
        mappings_of(self.pid)
    }

    /// What the runtime needs to go on with the image as it stands.
    pub fn launch(&self, mode: Mode, descriptor: u32, slot: usize) -> Launch {
        Launch {
            mode: mode as u64,
            descriptor: descriptor.into(),
            slot: slot as u64,
            host: std::process::id().into(),
            entry: self.registers.rip,
            stack: self.registers.rsp,
            ..Launch::default()
        }
    }

    /// Copies the runtime in, and points the process at it.
    pub fn inject(&self, launch: &Launch) -> io::Result<()> {
        transfer(libc::PTRACE_SETSIGMASK, self.pid, &mut { u64::MAX })?;
        self.map_image()?;
        let runtime = object::File::parse(&RUNTIME.0).map_err(io::Error::other)?;
        for segment in runtime.segments() {
            self.memory
                .write_all_at(segment.data().map_err(io::Error::other)?, segment.address())?;
        }
        let rsp = IMAGE.end - size_of::<Launch>() as u64;
        self.memory.write_all_at(launch.as_bytes(), rsp)?;
        let mut registers = user_regs_struct {
            rip: runtime.entry(),
            rsp,
            orig_rax: u64::MAX,
            ..self.registers
        };
        transfer(libc::PTRACE_SETREGS, self.pid, &mut registers)?;
        transfer(libc::PTRACE_SETSIGMASK, self.pid, &mut { self.mask })
    }

    /// Lets it run, so that a debugger can attach.
    pub fn release(self) -> io::Result<()> {
        request(libc::PTRACE_DETACH, self.pid, 0)
    }

    fn map_image(&self) -> io::Result<()> {
        let mut original = [0; SYSCALL.len()];
        self.memory
            .read_exact_at(&mut original, self.registers.rip)?;
        self.memory.write_all_at(&SYSCALL, self.registers.rip)?;
        let mut registers = user_regs_struct {
            rax: libc::SYS_mmap as u64,
            rdi: IMAGE.start,
            rsi: IMAGE.end - IMAGE.start,
            rdx: (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) as u64,
            r10: (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE) as u64,
            r8: u64::MAX,
            r9: 0,
            ..self.registers
        };
        transfer(libc::PTRACE_SETREGS, self.pid, &mut registers)?;
        run_to_call_stop(self.pid)?;
        run_to_call_stop(self.pid)?;
        transfer(libc::PTRACE_GETREGS, self.pid, &mut registers)?;
        self.memory.write_all_at(&original, self.registers.rip)?;
        match registers.rax == IMAGE.start {
            true => Ok(()),
            false => Err(io::Error::from_raw_os_error(
                registers.rax.wrapping_neg() as i32
            )),
        }
    }
}

fn run_to_call_stop(pid: pid_t) -> io::Result<()> {
    loop {
        request(libc::PTRACE_SYSCALL, pid, 0)?;
        match wait(pid, 0)? {
            Some((_, status))
                if libc::WIFSTOPPED(status) && libc::WSTOPSIG(status) == CALL_STOP =>
            {
                return Ok(());
            }
            Some((_, status)) if libc::WIFSTOPPED(status) => {}
            _ => return Err(io::Error::from_raw_os_error(libc::ESRCH)),
        }
    }
}

#[cfg(test)]
mod tests {
    use object::ObjectSection;

    use super::*;

    #[test]
    fn the_runtime_needs_no_library_and_leaves_room_for_its_stack() {
        let runtime = object::File::parse(&RUNTIME.0).unwrap();
        let names: Vec<_> = runtime
            .sections()
            .map(|section| section.name().unwrap().to_owned())
            .collect();
        assert!(
            !names
                .iter()
                .any(|name| [".interp", ".dyn", ".rela", ".tbss", ".tdata"]
                    .iter()
                    .any(|bad| name.starts_with(bad))),
            "{names:?}"
        );
        assert!(runtime.segments().count() > 0);
        for segment in runtime.segments() {
            assert!(segment.address() >= IMAGE.start);
            assert!(segment.address() + segment.size() <= IMAGE.end - (256 << 10));
        }
    }
}
