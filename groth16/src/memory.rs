//! What a key needs of a device's memory and of the host's, and what there is.

use std::num::NonZeroUsize;

use sysinfo::{CGroupLimits, MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::backend::Backend;
use crate::cpu::CpuProver;
use crate::error::{Error, Result};
use crate::gpu::dense::DenseProver;
use crate::gpu::{resident, streamed};
use crate::key::ProvingKey;

/// How much of one device the provers may use.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Budget {
    /// The bytes of GPU memory, or of host memory for the CPU.
    pub bytes: usize,
    /// The most proofs that share one pass over the key's L, A and B queries. By default it is four
    /// for a resident key, and is chosen by timing a proof's wait for PCIe for a key that streams.
    /// It is up to ten if part of the key is read from the disk.
    pub batch: Option<NonZeroUsize>,
    /// The host memory that the process may take if the key streams. What does not fit is read from
    /// the key's file for each batch.
    pub host_bytes: usize,
    /// How many GPUs share `host_bytes`. They have one copy of the key, but each has its own buffers.
    pub host_sharers: NonZeroUsize,
}

impl Budget {
    /// The part of [`host_bytes`](Self::host_bytes) that is left for the driver, the PCE and inputs.
    pub const WORKING_HOST_BYTES: usize = 2 << 30;

    /// The memory that the device has free. On a GPU, `card_limit` caps what the whole process
    /// takes. A key that streams may have all the host memory that is available now.
    pub fn free_on(backend: &Backend, card_limit: Option<usize>) -> Result<Budget> {
        let available = host_memory().unwrap_or(usize::MAX);
        Ok(Budget {
            bytes: match backend {
                Backend::Cpu => available,
                Backend::Gpu(gpu) => gpu.room(card_limit)?,
            },
            batch: None,
            host_bytes: available.saturating_add(Budget::WORKING_HOST_BYTES),
            host_sharers: NonZeroUsize::MIN,
        })
    }

    pub(crate) fn too_small(self, backend: &Backend, needed: usize) -> Error {
        Error::TooSmall {
            device: backend.to_string(),
            needed,
            available: self.bytes,
        }
    }
}

/// How many bytes of a device's memory a key's prover needs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Needs {
    /// With the whole key on the device, and the precomputed multiples of some of its points. With any
    /// less, the prover does without those, and is a little slower.
    pub fastest: usize,
    /// With the whole key on the device.
    pub whole: usize,
    /// With as little of the key on the device as possible. With any less than `whole`, the key
    /// streams.
    pub least: usize,
}

impl Needs {
    /// The needs of `key`, if the budget meets them.
    pub fn within(key: &ProvingKey, backend: &Backend, budget: Budget) -> Result<Needs> {
        let needs = Needs::of(key, backend, budget.batch);
        if needs.least > budget.bytes {
            return Err(budget.too_small(backend, needs.least));
        }
        Ok(needs)
    }

    /// The needs of `key`, with batches of up to `batch`.
    pub fn of(key: &ProvingKey, backend: &Backend, batch: Option<NonZeroUsize>) -> Needs {
        let (fastest, whole, least) = match backend {
            Backend::Cpu => {
                let whole = CpuProver::bytes(key.scheme());
                (whole, whole, whole)
            }
            Backend::Gpu(_) if key.scheme().is_dense => {
                let whole = DenseProver::bytes(key, false);
                (whole, whole, DenseProver::bytes(key, true))
            }
            Backend::Gpu(gpu) => {
                let bytes = |wide| resident::bytes(gpu, key, wide, batch);
                let (plain, precomputed) = (key.wide_layout(), key.wide_layout().precomputed());
                let whole = bytes(plain);
                // A very small circuit's multiples take less memory than the buckets that they save. It
                // still gets them only with more than `whole`, as a large one does.
                let fastest = bytes(&precomputed).max(whole + 1);
                (fastest, whole, streamed::least_bytes(gpu, key, batch))
            }
        };
        Needs {
            fastest,
            whole,
            least: least.min(whole),
        }
    }
}

/// The bytes that this process could still take without swapping, or passing the limit of its
/// cgroup: a container's limit, or systemd's `MemoryMax`.
pub fn host_memory() -> Option<usize> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let basics = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, basics);
    // `System::cgroup_limits` reads only the root cgroup. This reads ours, and all above it.
    let cgroup = system.process(pid)?.cgroup_limits();
    usize::try_from(available(system.available_memory(), cgroup)).ok()
}

/// A cgroup's own `free_memory` is of no use here. It counts the page cache as taken, and reading a
/// key fills the page cache.
fn available(on_machine: u64, cgroup: Option<CGroupLimits>) -> u64 {
    let in_cgroup = cgroup.map(|cgroup| cgroup.total_memory.saturating_sub(cgroup.rss));
    in_cgroup.map_or(on_machine, |bytes| bytes.min(on_machine))
}

/// Fails if the host has less than `needed` bytes available. Allocating them anyway would get the
/// process killed, with no message.
pub fn require_host_memory(needed: usize) -> Result<()> {
    match host_memory() {
        Some(available) if available < needed => Err(Error::TooSmall {
            device: "host".to_owned(),
            needed,
            available,
        }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_limits_the_memory_but_its_page_cache_does_not() {
        let cgroup = CGroupLimits {
            total_memory: 60,
            rss: 5,
            free_memory: 0,
            ..Default::default()
        };
        assert_eq!(available(100, Some(cgroup.clone())), 55);
        assert_eq!(available(20, Some(cgroup)), 20);
        assert_eq!(available(100, None), 100);
    }

    #[test]
    fn more_than_the_host_has_is_refused_with_both_sizes() {
        require_host_memory(1).unwrap();
        let error = require_host_memory(1 << 50).unwrap_err().to_string();
        assert!(
            error.contains("host") && error.contains("1.0 PiB"),
            "{error}"
        );
    }
}
