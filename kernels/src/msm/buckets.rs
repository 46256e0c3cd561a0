//! The MSM for full-width scalars, by Pippenger's bucket method: sort, accumulate, reduce.

use std::ops::Range;

use blstrs::Scalar;

use super::plan::SCALAR_BITS;
use super::{ADDER_THREADS, Plan, SORT_THREADS, sum_bytes};
use crate::compile::Module;
use crate::curve::Curve;
use crate::driver::{Allocator, Buffer, Event, Grid, Stream, View};
use crate::error::Result;

/// The most coarse bins that a window has. This must match `sort.cu`.
const MAX_BINS: usize = 2048;
/// The entries that a block sorts at once. This must match `sort.cu`.
const SORT_TILE: usize = 24 * SORT_THREADS;
/// How many partial sums of a bucket one thread merges.
const MERGE_RADIX: usize = 16;

/// The working memory of MSMs with one plan.
pub struct Buckets {
    plan: Plan,
    /// For each window, its digits; after the sort, its points' indices by bucket.
    entries: Buffer<u32>,
    staged: Buffer<u64>,
    cursors: Buffer<u32>,
    starts: Buffer<u32>,
    buckets: Buffer<u8>,
    partials: Buffer<u8>,
    partial_buckets: Buffer<u32>,
    /// Two sums for each thread of the bucket reduction.
    ranges: Buffer<u8>,
    /// Whether every bucket holds the sum of earlier points, to which an accumulation adds.
    continues: bool,
}

impl Buckets {
    /// Allocates for MSMs in the group `G`. Buckets for G2 are large enough for G1 too.
    pub fn new<G: Curve>(memory: &impl Allocator, plan: Plan) -> Result<Buckets> {
        Buckets::allocate::<G>(memory, memory, plan)
    }

    pub(super) fn allocate<G: Curve>(
        memory: &impl Allocator,
        bucket_memory: &impl Allocator,
        plan: Plan,
    ) -> Result<Buckets> {
        let sums = |count| memory.buffer(count * sum_bytes::<G>());
        Ok(Buckets {
            plan,
            entries: memory.buffer(plan.entries())?,
            staged: memory.buffer(plan.points)?,
            cursors: memory.buffer(plan.windows * MAX_BINS)?,
            starts: memory.buffer(plan.first_start(plan.windows))?,
            buckets: bucket_memory.buffer(plan.buckets() * sum_bytes::<G>())?,
            partials: sums(plan.windows * plan.chunks())?,
            partial_buckets: memory.buffer(plan.windows * plan.chunks())?,
            ranges: sums(2 * plan.windows * plan.lanes())?,
            continues: false,
        })
    }

