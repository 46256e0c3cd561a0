//! Choosing the batch size, by timing how long a proof waits for PCIe.

use tenfold_kernels::Result;

use super::pipeline::Pipeline;
use crate::gpu::slot::Slot;
use crate::timings::{Stage, Timings};

/// The batch size when PCIe is slow. A larger one gains little: by then most of what is copied is
/// the domain query, which a batch cannot share.
pub(crate) const SLOW_PCIE_BATCH: usize = 4;

/// PCIe counts as slow if the GPU waits for it for more than this share of a proof. Batching can
/// save no more than that wait, and it delays the first proofs of each batch.
const SLOW_PCIE_SHARE: f64 = 0.05;

/// Times a proof of a random witness, to see whether the GPU has to wait for PCIe.
pub(super) fn choose_batch(pipeline: &mut Pipeline, mut slot: Slot) -> Result<usize> {
    let mut prove = || -> Result<Timings> {
        slot.upload_random()?;
        pipeline.enqueue_turn(std::slice::from_mut(&mut slot), 0)?;
        Ok(slot.finish()?.1)
    };
    // The first proof also loads the kernels, which would distort its time.
    prove()?;
    let timings = prove()?;
    let (waiting, total, batch) = (
        timings.of(Stage::Link),
        timings.total(),
        batch_for(&timings),
    );
    tracing::info!(?waiting, ?total, batch, "timed one proof's wait for PCIe");
    Ok(batch)
}

fn batch_for(proof: &Timings) -> usize {
    let is_slow = proof.of(Stage::Link) > proof.total().mul_f64(SLOW_PCIE_SHARE);
    if is_slow { SLOW_PCIE_BATCH } else { 1 }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    /// The batch size for a proof that computes for a second, with these waits in milliseconds.
    fn batch_after(waits: &[u64]) -> usize {
        let waits = waits
            .iter()
            .map(|&wait| (Stage::Link, Duration::from_millis(wait)));
        let stages: Vec<_> = waits
            .chain([(Stage::Ntt, Duration::from_secs(1))])
            .collect();
        batch_for(&Timings::ending_at(Instant::now(), &stages, 0))
    }

    #[test]
    fn only_a_gpu_that_waits_for_pcie_batches() {
        assert_eq!(batch_after(&[]), 1);
        assert_eq!(batch_after(&[30]), 1);
        assert_eq!(batch_after(&[170]), 4);
        assert_eq!(batch_after(&[30, 30]), 4);
    }
}
