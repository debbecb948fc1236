//! `ioctl`. Most requests carry their direction and size; the old ones are listed.

use super::Wrote;
use crate::memory::{Walk, read_u32, read_words};
use crate::sizes::{IFREQ, TERMIOS, TIME};
use crate::{Known, Memory, Region};

pub const TIOCGPTPEER: u32 = 0x5441;
const SIOCGIFCONF: u32 = 0x8912;
const FS_IOC_FIEMAP: u32 = 0xc020_660b;
/// The direction bit of a request whose argument the kernel fills.
const IOC_READ: u32 = 1 << 31;

pub(super) fn outputs<M: Memory, E: FnMut(Region)>(
    request: u32,
    address: u64,
    walk: &mut Walk<M, E>,
) -> Known {
    match request {
        SIOCGIFCONF => {
            let [length, buffer] = read_words(walk.memory, address).unwrap_or_default();
            walk.other(address, 4);
            walk.other(buffer, u64::from(length as u32));
        }
        FS_IOC_FIEMAP => {
            let field = |offset| read_u32(walk.memory, address.wrapping_add(offset)).unwrap_or(0);
            // With no room for extents, the kernel only counts them.
            let extents = field(20).min(field(24));
            walk.other(address, 32 + 56 * u64::from(extents));
        }
        // FS_IOC_GETFLAGS and _GETVERSION claim a long, and write an int.
        0x8008_6601 | 0x8008_7601 => walk.other(address, 4),
        // TUNSETIFF and TUNGETIFF claim an int.
        0x4004_54ca | 0x8004_54d2 => walk.other(address, IFREQ.into()),
        _ if request >> 30 == 0 => return walk.wrote(address, without_size(request)),
        _ if request & IOC_READ != 0 => walk.at_most(address, u64::from(request >> 16 & 0x3fff)),
        _ => {}
    }
    Known::Yes
}

fn without_size(request: u32) -> Wrote {
    Wrote::Bytes(match request {
        // TCGETS, TIOCGLCKTRMIOS
        0x5401 | 0x5456 => TERMIOS.into(),
        // TCGETA
        0x5405 => 18,
        // TIOCGPGRP, TIOCOUTQ, TIOCMGET, TIOCGSOFTCAR, FIONREAD, TIOCGETD, TIOCGSID, TIOCSERGETLSR
        0x540f | 0x5411 | 0x5415 | 0x5419 | 0x541b | 0x5424 | 0x5429 | 0x5459 => 4,
        // TIOCGWINSZ, FIOQSIZE
        0x5413 | 0x5460 => 8,
        // TIOCGSERIAL
        0x541e => 72,
        // TIOCGRS485, TIOCSRS485
        0x542e | 0x542f => 32,
        // TIOCGICOUNT
        0x545d => 80,
        // KDGETLED, KDGKBTYPE
        0x4b31 | 0x4b33 => 1,
        // KDGETMODE, KDGKBMODE, VT_OPENQRY
        0x4b3b | 0x4b44 | 0x5600 => 4,
        // VT_GETMODE
        0x5601 => 8,
        // VT_GETSTATE
        0x5603 => 6,
        // FIBMAP, FIGETBSZ, BLKROGET, BLKSSZGET, BLKIOMIN, BLKIOOPT, BLKALIGNOFF, BLKPBSZGET
        1 | 2 | 0x125e | 0x1268 | 0x1278..=0x127b => 4,
        // BLKGETSIZE, BLKRAGET
        0x1260 | 0x1263 => 8,
        // FIOGETOWN, SIOCGPGRP, SIOCATMARK, SIOCOUTQNSD
        0x8903..=0x8905 | 0x894b => 4,
        // SIOCGSTAMP, SIOCGSTAMPNS
        0x8906 | 0x8907 => TIME.into(),
        // SIOCGIFNAME, FLAGS, ADDR, DSTADDR, BRDADDR, NETMASK, METRIC, MTU, HWADDR, INDEX, TXQLEN, MAP
        0x8910 | 0x8913 | 0x8915 | 0x8917 | 0x8919 | 0x891b | 0x891d | 0x8921 | 0x8927 | 0x8933
        | 0x8942 | 0x8970 => IFREQ.into(),
        // SIOCGARP
        0x8954 => 68,
        // Terminal settings, flow and control, FIONBIO, FIONCLEX, FIOCLEX and FIOASYNC
        0x5402..=0x5404
        | 0x5406..=0x540e
        | 0x5410
        | 0x5412
        | 0x5414
        | 0x5416..=0x5418
        | 0x541a
        | 0x541d
        | 0x541f..=0x5423
        | 0x5425
        | 0x5427
        | 0x5428
        | 0x5437
        | TIOCGPTPEER
        | 0x5450..=0x5452
        | 0x5457 => 0,
        // Settings of sockets, routes, interfaces and neighbours
        0x8901 | 0x8902 | 0x890b | 0x890c | 0x8914 | 0x8916 | 0x8918 | 0x891a | 0x891c | 0x891e
        | 0x8922 | 0x8924 | 0x8931 | 0x8932 | 0x8936 | 0x8943 | 0x8953 | 0x8955 => 0,
        _ => return Wrote::Unknown,
    })
}
