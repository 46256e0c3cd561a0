//! Proving on a GPU that is too small for the key. The chunks that fit stay on the GPU, and the
//! rest come from host memory or from the key's file during each proof, while the GPU computes.

mod batches;
mod calibrate;
mod chunks;
mod pipeline;

use std::num::NonZeroUsize;
use std::time::Duration;

use tenfold_kernels::Gpu;
use tenfold_pce::Witness;

pub(crate) use self::calibrate::SLOW_PCIE_BATCH;
use self::calibrate::choose_batch;
pub(crate) use self::chunks::domain_chunk_points;
use self::chunks::{Part, result_layout};
use self::pipeline::{Pipeline, STAGING_BUFFERS};
use super::circuit::GpuWitness;
use super::server::{Capacity, Server};
use super::slot::Slot;
use super::tiers::{HostChunks, Overhead, Tier, TieredKey, Tiers};
use super::wide_points::WidePoints;
use crate::Progress;
use crate::error::Result;
use crate::key::{ProvingKey, VerifyingKey};
use crate::memory::Budget;

/// The batch size that spares the disk, if memory allows. Each further proof in flight takes memory from
/// the key, so a larger one gains little. With a smaller one, a job of ten would take two passes.
const DISK_BATCH: usize = 10;

/// A batch that reads from the disk waits a second for its next proof for each this many bytes.
/// That is about a tenth of the time that the proof would otherwise take for a pass of its own.
const DISK_BYTES_PER_SECOND_OF_WAIT: f64 = 20e9;

/// One batch is proved while the next is uploaded.
fn capacity(batch: usize) -> Capacity {
    Capacity {
        batch,
        concurrency: 2 * batch,
    }
}

/// The GPU memory that is needed when no chunk is resident.
pub(crate) fn least_bytes(gpu: &Gpu, key: &ProvingKey, batch: Option<NonZeroUsize>) -> usize {
    let batch = batch.map_or(SLOW_PCIE_BATCH, NonZeroUsize::get);
    overhead(gpu, key, &chunks::cut(key), batch).on_card
}

fn overhead(gpu: &Gpu, key: &ProvingKey, parts: &[Part], batch: usize) -> Overhead {
    let (pce, slots) = (key.pce(), capacity(batch).slots());
    Overhead {
        on_card: Pipeline::bytes(gpu, key) + slots * Slot::bytes(pce, &result_layout(key, parts)),
        // The caller has each witness, and its slot has a page-locked copy.
        on_host: 2 * slots * GpuWitness::bytes(pce, pce.copies()),
        staging_buffers: STAGING_BUFFERS,
    }
}

/// Where each chunk goes, and the batch size unless that is left to timing PCIe. The budget has at
/// least [`least_bytes`] of the card.
pub(crate) fn plan(
    gpu: &Gpu,
    key: &ProvingKey,
    budget: Budget,
    held: &HostChunks,
) -> Result<(Tiers, Option<usize>)> {
    let parts = chunks::cut(key);
    let overhead = |batch| overhead(gpu, key, &parts, batch);
    let plan = |overhead| {
        let chunks = parts.iter().map(|part| part.chunk.clone()).collect();
        Tiers::plan(key, chunks, overhead, budget, held)
    };
    let asked = budget.batch.map(NonZeroUsize::get);
    let tiers = plan(overhead(asked.unwrap_or(SLOW_PCIE_BATCH)))?;
    if asked.is_some() || tiers.bytes_in(Tier::File) == 0 {
        return Ok((tiers, asked));
    }
    let largest = (SLOW_PCIE_BATCH + 1..=DISK_BATCH).rev().find_map(|batch| {
        let overhead = Some(overhead(batch)).filter(|it| it.on_card <= budget.bytes)?;
        Some((plan(overhead).ok()?, batch))
    });
    // If little is on the disk, the larger batch's witnesses would push more there than it saves.
    let plans = [(tiers, SLOW_PCIE_BATCH)].into_iter().chain(largest);
    let best = plans.min_by_key(|(tiers, batch)| tiers.bytes_per_proof(Tier::File, *batch));
    let (tiers, batch) = best.expect("the first plan is there");
    Ok((tiers, Some(batch)))
}

/// Loads a key as [planned](plan), and starts its prover.
pub(crate) fn start(
    gpu: &Gpu,
    key: &ProvingKey,
    reference: Option<&Witness>,
    budget: Budget,
    progress: Progress<'_>,
) -> Result<(VerifyingKey, Server)> {
    let held = key.host_chunks();
    let (tiers, batch) = plan(gpu, key, budget, &held)?;
    let mut parts = chunks::cut(key);
    for (part, chunk) in parts.iter_mut().zip(&tiers.chunks) {
        part.chunk.tier = chunk.tier;
    }
    let patience = tiers.bytes_in(Tier::File) as f64 / DISK_BYTES_PER_SECOND_OF_WAIT;
    let wide = WidePoints::new(gpu, key.scheme(), key.wide_layout())?;
    let points = TieredKey::load(
        gpu,
        key,
        tiers,
        held,
        |stream, query, first, points| wide.gather(stream, query, first, points),
        progress,
    )?;
    let (verifying_key, results) = (points.verifying_key.clone(), result_layout(key, &parts));
    let mut pipeline = Pipeline::new(gpu, key, reference, points, wide, parts)?;

    let slot = || Slot::new(gpu, key.pce(), &results);
    let batch = match batch {
        Some(batch) => batch,
        None => choose_batch(&mut pipeline, slot()?)?,
    };
    tracing::info!(batch, "proofs share each pass over the key");
    let take_turn = move |batch: &mut [Slot], turn| pipeline.enqueue_turn(batch, turn);
    let server = Server::start(capacity(batch), slot, move |requests| {
        batches::serve(
            requests,
            batch,
            Duration::from_secs_f64(patience),
            take_turn,
        );
    })?;
    Ok((verifying_key, server))
}
