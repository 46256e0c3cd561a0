//! Proving on a GPU that is too small for the key. The chunks that fit stay on the GPU, and the
//! rest are copied from host memory during each proof, while the GPU computes.

mod batches;
mod calibrate;
mod chunks;
mod host;
mod order;
mod pipeline;
mod ring;

use std::num::NonZeroUsize;
use std::sync::Arc;

use bytesize::ByteSize;
use tenfold_kernels::{Gpu, Result};
use tenfold_pce::Witness;

use self::calibrate::{SLOW_PCIE_BATCH, choose_batch};
use self::chunks::{Chunk, result_layout};
pub(crate) use self::host::HostKey;
pub(super) use self::order::ChunkOrder;
use self::pipeline::Pipeline;
pub(super) use self::ring::{Delivery, Ring};
use super::server::{Capacity, Server};
use super::slot::Slot;
use crate::key::ProvingKey;

/// One batch is proved while the next is uploaded.
fn capacity(batch: usize) -> Capacity {
    Capacity {
        batch,
        concurrency: 2 * batch,
    }
}

/// The GPU memory that is needed when no chunk is resident.
pub(crate) fn least_bytes(gpu: &Gpu, key: &ProvingKey, batch: Option<NonZeroUsize>) -> usize {
    working_bytes(gpu, key, &chunks::cut(key), batch)
}

fn working_bytes(
    gpu: &Gpu,
    key: &ProvingKey,
    chunks: &[Chunk],
    batch: Option<NonZeroUsize>,
) -> usize {
    let slots = capacity(batch.map_or(SLOW_PCIE_BATCH, NonZeroUsize::get)).slots();
    Pipeline::bytes(gpu, key) + slots * Slot::bytes(key.pce(), &result_layout(key, chunks))
}

/// Starts a prover that takes up to `room` bytes of the card, which is at least [`least_bytes`].
pub(crate) fn start(
    gpu: &Gpu,
    key: &ProvingKey,
    reference: Option<&Witness>,
    host: Arc<HostKey>,
    room: usize,
    asked: Option<NonZeroUsize>,
) -> Result<Server> {
    let mut chunks = chunks::cut(key);
    let least = working_bytes(gpu, key, &chunks, asked);
    chunks::make_resident(&mut chunks, room - least);
    let streamed = chunks.iter().filter(|chunk| !chunk.is_resident);
    let streamed = ByteSize(streamed.map(Chunk::bytes).sum::<usize>() as u64);
    let results = result_layout(key, &chunks);
    let mut pipeline = Pipeline::new(gpu, key, reference, host, chunks)?;

    let slot = || Slot::new(gpu, key.pce(), &results);
    let batch = match asked {
        Some(batch) => batch.get(),
        None => choose_batch(&mut pipeline, slot()?)?,
    };
    let all = ByteSize(key.bytes() as u64);
    tracing::info!(batch, "{streamed} of the key's {all} stream from the host");
    let take_turn = move |batch: &mut [Slot], turn| pipeline.enqueue_turn(batch, turn);
    Server::start(capacity(batch), slot, move |requests| {
        batches::serve(requests, batch, take_turn);
    })
}
