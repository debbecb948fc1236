//! Sets a program apart when its calls would change what later programs share.
//!
//! Where the kernel lacks a kind of namespace, the program runs without it.

use std::ffi::CStr;

use wire::Effects;

use crate::sandbox::Sandbox;
use crate::shared::notes;
use crate::sys::{self, syscall};
use crate::workdir;

/// A bind mount that keeps the spare network namespace alive.
const SPARE_NETWORK: &CStr = c"/spare-network";
/// A new network namespace costs tens of programs, so exploration shares each among this many.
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

/// For the user that makes the calls.
pub fn renew_keyrings() {
    // SAFETY: the only pointer is null, which asks for a keyring without a name.
    unsafe {
        let _ = syscall!(SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0);
        for keyring in [
            libc::KEY_SPEC_USER_KEYRING,
            libc::KEY_SPEC_USER_SESSION_KEYRING,
        ] {
            let _ = syscall!(SYS_keyctl, libc::KEYCTL_CLEAR, keyring);
        }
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
        if sandbox.enter_as_keeper().is_ok() {
            sys::detach(SPARE_NETWORK);
        }
        sys::exit(0);
    }
}

fn enter_spare_network(clean: bool) {
    let uses = &notes().network_uses;
    if !clean && (1..NETWORK_USES).contains(&uses.get()) && join_spare_network().is_ok() {
        uses.raise();
    } else if sys::unshare(libc::CLONE_NEWNET).is_ok() {
        prepare_network();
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

/// Brings up the loopback interface of the caller's network namespace.
pub fn prepare_network() {
    let mut request = [0u8; size_of::<libc::ifreq>()];
    request[..2].copy_from_slice(b"lo");
    request[libc::IFNAMSIZ] = libc::IFF_UP as u8;
    // SAFETY: the array is as large as an ifreq.
    unsafe {
        if let Ok(socket) = syscall!(SYS_socket, libc::AF_INET, libc::SOCK_DGRAM, 0) {
            let _ = syscall!(SYS_ioctl, socket, libc::SIOCSIFFLAGS, request.as_mut_ptr());
            sys::close(socket);
        }
    }
    sys::tune(c"/proc/sys/net/ipv4/ping_group_range", "0 65535");
    // Fast open for clients and servers, with or without a cookie.
    sys::tune(c"/proc/sys/net/ipv4/tcp_fastopen", "1543");
    // A closed connection must neither hold its port nor inform the next one.
    sys::tune(c"/proc/sys/net/ipv4/tcp_max_tw_buckets", "0");
    sys::tune(c"/proc/sys/net/ipv4/tcp_no_metrics_save", "1");
}
