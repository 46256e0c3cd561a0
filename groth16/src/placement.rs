//! Where a key would be kept within a budget. Working that out reads no file, and allocates nothing.

use crate::backend::Backend;
use crate::error::Result;
use crate::gpu::dense::DenseProver;
use crate::gpu::tiers::{HostChunks, Tier};
use crate::gpu::{resident, streamed};
use crate::key::ProvingKey;
use crate::memory::{Budget, Needs};

/// How a key is divided between a device, the host's memory and its file. All sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// Whether the key is summed in chunks, because the device cannot hold all of it at once.
    pub streams: bool,
    /// Whether the device also has room for precomputed multiples of some points.
    pub keeps_multiples: bool,
    /// The part on the device.
    pub on_device: usize,
    /// The part that streams from page-locked host memory.
    pub on_host: usize,
    /// The part that streams from the file.
    pub on_disk: usize,
    /// All the host memory that the process needs for that, or zero if the key does not stream.
    pub host_bytes: usize,
    /// The most proofs that share one pass over the key.
    pub batch: usize,
    /// What crosses PCIe for each proof of a full batch.
    pub pcie_per_proof: usize,
    /// What is read from the disk for each proof of a full batch.
    pub disk_per_proof: usize,
}

impl Placement {
    /// How a prover within this budget would place the key. Fails if the device or the host is too small.
    pub fn of(key: &ProvingKey, backend: &Backend, budget: Budget) -> Result<Placement> {
        let (needs, is_dense) = (Needs::within(key, backend, budget)?, key.scheme().is_dense);
        let whole = |batch| Placement {
            on_device: key.bytes(),
            batch,
            ..Placement::default()
        };
        let nothing = HostChunks::default();
        let (tiers, batch) = match (backend, is_dense, needs.whole <= budget.bytes) {
            (Backend::Cpu, ..) | (_, true, true) => return Ok(whole(1)),
            (_, false, true) => {
                return Ok(Placement {
                    keeps_multiples: needs.fastest <= budget.bytes,
                    ..whole(resident::capacity(budget.batch).batch)
                });
            }
            (_, true, false) => (DenseProver::plan(key, budget, &nothing)?, Some(1)),
            (Backend::Gpu(gpu), false, false) => streamed::plan(gpu, key, budget, &nothing)?,
        };
        let batch = batch.unwrap_or(streamed::SLOW_PCIE_BATCH);
        let disk_per_proof = tiers.bytes_per_proof(Tier::File, batch);
        Ok(Placement {
            streams: true,
            keeps_multiples: false,
            on_device: tiers.bytes_in(Tier::Card),
            on_host: tiers.bytes_in(Tier::Host),
            on_disk: tiers.bytes_in(Tier::File),
            host_bytes: tiers.host_bytes,
            batch,
            pcie_per_proof: tiers.bytes_per_proof(Tier::Host, batch) + disk_per_proof,
            disk_per_proof,
        })
    }
}
