//! Compressed images of file systems and disks, on loop devices.
//!
//! A device clears itself when its last user has gone, which is when the program's mount namespace
//! ends or its descriptors are closed.

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::{
    DecompressorOxide, TINFL_LZ_DICT_SIZE, decompress, inflate_flags,
};
use wire::pseudo::MAX_IMAGE_BYTES;
use wire::step::PAGE_SIZE;

use super::fail;
use super::fd::Fd;
use super::text::Text;
use crate::call::restart_trace;
use crate::data;
use crate::shared::notes;
use crate::sys::{self, SysResult, syscall};

const LOOP_CONFIGURE: u32 = 0x4c0a;
const LOOP_CTL_GET_FREE: u32 = 0x4c82;
const LO_FLAGS_AUTOCLEAR: u32 = 4;
const LO_FLAGS_PARTSCAN: u32 = 8;
const MOST_PARTITIONS: u32 = 7;
/// The program's own descriptors keep the numbers that they would have anyway.
const SPARE_DESCRIPTORS: u64 = 58;

/// All but `flags`, `enters` and `size` are the program's pointers.
pub struct Mount {
    pub kind: u64,
    pub folder: u64,
    pub flags: u64,
    pub options: u64,
    pub enters: bool,
    /// Zero for a file system that needs no device.
    pub size: u64,
    pub image: u64,
}

/// Returns a descriptor of the mounted folder.
pub fn mount(mount: &Mount) -> SysResult {
    let (kind, folder) = (Text::at(mount.kind)?, Text::at(mount.folder)?);
    let mut options = Text::new(match kind.bytes() {
        // The image itself can ask for a panic at the first error, which would be no bug.
        b"ext2" | b"ext3" | b"ext4" => "errors=continue,",
        // It refuses a second file system with the same identifier.
        b"xfs" => "nouuid,",
        _ => "",
    })?;
    if mount.options != 0 {
        options.push_from(mount.options)?;
    }
    if options.bytes().windows(6).any(|word| word == b"=panic") {
        return fail(libc::EPERM);
    }
    // An image may hold a node for a device that the agent has removed.
    let mut flags = mount.flags | libc::MS_NODEV;
    if kind.bytes() == b"iso9660" {
        flags |= libc::MS_RDONLY;
    }
    let device = (mount.size != 0).then(|| Device::holding(mount.image, mount.size, 0));
    let device = device.transpose()?;
    let _ = sys::mkdir(folder.c_str());
    let source = (device.as_ref()).map_or(std::ptr::null(), |it| it.path.c_str().as_ptr());
    let [on, kind, options] = [&folder, &kind, &options].map(|text| text.c_str().as_ptr());
    restart_trace();
    // SAFETY: each string ends in a zero, and is only read.
    unsafe { syscall!(SYS_mount, source, on, kind, flags, options) }?;
    drop(device);
    let opened = sys::open(folder.c_str(), libc::O_RDONLY | libc::O_DIRECTORY)?;
    if mount.enters {
        sys::chdir(folder.c_str())?;
    }
    Ok(opened)
}

/// Links `./file0` and so on to the partitions that the kernel finds.
pub fn read_partitions(image: u64, size: u64) -> SysResult {
    let device = Device::holding(image, size, LO_FLAGS_PARTSCAN)?;
    device.fd.keep_from(SPARE_DESCRIPTORS)?;
    let mut links = 0;
    for number in 1..=MOST_PARTITIONS {
        let (mut partition, mut link) = (Text::new("")?, Text::new("./file")?);
        partition.push(device.path.bytes())?.push(b"p")?;
        let partition = partition.push_number(number)?.c_str().as_ptr();
        let link = link.push_number(links)?.c_str().as_ptr();
        // SAFETY: both paths end in a zero.
        unsafe {
            if syscall!(SYS_access, partition, libc::F_OK).is_ok() {
                let _ = syscall!(SYS_symlink, partition, link);
                links += 1;
            }
        }
    }
    Ok(0)
}

struct Device {
    path: Text,
    fd: Fd,
}

impl Device {
    fn holding(image: u64, size: u64, flags: u32) -> Result<Self, u16> {
        let file = unpack(image, size)?;
        let control = Fd::open(c"/dev/loop-control", libc::O_RDWR)?;
        // SAFETY: takes no pointer.
        let number = unsafe { syscall!(SYS_ioctl, control.0, LOOP_CTL_GET_FREE) }?;
        let mut path = Text::new("/dev/loop")?;
        let writer = Fd::open(path.push_number(number as u32)?.c_str(), libc::O_RDWR)?;
        let mut config = [0u32; 76];
        (config[0], config[15]) = (file.0 as u32, LO_FLAGS_AUTOCLEAR | flags);
        restart_trace();
        // SAFETY: the array has the size and layout of a loop_config, and is only read.
        unsafe { syscall!(SYS_ioctl, writer.0, LOOP_CONFIGURE, config.as_ptr()) }?;
        // Many kernels mount no device that is open for writing.
        let fd = Fd::open(path.c_str(), libc::O_RDONLY)?;
        Ok(Self { path, fd })
    }
}

/// Into a file in memory, which may be larger than the files that programs write.
fn unpack(image: u64, size: u64) -> Result<Fd, u16> {
    let (raised, mut usual) = ([MAX_IMAGE_BYTES; 2], [0u64; 2]);
    let limit = libc::RLIMIT_FSIZE;
    // SAFETY: the name ends in a zero, and each array has the layout of an rlimit.
    unsafe {
        let file = Fd(syscall!(SYS_memfd_create, c"image".as_ptr(), 0)?);
        let lifted = syscall!(SYS_prlimit64, 0, limit, raised.as_ptr(), usual.as_mut_ptr());
        let inflated = inflate(image, size, &file);
        let done = inflated.and_then(|length| syscall!(SYS_ftruncate, file.0, length));
        if lifted.is_ok() {
            let _ = syscall!(SYS_setrlimit, limit, usual.as_ptr());
        }
        done.map(|_| file)
    }
}

/// Returns the length of what the zlib stream holds. Pages of zeros are left as holes.
#[inline(never)]
fn inflate(stream: u64, size: u64, file: &Fd) -> SysResult {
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
            return fail(libc::EFBIG);
        }
        for page in window[start..start + made].chunks(PAGE_SIZE as usize) {
            if page.iter().fold(0u8, |all, byte| all | byte) != 0 {
                // SAFETY: the kernel reads `page` and no further.
                unsafe { syscall!(SYS_pwrite64, file.0, page.as_ptr(), page.len(), written) }?;
            }
            written += page.len() as u64;
        }
        notes().progress.raise();
        match status {
            TINFLStatus::Done => break,
            TINFLStatus::HasMoreOutput => {}
            TINFLStatus::NeedsMoreInput if read < size => {}
            _ => return fail(libc::EINVAL),
        }
    }
    Ok(written)
}
