//! Which devices to prove on, and how much of each to use.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tenfold_groth16::{Backend, Budget, Device, gpu_count, host_memory};

use crate::error::{Error, Result};

/// The GPUs with these numbers. With no numbers, it is all the GPUs, or the CPU if there are none.
pub fn find_devices(gpus: &[usize]) -> Result<Vec<Device>> {
    let count = gpu_count().map_err(|error| Error::Driver(error.into()))?;
    if let Some(&gpu) = gpus.iter().find(|&&gpu| gpu >= count) {
        return Err(Error::NoSuchGpu { gpu, count });
    }
    Ok(match (gpus, count) {
        ([], 0) => vec![Device::Cpu],
        ([], _) => (0..count).map(Device::Gpu).collect(),
        (chosen, _) => chosen.iter().copied().map(Device::Gpu).collect(),
    })
}

/// What a process may use for proving.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hardware {
    /// At least one device. A GPU that is listed twice is split into two devices.
    pub devices: Vec<Device>,
    /// Where recorded circuits and compiled kernels are kept.
    pub cache_dir: PathBuf,
    /// The most bytes to use of each GPU's memory. By default it is all that is free.
    pub gpu_memory: Option<usize>,
    /// The most bytes of host memory to use for keys that stream, or for the CPU's. By default it is
    /// all that the machine or its cgroup has available.
    pub host_memory: Option<usize>,
    /// How many proofs on a GPU may share one pass over the key. By default the prover chooses.
    pub batch: Option<NonZeroUsize>,
}

impl Hardware {
    /// These devices, with no limits.
    pub fn new(devices: Vec<Device>, cache_dir: PathBuf) -> Hardware {
        Hardware {
            devices,
            cache_dir,
            gpu_memory: None,
            host_memory: None,
            batch: None,
        }
    }

    /// Opens the devices, and compiles any kernels that are neither shipped nor cached.
    pub fn open(&self) -> Result<Vec<Backend>> {
        // One after another, so that GPUs of one model compile their kernels only once.
        (self.devices.iter().map(|&it| self.open_one(it))).collect()
    }

    pub(crate) fn open_one(&self, device: Device) -> Result<Backend> {
        Backend::open(device, &self.cache_dir).map_err(|error| Error::Unusable(device, error))
    }

    /// Pairs each of the open devices with its budget. A GPU that is listed twice has half for each.
    pub(crate) fn with_budgets(&self, backends: Vec<Backend>) -> Result<Vec<(Backend, Budget)>> {
        let pair = |(device, backend): (&Device, Backend)| {
            let mut budget = self.budget(&backend)?;
            budget.bytes /= self.devices.iter().filter(|&it| it == device).count();
            budget.host_sharers = NonZeroUsize::new(self.devices.len()).expect("this is one");
            Ok((backend, budget))
        };
        self.devices.iter().zip(backends).map(pair).collect()
    }

    /// How much of a device its provers may use, given what it has free now.
    pub(crate) fn budget(&self, backend: &Backend) -> Result<Budget> {
        let mut budget = Budget::free_on(backend, self.gpu_memory)?;
        budget.batch = self.batch;
        // The working memory must come out of what is available, since little of it is taken yet.
        let limits = [host_memory(), self.host_memory].into_iter().flatten();
        budget.host_bytes = limits.min().unwrap_or(usize::MAX);
        if let Backend::Cpu = backend {
            budget.bytes = budget.host_bytes;
        }
        Ok(budget)
    }
}
