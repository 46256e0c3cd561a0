//! The MSM for full-width scalars, by Pippenger's bucket method: sort, accumulate, reduce.

use blstrs::Scalar;

use super::{ADDER_THREADS, Plan, SORT_THREADS, fold, sum_bytes};
use crate::compile::Module;
use crate::curve::Curve;
use crate::driver::{Allocator, Argument, Buffer, Grid, Stream, View};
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
    sums: Buffer<u8>,
}

impl Buckets {
    /// Allocates for MSMs in the group `G`. Buckets for G2 are large enough for G1 too.
    pub fn new<G: Curve>(memory: &impl Allocator, plan: Plan) -> Result<Buckets> {
        let sums = |count| memory.buffer(count * sum_bytes::<G>());
        Ok(Buckets {
            plan,
            entries: memory.buffer(plan.entries())?,
            staged: memory.buffer(plan.points)?,
            cursors: memory.buffer(plan.windows * MAX_BINS)?,
            starts: memory.buffer(plan.buckets() + plan.windows)?,
            buckets: sums(plan.buckets())?,
            partials: sums(plan.windows * plan.chunks())?,
            partial_buckets: memory.buffer(plan.windows * plan.chunks())?,
            sums: sums(plan.windows * plan.lanes())?,
        })
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes<G: Curve>(plan: Plan) -> usize {
        let per_window = plan.points + MAX_BINS + 1 + plan.chunks();
        let words = plan.windows * per_window + plan.buckets() + 2 * plan.points;
        let sums = plan.buckets() + plan.windows * (plan.chunks() + plan.lanes());
        4 * words + sums * sum_bytes::<G>()
    }

    /// The plan that the memory was allocated for.
    pub fn plan(&self) -> Plan {
        self.plan
    }

    /// Sorts the points by the digits of their scalars. Zero digits cost nothing afterwards.
    pub fn sort(&self, stream: &Stream, scalars: View<'_, Scalar>) -> Result<()> {
        let Plan { points, windows } = self.plan;
        assert_eq!(scalars.len(), points);
        let launch = |kernel, grid, arguments: &[&dyn Argument]| {
            stream.launch(Module::Sort, kernel, grid, arguments)
        };
        let (digits, cursors) = (&self.entries, &self.cursors);
        launch(
            "digits",
            Grid::threads(points, 256),
            &[&scalars, &points, &windows, digits],
        )?;

        let share = 4 * SORT_TILE;
        let shares = Grid::blocks(points.div_ceil(share), SORT_THREADS).rows(windows);
        stream.fill(cursors.view(), 0)?;
        launch("count", shares, &[digits, &points, &share, cursors])?;
        launch("scan", Grid::blocks(windows, SORT_THREADS), &[cursors])?;

        let tiles = Grid::blocks(points.div_ceil(SORT_TILE), SORT_THREADS);
        for window in 0..windows {
            let width = self.plan.width(window);
            let row = self.entries.slice(window * points..);
            let cursors = self.cursors.slice(window * MAX_BINS..);
            let starts = self.starts.slice(self.plan.first_bucket(window) + window..);
            launch(
                "coarse",
                tiles,
                &[&row, &points, &width, &cursors, &self.staged],
            )?;
            let bins = Grid::blocks(1 << (width / 2), SORT_THREADS);
            launch(
                "fine",
                bins,
                &[&self.staged, &cursors, &width, &row, &starts],
            )?;
        }
        Ok(())
    }

    /// Adds the points into their buckets, by the scalars of the last [`sort`](Self::sort).
    pub fn accumulate<G: Curve>(&self, stream: &Stream, bases: View<'_, G>) -> Result<()> {
        let plan = &self.plan;
        assert_eq!(bases.len(), plan.points);
        assert!(plan.buckets() * sum_bytes::<G>() <= self.buckets.view().len());
        let (chunk_size, chunks) = (plan.chunk_size(), plan.chunks());
        let grid = Grid::threads(chunks, ADDER_THREADS).rows(plan.windows);
        stream.launch(
            G::MODULE,
            "accumulate",
            grid,
            &[
                &bases,
                &self.entries,
                &self.starts,
                &plan.points,
                &chunk_size,
                &chunks,
                &self.buckets,
                &self.partials,
                &self.partial_buckets,
            ],
        )?;

        // Merge the partial sums in a tree that is deep enough even if one bucket holds every
        // point. A level with no work ends at once.
        let strides = std::iter::successors(Some(1), |stride| Some(stride * MERGE_RADIX));
        for stride in strides.take_while(|&stride| stride < chunks) {
            stream.launch(
                G::MODULE,
                "merge",
                grid,
                &[
                    &self.starts,
                    &self.partial_buckets,
                    &chunk_size,
                    &chunks,
                    &stride,
                    &MERGE_RADIX,
                    &self.partials,
                    &self.buckets,
                ],
            )?;
        }
        Ok(())
    }

    /// The bucket reduction: for each window, sums its buckets, each times its digit.
    /// [`Plan::combine`] joins those totals into the MSM's result.
    pub fn reduce<G: Curve>(&self, stream: &Stream, totals: View<'_, G::Curve>) -> Result<()> {
        assert_eq!(totals.len(), self.plan.windows);
        let lanes = self.plan.lanes();
        let grid = Grid::threads(lanes, ADDER_THREADS).rows(self.plan.windows);
        stream.launch(
            G::MODULE,
            "reduce_buckets",
            grid,
            &[&self.buckets, &self.starts, &lanes, &self.sums],
        )?;
        fold::<G>(stream, self.sums.view(), lanes, totals)
    }
}
