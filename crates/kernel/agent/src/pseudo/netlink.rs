//! Netlink requests, and the numbers of generic netlink's families.

use super::fail;
use super::fd::Fd;
use super::text::Text;
use crate::sys::{SysResult, syscall};

const HEADER_BYTES: usize = 16;
const GENERIC_HEADER_BYTES: usize = 4;
/// Tells the answer from those that a program has left unread on its socket.
const SEQUENCE: u32 = u32::from_le_bytes(*b"trap");
const MOST_UNREAD: usize = 16;

/// The length of `fixed` is a multiple of four. The kernel has handled it once this returns.
pub fn send(fd: u64, kind: u16, flags: i32, fixed: &[u8], parts: &[(u16, &[u8])]) -> SysResult {
    let mut message = [0u8; 256];
    let mut length = HEADER_BYTES + fixed.len();
    message[HEADER_BYTES..length].copy_from_slice(fixed);
    for (kind, value) in parts {
        let size = 4 + value.len();
        let Some(part) = message.get_mut(length..length + size) else {
            return fail(libc::ENAMETOOLONG);
        };
        part[..2].copy_from_slice(&(size as u16).to_le_bytes());
        part[2..4].copy_from_slice(&kind.to_le_bytes());
        part[4..].copy_from_slice(value);
        length += size.next_multiple_of(4);
    }
    message[..4].copy_from_slice(&(length as u32).to_le_bytes());
    message[4..6].copy_from_slice(&kind.to_le_bytes());
    message[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | flags) as u16).to_le_bytes());
    message[8..12].copy_from_slice(&SEQUENCE.to_le_bytes());
    // SAFETY: the kernel only reads, and `length` is within `message`.
    unsafe { syscall!(SYS_sendto, fd, message.as_ptr(), length, libc::MSG_DONTWAIT) }
}

/// Asks through the program's socket, or through one of its own if that is negative.
pub fn family_id(name: u64, socket: i32) -> SysResult {
    let name = Text::at(name)?;
    let own = (socket < 0).then(|| Fd::netlink(libc::NETLINK_GENERIC));
    let own = own.transpose()?;
    let fd = own.as_ref().map_or(socket as u64, |own| own.0);
    let command = [libc::CTRL_CMD_GETFAMILY as u8, 1, 0, 0];
    let name = name.c_str().to_bytes_with_nul();
    let parts = [(libc::CTRL_ATTR_FAMILY_NAME as u16, name)];
    send(fd, libc::GENL_ID_CTRL as u16, 0, &command, &parts)?;
    for _ in 0..MOST_UNREAD {
        // The number comes early in the answer, and the rest is cut off.
        let mut answer = [0u8; 256];
        let (to, size) = (answer.as_mut_ptr(), answer.len());
        // SAFETY: the kernel writes no more than `answer` holds.
        unsafe { syscall!(SYS_recvfrom, fd, to, size, libc::MSG_DONTWAIT) }?;
        if answer[8..12] == SEQUENCE.to_le_bytes() {
            return id_in(&answer).unwrap_or(fail(libc::EPROTO));
        }
    }
    fail(libc::EPROTO)
}

fn id_in(answer: &[u8]) -> Option<SysResult> {
    let half = |at: usize| Some(u16::from_le_bytes(*answer.get(at..)?.first_chunk()?));
    if i32::from(half(4)?) == libc::NLMSG_ERROR {
        let errno = half(HEADER_BYTES)?.wrapping_neg();
        return (1..4096).contains(&errno).then_some(Err(errno));
    }
    let mut at = HEADER_BYTES + GENERIC_HEADER_BYTES;
    while i32::from(half(at + 2)?) != libc::CTRL_ATTR_FAMILY_ID {
        at += usize::from(half(at)?).next_multiple_of(4).max(4);
    }
    Some(Ok(half(at + 4)?.into()))
}
