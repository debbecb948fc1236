//! Unpacks the compressed images of pseudo-calls.
//!
//! A C reproducer can link no library, and has a short, slow inflater of its own.

use kernel_protocol::c::MAX_IMAGE_BYTES;
use kernel_protocol::step::PAGE_SIZE;
use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::{
    DecompressorOxide, TINFL_LZ_DICT_SIZE, decompress, inflate_flags,
};

use crate::data;
use crate::shared::notes;
use crate::sys::{SysResult, syscall};

/// Returns the length of what the zlib stream holds. Pages of zeros are left as holes.
pub fn to_file(stream: u64, size: u64, file: u64) -> SysResult {
    const PIECE: u64 = 1024;
    const FLAGS: u32 = inflate_flags::TINFL_FLAG_PARSE_ZLIB_HEADER
        | inflate_flags::TINFL_FLAG_IGNORE_ADLER32
        | inflate_flags::TINFL_FLAG_HAS_MORE_INPUT;
    let (mut state, mut window) = (DecompressorOxide::new(), [0u8; TINFL_LZ_DICT_SIZE]);
    let (mut read, mut written) = (0, 0);
    if size == 0 {
        return Ok(0);
    }
    loop {
        let piece = &mut [0; PIECE as usize][..(size - read).min(PIECE) as usize];
        data::get(stream.wrapping_add(read), piece)?;
        let start = written as usize % window.len();
        let (status, consumed, made) = decompress(&mut state, piece, &mut window, start, FLAGS);
        read += consumed as u64;
        if written + made as u64 > MAX_IMAGE_BYTES {
            return Err(libc::EFBIG as u16);
        }
        for page in window[start..start + made].chunks(PAGE_SIZE as usize) {
            // Unlike `any`, this is compiled to vector instructions.
            if page.iter().fold(0u8, |all, byte| all | byte) != 0 {
                // SAFETY: the kernel reads `page` and no further.
                unsafe { syscall!(SYS_pwrite64, file, page.as_ptr(), page.len(), written) }?;
            }
            written += page.len() as u64;
        }
        notes().progress.increment();
        match status {
            TINFLStatus::Done => break,
            TINFLStatus::HasMoreOutput => {}
            TINFLStatus::NeedsMoreInput if read < size => {}
            _ => return Err(libc::EINVAL as u16),
        }
    }
    Ok(written)
}
