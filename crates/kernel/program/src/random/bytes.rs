//! Choosing and changing the contents of buffers.

use mutation::{Buffer, Shape, bytes, numbers};
use rand::Rng as _;

use super::dice::Dice;
use super::{Rng, ints};

const FILES: &[(&[u8], f64)] = &[
    (b"./file0", 46.0),
    (b"./file1", 24.0),
    (b"./file2", 10.0),
    (b"./file0/file0", 8.0),
    (b".", 8.0),
    (b"", 4.0),
];
const WORDS: &[&[u8]] = &[
    b"a", b"b", b"0", b"1", b"-1", b"name", b"4096", b"on", b"%d", b"max",
];
const SIGNS: &[u8] = b" ,=:.-_*#@!\n";

/// An undescribed buffer is most often a struct of the kernel's, with its header first.
const STRUCT: Shape = Shape {
    may_be_text: false,
    head: 0.5,
    unaligned: 0.15,
    little_endian: 0.85,
};

/// A length within the inclusive range, mostly a short one. Room for output runs longer, since
/// many calls refuse a buffer that is too small.
pub(super) fn length(rng: &mut Rng, (min, max): (u64, u64), output: bool) -> u64 {
    let wish = match rng.index(100) {
        0..4 => 0,
        4..25 if output => rng.pick(&[128, 256, 512, 1024]),
        4..38 => rng.between(1, 16),
        38..68 => rng.pick(&[4, 8, 8, 16, 32, 64, 128]),
        68..92 => rng.between(17, 200),
        92..97 => rng.between(200, 1500),
        97..99 => rng.pick(&[512, 4095, 4096, 4096, 4097]),
        _ => rng.pick(&[2048, 4096, 8192, 8192, 12288, 20000]),
    };
    match wish {
        _ if (min..=max).contains(&wish) => wish,
        _ if wish > max && rng.percent(25) => max,
        _ => min.saturating_add(wish % max.saturating_sub(min).saturating_add(1)),
    }
}

pub(super) fn blob(rng: &mut Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    // Past its head a long buffer is only payload, and zeros keep its text short.
    let head = &mut bytes[..length.min(256)];
    match rng.index(100) {
        0..15 => {}
        15..50 => rng.fill_bytes(head),
        50..55 => head.fill(rng.pick(&[0xff, 1, b'a'])),
        55..65 => head
            .iter_mut()
            .zip(text(rng))
            .for_each(|(byte, letter)| *byte = letter),
        // An undescribed buffer is often a struct of small numbers.
        _ => {
            let width = rng.pick(&[2, 4, 4, 4, 8]);
            for word in head.chunks_mut(width).take(16) {
                if rng.percent(65) {
                    word.copy_from_slice(
                        &ints::any(rng, 8 * width as u32).to_le_bytes()[..word.len()],
                    );
                }
            }
        }
    }
    bytes
}

/// Free text. It has no slash and no two dots together, in case the kernel takes it for a path.
pub(super) fn text(rng: &mut Rng) -> Vec<u8> {
    match rng.index(100) {
        0..5 => Vec::new(),
        5..65 => rng.pick(WORDS).to_vec(),
        65..75 => ints::any(rng, 64).to_string().into_bytes(),
        75..97 => [rng.pick(WORDS), &[rng.pick(SIGNS)], rng.pick(WORDS)].concat(),
        _ => vec![b'a'; rng.pick(&[15, 16, 31, 32, 64, 249, 255, 256])],
    }
}

pub(super) fn file_name(rng: &mut Rng) -> Vec<u8> {
    rng.weighted(FILES.iter().copied())
        .unwrap_or_default()
        .to_vec()
}

/// Around the limits on a name (255 bytes) and on a path (4,096).
pub(super) fn long_file_name(rng: &mut Rng) -> Vec<u8> {
    let mut name = b"./file".to_vec();
    name.resize(rng.pick(&[108, 256, 257, 258, 4095, 4096]), b'a');
    name
}

/// Makes a few edits, and keeps the length within the inclusive range.
pub(super) fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>, (min, max): (u64, u64)) {
    loop {
        if bytes.is_empty() || (min < max && rng.percent(30)) {
            resize(rng, bytes, (min, max));
        } else {
            overwrite(rng, bytes);
        }
        if rng.percent(55) {
            break;
        }
    }
    // The range's lower end can be vast only if the buffer came from text that ignored it.
    let least = min.min(kernel_protocol::step::MAX_PROGRAM_BYTES as u64);
    bytes.resize((bytes.len() as u64).max(least).min(max) as usize, 0);
}

fn resize(rng: &mut Rng, bytes: &mut Vec<u8>, range: (u64, u64)) {
    let at = rng.index(bytes.len() + 1);
    let count = 1 + rng.magnitude(31) as usize;
    match rng.index(4) {
        0 => drop(bytes.drain(at..bytes.len().min(at + count))),
        1 => drop(bytes.splice(at..at, blob(rng, count))),
        2 => bytes.extend(blob(rng, count)),
        _ => bytes.resize(length(rng, (0, range.1), false) as usize, 0),
    }
}

/// Keeps the length, which must not be zero. Returns whether any byte changed.
pub(super) fn overwrite(rng: &mut Rng, bytes: &mut Vec<u8>) -> bool {
    let buffer = &mut Buffer::new(bytes, None).with_shape(STRUCT);
    match rng.index(100) {
        0..20 => bytes::flip_bit(buffer, rng),
        20..32 => bytes::set_byte(buffer, rng),
        32..40 => bytes::copy(buffer, rng),
        _ => {
            let width = rng.pick(&[1, 2, 4, 4, 8]).min(buffer.len());
            numbers::change_binary(buffer, width, rng, |old, _, rng| {
                ints::changed(rng, old, &syzlang::IntValues::Any, 8 * width as u32)
            })
        }
    }
}
