//! Containers for shared memory, in which the host and the runtime take turns.

use core::cell::UnsafeCell;

use zerocopy::FromBytes;
use zerocopy_derive::FromZeros;

/// A value in shared memory.
#[derive(FromZeros)]
#[repr(transparent)]
pub struct Slot<T>(UnsafeCell<T>);

// SAFETY: only plain data is copied in and out, by one side at a time.
unsafe impl<T: FromBytes + Copy> Sync for Slot<T> {}

impl<T: FromBytes + Copy> Slot<T> {
    pub fn get(&self) -> T {
        // SAFETY: any bytes are a value, and no reference to the inside is ever given out.
        unsafe { self.0.get().read_volatile() }
    }

    pub fn set(&self, value: T) {
        // SAFETY: as in `get`.
        unsafe { self.0.get().write_volatile(value) }
    }
}

#[derive(FromZeros)]
#[repr(C)]
pub struct List<T, const N: usize> {
    length: Slot<u64>,
    items: [Slot<T>; N],
}

impl<T: FromBytes + Copy, const N: usize> List<T, N> {
    pub fn items(&self) -> &[Slot<T>] {
        &self.items[..(self.length.get() as usize).min(N)]
    }

    /// The places that are still free.
    pub fn spare(&self) -> &[Slot<T>] {
        &self.items[self.items().len()..]
    }

    pub fn set_length(&self, length: usize) {
        self.length.set(length as u64);
    }

    /// False if it is full.
    pub fn push(&self, item: T) -> bool {
        let Some(place) = self.spare().first() else {
            return false;
        };
        place.set(item);
        self.set_length(self.items().len() + 1);
        true
    }
}

/// Items that are written and read many at a time.
#[repr(transparent)]
pub struct Array<T, const N: usize>(UnsafeCell<[T; N]>);

impl<T: FromBytes + Copy, const N: usize> Array<T, N> {
    pub fn as_ptr(&self) -> *mut T {
        self.0.get().cast()
    }

    fn place(&self, start: usize, count: usize) -> Option<*mut T> {
        (start.checked_add(count)? <= N).then(|| self.as_ptr().wrapping_add(start))
    }

    /// `None` if they do not fit.
    pub fn write(&self, start: usize, items: &[T]) -> Option<()> {
        let to = self.place(start, items.len())?;
        // SAFETY: they fit, and the callers of `get` hold no slice meanwhile.
        unsafe { to.copy_from_nonoverlapping(items.as_ptr(), items.len()) };
        Some(())
    }

    /// Empty if the range reaches past the end.
    ///
    /// # Safety
    /// Neither side may write to the range while the slice is in use.
    pub unsafe fn get(&self, start: usize, count: usize) -> &[T] {
        // SAFETY: the range lies inside, and any bytes are items.
        let slice = |from: *mut T| unsafe { core::slice::from_raw_parts(from, count) };
        self.place(start, count).map_or(&[], slice)
    }
}
