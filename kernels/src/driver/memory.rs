//! Memory on the card.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use blstrs::{G1Affine, G1Projective, G2Affine, G2Projective, Scalar};
use cudarc::driver::sys::{CUdeviceptr, CUresult};
use cudarc::driver::{DriverError, result};

use super::Gpu;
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

/// One block of GPU memory from the driver, freed on drop.
struct Allocation {
    gpu: Gpu,
    address: CUdeviceptr,
    bytes: usize,
}

impl Allocation {
    fn new(gpu: &Gpu, bytes: usize) -> Result<Allocation> {
        let wanted = bytes.max(1);
        gpu.bind()?;
        // SAFETY: The host never dereferences the address.
        let address = match unsafe { result::malloc_sync(wanted) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => {
                let (free, _) = gpu.memory()?;
                return Err(Error::OutOfMemory { wanted, free });
            }
            other => other.during("cuMemAlloc")?,
        };
        gpu.0.allocated.fetch_add(bytes, Ordering::Relaxed);
        Ok(Allocation {
            gpu: gpu.clone(),
            address,
            bytes,
        })
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: The allocation is ours, and the driver first waits for the work that uses it.
        self.gpu
            .release(|| unsafe { result::free_sync(self.address) });
        self.gpu
            .0
            .allocated
            .fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// An array on the card.
pub struct Buffer<T> {
    allocation: Arc<Allocation>,
    address: CUdeviceptr,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Plain> Buffer<T> {
    /// An array whose content is unspecified.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Buffer<T>> {
        let allocation = Allocation::new(gpu, len * size_of::<T>())?;
        Ok(Buffer {
            address: allocation.address,
            allocation: Arc::new(allocation),
            len,
            items: PhantomData,
        })
    }

    /// An allocator that reuses this array's memory, for use while its content is not needed.
    pub fn spare(&self) -> Spare {
        Spare {
            allocation: self.allocation.clone(),
            next: self.address.into(),
            end: self.address + (self.len * size_of::<T>()) as u64,
        }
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

/// Allocates arrays in GPU memory.
pub trait Allocator {
    /// An array whose content is unspecified.
    fn buffer<T: Plain>(&self, len: usize) -> Result<Buffer<T>>;
}

impl Allocator for Gpu {
    fn buffer<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        Buffer::new(self, len)
    }
}

/// A bump allocator over a [`Buffer`]. Its arrays alias that buffer, so writing to one destroys the
/// other's content. An array that no longer fits gets memory of its own.
pub struct Spare {
    allocation: Arc<Allocation>,
    next: Cell<CUdeviceptr>,
    end: CUdeviceptr,
}

impl Spare {
    /// Every array starts at a multiple of this, as the driver's own do.
    pub const ALIGNMENT: usize = 256;
}

impl Allocator for Spare {
    fn buffer<T: Plain>(&self, len: usize) -> Result<Buffer<T>> {
        let address = self.next.get();
        let end = address + (len * size_of::<T>()).next_multiple_of(Spare::ALIGNMENT) as u64;
        if end > self.end {
            return Buffer::new(&self.allocation.gpu, len);
        }
        self.next.set(end);
        Ok(Buffer {
            allocation: self.allocation.clone(),
            address,
            len,
            items: PhantomData,
        })
    }
}

/// A slice of a [`Buffer`]. Kernels may write through any view: streams and events order their
/// accesses, and borrows do not.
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

    /// A slice of this view.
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
