//! Images and frames, as they stand in a program's text.

use std::fs;
use std::io::Write;
use std::process::Command;

use base64::Engine;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use rand::{RngExt, SeedableRng};

/// What the file in the file system ends with, and each partition starts with.
pub const MARK: &[u8; 8] = b"trapline";
/// Several times the window of a zlib stream.
pub const MARK_AT: usize = 100_000;
pub const PORT: [u8; 2] = [0x4e, 0x20];

pub fn compressed(image: &[u8], level: u32) -> String {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(level));
    encoder.write_all(image).unwrap();
    let text = base64::engine::general_purpose::STANDARD.encode(encoder.finish().unwrap());
    format!("&AUTO=\"${text}\"")
}

/// It is larger than a program's own files may be, holds `file`, and asks for a panic on errors.
pub fn ext4() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let (files, image) = (folder.path().join("files"), folder.path().join("image"));
    let mut rng = program::Rng::seed_from_u64(1);
    let words = [&b"open "[..], b"close", b"mount", MARK, b"\0\0\0\0\0\0\0"];
    let text = std::iter::repeat_with(|| words[rng.random_range(0..words.len())]).flatten();
    fs::create_dir(&files).unwrap();
    let content = Vec::from_iter(text.take(MARK_AT).chain(MARK).copied());
    fs::write(files.join("file"), content).unwrap();
    let made = Command::new("/sbin/mke2fs")
        .args("-q -t ext4 -O ^has_journal,^orphan_file -e panic -N 32 -d".split(' '))
        .args([&files, &image])
        .arg("17M")
        .output()
        .expect("e2fsprogs is installed");
    assert!(made.status.success(), "{made:?}");
    fs::read(image).unwrap()
}

/// Of four sectors, with the second and fourth slots of its table in use.
pub fn disk() -> Vec<u8> {
    let mut disk = vec![0; 2048];
    for (slot, sector) in [(1, 1), (3, 2)] {
        let entry = &mut disk[446 + 16 * slot..];
        (entry[4], entry[8], entry[12]) = (0x83, sector, 1);
        disk[512 * usize::from(sector)..][..8].copy_from_slice(MARK);
    }
    disk[510..512].copy_from_slice(&[0x55, 0xaa]);
    disk
}

fn checksum(bytes: &[u8]) -> [u8; 2] {
    let word = |it: &[u8]| u32::from(it[0]) << 8 | u32::from(*it.get(1).unwrap_or(&0));
    let sum: u32 = bytes.chunks(2).map(word).sum();
    (!((sum - 1) % 0xffff + 1) as u16).to_be_bytes()
}

/// From the peer to the tap device. `checksum_at` counts from the start of the payload.
fn frame(is_six: bool, protocol: u8, payload: &[u8], checksum_at: usize) -> Vec<u8> {
    let address = |host: u8| match is_six {
        true => (0xfe80_u128 << 112 | u128::from(host))
            .to_be_bytes()
            .to_vec(),
        false => vec![172, 20, 20, host],
    };
    let (addresses, length) = ([address(0xbb), address(0xaa)].concat(), payload.len() as u8);
    let sum = checksum(&[&addresses[..], &[0, protocol, 0, length], payload].concat());
    let mut payload = payload.to_vec();
    payload[checksum_at..][..2].copy_from_slice(&sum);
    let (kind, header) = if is_six {
        let start = [0x60, 0, 0, 0, 0, length, protocol, 64];
        ([0x86, 0xdd], [&start[..], &addresses].concat())
    } else {
        let start = [0x45, 0, 0, 20 + length, 0, 0, 0, 0, 64, protocol];
        let sum = checksum(&[&start[..], &addresses].concat());
        ([0x08, 0x00], [&start[..], &sum, &addresses].concat())
    };
    [&[0xaa; 11][..], &[0xbb], &kind, &header, &payload].concat()
}

/// With a result between its two parts, or none.
fn emit(before: &[u8], result: &str, after: &[u8]) -> String {
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    let (before, after) = (hex(before), hex(after));
    format!("syz_emit_ethernet(AUTO, &AUTO={{\"{before}\", [{result}], \"{after}\"}}, 0x0)")
}

/// Five bytes to [`PORT`].
pub fn emit_datagram() -> String {
    let datagram = [&[0, 7], &PORT[..], &[0, 13, 0, 0], b"hello"].concat();
    emit(&frame(false, 17, &datagram, 6), "", &[])
}

/// Connects to [`PORT`] from `port`, and sends three bytes. It defines `r8`.
pub fn handshake(is_six: bool, port: u8) -> String {
    let segment = |sequence: u8, flags: u8, data: &[u8]| {
        let numbers = [0, 0, 0, sequence, 0, 0, 0, 0];
        let rest = [0x50, flags, 0x10, 0, 0, 0, 0, 0];
        let segment = [&[1, port], &PORT[..], &numbers, &rest, data].concat();
        frame(is_six, 6, &segment, 16)
    };
    let last = segment(1, 0x10, b"abc");
    let acknowledgement = last.len() - 15;
    format!(
        "{}\nsyz_extract_tcp_res(&AUTO={{<r8=>0x0, 0x0}}, 0x1, 0x0)\n{}",
        emit(&segment(0, 0x02, b""), "", &[]),
        emit(&last[..acknowledgement], "r8", &last[acknowledgement + 4..])
    )
}
