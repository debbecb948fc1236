//! The wire and the pairs of sockets. The test kernel has taps, and no other kind of device.

use libc::{EAGAIN, EINVAL, ENOPKG, ENOPROTOOPT, EPROTONOSUPPORT};

use crate::cases::{Case, SUCCESS, case};

const WIRE: &str = "r0 = syz_net_tap(70)";
const WRITE: &str = "write(r1, &AUTO='abc', AUTO)";
const READ: &str = "read(r2, &AUTO=\"\"/9, AUTO)";
/// Port 7001 of the neighbours 10.70.0.2 and fd46::2.
const NEIGHBOUR: &str = "02001b590a460002";
const NEIGHBOUR6: &str = "0a001b5900000000fd460000000000000000000000000002";

fn padded(address: &str) -> String {
    format!("&AUTO=\"{address:0<56}\"")
}

fn connected(family: i32) -> Case {
    let pair = format!("r1 = syz_wire_pair(r0, {family}, 1, 0, 0, &AUTO={{<r2=>0, 0}}, 0)");
    case().gives(WIRE, SUCCESS).gives(pair, SUCCESS)
}

/// Data arrives only once it is reflected.
fn stream(family: i32) -> Case {
    connected(family)
        .gives(WRITE, 3)
        .fails(READ, EAGAIN)
        .gives("syz_wire_reflect(r0, 0, 0, 0, 0)", SUCCESS)
        .gives(READ, 3)
}

fn lost() -> Case {
    connected(libc::AF_INET)
        .gives(WRITE, 3)
        .gives("syz_wire_reflect(r0, 0x5555, 0, 0, 0)", SUCCESS)
        .fails(READ, EAGAIN)
}

/// The kernel takes the segment only if its numbers and its checksum are right.
fn forged() -> Case {
    let segment = "2018ffff000000006162636465";
    connected(libc::AF_INET)
        .gives(
            format!("syz_wire_forge(r0, 0, &AUTO=\"{segment}\", AUTO, 0)"),
            SUCCESS,
        )
        .gives(READ, 5)
}

fn datagrams(family: i32, neighbour: &str) -> Case {
    let own = padded(&neighbour[..8]);
    let send = format!("syz_wire_send(r0, {}, 0, 0, 7, 1, 0)", padded(neighbour));
    case()
        .gives(WIRE, SUCCESS)
        .gives(format!("r2 = socket({family}, 0x802, 0)"), SUCCESS)
        .gives(format!("bind(r2, {own}, AUTO)"), 0)
        .gives(send, 7)
        .gives(READ, 7)
}

/// Both of the frame's checksums are wrong as it is given.
fn received() -> Case {
    let frame = "2c00 020000000001 020000000002 0800 \
        4500001e 00000000 4011ffff 0a460002 0a460001 1b581b59 000affff 6162";
    let frame = frame.replace(' ', "");
    case()
        .gives(WIRE, SUCCESS)
        .gives("r2 = socket(2, 0x802, 0)", SUCCESS)
        .gives(format!("bind(r2, {}, AUTO)", padded(&NEIGHBOUR[..8])), 0)
        .gives(
            format!("syz_wire_receive(r0, &AUTO=\"{frame}\", AUTO, 0)"),
            1,
        )
        .gives(READ, 2)
}

fn local() -> Case {
    let pair = |options: &str| {
        format!("syz_local_pair(2, 1, 0, &AUTO=\"{options}0000\", &AUTO={{<r2=>0, 0}}, 0)")
    };
    // The client needs an option of TCP that no kernel has.
    let refused = pair("1000090006000000ff00000001000000").replace("<r2=>", "");
    case()
        .gives(format!("r1 = {}", pair("")), SUCCESS)
        .gives(WRITE, 3)
        .gives(READ, 3)
        .fails(refused, ENOPKG)
}

fn lacking() -> Case {
    let table = "00".repeat(96);
    case()
        .fails("syz_net_device(73, 0)", ENOPKG)
        .fails("syz_net_device(1, 0)", EINVAL)
        .fails("syz_net_control(0, 0)", EPROTONOSUPPORT)
        .fails("syz_net_control(7, 0)", ENOPKG)
        .gives("r0 = socket(2, 2, 0)", SUCCESS)
        .fails(
            format!("syz_net_replace_table(r0, 0, &AUTO=\"{table}\", AUTO)"),
            ENOPROTOOPT,
        )
}

pub fn cases() -> Vec<Case> {
    vec![
        stream(libc::AF_INET),
        stream(libc::AF_INET6),
        lost(),
        forged(),
        datagrams(libc::AF_INET, NEIGHBOUR),
        datagrams(libc::AF_INET6, NEIGHBOUR6),
        received(),
        local(),
        lacking(),
    ]
}
