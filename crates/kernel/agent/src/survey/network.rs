//! The generic netlink families and the kinds of socket of a survey.

use kernel_protocol::survey::{ANY_PROTOCOL, FAMILY, POLICY, SOCKET};

use super::Records;
use crate::sys::{self, syscall};

const CONTROLLER: u16 = 16;
const GET_FAMILY: u8 = 3;
const GET_POLICY: u8 = 10;
const HEADER_BYTES: usize = 16;
/// The controller numbers families in order, from its own number on, and keeps two in reserve.
const RESERVED_FAMILIES: u16 = 3;

/// Above `AF_MAX`, to allow for later kernels.
const SOCKET_FAMILIES: u16 = 64;
const SOCKET_TYPES: [u16; 7] = [1, 2, 3, 4, 5, 6, 10];
/// No family has given this number a meaning.
const ODD_PROTOCOL: u16 = 241;
/// MPTCP's is the highest.
const INET_PROTOCOLS: u16 = 263;
const OTHER_PROTOCOLS: u16 = 32;

pub fn families(records: &mut Records) {
    let Ok(fd) = socket(libc::AF_NETLINK as u16, 3, libc::NETLINK_GENERIC as u16) else {
        return;
    };
    let count = dump(fd, GET_FAMILY, &[], |it| records.add(FAMILY, &[it]));
    for id in CONTROLLER..CONTROLLER + count + RESERVED_FAMILIES {
        let attribute = [6, 1, id, 0].map(u16::to_le_bytes);
        let attribute = attribute.as_flattened();
        dump(fd, GET_POLICY, attribute, |it| records.add(POLICY, &[it]));
    }
    sys::close(fd);
}

/// Shows `visit` the attributes of each message of the answer, and returns how many there were.
fn dump(fd: u64, command: u8, attributes: &[u8], mut visit: impl FnMut(&[u8])) -> u16 {
    let length = (HEADER_BYTES + 4 + attributes.len()) as u32;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let request = [
        &length.to_le_bytes()[..],
        &CONTROLLER.to_le_bytes(),
        &flags.to_le_bytes(),
        &[0; 8],
        &[command, 1, 0, 0],
        attributes,
    ]
    .concat();
    // SAFETY: the kernel reads `request` and no further.
    let _ = unsafe { syscall!(SYS_write, fd, request.as_ptr(), request.len()) };
    let (mut buffer, mut count) = (vec![0u8; 32 << 10], 0);
    let (start, size) = (buffer.as_mut_ptr(), buffer.len());
    // SAFETY: the kernel writes to `buffer` and no further. Each read has it go on with the dump.
    while let Ok(read) = unsafe { syscall!(SYS_recvfrom, fd, start, size, libc::MSG_DONTWAIT) } {
        let mut rest = &buffer[..read as usize];
        while let Some(&[a, b, c, d, low, high]) = rest.first_chunk() {
            let length = (u32::from_le_bytes([a, b, c, d]) as usize).max(HEADER_BYTES);
            if u16::from_le_bytes([low, high]) == CONTROLLER {
                visit(rest.get(HEADER_BYTES + 4..length).unwrap_or_default());
                count += 1;
            }
            rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
        }
    }
    count
}

pub fn sockets(records: &mut Records) {
    for family in 1..SOCKET_FAMILIES {
        let is_inet = matches!(family.into(), libc::AF_INET | libc::AF_INET6);
        let protocols = if is_inet {
            INET_PROTOCOLS
        } else {
            OTHER_PROTOCOLS
        };
        for kind in SOCKET_TYPES {
            let mut add = |protocol: u16| {
                let numbers = [family, kind, protocol].map(u16::to_le_bytes);
                records.add(SOCKET, &[numbers.as_flattened()]);
            };
            let exists = |protocol| socket(family, kind, protocol).map(sys::close);
            match exists(ODD_PROTOCOL).map_err(i32::from) {
                Ok(()) => add(ANY_PROTOCOL),
                Err(libc::EAFNOSUPPORT) if exists(0) == Err(libc::EAFNOSUPPORT as u16) => {}
                Err(_) => (0..protocols)
                    .filter(|&it| exists(it).is_ok())
                    .for_each(add),
            }
        }
    }
}

fn socket(family: u16, kind: u16, protocol: u16) -> sys::SysResult {
    // SAFETY: takes no pointer.
    unsafe { syscall!(SYS_socket, family, kind, protocol) }
}
