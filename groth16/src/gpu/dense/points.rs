//! Where the dense prover finds each chunk of its key: on the GPU, or on its way there.

use blstrs::Scalar;
use tenfold_kernels::{Allocator, Result, Stream, View};

use super::layout::{Chunk, Layout, QueryLayout, STAGING_BUFFERS};
use crate::gpu::key::GpuKey;
use crate::gpu::stopwatch::Stopwatch;
use crate::gpu::tiers::{self, ChunkOrder, Delivery, Needed, Ring, TieredKey};
use crate::key::ProvingKey;
use crate::scheme::Query;

pub(super) enum Points {
    Resident(GpuKey),
    Streamed(Box<Streamed>),
}

pub(super) struct Streamed {
    ring: Ring,
    order: ChunkOrder,
    /// For each of the ring's chunks, the index of its query.
    queries: Vec<usize>,
}

impl Streamed {
    /// The layout's chunks, query by query. None has a tier yet.
    pub fn chunks(layout: &Layout) -> Vec<tiers::Chunk> {
        let of_query = |QueryLayout { query, chunks, .. }: &QueryLayout| {
            let needed = match query.only_blinds() {
                true => Needed::Rarely,
                false => Needed::EachProof,
            };
            let chunk = |it: &Chunk| tiers::Chunk::new(query, it.points.clone(), needed);
            chunks.iter().map(chunk).collect::<Vec<_>>()
        };
        layout.queries.iter().flat_map(of_query).collect()
    }

    /// `points` has those chunks. The staging buffers come from `memory`.
    pub fn new(
        stream: &Stream,
        key: &ProvingKey,
        layout: &Layout,
        points: TieredKey,
        memory: &impl Allocator,
    ) -> Result<Streamed> {
        let chunks = Streamed::chunks(layout);
        Ok(Streamed {
            order: ChunkOrder::new(stream, key.scheme(), layout.queries[0].chunk_points)?,
            ring: Ring::new(
                stream.gpu(),
                points,
                memory,
                STAGING_BUFFERS,
                layout.staging_bytes,
            )?,
            queries: chunks.iter().map(|chunk| chunk.query.index).collect(),
        })
    }

    /// The GPU memory that [`new`](Self::new) takes, besides `memory` and the chunks.
    pub fn bytes(layout: &Layout) -> usize {
        Ring::BYTES + ChunkOrder::bytes(layout.queries[0].chunk_points)
    }
}

impl Points {
    /// Starts a pass over these queries, which are in the layout's order, once the stream's work so
    /// far has ended.
    pub fn pass<'a>(&'a self, stream: &'a Stream, queries: &[&QueryLayout]) -> Result<Pass<'a>> {
        let streamed = match self {
            Points::Resident(key) => return Ok(Pass::Resident(key)),
            Points::Streamed(streamed) => streamed,
        };
        let is_needed = |query: usize| queries.iter().any(|it| it.query.index == query);
        let chunks = (0..streamed.queries.len()).filter(|&it| is_needed(streamed.queries[it]));
        let order: Vec<_> = chunks.collect();
        (streamed.ring.deliver(stream, &order, &order)).map(Pass::Streamed)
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
    Streamed(Delivery<'a>),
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
            Pass::Streamed(delivery) => {
                enqueue(delivery.next(stopwatch)?)?;
                delivery.release()
            }
        }
    }
}
