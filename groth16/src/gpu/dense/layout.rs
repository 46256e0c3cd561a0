//! How the dense prover cuts a key into chunks, and divides its working memory.
//!
//! That memory is two arenas, each of which serves twice in a proof:
//!
//! | Arena | During the steps | Afterwards |
//! |---|---|---|
//! | Scratch | The scratch vector, and some of the witness's blocks | Buckets, a chunk's scalars and sort, staging buffers |
//! | Output | The output vector | The same for the domain's MSMs, and then the whole witness |
//!
//! Only a key that streams puts the witness there. Beside a resident key it has memory of its own,
//! so that it is loaded only once.

use std::ops::Range;

use blstrs::Scalar;
use tenfold_kernels::Spare;
use tenfold_kernels::msm::{Columns, Incremental, Plan};
use tenfold_pce::{Density, Pce};

use crate::gpu::circuit::GpuWitness;
use crate::key::ProvingKey;
use crate::scheme::{Group, Query, with_group};

/// The points in a chunk of a resident key. Each chunk reads and writes nearly every bucket, and
/// with this many a bucket gets about ten points for that.
const RESIDENT_CHUNK_POINTS: usize = 1 << 24;

/// The chunks of a domain query that streams. No other chunk has more bytes than these.
const STREAMED_DOMAIN_CHUNKS: usize = 16;

/// Even for a tiny circuit, such a chunk has this many points. Each takes many kernels.
const MIN_CHUNK_POINTS: usize = 128;

/// With a key that streams, the steps go through the witness in this many parts. A part and the
/// scratch vector then take about as much memory as the MSMs need afterwards.
const STREAMED_WITNESS_PARTS: usize = 3;

/// Buckets up to this size are too small to be worth any more additions.
const SMALL_BUCKET_BYTES: usize = 16 << 20;

/// A chunk takes longer to sum than to copy, so one buffer fills while the other is read.
pub(super) const STAGING_BUFFERS: usize = 2;

/// Consecutive points of one query.
pub(super) struct Chunk {
    pub points: Range<usize>,
    /// The segments whose auxiliary variables those are. The first chunk also has all the inputs.
    /// It is empty for a domain query.
    pub segments: Range<usize>,
}

/// One query's MSM.
pub(super) struct QueryLayout {
    pub query: Query,
    pub chunks: Vec<Chunk>,
    /// The most points in a chunk, and in a block.
    pub chunk_points: usize,
    block_points: usize,
    bucket_bytes: usize,
}

impl QueryLayout {
    fn new(key: &ProvingKey, query: &Query, streams: bool) -> QueryLayout {
        let domain = key.scheme().domain();
        let (max_points, bucket_bytes) = match streams {
            false => (RESIDENT_CHUNK_POINTS, usize::MAX),
            true => {
                let in_g1 = (domain / STREAMED_DOMAIN_CHUNKS).max(MIN_CHUNK_POINTS);
                let points = in_g1 * Group::G1.point_bytes() / query.group.point_bytes();
                // For 2^27, G1 then keeps its twelve windows, and G2 takes thirteen.
                let bucket_bytes = domain * size_of::<Scalar>() * 3 / 4;
                (points, bucket_bytes.max(SMALL_BUCKET_BYTES))
            }
        };
        let chunks = match query.variables() {
            None => cut_domain(domain, max_points),
            Some(variables) => cut_between_segments(key.pce(), variables, max_points),
        };
        let sizes = chunks.iter().map(|chunk| chunk.points.len());
        QueryLayout {
            query: query.clone(),
            chunk_points: sizes.max().expect("a query has a chunk"),
            block_points: query.variables().map_or(0, |it| block_points(it)),
            bucket_bytes,
            chunks,
        }
    }

    /// The number of points in all chunks.
    pub fn points(&self) -> usize {
        self.chunks.last().map_or(0, |chunk| chunk.points.end)
    }

    /// The plan for an MSM over only this many of the query's points. It needs no more memory than
    /// that for them all.
    pub fn plan(&self, points: usize) -> Plan {
        let [own, all] = [points, self.points()].map(|points| self.best_plan(points));
        if self.plan_bytes(own) <= self.plan_bytes(all) {
            own
        } else {
            all
        }
    }

