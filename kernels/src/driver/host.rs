//! Page-locked memory on the host, which a card copies to and from while the host goes on.

use std::ptr::NonNull;

use cudarc::driver::result;
use cudarc::driver::sys::CU_MEMHOSTALLOC_PORTABLE;

use super::{Event, Gpu, Plain};
use crate::error::{During, Result};

/// An array that is filled once, and then read by any card and any thread.
pub struct Locked<T> {
    gpu: Gpu,
    start: NonNull<T>,
    len: usize,
}

// SAFETY: The array is owned, and is written only through `&mut self`.
unsafe impl<T: Plain> Send for Locked<T> {}
// SAFETY: As above.
unsafe impl<T: Plain> Sync for Locked<T> {}

impl<T: Plain> Locked<T> {
    /// An array whose content is unspecified. Locking pages is slow, so make it once.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Locked<T>> {
        gpu.bind()?;
        // SAFETY: Allocating has no preconditions.
        let start =
            unsafe { result::malloc_host((len * size_of::<T>()).max(1), CU_MEMHOSTALLOC_PORTABLE) };
        let start = NonNull::new(start.during("cuMemHostAlloc")?.cast());
        Ok(Locked {
            gpu: gpu.clone(),
            start: start.expect("the call succeeded"),
            len,
        })
    }

    /// The items.
    pub fn items(&self) -> &[T] {
        // SAFETY: The driver's pages are aligned and hold some bytes, and any bytes are a `T`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    /// The items, to be written. A copy to a card that is still under way may see either value.
    pub fn items_mut(&mut self) -> &mut [T] {
        // SAFETY: As above, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Locked<T> {
    fn drop(&mut self) {
        // SAFETY: The allocation is ours, and no card is writing to it.
        self.gpu
            .release(|| unsafe { result::free_host(self.start.as_ptr().cast()) });
    }
}

/// An array that the host and one card take turns with.
pub struct Pinned<T> {
    memory: Locked<T>,
    /// Follows the last copy. The host waits for it before every access.
    pub(super) copied: Event,
}

impl<T: Plain> Pinned<T> {
    /// An array of zeros. Locking pages is slow, so make it once.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Pinned<T>> {
        let memory = Locked::new(gpu, len)?;
        // SAFETY: The allocation has that many items, and zeros are a value of any `Plain` type.
        unsafe { memory.start.write_bytes(0, len) };
        Ok(Pinned {
            memory,
            copied: Event::new(gpu)?,
        })
    }

    /// Waits until the card has finished with the array, and gives it to the host. No copy can
    /// start while it is borrowed.
    pub fn wait(&mut self) -> Result<&mut [T]> {
        self.copied.wait()?;
        Ok(self.memory.items_mut())
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        // If waiting fails the context is dead, and copies nothing any more.
        let _ = self.copied.wait();
    }
}
