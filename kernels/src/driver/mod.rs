//! A thin layer over cudarc's driver calls, in which every error names its call.
//!
//! cudarc's own buffers come from a pool, and record an event at every use. A prover needs neither,
//! because it allocates once and orders its streams itself.

#![allow(unsafe_code)]

mod host;
mod memory;
mod occupancy;
mod stream;

use std::collections::HashMap;
use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUdevice_attribute, CUresult};
use cudarc::driver::{DriverError, result};
use rayon::prelude::*;

pub use self::host::{Locked, Pinned};
pub use self::memory::{Allocator, Buffer, Plain, Spare, View};
pub use self::occupancy::Occupancy;
pub(crate) use self::stream::{Argument, Grid, Priority};
pub use self::stream::{Event, Stream};
use crate::compile::{self, Module};
use crate::error::{During, Error, Result};

/// The number of GPUs: zero without a driver or a card, and an error if the driver is broken.
pub fn gpu_count() -> Result<usize> {
    // SAFETY: Loading the driver's library has no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Ok(0);
    }
    match result::init() {
        Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_STUB_LIBRARY)) => {
            return Ok(0);
        }
        other => other.during("cuInit")?,
    }
    Ok(result::device::get_count().during("cuDeviceGetCount")? as usize)
}

/// The newest CUDA that the driver supports, as its major and minor version. None without a driver.
pub fn driver_version() -> Result<Option<(u32, u32)>> {
    // SAFETY: Loading the driver's library has no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Ok(None);
    }
    let mut version = 0;
    // SAFETY: The pointer is to a live integer.
    let asked = unsafe { sys::cuDriverGetVersion(&mut version) };
    asked.result().during("cuDriverGetVersion")?;
    Ok(Some((version as u32 / 1000, version as u32 % 1000 / 10)))
}

/// A handle to one GPU, with our kernels loaded. Clones share the GPU's context.
#[derive(Clone)]
pub struct Gpu(Arc<Card>);

struct Card {
    device: sys::CUdevice,
    context: sys::CUcontext,
    name: String,
    architecture: u32,
    multiprocessors: usize,
    /// How many threads can run at once.
    threads: usize,
    /// The bytes of the buffers made through this card and its clones.
    allocated: AtomicUsize,
    /// Where cubins are kept. The emulator has its kernels built in, and needs none.
    cache_dir: Option<PathBuf>,
    modules: Mutex<HashMap<Module, sys::CUmodule>>,
}

// SAFETY: The driver's handles may be used from any thread that has made the context current.
unsafe impl Send for Card {}
// SAFETY: As above, and the driver locks what it shares.
unsafe impl Sync for Card {}

impl Gpu {
    /// Opens a card, and compiles the prover's kernels for it unless they were shipped or
    /// `cache_dir` has them.
    pub fn open(ordinal: usize, cache_dir: &Path) -> Result<Gpu> {
        let gpu = Gpu::attach(ordinal, Some(cache_dir.join(compile::CACHE_FOLDER)))?;
        if let Some((major @ ..12, _)) = driver_version()? {
            return Err(Error::OldDriver(major));
        }
        if gpu.architecture() < compile::ARCHITECTURES[0] {
            return Err(Error::OldCard {
                name: gpu.name().to_owned(),
                architecture: gpu.architecture(),
            });
        }
        let load = |&module| gpu.module(module).map(drop);
        Module::PROVER.par_iter().try_for_each(load)?;
        Ok(gpu)
    }

