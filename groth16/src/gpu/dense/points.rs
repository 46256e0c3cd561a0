//! Where the dense prover finds each chunk of its key: on the GPU, or on its way from the host.

use std::sync::Arc;

use blstrs::Scalar;
use bytesize::ByteSize;
use tenfold_kernels::{Allocator, Buffer, Result, Stream, View};

use super::layout::{Chunk, Layout, QueryLayout, STAGING_BUFFERS};
use crate::gpu::key::GpuKey;
use crate::gpu::stopwatch::Stopwatch;
use crate::gpu::streamed::{ChunkOrder, Delivery, HostKey, Ring};
use crate::key::ProvingKey;
use crate::scheme::Query;

pub(super) enum Points {
    Resident(GpuKey),
    Streamed(Streamed),
}

pub(super) struct Streamed {
    ring: Ring,
    order: ChunkOrder,
    /// For each query of the table, those of its chunks that stay on the GPU, which are the first.
    kept: Vec<Vec<Buffer<u8>>>,
}

impl Streamed {
    /// Keeps as many chunks as fit in `room` bytes, and takes its staging buffers from `memory`.
    pub fn new(
        stream: &Stream,
        key: &ProvingKey,
        layout: &Layout,
        host: Arc<HostKey>,
        memory: &impl Allocator,
        mut room: usize,
    ) -> Result<Streamed> {
        let mut kept: Vec<_> = layout.queries.iter().map(|_| Vec::new()).collect();
        let mut streamed = 0;
        for QueryLayout { query, chunks, .. } in &layout.queries {
            let mut keeps = !query.only_blinds();
            for Chunk { points, .. } in chunks {
                let bytes = query.bytes(points.len());
                keeps &= bytes <= room;
                if keeps {
                    room -= bytes;
                    kept[query.index].push(host.upload(stream, query, points)?);
                } else if !query.only_blinds() {
                    streamed += bytes;
                }
            }
        }
        let [streamed, all] = [streamed, key.bytes()].map(|bytes| ByteSize(bytes as u64));
        tracing::info!("{streamed} of the key's {all} stream from the host");
        Ok(Streamed {
            order: ChunkOrder::new(stream, key.scheme(), layout.queries[0].chunk_points)?,
            ring: Ring::new(
                stream.gpu(),
                host,
                memory,
                STAGING_BUFFERS,
                layout.staging_bytes,
            )?,
            kept,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes, besides `memory` and `room`.
    pub fn bytes(layout: &Layout) -> usize {
        ChunkOrder::bytes(layout.queries[0].chunk_points)
    }
}

impl Points {
    /// Starts a pass over these queries, once the stream's work so far has ended.
    pub fn pass<'a>(&'a self, stream: &'a Stream, queries: &[&'a QueryLayout]) -> Result<Pass<'a>> {
        let streamed = match self {
            Points::Resident(key) => return Ok(Pass::Resident(key)),
            Points::Streamed(streamed) => streamed,
        };
        let to_copy = queries
            .iter()
            .flat_map(|&QueryLayout { query, chunks, .. }| {
                let rest = &chunks[streamed.kept[query.index].len()..];
                rest.iter().map(move |chunk| (query, chunk.points.clone()))
            });
        Ok(Pass::Streamed(
            streamed,
            streamed.ring.deliver(stream, to_copy)?,
        ))
    }

    /// A domain chunk's scalars in the order of its points: a part of `all`, or a copy in `room`.
    pub fn domain_scalars<'a>(
        &self,
        stream: &Stream,
        query: &Query,
        chunk: &Chunk,
        all: View<'a, Scalar>,
        room: View<'a, Scalar>,
    ) -> Result<View<'a, Scalar>> {
        let points = chunk.points.clone();
        match self {
            Points::Resident(_) => Ok(all.slice(points)),
            Points::Streamed(streamed) => streamed.order.scalars(stream, query, points, all, room),
        }
    }
}

/// One proof's way through the chunks.
pub(super) enum Pass<'a> {
    Resident(&'a GpuKey),
    Streamed(&'a Streamed, Delivery<'a>),
}

impl Pass<'_> {
    /// Calls `enqueue` with the points of the pass's next chunk, which is the query's `number`.
    pub fn with_chunk(
        &mut self,
        QueryLayout { query, chunks, .. }: &QueryLayout,
        number: usize,
        stopwatch: &mut Stopwatch,
        enqueue: impl FnOnce(View<'_, u8>) -> Result<()>,
    ) -> Result<()> {
        match self {
            Pass::Resident(key) => {
                let points = &chunks[number].points;
                let bytes = query.bytes(points.start)..query.bytes(points.end);
                enqueue(key.points(query).slice(bytes))
            }
            Pass::Streamed(streamed, delivery) => match streamed.kept[query.index].get(number) {
                Some(points) => enqueue(points.view()),
                None => {
                    enqueue(delivery.next(stopwatch)?)?;
                    delivery.release()
                }
            },
        }
    }
}
