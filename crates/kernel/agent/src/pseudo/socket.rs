//! Sockets of the families that exist only in the kernel's first network namespace.

use super::fail;
use super::fd::Fd;
use crate::call::restart_trace;
use crate::sys::{self, SysResult, syscall};

/// A socket of any other family would let a program configure the network that all share.
const FAMILIES: [i32; 8] = [
    libc::AF_AX25,
    libc::AF_BLUETOOTH,
    libc::AF_IEEE802154,
    libc::AF_LLC,
    libc::AF_NETROM,
    libc::AF_NFC,
    libc::AF_ROSE,
    libc::AF_X25,
];
const NETLINK_PROTOCOLS: [i32; 2] = [libc::NETLINK_GENERIC, libc::NETLINK_RDMA];

/// A caller that may not enter that namespace, as in a sandbox, gets a socket of its own.
pub fn in_first_network(family: i32, kind: u64, protocol: i32) -> SysResult {
    let is_netlink = family == libc::AF_NETLINK && NETLINK_PROTOCOLS.contains(&protocol);
    if !is_netlink && !FAMILIES.contains(&family) {
        return fail(libc::EPERM);
    }
    let home = Fd::open(c"/proc/thread-self/ns/net", libc::O_RDONLY).and_then(|home| {
        join(&Fd::open(c"/proc/1/ns/net", libc::O_RDONLY)?)?;
        Ok(home)
    });
    restart_trace();
    // SAFETY: takes no pointer.
    let socket = unsafe { syscall!(SYS_socket, family, kind, protocol) };
    // An injected fault can fail one try.
    if home.is_ok_and(|home| join(&home).or_else(|_| join(&home)).is_err()) {
        sys::exit(1);
    }
    socket
}

fn join(namespace: &Fd) -> SysResult {
    // SAFETY: takes no pointer.
    unsafe { syscall!(SYS_setns, namespace.0, libc::CLONE_NEWNET) }
}

/// Going by its family, since a program can pass a socket on under any number.
pub fn may_be_of_first_network(fd: u64) -> bool {
    let (mut family, mut size) = (0i32, 4u32);
    let (level, option) = (libc::SOL_SOCKET, libc::SO_DOMAIN);
    let (value, size) = (&raw mut family, &raw mut size);
    // SAFETY: the option is one int, as `size` says.
    let asked = unsafe { syscall!(SYS_getsockopt, fd, level, option, value, size) };
    asked.is_ok() && (family == libc::AF_NETLINK || FAMILIES.contains(&family))
}
