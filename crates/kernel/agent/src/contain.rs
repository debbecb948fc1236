//! Gives a program namespaces of its own when its calls would change what later programs share.
//!
//! Where the kernel lacks a kind of namespace, the program runs without it.

use std::ffi::CStr;

use kernel_protocol::Effects;

use crate::sandbox::Sandbox;
use crate::shared::notes;
use crate::sys::{self, syscall};
use crate::{c, workdir};

/// A bind mount that keeps the spare network namespace alive.
const SPARE_NETWORK: &CStr = c"/spare-network";
/// A new network namespace takes as long as tens of programs, so this many share each one.
const NETWORK_USES: u64 = 24;

/// The namespaces end when the caller does.
pub fn enter(effects: Effects, clean: bool) {
    // First, since it mounts in the namespace that all workers share.
    if effects.has(Effects::NETWORK) {
        enter_spare_network(clean);
    }
    if effects.has(Effects::MOUNTS) && sys::unshare(libc::CLONE_NEWNS).is_ok() {
        workdir::enter_private();
    }
    if effects.has(Effects::IPC) {
        let _ = sys::unshare(libc::CLONE_NEWIPC);
    }
    if effects.has(Effects::HOST_NAME) {
        let _ = sys::unshare(libc::CLONE_NEWUTS);
    }
}

pub fn create_spare_network_file() {
    let _ = sys::open(SPARE_NETWORK, libc::O_CREAT).map(sys::close);
}

/// Lets the spare network end with its last user. A frame can go round in it for ever, as when an
/// XDP program sends it back to the loopback interface, and the keeper then never gets to run.
pub fn abandon_spare_network(sandbox: Sandbox) {
    if notes().network_uses.get() == 0 {
        return;
    }
    notes().network_uses.set(0);
    // In a child, since a kernel in trouble may never finish unmounting.
    if sys::fork(0) == Ok(0) {
        if sandbox.enter_as_keeper() {
            sys::detach(SPARE_NETWORK);
        }
        sys::exit(0);
    }
}

fn enter_spare_network(clean: bool) {
    let uses = &notes().network_uses;
    if !clean && (1..NETWORK_USES).contains(&uses.get()) && join_spare_network().is_ok() {
        uses.increment();
    } else if sys::unshare(libc::CLONE_NEWNET).is_ok() {
        c::set_up_network();
        sys::detach(SPARE_NETWORK);
        create_spare_network_file();
        let _ = sys::mount(c"/proc/self/ns/net", SPARE_NETWORK, libc::MS_BIND, c"");
        uses.set(1);
    }
}

fn join_spare_network() -> sys::SysResult {
    let fd = sys::open(SPARE_NETWORK, libc::O_RDONLY)?;
    // SAFETY: takes no pointer.
    let joined = unsafe { syscall!(SYS_setns, fd, libc::CLONE_NEWNET) };
    sys::close(fd);
    joined
}
