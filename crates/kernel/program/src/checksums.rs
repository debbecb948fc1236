//! Working out `csum` arguments. A program holds a zero in their place, so no change to it can
//! leave one stale. Any other number is passed as it is.

use std::ptr;

use syzlang::{Dir, IntValues, Kind, Target};

use crate::paths::{Node, Surroundings, member, pointee};
use crate::tree::{Arg, Call};

/// Each costs a pass over all that it covers, so those past this many stay zero.
const MAX_CHECKSUMS: usize = 256;

/// The numbers that take the place of one call's zeros.
#[derive(Clone, Default)]
pub(crate) struct Checksums<'a>(Vec<(&'a Arg, u16)>);

/// A value as it lies in memory, given the checksums within it.
type BytesOf<'a> = fn(Node<'a>, &Checksums<'a>) -> Vec<u8>;

struct Wanted<'a> {
    field: &'a Arg,
    big_endian: bool,
    covered: Node<'a>,
    protocol: Option<u8>,
    /// The source and the destination, for a pseudo-header.
    addresses: Option<[Node<'a>; 2]>,
}

impl<'a> Checksums<'a> {
    pub fn of_call(target: &'a Target, call: &'a Call, bytes_of: BytesOf<'a>) -> Self {
        let (mut sums, mut all) = (Self::default(), Vec::new());
        if !target[call.id].has_checksums {
            return sums;
        }
        call.survey(target, |around, node| {
            all.extend(Wanted::at(around, node));
            all.len() < MAX_CHECKSUMS
        });
        all.truncate(MAX_CHECKSUMS);
        // An outer checksum covers the inner ones.
        all.sort_by_cached_key(|it: &Wanted<'a>| it.covered.0.size_of(it.covered.1));
        for wanted in all {
            let sum = wanted.sum(&sums, bytes_of);
            sums.0.push((wanted.field, sum));
        }
        sums
    }

    /// `arg` must be the very argument of the call, and no copy of it.
    pub fn get(&self, arg: &Arg) -> Option<u64> {
        let found = self.0.iter().find(|(field, _)| ptr::eq(*field, arg));
        found.map(|&(_, sum)| sum.into())
    }
}

impl<'a> Wanted<'a> {
    fn at(around: &Surroundings<'a>, (site, field): Node<'a>) -> Option<Self> {
        let Kind::Int {
            format,
            values: IntValues::Checksum { of, protocol },
        } = site.kind()
        else {
            return None;
        };
        if *field != Arg::Int(0) || site.dir == Dir::Out || site.depth == 0 {
            return None;
        }
        let mut outwards = around.enclosing.iter().rev();
        Some(Self {
            field,
            big_endian: format.big_endian,
            covered: pointee(around.find(of).ok()?.node).ok()?,
            protocol: *protocol,
            addresses: protocol.and_then(|_| outwards.find_map(|&packet| addresses(packet))),
        })
    }

    /// As the field's own byte order needs it.
    fn sum(&self, earlier: &Checksums<'a>, bytes_of: BytesOf<'a>) -> u16 {
        let bytes = bytes_of(self.covered, earlier);
        let mut total = words(&bytes);
        if let Some(protocol) = self.protocol {
            // The pseudo-headers of IPv4 and IPv6 differ only in their zeros and their order.
            let addresses = self.addresses.iter().flatten();
            total += (addresses.map(|&it| words(&bytes_of(it, earlier)))).sum::<u64>();
            total += u64::from(protocol) + bytes.len() as u64;
        }
        while total > 0xffff {
            total = (total & 0xffff) + (total >> 16);
        }
        let sum = !(total as u16);
        if self.big_endian {
            sum
        } else {
            sum.swap_bytes()
        }
    }
}

/// The fields `src_ip` and `dst_ip` of a struct, or of its first field, which is its header.
fn addresses(packet: Node<'_>) -> Option<[Node<'_>; 2]> {
    let header = (packet.0.fields().first()).and_then(|it| member(packet, &it.name));
    let mut holders = [packet].into_iter().chain(header.map(|it| it.node));
    holders.find_map(|it| Some([member(it, "src_ip")?.node, member(it, "dst_ip")?.node]))
}

/// The sum of the big-endian 16-bit words. An odd byte at the end is the upper half of one.
fn words(bytes: &[u8]) -> u64 {
    let word = |pair: &[u8]| u16::from_be_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]);
    bytes.chunks(2).map(|pair| u64::from(word(pair))).sum()
}