    /// The same memory, if all of its buckets hold sums already.
    pub(super) fn continuing(self) -> Buckets {
        Buckets {
            continues: true,
            ..self
        }
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes<G: Curve>(plan: Plan) -> usize {
        let per_window = plan.points + MAX_BINS + 1 + plan.chunks();
        let words = plan.windows * per_window + plan.buckets() + 2 * plan.points;
        let sums = plan.buckets() + plan.windows * (plan.chunks() + 2 * plan.lanes());
        4 * words + sums * sum_bytes::<G>()
    }

    /// The plan that the memory was allocated for.
    pub fn plan(&self) -> Plan {
        self.plan
    }

    /// Sorts the points by the digits of their scalars. Zero digits cost nothing afterwards.
    pub fn sort(&self, stream: &Stream, scalars: View<'_, Scalar>) -> Result<()> {
        self.count_digits(stream, scalars)?;
        self.sort_windows(stream, 0..self.plan.windows, None)
    }

    /// Adds the points into their buckets, by the scalars of the last [`sort`](Self::sort).
    pub fn accumulate<G: Curve>(&self, stream: &Stream, bases: View<'_, G>) -> Result<()> {
        self.accumulate_windows(stream, 0..self.plan.windows, bases, None)
    }

    /// Does the same, and records `added` before its last kernels, which are too small to fill the GPU.
    #[doc(hidden)]
    pub fn accumulate_marked<G: Curve>(
        &self,
        stream: &Stream,
        bases: View<'_, G>,
        added: &Event,
    ) -> Result<()> {
        self.accumulate_windows(stream, 0..self.plan.windows, bases, Some(added))
    }

    /// The bucket reduction: for each window, sums its buckets, each times its digit.
    /// [`Plan::combine`] joins those totals into the MSM's result.
    pub fn reduce<G: Curve>(&self, stream: &Stream, totals: View<'_, G::Curve>) -> Result<()> {
        self.reduce_ranges::<G>(stream)?;
        self.join_ranges::<G>(stream, totals)
    }

    /// The bucket reduction's first step, which is nearly all of its work.
    pub(super) fn reduce_ranges<G: Curve>(&self, stream: &Stream) -> Result<()> {
        let (lanes, windows) = (self.plan.lanes(), self.plan.windows);
        assert!(2 * windows * lanes * sum_bytes::<G>() <= self.ranges.view().len());
        let bits = self.plan.bits(0..windows);
        let starts = (!self.continues).then(|| self.starts.view());
        stream.launch(
            G::MODULE,
            "reduce_buckets",
            Grid::threads(lanes, ADDER_THREADS).rows(windows),
            &[&self.buckets, &starts, &bits, &lanes, &self.ranges],
        )
    }

    /// Its second step, whose kernels are too small to fill the GPU.
    pub(super) fn join_ranges<G: Curve>(
        &self,
        stream: &Stream,
        totals: View<'_, G::Curve>,
    ) -> Result<()> {
        let (lanes, windows) = (self.plan.lanes(), self.plan.windows);
        assert_eq!(totals.len(), windows);
        strides(2, lanes).try_for_each(|stride| {
            let blocks = 2 * (lanes / stride / 2).div_ceil(ADDER_THREADS);
            stream.launch(
                G::MODULE,
                "join_ranges",
                Grid::blocks(blocks, ADDER_THREADS).rows(windows),
                &[&self.ranges, &lanes, &stride, &totals],
            )
        })
    }

    /// Cuts the scalars into digits, and finds where each window's coarse bins start.
    pub(super) fn count_digits(&self, stream: &Stream, scalars: View<'_, Scalar>) -> Result<()> {
        let (count, windows, digits) = (scalars.len(), self.plan.windows, self.plan.digits());
        assert_eq!(count, self.plan.scalars());
        // A block counts in 16 bits. Below that, there are enough blocks to fill the card a few times.
        let most = usize::from(u16::MAX) / self.plan.multiples / SORT_THREADS;
        let share = SORT_THREADS * (count >> 19).clamp(1, most);
        stream.fill(self.cursors.view(), 0)?;
        stream.launch(
            Module::Sort,
            "digits",
            Grid::blocks(count.div_ceil(share), SORT_THREADS),
            &[
                &scalars,
                &count,
                &share,
                &SCALAR_BITS,
                &digits,
                &windows,
                &self.entries,
                &self.cursors,
            ],
        )?;
        stream.launch(
            Module::Sort,
            "scan",
            Grid::blocks(windows, SORT_THREADS),
            &[&self.cursors],
        )
    }

    /// Sorts some windows' digits. `max_blocks` is for a sort that runs beside additions.
    pub(super) fn sort_windows(
        &self,
        stream: &Stream,
        windows: Range<usize>,
        max_blocks: Option<usize>,
    ) -> Result<()> {
        let points = self.plan.points;
        let (fine, max_blocks) = max_blocks.map_or(("fine", usize::MAX), |it| ("scatter", it));
        let grid = |tasks: usize| Grid::blocks(tasks.min(max_blocks), SORT_THREADS);
        for window in windows {
            let width = self.plan.width(window);
            let row = self.entries.slice(window * points..);
            let cursors = self.cursors.slice(window * MAX_BINS..);
            let starts = self.starts.slice(self.plan.first_start(window)..);
            stream.launch(
                Module::Sort,
                "coarse",
                grid(points.div_ceil(SORT_TILE)),
                &[&row, &points, &width, &cursors, &self.staged],
            )?;
            stream.launch(
                Module::Sort,
                fine,
                grid(1 << (width / 2)),
                &[&self.staged, &cursors, &width, &row, &starts],
            )?;
        }
        Ok(())
    }

    pub(super) fn accumulate_windows<G: Curve>(
        &self,
        stream: &Stream,
        windows: Range<usize>,
        bases: View<'_, G>,
        added: Option<&Event>,
    ) -> Result<()> {
        let plan = &self.plan;
        assert_eq!(bases.len(), plan.points);
        assert!(plan.buckets() * sum_bytes::<G>() <= self.buckets.view().len());
        let (first, bits) = (windows.start, plan.bits(windows.clone()));
        let entries = self.entries.slice(first * plan.points..);
        let starts = self.starts.slice(plan.first_start(first)..);
        let buckets = (self.buckets).slice(plan.first_bucket(first) * sum_bytes::<G>()..);
        let (chunk_size, chunks) = (plan.chunk_size(), plan.chunks());
        let grid = Grid::threads(chunks, ADDER_THREADS).rows(windows.len());
        let kernel = match self.continues {
            true => "accumulate_more",
            false => "accumulate",
        };
        stream.launch(
            G::MODULE,
            kernel,
            grid,
            &[
                &bases,
                &entries,
                &starts,
                &bits,
                &plan.points,
                &chunk_size,
                &chunks,
                &buckets,
                &self.partials,
                &self.partial_buckets,
            ],
        )?;
        added.map_or(Ok(()), |event| stream.record(event))?;

        // Merge the partial sums in a tree that is deep enough even if one bucket holds every
        // point. A level with no work ends at once.
        for stride in strides(MERGE_RADIX, chunks) {
            stream.launch(
                G::MODULE,
                "merge",
                grid,
                &[
                    &starts,
                    &self.partial_buckets,
                    &bits,
                    &chunk_size,
                    &chunks,
                    &stride,
                    &MERGE_RADIX,
                    &self.partials,
                    &buckets,
                ],
            )?;
        }
        Ok(())
    }
}

/// How far apart the nodes are at each level of a tree over `leaves`.
fn strides(radix: usize, leaves: usize) -> impl Iterator<Item = usize> {
    let powers = std::iter::successors(Some(1), move |stride| Some(stride * radix));
    powers.take_while(move |&stride| stride < leaves)
}
