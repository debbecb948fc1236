//! Pseudo-calls: those that the agent makes up from several system calls.
//!
//! Their arguments are as wild as any call's. They reach memory only through [`crate::data`] or
//! the kernel, so a bad pointer gives `EFAULT`, and none leads to the agent's own memory.

mod fd;
mod image;
mod netlink;
mod open;
mod process;
mod ring;
mod socket;
mod tap;
mod tcp;
mod text;

use wire::pseudo::Pseudo;
use wire::step::DATA_SIZE;

use self::ring::Params;
pub use self::socket::may_be_of_first_network;
pub use self::tap::attach as attach_tap;
use crate::data;
use crate::sys::SysResult;

/// Returns what a system call would.
#[cold]
#[inline(never)]
pub fn make(number: u32, args: [u64; 6], seventh: u64) -> u64 {
    let made = Pseudo::numbered(number).map_or(fail(libc::ENOSYS), |it| run(it, args, seventh));
    made.unwrap_or_else(|errno| u64::from(errno).wrapping_neg())
}

fn run(pseudo: Pseudo, args: [u64; 6], seventh: u64) -> SysResult {
    let [a, b, c, d, e, f] = args;
    match pseudo {
        Pseudo::OpenDev => open::device(a, b, c),
        Pseudo::OpenProcfs => open::of_process(a as i32, b),
        Pseudo::OpenPts => open::peer_terminal(a, b),
        Pseudo::GenetlinkFamily => netlink::family_id(a, b as i32),
        Pseudo::InitNetSocket => socket::in_first_network(a as i32, b, c as i32),
        Pseudo::EmitEthernet => tap::emit(b, a as u32),
        Pseudo::ExtractTcp => tap::extract_tcp(a, [b as u32, c as u32]),
        Pseudo::MountImage => image::mount(&image::Mount {
            kind: a,
            folder: b,
            flags: c,
            options: d,
            enters: e != 0,
            size: f,
            image: seventh,
        }),
        Pseudo::ReadPartTable => image::read_partitions(b, a),
        Pseudo::RingSetup => ring::set_up(a, b, c, d),
        Pseudo::RingSubmit => ring::submit(&Params::of_ring(a)?, a, b, c),
        Pseudo::RingComplete => ring::complete(&Params::of_ring(a)?, a),
        Pseudo::RingSetupWithParams => {
            data::put(c, &b.to_le_bytes())?;
            ring::set_up(a, b, d, e)
        }
        Pseudo::RingSubmitWithParams => ring::submit(&Params::at(a)?, b, c, d),
        Pseudo::RingCompleteWithParams => ring::complete(&Params::at(a)?, b),
        Pseudo::RingModify => ring::modify(a, b, c as u32, d as u32),
        Pseudo::Memcpy => copy(plus(a, b as u32), plus(c, d as u32), e),
        Pseudo::Clone => process::clone(args),
        Pseudo::Clone3 => process::clone3(a, b),
        Pseudo::PidfdOpen => process::pidfd(a as i32, b),
        Pseudo::CreateResource => Ok(a),
    }
}

fn fail<T>(errno: i32) -> Result<T, u16> {
    Err(errno as u16)
}

fn plus(address: u64, offset: u32) -> u64 {
    address.wrapping_add(offset.into())
}

fn copy(to: u64, from: u64, length: u64) -> SysResult {
    const PIECE: u64 = 256;
    if length > DATA_SIZE {
        return fail(libc::EINVAL);
    }
    for done in (0..length).step_by(PIECE as usize) {
        let piece = &mut [0; PIECE as usize][..(length - done).min(PIECE) as usize];
        data::get(from.wrapping_add(done), piece)?;
        data::put(to.wrapping_add(done), piece)?;
    }
    Ok(0)
}
