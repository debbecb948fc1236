//! Memory that the host maps, and that goes when it is dropped.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, ProtFlags};

/// A whole file, wherever the kernel puts it.
pub struct MappedFile {
    pub file: File,
    pub address: usize,
    pub length: usize,
}

impl MappedFile {
    pub fn new(
        file: File,
        length: u64,
        protection: ProtFlags,
        flags: MapFlags,
    ) -> io::Result<Self> {
        let length = length as usize;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address = unsafe { rustix::mm::mmap(null_mut(), length, protection, flags, &file, 0) }?;
        Ok(Self {
            file,
            address: address as usize,
            length,
        })
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and all references to it borrow its owner.
        let _ = unsafe { rustix::mm::munmap(self.address as *mut _, self.length) };
    }
}

/// A `T` in System V shared memory. The limit on file size would count all of a memory file as
/// large as a control block, though little of it is ever touched.
pub struct Segment<T> {
    id: i32,
    address: *const T,
}

impl<T> Segment<T> {
    /// # Safety
    /// `T` must hold only atomics and cells, of which any bytes are a value.
    pub unsafe fn new() -> io::Result<Self> {
        let flags = libc::SHM_NORESERVE | 0o600;
        // SAFETY: it takes no pointer.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, size_of::<T>(), flags) };
        if id < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address: *const T = unsafe { libc::shmat(id, null_mut(), 0) }.cast();
        let segment = match address as isize {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(Self { id, address }),
        };
        // It now goes with its last user, however that ends. Until then others can still attach it.
        // SAFETY: this command uses no buffer.
        unsafe { libc::shmctl(id, libc::IPC_RMID, null_mut()) };
        segment
    }

    pub fn id(&self) -> u64 {
        self.id as u64
    }
}

impl<T> Deref for Segment<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the segment has its size and starts on a page, and `new`'s caller vouches for
        // `T`.
        unsafe { &*self.address }
    }
}

impl<T> Drop for Segment<T> {
    fn drop(&mut self) {
        // SAFETY: `new` attached it here, and all references to it borrow `self`.
        unsafe { libc::shmdt(self.address.cast()) };
    }
}
