//! Page-locked (pinned) host memory, which a GPU can copy to and from asynchronously.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;
use std::slice;
use std::sync::Once;

use cudarc::driver::result;
use cudarc::driver::sys::{self, CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE};
use memmap2::{Advice, MmapMut};
use rayon::prelude::*;

use super::{Event, Gpu, Plain};
use crate::error::{During, Error, Result};

const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// Linux 6.11 refuses to lock more than 2 GB in one call. So memory is locked in pieces, which end
/// at the addresses that are multiples of this.
const PIECE: usize = 1 << 30;

/// Cuts the offsets of some host memory's bytes where its pieces would end.
///
/// The driver refuses a copy that spans two pieces. Their ends depend only on the address, so any
/// copy can be cut there, without knowing whose memory it is.
pub(super) fn pieces<T>(memory: &[T]) -> impl Iterator<Item = Range<usize>> + use<T> {
    let (address, len) = (memory.as_ptr().addr(), size_of_val(memory));
    let from = move |start: usize| {
        let end = (address + start + 1).next_multiple_of(PIECE) - address;
        (start < len).then(|| start..end.min(len))
    };
    std::iter::successors(from(0), move |piece| from(piece.end))
}

/// Our own mapping of some pages, which the driver has locked.
struct Registered {
    gpu: Gpu,
    mapping: MmapMut,
    /// How many of its pieces are locked.
    locked: usize,
}

impl Registered {
    fn new(gpu: &Gpu, mapping: MmapMut) -> Result<Registered> {
        let mut registered = Registered {
            gpu: gpu.clone(),
            mapping,
            locked: 0,
        };
        gpu.bind()?;
        for piece in pieces(&registered.mapping) {
            let (bytes, address) = (piece.len(), registered.mapping[piece].as_mut_ptr().cast());
            // SAFETY: The pages are ours, and stay mapped until they are unregistered.
            let locked =
                unsafe { sys::cuMemHostRegister_v2(address, bytes, CU_MEMHOSTREGISTER_PORTABLE) };
            locked.result().during("cuMemHostRegister")?;
            registered.locked += 1;
        }
        Ok(registered)
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        for piece in pieces(&self.mapping).take(self.locked) {
            let address = self.mapping[piece].as_mut_ptr().cast();
            // SAFETY: The piece is registered, and no copy is under way, as in `Locked::items_mut`.
            (self.gpu).release(|| unsafe { sys::cuMemHostUnregister(address).result() });
        }
    }
}

/// A page-locked array that is filled once, and then read by any GPU and any thread.
///
/// Put it in an `Arc` to copy from it with [`Stream::send_shared`](super::Stream::send_shared).
pub struct Locked<T> {
    gpu: Gpu,
    start: NonNull<T>,
    len: usize,
    /// The pages, or `None` if the driver allocated them.
    mapping: Option<Registered>,
}

// SAFETY: The array is owned, and is written only through `&mut self`.
unsafe impl<T: Plain> Send for Locked<T> {}
// SAFETY: As above.
unsafe impl<T: Plain> Sync for Locked<T> {}

impl<T: Plain> Locked<T> {
    /// An array whose items are initialised, to unspecified values. Locking pages is slow, so make
    /// it once.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Locked<T>> {
        Locked::mapped(gpu, len).or_else(|first| {
            // A key has a hundred such arrays.
            static LOGGED: Once = Once::new();
            LOGGED.call_once(|| {
                tracing::info!(error = %first, "leaving it to the driver to lock memory, which is slower");
            });
            Locked::allocated(gpu, len).map_err(|second| Error::CannotLock {
                bytes: len * size_of::<T>(),
                cause: format!("{first}, and {second}"),
            })
        })
    }

    /// Maps the pages, touches them on all cores, and has the driver lock them. That is much faster
    /// than the driver's allocation, which uses one thread, but some systems do not allow it.
    fn mapped(gpu: &Gpu, len: usize) -> std::result::Result<Locked<T>, Box<dyn std::error::Error>> {
        let mut mapping = MmapMut::map_anon((len * size_of::<T>()).max(1))?;
        // The advice fails on a system without huge pages, where locking only takes twice as long.
        let _ = mapping.advise(Advice::HugePage);
        mapping
            .par_chunks_mut(8 * HUGE_PAGE)
            .for_each(|share| share.iter_mut().step_by(PAGE).for_each(|byte| *byte = 0));

        let mut mapping = Registered::new(gpu, mapping)?;
        Ok(Locked {
            gpu: gpu.clone(),
            start: NonNull::from(&mut *mapping.mapping).cast(),
            len,
            mapping: Some(mapping),
        })
    }

    /// Has the driver allocate the pages, and clears them.
    fn allocated(gpu: &Gpu, len: usize) -> Result<Locked<T>> {
        gpu.bind()?;
        // SAFETY: Allocating has no preconditions.
        let start =
            unsafe { result::malloc_host((len * size_of::<T>()).max(1), CU_MEMHOSTALLOC_PORTABLE) };
        let start = NonNull::new(start.during("cuMemHostAlloc")?.cast::<T>());
        let start = start.expect("the call succeeded");
        // The driver does not promise to clear the pages, and `items` must not expose them as they
        // are.
        // SAFETY: The allocation is ours and has this many items, which need not be initialised.
        let items = unsafe { slice::from_raw_parts_mut(start.cast().as_ptr(), len) };
        items
            .par_chunks_mut(8 * HUGE_PAGE)
            .for_each(|share| share.fill(MaybeUninit::<T>::zeroed()));
        Ok(Locked {
            gpu: gpu.clone(),
            start,
            len,
            mapping: None,
        })
    }

    /// The items.
    pub fn items(&self) -> &[T] {
        // SAFETY: The pages are aligned, both constructors initialise them, and any bytes are a
        // `T`.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }

    /// The items, for writing.
    pub fn items_mut(&mut self) -> &mut [T] {
        // SAFETY: As above, and the borrow is exclusive. No copy is under way: a stream that copies
        // from the array holds an `Arc` of it, and `Pinned` waits for its copies first.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Locked<T> {
    fn drop(&mut self) {
        if self.mapping.is_none() {
            // SAFETY: The pages are ours, and no copy is under way, as in `items_mut`.
            (self.gpu).release(|| unsafe { result::free_host(self.start.as_ptr().cast()) });
        }
    }
}

/// A page-locked staging buffer. The host and one GPU take turns to access it.
pub struct Pinned<T> {
    memory: Locked<T>,
    /// Recorded after each copy. The host waits for it before every access.
    pub(super) copied: Event,
}

impl<T: Plain> Pinned<T> {
    /// An array of zeros. Locking pages is slow, so make it once.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Pinned<T>> {
        Ok(Pinned {
            memory: Locked::allocated(gpu, len)?,
            copied: Event::new(gpu)?,
        })
    }

    /// An array of unspecified values, for sending from. Its pages are ordinary ones where the
    /// system allows that, so a disk can write straight into them.
    pub fn for_direct_reads(gpu: &Gpu, len: usize) -> Result<Pinned<T>> {
        Ok(Pinned {
            memory: Locked::new(gpu, len)?,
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
