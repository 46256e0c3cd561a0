//! What a key needs of a device's memory and of the host's, and what there is.

use std::num::NonZeroUsize;

use blstrs::Scalar;
use sysinfo::{CGroupLimits, MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::gpu::{Resident, Streamed};
use crate::key::ProvingKey;

/// What provers may take of one device.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Budget {
    /// The bytes of the card's memory, or for the CPU of the host's.
    pub bytes: usize,
    /// The most proofs that share one pass over a key that streams. By default it is chosen by
    /// timing the link.
    pub batch: Option<NonZeroUsize>,
}

impl Budget {
    /// What the device has free. On a card, the whole process is to stay within `card_limit`.
    pub fn free_on(backend: &Backend, card_limit: Option<usize>) -> Result<Budget> {
        let bytes = match backend {
            Backend::Cpu => host_memory().unwrap_or(usize::MAX),
            Backend::Gpu(gpu) => gpu.room(card_limit)?,
        };
        Ok(Budget { bytes, batch: None })
    }
}

/// The bytes of a device that a key's prover takes.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Needs {
    /// With the whole key there.
    pub whole: usize,
    /// With as little of it as can be. Below `whole`, the host holds a copy of the key.
    pub least: usize,
}

impl Needs {
    /// The needs of `key`, if the budget meets them.
    pub fn within(key: &ProvingKey, backend: &Backend, budget: Budget) -> Result<Needs> {
        let needs = Needs::of(key, backend, budget.batch);
        if needs.least > budget.bytes {
            return Err(Error::TooSmall {
                device: backend.to_string(),
                needed: needs.least,
                available: budget.bytes,
            });
        }
        Ok(needs)
    }

    /// The needs of `key`, with batches of up to `batch`.
    pub fn of(key: &ProvingKey, backend: &Backend, batch: Option<NonZeroUsize>) -> Needs {
        let Backend::Gpu(gpu) = backend else {
            // Three vectors of rows, and about one more for the transforms and the MSMs.
            let whole = key.bytes() + (4 << key.layout().log_domain) * size_of::<Scalar>();
            return Needs {
                whole,
                least: whole,
            };
        };
        let whole = Resident::bytes(gpu, key);
        Needs {
            whole,
            least: Streamed::least_bytes(gpu, key, batch).min(whole),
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

/// Refuses what would otherwise end with the process being killed.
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
    fn more_than_the_host_has_is_refused_with_the_numbers() {
        require_host_memory(1).unwrap();
        let error = require_host_memory(1 << 50).unwrap_err().to_string();
        assert!(
            error.contains("host") && error.contains("1.0 PiB"),
            "{error}"
        );
    }
}
