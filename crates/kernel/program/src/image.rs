//! Compressed disk images. A program holds the zlib stream, and so does the guest's memory.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::bufread::ZlibDecoder;
use flate2::write::ZlibEncoder;

/// What all the images of a program may inflate to. It is syzkaller's limit for one.
pub const MAX_IMAGE_BYTES: u64 = 132 << 20;

#[derive(Debug)]
pub(crate) enum Flaw {
    Damaged,
    TooLarge,
}

/// Returns the size of the image. It stops as soon as that is more than `most`.
pub(crate) fn inflate(stream: &[u8], most: u64, to: &mut impl Write) -> Result<u64, Flaw> {
    if stream.is_empty() {
        return Ok(0);
    }
    match io::copy(&mut ZlibDecoder::new(stream).take(most + 1), to) {
        Ok(size) if size > most => Err(Flaw::TooLarge),
        Ok(size) => Ok(size),
        Err(_) => Err(Flaw::Damaged),
    }
}

pub(crate) fn deflate(image: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    let outcome = encoder.write_all(image).and_then(|()| encoder.finish());
    outcome.expect("writing to a Vec cannot fail")
}
