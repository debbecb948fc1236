//! Choosing and changing the contents of buffers.

use rand::RngCore;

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

/// The bytes must not be empty.
pub(super) fn overwrite(rng: &mut Rng, bytes: &mut [u8]) {
    // Headers come first, and matter most.
    let reach = if rng.percent(50) {
        bytes.len().min(32)
    } else {
        bytes.len()
    };
    let at = rng.index(reach);
    match rng.index(100) {
        0..20 => bytes[at] ^= 1 << rng.index(8),
        20..32 => bytes[at] = rng.next_u32() as u8,
        32..40 => {
            let count = 1 + rng.index((bytes.len() - at).min(32));
            let to = rng.index(bytes.len() - count + 1);
            bytes.copy_within(at..at + count, to);
        }
        _ => {
            let width = rng.pick(&[1, 2, 4, 4, 8]);
            let start = if rng.percent(85) { at - at % width } else { at };
            let end = bytes.len().min(start + width);
            let word = &mut bytes[start..end];
            let big_endian = rng.percent(15);
            if big_endian {
                word.reverse();
            }
            let old = word
                .iter()
                .rev()
                .fold(0, |sum, &byte| sum << 8 | u64::from(byte));
            let new = ints::changed(rng, old, &syzlang::IntValues::Any, 8 * word.len() as u32);
            word.copy_from_slice(&new.to_le_bytes()[..end - start]);
            if big_endian {
                word.reverse();
            }
        }
    }
}
