//! Page-locked memory on the host, which a card copies to and from while the host goes on.

use std::ptr::NonNull;

use cudarc::driver::result;
use cudarc::driver::sys::{self, CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE};
use memmap2::{Advice, MmapMut};
use rayon::prelude::*;

use super::{Event, Gpu, Plain};
use crate::error::{During, Result};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// An array that is filled once, and then read by any card and any thread.
pub struct Locked<T> {
    gpu: Gpu,
    start: NonNull<T>,
    len: usize,
    /// The pages, unless they are the driver's own.
    mapping: Option<MmapMut>,
}

// SAFETY: The array is owned, and is written only through `&mut self`.
unsafe impl<T: Plain> Send for Locked<T> {}
// SAFETY: As above.
unsafe impl<T: Plain> Sync for Locked<T> {}

impl<T: Plain> Locked<T> {
    /// An array whose content is unspecified. Locking pages is slow, so make it once.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Locked<T>> {
        Locked::mapped(gpu, len).or_else(|error| {
            tracing::info!(%error, "leaving it to the driver to lock memory, which is slower");
            Locked::allocated(gpu, len)
        })
    }

    /// The driver clears new pages one by one, on one thread. Here every core does, and the driver
    /// only locks them. Not every system lets it lock pages that it did not allocate.
    fn mapped(gpu: &Gpu, len: usize) -> std::result::Result<Locked<T>, Box<dyn std::error::Error>> {
        let mut mapping = MmapMut::map_anon((len * size_of::<T>()).max(1))?;
        // This is refused where there are no huge pages. Small ones take twice as long.
        let _ = mapping.advise(Advice::HugePage);
        mapping
            .par_chunks_mut(8 * HUGE_PAGE)
            .for_each(|share| share.iter_mut().step_by(PAGE).for_each(|byte| *byte = 0));

        let (bytes, start) = (mapping.len(), NonNull::from(&mut *mapping));
        let address = start.as_ptr().cast();
        gpu.bind()?;
        // SAFETY: The pages are ours, and stay mapped until they are unregistered.
        let locked =
            unsafe { sys::cuMemHostRegister_v2(address, bytes, CU_MEMHOSTREGISTER_PORTABLE) };
        locked.result().during("cuMemHostRegister")?;
        Ok(Locked {
            gpu: gpu.clone(),
            start: start.cast(),
            len,
            mapping: Some(mapping),
        })
    }

    fn allocated(gpu: &Gpu, len: usize) -> Result<Locked<T>> {
        gpu.bind()?;
        // SAFETY: Allocating has no preconditions.
        let start =
            unsafe { result::malloc_host((len * size_of::<T>()).max(1), CU_MEMHOSTALLOC_PORTABLE) };
        let start = NonNull::new(start.during("cuMemHostAlloc")?.cast());
        Ok(Locked {
            gpu: gpu.clone(),
            start: start.expect("the call succeeded"),
            len,
            mapping: None,
        })
    }

    /// The items.
    pub fn items(&self) -> &[T] {
        // SAFETY: The pages are aligned and hold some bytes, and any bytes are a `T`.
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
        let address = self.start.as_ptr().cast();
        // SAFETY: The pages are ours, and no card is writing to them.
        self.gpu.release(|| unsafe {
            match self.mapping {
                Some(_) => sys::cuMemHostUnregister(address).result(),
                None => result::free_host(address),
            }
        });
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
        let memory = Locked::allocated(gpu, len)?;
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
