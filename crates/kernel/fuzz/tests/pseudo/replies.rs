//! Netlink requests, whose results are in the kernel's replies.

use libc::{EAGAIN, EINVAL, ENOENT};

use crate::cases::{Case, SUCCESS, case};

const REQUEST: u8 = 1;
const ACKED: u8 = 5;

/// Asks the controller for a family, with an attribute of this type and value.
fn message(flags: u8, kind: u8, value: &[u8]) -> String {
    let length = 24 + value.len() as u8;
    let header = [length, 0, 0, 0, 16, 0, flags, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let fixed = [3, 1, 0, 0, 4 + value.len() as u8, 0, kind, 0];
    let bytes = [&header[..], &fixed, value].concat();
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn write(socket: &str, messages: &[&str]) -> String {
    format!(
        "write$bytes({socket}, &AUTO=\"{}\", AUTO)",
        messages.concat()
    )
}

pub fn all() -> Vec<Case> {
    let known = &message(REQUEST, 2, b"nlctrl\0\0");
    let acked = &message(ACKED, 2, b"nlctrl\0\0");
    let unknown = &message(REQUEST, 2, b"nobody\0\0");
    let opened = || case().gives("r0 = socket(16, 0x803, 16)", 3);
    let read = "read(r0, &AUTO=\"\"/999, AUTO)";
    // An error holds a header, the number and the request.
    let (ack_size, error_size) = (36, 52);
    vec![
        opened()
            .fails(write("r0", &[&message(REQUEST, 2, b"unending")]), EINVAL)
            .gives(write("r0", &[acked]), 32)
            .fails(write("r0", &[unknown]), ENOENT)
            .fails(write("r0", &[acked, unknown]), ENOENT)
            .gives(write("r0", &[known, known]), 64),
        // The program reads every reply, in order.
        opened()
            .gives(write("r0", &[acked]), 32)
            .fails(write("r0", &[unknown]), ENOENT)
            .gives(write("3", &[known]), 32)
            .gives(read, SUCCESS)
            .gives(read, ack_size)
            .gives(read, error_size)
            .gives(read, SUCCESS)
            .fails(read, EAGAIN)
            .fails(write("r0", &[known, unknown]), ENOENT)
            .gives(read, SUCCESS)
            .gives(read, error_size)
            .fails(read, EAGAIN),
    ]
}
