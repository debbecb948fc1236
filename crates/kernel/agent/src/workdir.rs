//! The folder in which programs make their files.
//!
//! A used folder is abandoned and not emptied: that is cheaper, and no mode, attribute or depth
//! can prevent it. The whole file system is replaced from time to time.

use std::ffi::CStr;

use crate::shared::notes;
use crate::sys::{self, syscall};

const ROOT: &CStr = c"/work";
const FOLDERS: u64 = 256;

pub fn create() -> Result<(), String> {
    let _ = sys::mkdir(ROOT);
    mount().map_err(|errno| format!("cannot mount tmpfs (errno {errno}); is it built in?"))?;
    with_path(sys::mkdir)
        .map(drop)
        .map_err(|errno| format!("cannot make a folder: errno {errno}"))
}

/// With `nodev`, so that a device node that a call makes cannot be opened.
fn mount() -> sys::SysResult {
    sys::mount(c"tmpfs", ROOT, libc::MS_NODEV, c"size=64m,nr_inodes=16k")
}

pub fn enter() {
    if with_path(sys::chdir).is_err() {
        replace(true);
    }
}

/// Moves to a new, empty folder. Returns false if that needs a mount that it may not make.
pub fn replace(may_mount: bool) -> bool {
    if (notes().folder.get() + 1).is_multiple_of(FOLDERS) || is_filling() {
        if !may_mount {
            return false;
        }
        sys::detach(ROOT);
        let _ = mount();
    }
    notes().folder.increment();
    make_and_enter();
    true
}

/// Moves to a file system of its own, which goes away with the caller's mount namespace.
pub fn enter_private() {
    let _ = mount();
    make_and_enter();
}

fn make_and_enter() {
    let _ = with_path(sys::mkdir);
    let _ = with_path(sys::chdir);
}

fn is_filling() -> bool {
    const BLOCKS: usize = 2;
    const FREE_BLOCKS: usize = 3;
    let mut status = [0u64; size_of::<libc::statfs>() / 8];
    // SAFETY: the path ends in a zero, and the array is as large as a statfs.
    let result = unsafe { syscall!(SYS_statfs, ROOT.as_ptr(), status.as_mut_ptr()) };
    result.is_err() || status[FREE_BLOCKS] < status[BLOCKS] / 2
}

fn with_path(act: fn(&CStr) -> sys::SysResult) -> sys::SysResult {
    let number = (notes().folder.get() % FOLDERS) as u8;
    let mut path = *b"/work/aa\0";
    path[6] += number >> 4;
    path[7] += number & 0xf;
    act(CStr::from_bytes_until_nul(&path).unwrap_or(ROOT))
}
