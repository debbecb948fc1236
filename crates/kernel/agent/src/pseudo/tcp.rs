//! TCP segments in Ethernet frames.

use std::ops::Range;

use crate::data;

/// The longest IPv4 header and a TCP header end within these many bytes of a frame.
pub const HEADERS_BYTES: usize = 128;
const SHORTEST_HEADER: usize = 20;
const CHECKSUM_AT: usize = 16;

/// One that is no fragment, and follows its IP header at once.
pub struct Segment {
    /// Its sequence and acknowledgement numbers.
    pub numbers: [u32; 2],
    /// In the frame, going by the IP header.
    place: Range<usize>,
    sum_of_addresses: u32,
}

/// Of big-endian 16-bit words. It has room for the longest segment.
fn sum(bytes: &[u8]) -> u32 {
    let word = |it: &[u8]| u32::from(it[0]) << 8 | u32::from(*it.get(1).unwrap_or(&0));
    bytes.chunks(2).map(word).sum()
}

impl Segment {
    pub fn of(frame: &[u8]) -> Option<Self> {
        let half = |at: usize| Some(u16::from_be_bytes(*frame.get(at..)?.first_chunk()?));
        let word = |at: usize| Some(u32::from_be_bytes(*frame.get(at..)?.first_chunk()?));
        let (protocol, addresses, place) = match i32::from(half(12)?) {
            libc::ETH_P_IP if half(20)? & 0x3fff == 0 => {
                let start = 14 + usize::from(frame[14] & 0xf) * 4;
                (23, 26..34, start..14 + usize::from(half(16)?))
            }
            libc::ETH_P_IPV6 => (20, 22..54, 54..54 + usize::from(half(18)?)),
            _ => return None,
        };
        let is_tcp = i32::from(*frame.get(protocol)?) == libc::IPPROTO_TCP;
        (is_tcp && place.start + SHORTEST_HEADER <= frame.len()).then_some(Self {
            numbers: [word(place.start + 4)?, word(place.start + 8)?],
            sum_of_addresses: sum(frame.get(addresses)?),
            place,
        })
    }

    /// In the program's frame, unless the segment's length is a lie.
    pub fn redo_checksum(&self, frame: u64, length: u32) -> Result<(), u16> {
        let place = &self.place;
        if place.len() < SHORTEST_HEADER || place.end > length as usize {
            return Ok(());
        }
        let checksum = frame + (place.start + CHECKSUM_AT) as u64;
        data::put(checksum, &[0; 2])?;
        let mut total = self.sum_of_addresses + libc::IPPROTO_TCP as u32 + place.len() as u32;
        for at in place.clone().step_by(HEADERS_BYTES) {
            let piece = &mut [0; HEADERS_BYTES][..HEADERS_BYTES.min(place.end - at)];
            data::get(frame + at as u64, piece)?;
            total += sum(piece);
        }
        while total >> 16 != 0 {
            total = (total & 0xffff) + (total >> 16);
        }
        data::put(checksum, &(!total as u16).to_be_bytes())
    }
}