    fn best_plan(&self, points: usize) -> Plan {
        with_group!(self.query.group, G => {
            Incremental::<G>::plan(points, self.chunk_points, self.bucket_bytes)
        })
    }

    fn plan_bytes(&self, plan: Plan) -> usize {
        with_group!(self.query.group, G => Incremental::<G>::bytes(plan))
    }
}

/// The number of a block's auxiliary variables that have a point.
pub(super) fn block_points(variables: &Density) -> usize {
    variables.first_aux(2) - variables.first_aux(1)
}

fn cut_domain(domain: usize, max_points: usize) -> Vec<Chunk> {
    let chunk = |first: usize| Chunk {
        points: first..domain.min(first + max_points),
        segments: 0..0,
    };
    (0..domain).step_by(max_points).map(chunk).collect()
}

/// Each chunk has at least one segment, even if that has more than `max_points`.
fn cut_between_segments(pce: &Pce, variables: &Density, max_points: usize) -> Vec<Chunk> {
    let mut chunks = vec![Chunk {
        points: 0..variables.first_aux(1),
        segments: 0..1,
    }];
    for segment in 1..pce.segments() {
        let points = variables.first_aux(segment)..variables.first_aux(segment + 1);
        match chunks.last_mut() {
            Some(chunk) if points.end - chunk.points.start <= max_points => {
                (chunk.points.end, chunk.segments.end) = (points.end, segment + 1);
            }
            _ => chunks.push(Chunk {
                points,
                segments: segment..segment + 1,
            }),
        }
    }
    chunks
}

/// The chunks, and the sizes of the arrays in the arenas.
pub(super) struct Layout {
    pub streams: bool,
    /// The domain's queries come first, since the witness may take their scalars' place.
    pub queries: Vec<QueryLayout>,
    pub msm_bytes: usize,
    pub chunk_points: usize,
    /// The most bytes that one block's points have in a query.
    pub block_bytes: usize,
    /// The size of a staging buffer, or zero if the key is resident.
    pub staging_bytes: usize,
    /// How many blocks of the witness are on the GPU during the steps.
    pub blocks_in_steps: usize,
    pub scratch_bytes: usize,
    pub output_bytes: usize,
}

impl Layout {
    pub fn new(key: &ProvingKey, streams: bool) -> Layout {
        let (pce, scheme) = (key.pce(), key.scheme());
        let in_order = (scheme.domain_queries()).chain(scheme.witness_queries().map(|it| it.0));
        let queries: Vec<_> = in_order
            .map(|it| QueryLayout::new(key, it, streams))
            .collect();
        let most = |size: fn(&QueryLayout) -> usize| queries.iter().map(size).max().unwrap_or(0);
        let aligned = |bytes: usize| bytes.next_multiple_of(Spare::ALIGNMENT);

        let msm_bytes = most(|it| it.plan_bytes(it.best_plan(it.points())));
        let chunk_points = most(|it| it.chunk_points);
        let block_bytes = most(|it| it.query.bytes(it.block_points));
        let staging_bytes = usize::from(streams) * most(|it| it.query.bytes(it.chunk_points));
        let for_msms = msm_bytes
            + aligned(chunk_points * size_of::<Scalar>())
            + Columns::bytes(block_bytes)
            + STAGING_BUFFERS * aligned(staging_bytes);

        let vector = aligned(scheme.domain() * size_of::<Scalar>());
        // Each of the witness's two arrays is aligned.
        let witness = |blocks| aligned(GpuWitness::bytes(pce, blocks)) + Spare::ALIGNMENT;
        let (blocks_in_steps, for_steps, output_bytes) = if streams {
            let blocks = pce.copies().div_ceil(STREAMED_WITNESS_PARTS);
            (
                blocks,
                vector + witness(blocks),
                vector.max(witness(pce.copies())),
            )
        } else {
            (pce.copies(), vector, vector)
        };
        Layout {
            streams,
            msm_bytes,
            chunk_points,
            block_bytes,
            staging_bytes,
            blocks_in_steps,
            scratch_bytes: for_steps.max(for_msms),
            output_bytes,
            queries,
        }
    }
}
