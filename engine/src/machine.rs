//! Planning a worker's memory: which keys stay on which device, and whether they fit at all.

use std::cmp::Reverse;
use std::sync::Arc;

use bytesize::ByteSize;
use rayon::prelude::*;
use tenfold_circuit::{CircuitSpec, KeyDir, Kind};
use tenfold_groth16::{Backend, Budget, Device, KeyCache, Placement, ProvingKey};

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

    /// Gives each key that streams a share of the host, such that whichever of them are loaded at once
    /// stay within `bytes`.
    fn divide_host(&mut self, bytes: usize) -> Result<()> {
        self.place(usize::MAX)?;
        let working = Budget::WORKING_HOST_BYTES.min(bytes);
        let wanted = self.largest_at_once(|it| it.host_bytes.saturating_sub(working));
        self.place(working + largest_share(&wanted, bytes - working))
    }

    /// Places each key on each device, with this much host memory.
    fn place(&mut self, host_bytes: usize) -> Result<()> {
        for device in &mut self.devices {
            let place = |(index, &circuit)| {
                device.keys.set_host_bytes(index, host_bytes);
                let placement = device.keys.placement(index);
                placement.map_err(|error| Error::HostTooSmall(circuit, error))
            };
            let placements = self.circuits.iter().enumerate().map(place);
            device.placements = placements.collect::<Result<_>>()?;
        }
        Ok(())
    }

    /// The largest sizes that keys which stream at the same time can have, in descending order. A key's
    /// size is the largest of its placements'.
    fn largest_at_once(&self, size: impl Fn(&Placement) -> usize) -> Vec<usize> {
        let placements = |index: usize| (self.devices.iter()).map(move |it| &it.placements[index]);
        let of_key = |index| placements(index).filter(|it| it.streams).map(&size).max();
        let mut sizes: Vec<_> = (0..self.keys.len()).filter_map(of_key).collect();
        sizes.sort_unstable_by_key(|&bytes| Reverse(bytes));
        sizes.truncate(self.devices.iter().map(|it| it.keys.most_streaming()).sum());
        sizes
    }

    /// The host memory that a worker takes, if any key is too large for a GPU and streams.
    pub fn host_bytes(&self) -> Option<usize> {
        let working = Budget::WORKING_HOST_BYTES;
        let keys = self.largest_at_once(|it| it.host_bytes - working);
        (!keys.is_empty()).then(|| working + keys.iter().sum::<usize>())
    }

    /// Page-locks as much host memory as the keys that stream will, and frees it again. Returns
    /// that size. Some systems limit it, and only trying shows whether this one does.
    #[doc(hidden)]
    pub fn try_locking(&self) -> Result<usize> {
        let mut backends = self.devices.iter().map(|device| device.keys.backend());
        let gpu = backends.find(|backend| matches!(backend, Backend::Gpu(_)));
        let bytes = self.largest_at_once(|it| it.on_host).iter().sum();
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

/// The most that each of several keys may take of `bytes`, if they want these amounts, which are in
/// descending order. What one does not want goes to the others.
fn largest_share(wanted: &[usize], mut bytes: usize) -> usize {
    for (others, &wanted) in wanted.iter().enumerate().skip(1).rev() {
        let share = bytes / (others + 1);
        if wanted > share {
            return share;
        }
        bytes -= wanted;
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_share_the_host_evenly_and_a_small_one_leaves_its_rest_to_the_others() {
        assert_eq!(largest_share(&[], 30), 30);
        assert_eq!(largest_share(&[50], 30), 30);
        assert_eq!(largest_share(&[50, 40], 30), 15);
        assert_eq!(largest_share(&[50, 40, 2], 30), 14);
        assert_eq!(largest_share(&[20, 4, 2], 30), 24);
    }
}
