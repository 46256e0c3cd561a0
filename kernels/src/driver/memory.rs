//! Memory on the card, and page-locked memory on the host.

use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::ptr::NonNull;

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use cudarc::driver::sys::{CUdeviceptr, CUresult};
use cudarc::driver::{DriverError, result};

use super::{Event, Gpu};
use crate::error::{During, Error, Result};

/// A type that is copied to and from the card as its bytes.
///
/// # Safety
/// It has no padding and no pointers, and any bytes are a value that is safe to use.
pub unsafe trait Plain: Copy + Send + Sync + 'static {}

macro_rules! plain {
    ($($name:ty),*) => {
        // SAFETY: These are integers, or transparent wrappers of blst's arrays of limbs.
        $(unsafe impl Plain for $name {})*
    };
}

plain!(
    u8,
    u16,
    u32,
    u64,
    Scalar,
    G1Affine,
    G2Affine,
    G1Projective,
    G2Projective
);

// SAFETY: An array has no padding that its elements lack.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// An array on the card.
pub struct Buffer<T> {
    gpu: Gpu,
    address: CUdeviceptr,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Plain> Buffer<T> {
    /// An array whose content is unspecified.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Buffer<T>> {
        let wanted = (len * size_of::<T>()).max(1);
        gpu.bind()?;
        // SAFETY: The host never dereferences the address.
        let address = match unsafe { result::malloc_sync(wanted) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                let (free, _) = gpu.memory()?;
                return Err(Error::OutOfMemory { wanted, free });
            }
            other => other.during("cuMemAlloc")?,
        };
        Ok(Buffer {
            gpu: gpu.clone(),
            address,
            len,
            items: PhantomData,
        })
    }

    /// The whole array.
    pub fn view(&self) -> View<'_, T> {
        View {
            address: self.address,
            len: self.len,
            buffer: PhantomData,
        }
    }

    /// A part of the array.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> View<'_, T> {
        self.view().slice(range)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        // SAFETY: The allocation is ours, and the driver first waits for the work that uses it.
        self.gpu
            .release(|| unsafe { result::free_sync(self.address) });
    }
}

/// A part of a [`Buffer`]. Kernels may write through it: their order is the stream's business.
#[derive(Clone, Copy)]
pub struct View<'a, T> {
    pub(super) address: CUdeviceptr,
    len: usize,
    buffer: PhantomData<&'a T>,
}

impl<'a, T: Plain> View<'a, T> {
    /// The number of items.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no items.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// A smaller part.
    pub fn slice(self, range: impl RangeBounds<usize>) -> View<'a, T> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last + 1,
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        assert!(
            start <= end && end <= self.len,
            "{start}..{end} of {}",
            self.len
        );
        View {
            address: self.address + (start * size_of::<T>()) as u64,
            len: end - start,
            buffer: PhantomData,
        }
    }

    /// The same memory, as items of another type.
    pub fn cast<U: Plain>(self) -> View<'a, U> {
        View {
            address: self.address,
            len: self.len * size_of::<T>() / size_of::<U>(),
            buffer: PhantomData,
        }
    }
}

/// A page-locked array on the host, which the card copies to and from while the host goes on.
pub struct Pinned<T> {
    gpu: Gpu,
    start: NonNull<T>,
    len: usize,
    /// Follows the last copy. The host waits for it before every access.
    pub(super) copied: Event,
}

// SAFETY: The array is owned, and is reached only through `&mut self`.
unsafe impl<T: Plain> Send for Pinned<T> {}
// SAFETY: As above.
unsafe impl<T: Plain> Sync for Pinned<T> {}

impl<T: Plain> Pinned<T> {
    /// An array of zeros. Locking pages is slow, so make it once.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Pinned<T>> {
        let copied = Event::new(gpu)?;
        let bytes = (len * size_of::<T>()).max(1);
        // SAFETY: The allocation is aligned to a page, and zeros are a value of any `Plain` type.
        let start = unsafe {
            let start = result::malloc_host(bytes, 0).during("cuMemHostAlloc")?;
            start.cast::<u8>().write_bytes(0, bytes);
            NonNull::new_unchecked(start.cast())
        };
        Ok(Pinned {
            gpu: gpu.clone(),
            start,
            len,
            copied,
        })
    }

    /// Waits until the card has finished with the array, and gives it to the host.
    pub fn wait(&mut self) -> Result<&mut [T]> {
        self.copied.wait()?;
        // SAFETY: The array is initialised, no copy is under way, and none can start while it is
        // borrowed.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) })
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        // If waiting fails the context is dead, and copies nothing any more.
        let _ = self.copied.wait();
        // SAFETY: The allocation is ours, and no copy is under way.
        self.gpu
            .release(|| unsafe { result::free_host(self.start.as_ptr().cast()) });
    }
}
