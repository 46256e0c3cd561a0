//! Choosing the batch by timing the link.

use tenfold_kernels::Result;

use super::pass::Pass;
use crate::gpu::slot::Slot;
use crate::timings::{Stage, Timings};

/// The batch on a slow link, unless one is asked for. Beyond it, H is most of what crosses.
pub(super) const SLOW_LINK_BATCH: usize = 4;

/// A link is slow if the card waits for it for more than this share of a proof. A batch saves no
/// more than that wait, and delays the proofs that it holds.
const SLOW_LINK_SHARE: f64 = 0.05;

/// Times a proof of nonsense, to see whether the card has to wait for the link.
pub(super) fn choose_batch(pass: &mut Pass, mut slot: Slot) -> Result<usize> {
    let mut prove = || -> Result<Timings> {
        slot.upload_noise()?;
        pass.enqueue_turn(std::slice::from_mut(&mut slot), 0)?;
        Ok(slot.finish()?.1)
    };
    // The first also loads the kernels, which would count as work.
    prove()?;
    let timings = prove()?;
    let (waiting, total, batch) = (
        timings.of(Stage::Link),
        timings.total(),
        batch_for(&timings),
    );
    tracing::info!(?waiting, ?total, batch, "timed the link against one proof");
    Ok(batch)
}

fn batch_for(proof: &Timings) -> usize {
    let is_slow = proof.of(Stage::Link) > proof.total().mul_f64(SLOW_LINK_SHARE);
    if is_slow { SLOW_LINK_BATCH } else { 1 }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    /// For a proof that works for a second, and waits for the link for these milliseconds.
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
    fn only_a_card_that_waits_for_the_link_batches() {
        assert_eq!(batch_after(&[]), 1);
        assert_eq!(batch_after(&[30]), 1);
        assert_eq!(batch_after(&[170]), 4);
        assert_eq!(batch_after(&[30, 30]), 4);
    }
}
