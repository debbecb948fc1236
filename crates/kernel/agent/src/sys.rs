//! System calls without libc.
//!
//! The keeper and the worker share one block of thread-local storage, and a fuzzed call may take
//! it away, so neither can use `errno`.

use std::arch::asm;
use std::ffi::CStr;
use std::time::Duration;

/// The limit for programs.
pub const MAX_DESCRIPTORS: u64 = 256;

/// The value, or the error number.
pub type SysResult = Result<u64, u16>;

/// Makes a system call, casting each argument to a word.
macro_rules! syscall {
    ($number:ident $(, $arg:expr)*) => {
        $crate::sys::call(libc::$number, [$($arg as u64),*])
    };
}
pub(crate) use syscall;

/// # Safety
///
/// Pointers among `given` must be valid for the call, and the call must not unmap or overwrite
/// memory that Rust code refers to.
#[inline]
pub unsafe fn call<const N: usize>(number: libc::c_long, given: [u64; N]) -> SysResult {
    let mut args = [0; 6];
    args[..N].copy_from_slice(&given);
    // SAFETY: the caller vouches for the call.
    let result = unsafe { raw(number as u64, args, false) };
    kernel_protocol::mailbox::errno(result).map_or(Ok(result), Err)
}

/// With `forks`, a child that returns from the call exits without touching its stack, which may
/// be the parent's or none at all.
///
/// # Safety
///
/// As for [`call`].
#[inline]
pub unsafe fn raw(number: u64, args: [u64; 6], forks: bool) -> u64 {
    let result;
    // SAFETY: the registers are those of the system-call ABI, and the parent's are left alone.
    unsafe {
        asm!(
            "syscall",
            "test r12, r12",
            "jz 2f",
            "test rax, rax",
            "jnz 2f",
            "mov eax, {exit}",
            "xor edi, edi",
            "syscall",
            "ud2",
            "2:",
            exit = const libc::SYS_exit,
            inlateout("rax") number => result,
            in("rdi") args[0], in("rsi") args[1], in("rdx") args[2],
            in("r10") args[3], in("r8") args[4], in("r9") args[5],
            in("r12") u64::from(forks),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// As [`raw`], through the 32-bit entry. A kernel without one answers with SIGSEGV.
///
/// # Safety
///
/// As for [`call`].
#[inline]
pub unsafe fn raw_compat(number: u32, args: [u64; 6], forks: bool) -> u64 {
    let args = args.map(|arg| u64::from(arg as u32));
    let result: u32;
    // SAFETY: the registers are those of the i386 system-call ABI. The compiler keeps rbx and rbp
    // for itself, so they are swapped in and out again.
    unsafe {
        asm!(
            "xchg r13, rbx",
            "xchg r14, rbp",
            "int 0x80",
            "xchg r13, rbx",
            "xchg r14, rbp",
            "test r12, r12",
            "jz 2f",
            "test eax, eax",
            "jnz 2f",
            "mov eax, {exit}",
            "xor edi, edi",
            "syscall",
            "ud2",
            "2:",
            exit = const libc::SYS_exit,
            inlateout("eax") number => result,
            in("r13") args[0], in("rcx") args[1], in("rdx") args[2],
            in("rsi") args[3], in("rdi") args[4], in("r14") args[5],
            in("r12") u64::from(forks),
            lateout("r8") _, lateout("r9") _, lateout("r10") _, lateout("r11") _,
            options(nostack),
        );
    }
    // An error is negative, but an address above 2 GiB is not.
    let extended = result as i32 as u64;
    kernel_protocol::mailbox::errno(extended).map_or(result.into(), |_| extended)
}

/// Starts a task that shares this memory, and runs `main` on the stack that ends at `stack`.
///
/// # Safety
///
/// No living task may use the stack, and `argument` must outlive the new task.
pub unsafe fn spawn<T>(
    flags: i32,
    stack: u64,
    main: extern "C" fn(&T) -> !,
    argument: &T,
) -> SysResult {
    let result: u64;
    // SAFETY: the child has a stack of its own, and never returns.
    unsafe {
        asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, r12",
            "call r13",
            "2:",
            inlateout("rax") libc::SYS_clone => result,
            in("rdi") i64::from(flags | libc::CLONE_VM),
            in("rsi") stack,
            in("r12") argument,
            in("r13") main,
            lateout("rcx") _, lateout("r11") _,
        );
    }
    kernel_protocol::mailbox::errno(result).map_or(Ok(result), Err)
}

/// For the supervisor. Returns zero in the child, which is in the new `namespaces`.
pub fn fork(namespaces: i32) -> Result<i32, u16> {
    // SAFETY: a plain fork of a process with one thread, so no lock is held in the child.
    unsafe { syscall!(SYS_clone, namespaces | libc::SIGCHLD, 0, 0, 0, 0) }.map(|pid| pid as i32)
}

/// Returns the child's status, or -1.
pub fn wait_for(child: i32) -> i32 {
    let mut status = -1i32;
    // SAFETY: the kernel writes one int to `status`.
    let _ = unsafe { syscall!(SYS_wait4, child, &raw mut status, 0, 0) };
    status
}

pub fn yield_now() {
    // SAFETY: takes no pointer.
    let _ = unsafe { syscall!(SYS_sched_yield) };
}

pub fn exit(status: u8) -> ! {
    // SAFETY: the process ends either way. `ud2` is for one whose seccomp filter refuses to exit.
    unsafe {
        asm!("syscall", "ud2", in("rax") libc::SYS_exit_group, in("rdi") u64::from(status),
            options(noreturn, nostack));
    }
}

pub fn ticks() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

pub fn sleep(time: Duration) {
    let time = [time.as_secs(), time.subsec_nanos().into()];
    // SAFETY: the array has the layout of a timespec, and is only read.
    let _ = unsafe { syscall!(SYS_nanosleep, time.as_ptr(), 0) };
}

pub fn kill(pid: i32, signal: i32) -> SysResult {
    // SAFETY: takes no pointer.
    unsafe { syscall!(SYS_kill, pid, signal) }
}

/// Collects one child that has ended, or with `WUNTRACED` stopped: its id and status.
pub fn try_wait(options: i32) -> Option<(i32, i32)> {
    let mut status = 0i32;
    let options = options | libc::WNOHANG | libc::__WALL;
    // SAFETY: the kernel writes one int to `status`.
    let pid = unsafe { syscall!(SYS_wait4, -1i64, &raw mut status, options, 0) };
    pid.ok()
        .filter(|&pid| pid != 0)
        .map(|pid| (pid as i32, status))
}

/// A `task` of zero is the caller.
pub fn set_policy(task: i32, policy: i32) {
    let priority = 0i32;
    // SAFETY: a sched_param is one int, and is only read.
    let _ = unsafe { syscall!(SYS_sched_setscheduler, task, policy, &raw const priority) };
}

pub fn open(path: &CStr, flags: i32) -> SysResult {
    // SAFETY: the path ends in a zero.
    unsafe { syscall!(SYS_open, path.as_ptr(), flags, 0o600) }
}

pub fn close(fd: u64) {
    // SAFETY: takes no pointer, and callers pass only descriptors that no `File` owns.
    let _ = unsafe { syscall!(SYS_close, fd) };
}

/// Closes the descriptors in a range, both ends included.
pub fn close_range(first: u64, last: u64) {
    // SAFETY: takes no pointer, and neither the keeper nor the worker uses a `File`.
    if unsafe { syscall!(SYS_close_range, first, last, 0) }.is_err() {
        // Before Linux 5.9.
        (first..=last.min(MAX_DESCRIPTORS - 1)).for_each(close);
    }
}

/// Sets a tunable. Kernels differ in which they have, so failure is no error.
pub fn tune(path: &CStr, value: &str) {
    if let Ok(fd) = open(path, libc::O_WRONLY) {
        // SAFETY: the kernel reads `value` and no further.
        let _ = unsafe { syscall!(SYS_write, fd, value.as_ptr(), value.len()) };
        close(fd);
    }
}

pub fn mkdir(path: &CStr) -> SysResult {
    // SAFETY: the path ends in a zero.
    unsafe { syscall!(SYS_mkdir, path.as_ptr(), 0o777) }
}

pub fn chdir(path: &CStr) -> SysResult {
    // SAFETY: the path ends in a zero.
    unsafe { syscall!(SYS_chdir, path.as_ptr()) }
}

pub fn mount(source: &CStr, target: &CStr, flags: u64, options: &CStr) -> SysResult {
    let (source, target) = (source.as_ptr(), target.as_ptr());
    // SAFETY: every string ends in a zero. The source doubles as the file system's type.
    unsafe { syscall!(SYS_mount, source, target, source, flags, options.as_ptr()) }
}

pub fn detach(target: &CStr) {
    // SAFETY: the path ends in a zero.
    let _ = unsafe { syscall!(SYS_umount2, target.as_ptr(), libc::MNT_DETACH) };
}

pub fn unshare(namespaces: i32) -> SysResult {
    // SAFETY: takes no pointer.
    unsafe { syscall!(SYS_unshare, namespaces) }
}

/// Maps memory for reading and writing at exactly `address`. Without `fd` it is anonymous.
///
/// # Safety
///
/// Nothing that Rust code refers to may lie in the range.
pub unsafe fn map_at(address: u64, size: u64, flags: i32, fd: Option<u64>) -> SysResult {
    let flags = flags | libc::MAP_FIXED | if fd.is_none() { libc::MAP_ANONYMOUS } else { 0 };
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the caller vouches for the range.
    unsafe {
        syscall!(
            SYS_mmap,
            address,
            size,
            access,
            flags,
            fd.unwrap_or(u64::MAX),
            0
        )
    }
}
