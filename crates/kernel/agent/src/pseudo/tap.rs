//! A tap device, through which a program plays the peer on an Ethernet link.
//!
//! Its other end is a descriptor of the worker's, so what the kernel sends there goes nowhere
//! else. The device lasts as long as the spare network namespace that it is made in.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::fd::{self, Fd};
use super::tcp::{HEADERS_BYTES, Segment};
use super::{fail, netlink};
use crate::data;
use crate::shared::notes;
use crate::sys::{self, SysResult, syscall};

/// Above what programs open, and just below the descriptor for faults.
const DESCRIPTOR: u64 = 57;

// The name and the addresses are those that syzkaller's descriptions put into frames.
const NAME: &[u8] = b"syz_tun";
const OWN: u8 = 0xaa;
const PEER: u8 = 0xbb;

const NAP: Duration = Duration::from_micros(200);
const MOST_NAPS: u32 = 50;
/// Deferred work adds the route of each new IPv6 address.
const ROUTING_NAPS: u32 = 3;
/// The kernel also announces itself on a new link.
const MOST_OTHER_FRAMES: u32 = 32;

/// Whether the program has learnt numbers that the host could not put into its checksums.
static HAS_EXTRACTED: AtomicBool = AtomicBool::new(false);

/// An ifreq that names the device.
#[repr(C, align(8))]
struct Request {
    name: [u8; libc::IFNAMSIZ],
    value: i32,
    rest: [u8; 20],
}

/// Returns the int or the short that the command leaves in the request.
fn ask(fd: &Fd, command: u64, value: i32) -> Result<i32, u16> {
    let mut request = Request {
        name: [0; _],
        value,
        rest: [0; _],
    };
    request.name[..NAME.len()].copy_from_slice(NAME);
    notes().progress.raise();
    // SAFETY: each command that is passed here reads and writes one ifreq at most.
    unsafe { syscall!(SYS_ioctl, fd.0, command, &raw mut request) }?;
    Ok(request.value)
}

/// Where it fails, the calls that need the device fail with `EBADF`.
pub fn attach() {
    HAS_EXTRACTED.store(false, Relaxed);
    let _ = try_to_attach();
}

fn try_to_attach() -> SysResult {
    let tap = Fd::open(c"/dev/net/tun", libc::O_RDWR | libc::O_NONBLOCK)?;
    ask(&tap, libc::TUNSETIFF, libc::IFF_TAP | libc::IFF_NO_PI)?;
    let routes = Fd::netlink(libc::NETLINK_ROUTE)?;
    let [i0, i1, i2, i3] = ask(&routes, libc::SIOCGIFINDEX, 0)?.to_le_bytes();
    // A query waits for deferred work on the link, and from Linux 6.8 on updates its carrier.
    let link = [0, 0, 0, 0, i0, i1, i2, i3, 0, 0, 0, 0, 0, 0, 0, 0];
    let catch_up = || {
        notes().progress.raise();
        let _ = netlink::send(routes.0, libc::RTM_GETLINK, 0, &link, &[]);
    };
    catch_up();
    if ask(&tap, libc::TUNGETIFF, 0)? & libc::IFF_PERSIST == 0 {
        configure(&routes)?;
        for _ in 0..ROUTING_NAPS {
            sys::sleep(NAP);
            catch_up();
        }
        // SAFETY: takes no pointer.
        unsafe { syscall!(SYS_ioctl, tap.0, libc::TUNSETPERSIST, 1) }?;
    }
    // The link lost its carrier with the last program, and drops frames until deferred work has
    // seen it come back.
    for _ in 0..MOST_NAPS {
        let state = ask(&routes, libc::SIOCGIFFLAGS, 0)? & (libc::IFF_UP | libc::IFF_RUNNING);
        if state != libc::IFF_UP {
            break;
        }
        sys::sleep(NAP);
    }
    tap.keep_from(DESCRIPTOR)
}

fn configure(routes: &Fd) -> SysResult {
    const IFA_F_NODAD: u8 = 2;
    let [i0, i1, i2, i3] = ask(routes, libc::SIOCGIFINDEX, 0)?.to_le_bytes();
    let send = |kind, fixed: &[u8], parts: &[(u16, &[u8])]| {
        notes().progress.raise();
        netlink::send(routes.0, kind, libc::NLM_F_CREATE, fixed, parts)
    };
    let hardware = |host: u8| [0xaa, 0xaa, 0xaa, 0xaa, 0xaa, host];
    let four = |host: u8| [172, 20, 20, host];
    let six = |host: u8| (0xfe80_u128 << 112 | u128::from(host)).to_be_bytes();

    sys::tune(c"/proc/sys/net/ipv6/conf/syz_tun/accept_dad", "0");
    sys::tune(c"/proc/sys/net/ipv6/conf/syz_tun/router_solicitations", "0");
    let up = libc::IFF_UP as u8;
    let link = [0, 0, 0, 0, i0, i1, i2, i3, up, 0, 0, 0, up, 0, 0, 0];
    let address = hardware(OWN);
    send(libc::RTM_SETLINK, &link, &[(libc::IFLA_ADDRESS, &address)])?;
    let networks = [
        (libc::AF_INET, 24, 0, &four(OWN)[..], &four(PEER)[..]),
        (
            libc::AF_INET6,
            120,
            IFA_F_NODAD,
            &six(OWN)[..],
            &six(PEER)[..],
        ),
    ];
    for (family, prefix, flags, own, peer) in networks {
        let (family, permanent) = (family as u8, libc::NUD_PERMANENT as u8);
        let address = [family, prefix, flags, 0, i0, i1, i2, i3];
        send(libc::RTM_NEWADDR, &address, &[(libc::IFA_LOCAL, own)])?;
        let neighbour = [family, 0, 0, 0, i0, i1, i2, i3, permanent, 0, 0, 0];
        let reached_at = hardware(PEER);
        let parts = [(libc::NDA_DST, peer), (libc::NDA_LLADDR, &reached_at[..])];
        send(libc::RTM_NEWNEIGH, &neighbour, &parts)?;
    }
    Ok(0)
}

/// The kernel handles the frame in the caller's context, so that is traced.
pub fn emit(frame: u64, length: u32) -> SysResult {
    let headers = &mut [0; HEADERS_BYTES][..HEADERS_BYTES.min(length as usize)];
    if HAS_EXTRACTED.load(Relaxed)
        && data::get(frame, headers).is_ok()
        && let Some(segment) = Segment::of(headers)
    {
        segment.redo_checksum(frame, length)?;
    }
    // SAFETY: the kernel only reads.
    unsafe { syscall!(SYS_write, DESCRIPTOR, frame, length) }
}

/// Writes the sequence and acknowledgement numbers of the next TCP segment that the kernel has
/// sent, each raised by its increment.
pub fn extract_tcp(to: u64, increments: [u32; 2]) -> SysResult {
    for _ in 0..MOST_OTHER_FRAMES {
        let mut buffer = [0; HEADERS_BYTES];
        if let Some(segment) = Segment::of(fd::read(DESCRIPTOR, &mut buffer)?) {
            HAS_EXTRACTED.store(true, Relaxed);
            let raise = |it: usize| {
                segment.numbers[it]
                    .wrapping_add(increments[it])
                    .to_be_bytes()
            };
            return data::put(to, [raise(0), raise(1)].as_flattened()).map(|()| 0);
        }
    }
    fail(libc::EAGAIN)
}
