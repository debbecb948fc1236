//! Telling what a descriptor refers to.

use libc::*;
use patch::Descriptor;

/// Going by a path alone, or by what a link in `/proc/self/fd` says.
pub(super) fn of_path(path: &str) -> Descriptor {
    let starts = |starts: &[&str]| starts.iter().any(|start| path.starts_with(start));
    match path {
        "/dev/null" | "/dev/zero" | "/dev/full" => Descriptor::Constant,
        "/dev/random" | "/dev/urandom" => Descriptor::Random,
        _ if starts(&["/dev/tty", "/dev/pt", "/dev/console"]) => Descriptor::Terminal,
        _ if starts(&["/dev/shm/", "/memfd:"]) => Descriptor::MemoryFile,
        _ if starts(&["/proc/", "/sys/"]) => Descriptor::KernelFile,
        _ if starts(&["anon_inode:"]) => Descriptor::Events,
        _ => Descriptor::File,
    }
}

/// Corrects a guess by a file's mode and its device's number.
pub(super) fn with_status(guess: Descriptor, mode: u32, device: u64) -> Descriptor {
    if !matches!(
        guess,
        Descriptor::File | Descriptor::Redirected | Descriptor::Unknown
    ) {
        return guess;
    }
    // The numbers are those of the kernel's `Documentation/admin-guide/devices.txt`.
    match (mode & S_IFMT, major(device), minor(device)) {
        (S_IFREG | S_IFBLK, ..) => Descriptor::File,
        (S_IFIFO, ..) => Descriptor::Pipe,
        (S_IFCHR, 1, 3 | 5 | 7) => Descriptor::Constant,
        (S_IFCHR, 1, 8 | 9) => Descriptor::Random,
        (S_IFCHR, 4 | 5 | 136..=143 | 166 | 188, _) => Descriptor::Terminal,
        (S_IFCHR, ..) => Descriptor::Device,
        // An anonymous inode has no type.
        (0, ..) => Descriptor::Events,
        _ => Descriptor::Unknown,
    }
}

pub(super) fn of_socket(family: i32, kind: i32, protocol: i32) -> Descriptor {
    match (family, kind & 0xf, protocol) {
        (AF_INET | AF_INET6, SOCK_STREAM, 0 | IPPROTO_TCP | IPPROTO_MPTCP) => Descriptor::Tcp,
        (AF_INET | AF_INET6, SOCK_DGRAM, 0 | IPPROTO_UDP) => Descriptor::Udp,
        (AF_UNIX, SOCK_STREAM, _) => Descriptor::UnixStream,
        (AF_UNIX, SOCK_SEQPACKET, _) => Descriptor::UnixPackets,
        (AF_UNIX, ..) => Descriptor::UnixDatagram,
        // This one protocol runs between programs.
        (AF_NETLINK, _, NETLINK_USERSOCK) => Descriptor::Unknown,
        (AF_NETLINK, ..) => Descriptor::Netlink,
        _ => Descriptor::Unknown,
    }
}

pub(super) fn connected(socket: Descriptor) -> Descriptor {
    match socket {
        Descriptor::Udp => Descriptor::ConnectedUdp,
        other => other,
    }
}