    pub(crate) fn attach(ordinal: usize, cache_dir: Option<PathBuf>) -> Result<Gpu> {
        use CUdevice_attribute::*;

        let count = gpu_count()?;
        if ordinal >= count {
            return Err(Error::NoSuchGpu { ordinal, count });
        }
        let device = result::device::get(ordinal as i32).during("cuDeviceGet")?;
        // SAFETY: The driver has just given us the device.
        let attribute = |name| unsafe { result::device::get_attribute(device, name) };
        let attribute = |name| attribute(name).during("cuDeviceGetAttribute");
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize;
        let threads = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)? as usize;
        Ok(Gpu(Arc::new(Card {
            device,
            name: result::device::get_name(device).during("cuDeviceGetName")?,
            architecture: (10 * major + minor) as u32,
            multiprocessors,
            threads: multiprocessors * threads,
            allocated: AtomicUsize::new(0),
            cache_dir,
            modules: Mutex::default(),
            // SAFETY: As above. The card releases the context when it is dropped.
            context: unsafe { result::primary_ctx::retain(device) }
                .during("cuDevicePrimaryCtxRetain")?,
        })))
    }

    /// The card's model.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The bytes of the card's memory that are in use, by any process.
    pub fn memory_used(&self) -> Result<usize> {
        let (free, total) = self.memory()?;
        Ok(total - free)
    }

    /// The card's architecture, such as 90 for `sm_90`.
    pub fn architecture(&self) -> u32 {
        self.0.architecture
    }

    /// The bytes of the card's memory.
    pub fn memory_total(&self) -> Result<usize> {
        Ok(self.memory()?.1)
    }

    /// The total size of the live buffers that were made through this handle and its clones.
    pub fn allocated(&self) -> usize {
        self.0.allocated.load(Ordering::Relaxed)
    }

    /// The bytes that further buffers can take, if the process is to stay within `limit`.
    pub fn room(&self, limit: Option<usize>) -> Result<usize> {
        // The CUDA context has taken about this much already.
        const CONTEXT: usize = 512 << 20;
        // The driver also rounds allocations up.
        const SLACK: usize = 256 << 20;
        let (free, _) = self.memory()?;
        let allowed = limit.map_or(free, |limit| {
            limit.saturating_sub(CONTEXT + self.allocated())
        });
        Ok(free
            .min(allowed)
            .saturating_sub(self.0.threads * compile::STACK_BYTES + SLACK))
    }

    /// Waits for the work of all streams.
    #[doc(hidden)]
    pub fn wait(&self) -> Result<()> {
        self.bind()?;
        cudarc::driver::result::ctx::synchronize().during("cuCtxSynchronize")
    }

    /// The card's number of multiprocessors.
    pub fn multiprocessors(&self) -> usize {
        self.0.multiprocessors
    }

    fn memory(&self) -> Result<(usize, usize)> {
        self.bind()?;
        result::mem_get_info().during("cuMemGetInfo")
    }

    /// Makes this GPU's context current on the calling thread. Every driver call needs that first.
    fn bind(&self) -> Result<()> {
        // SAFETY: The context lives as long as the card.
        unsafe { result::ctx::set_current(self.0.context) }.during("cuCtxSetCurrent")
    }

    fn module(&self, module: Module) -> Result<sys::CUmodule> {
        let modules = || self.0.modules.lock().expect("no holder panics");
        if let Some(&handle) = modules().get(&module) {
            return Ok(handle);
        }
        let image = match &self.0.cache_dir {
            Some(cache_dir) => {
                let shipped = compile::shipped_dir();
                compile::for_card(module, self.0.architecture, shipped.as_deref(), cache_dir)?
            }
            None => Vec::new(),
        };
        self.bind()?;
        // SAFETY: The image is a whole cubin. Modules are unloaded with their context.
        let loaded = unsafe { result::module::load_data(image.as_ptr().cast()) };
        let handle = loaded.during("cuModuleLoadData")?;
        Ok(*modules().entry(module).or_insert(handle))
    }

    fn function(&self, module: Module, name: &str) -> Result<sys::CUfunction> {
        let handle = self.module(module)?;
        let symbol = CString::new(name).expect("kernel names hold no NUL");
        // SAFETY: The module is loaded.
        unsafe { result::module::get_function(handle, symbol) }.during(name)
    }

    /// Frees something. That fails only if the context is dead, which other calls have reported.
    fn release(&self, free: impl FnOnce() -> std::result::Result<(), DriverError>) {
        if let Err(error) = self.bind().and_then(|()| free().during("freeing")) {
            tracing::debug!(%error, "cannot free a GPU resource");
        }
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        // SAFETY: Whatever uses the context holds the card, so nothing uses it any more.
        if let Err(error) = unsafe { result::primary_ctx::release(self.device) } {
            tracing::debug!(code = ?error.0, "cannot release the GPU");
        }
    }
}
