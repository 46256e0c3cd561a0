//! Planning a worker's memory: which keys stay on which device, and whether they fit at all.

use std::cmp::Reverse;
use std::sync::Arc;

use bytesize::ByteSize;
use rayon::prelude::*;
use tenfold_circuit::{CircuitSpec, KeyDir, Kind};
use tenfold_groth16::{Backend, Device, KeyCache, Placement, ProvingKey};

use crate::error::{Error, Result};
use crate::hardware::Hardware;
use crate::keys::proving_key;
use crate::progress::{Progress, step};

/// Open devices that are known to be large enough for some circuits. No key has been read yet, so
/// the key files need not exist.
pub struct Machine {
    pub(crate) circuits: Vec<CircuitSpec>,
    /// One key for each circuit, in the same order.
    keys: Vec<Arc<ProvingKey>>,
    pub(crate) devices: Vec<PlannedDevice>,
}

/// A GPU or the CPU, with its share of memory.
#[doc(hidden)]
pub struct PlannedDevice {
    /// For display. A GPU's name includes its model and its memory.
    pub name: String,
    /// The machine's keys, in the order of its circuits.
    pub keys: KeyCache,
    /// Where each of those keys is while it is loaded.
    pub placements: Vec<Placement>,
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
            Ok(PlannedDevice {
                name,
                keys,
                placements: Vec::new(),
            })
        };
        let backends = hardware.with_budgets(backends)?;
        let host_bytes = backends.iter().map(|(_, budget)| budget.host_bytes).min();
        let devices = hardware.devices.iter().zip(backends).map(plan);
        let mut machine = Machine {
            devices: devices.collect::<Result<_>>()?,
            circuits: circuits.to_vec(),
            keys,
        };
        machine.divide_host(host_bytes.unwrap_or(0))?;
        Ok(machine)
    }

    /// Gives each key that streams a share of the host, in proportion to what it would take without
    /// a limit. Whichever of them are loaded at once then stay within `bytes`.
    fn divide_host(&mut self, bytes: usize) -> Result<()> {
        self.place(|_| usize::MAX)?;
        let wanted = self.of_each_key(|it| it.host_bytes);
        let in_all = self.at_once(wanted.clone()).max(1);
        self.place(|index| (bytes as u128 * wanted[index] as u128 / in_all as u128) as usize)
    }

    /// Places each key on each device, with the host memory that `share` gives its index.
    fn place(&mut self, share: impl Fn(usize) -> usize) -> Result<()> {
        for device in &mut self.devices {
            let place = |index| {
                device.keys.set_host_bytes(index, share(index));
                device.keys.placement(index).map_err(Error::HostTooSmall)
            };
            device.placements = (0..self.keys.len()).map(place).collect::<Result<_>>()?;
        }
        Ok(())
    }

    /// For each key, the largest size that any device's placement of it has.
    fn of_each_key(&self, size: impl Fn(&Placement) -> usize) -> Vec<usize> {
        let sizes = |index: usize| (self.devices.iter()).map(move |it| &it.placements[index]);
        let largest = |index| sizes(index).map(&size).max().unwrap_or(0);
        (0..self.keys.len()).map(largest).collect()
    }

    /// The most that keys of these sizes take together. A GPU streams one key at a time.
    fn at_once(&self, mut sizes: Vec<usize>) -> usize {
        sizes.sort_unstable_by_key(|&bytes| Reverse(bytes));
        sizes.iter().take(self.devices.len()).sum()
    }

    /// The host memory that a worker takes, if any key is too large for a GPU and streams.
    pub fn host_bytes(&self) -> Option<usize> {
        Some(self.at_once(self.of_each_key(|it| it.host_bytes))).filter(|&bytes| bytes > 0)
    }

    /// Page-locks as much host memory as the keys that stream will, and frees it again. Returns
    /// that size. Some systems limit it, and only trying shows whether this one does.
    #[doc(hidden)]
    pub fn try_locking(&self) -> Result<usize> {
        let mut backends = self.devices.iter().map(|device| device.keys.backend());
        let gpu = backends.find(|backend| matches!(backend, Backend::Gpu(_)));
        let bytes = self.at_once(self.of_each_key(|it| it.on_host));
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

    /// The devices, in the hardware's order.
    #[doc(hidden)]
    pub fn devices(&self) -> &[PlannedDevice] {
        &self.devices
    }
}
