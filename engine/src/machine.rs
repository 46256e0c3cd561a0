//! Planning a worker's memory: which keys stay on which device, and whether they fit at all.

use std::cmp::Reverse;
use std::sync::Arc;

use bytesize::ByteSize;
use rayon::prelude::*;
use tenfold_circuit::{CircuitSpec, KeyDir, Kind};
use tenfold_groth16::{Backend, Device, KeyCache, ProvingKey, require_host_memory};

use crate::error::{Error, Result};
use crate::hardware::Hardware;
use crate::keys::proving_key;
use crate::progress::{Progress, step};

/// The host memory that a worker needs besides its keys: for the PCE and for witnesses.
const WORKING_HOST_BYTES: usize = 3 << 30;

/// Open devices that are known to be large enough for some circuits. No key has been read yet, so
/// the key files need not exist.
pub struct Machine {
    pub(crate) circuits: Vec<CircuitSpec>,
    /// One key for each circuit, in the same order.
    keys: Vec<Arc<ProvingKey>>,
    pub(crate) devices: Vec<PlannedDevice>,
}

/// A GPU or the CPU, with its share of memory.
pub(crate) struct PlannedDevice {
    /// For display. A GPU's name includes its model and its memory.
    pub name: String,
    /// The machine's keys, in the order of its circuits.
    pub keys: KeyCache,
}

impl Machine {
    /// Opens the devices and loads the circuits' PCEs. Fails if a device or the host is too small.
    pub fn plan(
        hardware: &Hardware,
        circuits: &[CircuitSpec],
        keys: &KeyDir,
        progress: &dyn Progress,
    ) -> Result<Machine> {
        let key = |&circuit: &CircuitSpec| proving_key(circuit, keys, &hardware.cache_dir);
        // On a first run both are slow, since they compile kernels and record circuits.
        let (backends, keys) = step(progress, "preparing the circuits", |_| {
            let keys = || circuits.par_iter().map(key).collect::<Result<Vec<_>>>();
            rayon::join(|| hardware.open(), keys)
        });
        let (backends, keys) = (backends?, keys?);

        let plan = |(&device, (backend, budget)): (&Device, _)| {
            let name = match &backend {
                Backend::Cpu => device.to_string(),
                Backend::Gpu(gpu) => {
                    let memory = gpu.memory_total().map_err(tenfold_groth16::Error::from)?;
                    format!("{device}: {}, {}", gpu.name(), ByteSize(memory as u64))
                }
            };
            // A WinningPoSt cannot wait for its key, which is small.
            let is_pinned = |index: usize| circuits[index].kind() == Kind::WinningPost;
            let keys = KeyCache::with_pinned(backend, budget, &keys, is_pinned);
            let keys = keys.map_err(|error| Error::DeviceTooSmall(device, error))?;
            Ok(PlannedDevice { name, keys })
        };
        let backends = hardware.with_budgets(backends)?;
        let devices = hardware.devices.iter().zip(backends).map(plan);
        let machine = Machine {
            devices: devices.collect::<Result<_>>()?,
            circuits: circuits.to_vec(),
            keys,
        };
        if let Some(bytes) = machine.host_bytes() {
            require_host_memory(bytes).map_err(Error::HostTooSmall)?;
        }
        Ok(machine)
    }

    /// The host memory that a worker needs, if any key is too large for a GPU and streams from the
    /// host.
    pub fn host_bytes(&self) -> Option<usize> {
        let bytes: usize = self.host_copies().iter().sum();
        (bytes > 0).then_some(bytes + WORKING_HOST_BYTES)
    }

    /// The sizes of the keys that may stream from the host at the same time.
    fn host_copies(&self) -> Vec<usize> {
        let streams = |index| self.devices.iter().any(|it| it.keys.streams(index));
        let streaming = (self.keys.iter().enumerate()).filter(|&(index, _)| streams(index));
        let mut copies: Vec<_> = streaming.map(|(_, key)| key.bytes()).collect();
        // A GPU streams one key at a time, so the worst case is the largest key for each GPU.
        copies.sort_unstable_by_key(|&bytes| Reverse(bytes));
        copies.truncate(self.devices.len());
        copies
    }

    /// Page-locks as much host memory as the keys that stream will, and frees it again. Returns
    /// that size. Some systems limit it, and only trying shows whether this one does.
    #[doc(hidden)]
    pub fn try_locking(&self) -> Result<usize> {
        let mut backends = self.devices.iter().map(|device| device.keys.backend());
        let gpu = backends.find(|backend| matches!(backend, Backend::Gpu(_)));
        let bytes = self.host_copies().iter().sum();
        if let Some(gpu) = gpu.filter(|_| bytes > 0) {
            gpu.try_locking(bytes)?;
        }
        Ok(bytes)
    }

    /// The keys, in the order in which their circuits were given.
    #[doc(hidden)]
    pub fn keys(&self) -> &[Arc<ProvingKey>] {
        &self.keys
    }

    /// Each device's name, and for each circuit whether its key streams from the host.
    #[doc(hidden)]
    pub fn streaming(&self) -> impl Iterator<Item = (&str, Vec<(CircuitSpec, bool)>)> {
        self.devices.iter().map(|device| {
            let streams = (0..).map(|index| device.keys.streams(index));
            let circuits = self.circuits.iter().copied();
            (&device.name[..], circuits.zip(streams).collect())
        })
    }
}
