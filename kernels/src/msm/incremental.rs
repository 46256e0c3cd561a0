//! An MSM whose points come in parts.
//!
//! Each part is sorted by itself, but all are added into one set of buckets, which is reduced once.
//! So the windows are as wide as for the whole MSM, and the additions as few, while the sort needs
//! memory only for one part.

use std::marker::PhantomData;

use blstrs::Scalar;

use super::{Buckets, Plan, sum_bytes};
use crate::curve::Curve;
use crate::driver::{Allocator, Buffer, Spare, Stream, View};
use crate::error::Result;

/// With fewer points than this in a part, 2^19 threads would each have so few additions that
/// merging their partial sums took a large share of the time.
const LARGE_PART: usize = 1 << 20;

/// An MSM in the group `G` that is under way. It borrows its memory, so starting one is cheap.
pub struct Incremental<G> {
    /// The plan of the largest part.
    plan: Plan,
    buckets: Buffer<u8>,
    /// All other working memory, which each part divides anew.
    rest: Buffer<u8>,
    group: PhantomData<G>,
}

impl<G: Curve> Incremental<G> {
    /// The plan for `points` in all, in parts of up to `part_points`. If it can, it keeps its
    /// buckets within `bucket_bytes`.
    pub fn plan(points: usize, part_points: usize, bucket_bytes: usize) -> Plan {
        let windows = Plan::cheapest(points, bucket_bytes / sum_bytes::<G>()).windows;
        let part = points.min(part_points);
        let threads = if part < LARGE_PART { 1 << 17 } else { 1 << 19 };
        Plan::shared_among(part, windows, threads)
    }

    /// The memory that [`start`](Self::start) needs.
    pub fn bytes(plan: Plan) -> usize {
        // That leaves room to align each of the eight arrays.
        Buckets::bytes::<G>(plan).next_multiple_of(Spare::ALIGNMENT) + 8 * Spare::ALIGNMENT
    }

    /// Starts an MSM with no points. It uses `memory` until its reduction has ended.
    pub fn start(stream: &Stream, plan: Plan, memory: &Buffer<u8>) -> Result<Incremental<G>> {
        assert!(Self::bytes(plan) <= memory.view().len());
        let bucket_bytes = (plan.buckets() * sum_bytes::<G>()).next_multiple_of(Spare::ALIGNMENT);
        let memory = memory.spare();
        let msm = Incremental {
            plan,
            buckets: memory.buffer(bucket_bytes)?,
            rest: memory.buffer(Self::bytes(plan) - bucket_bytes)?,
            group: PhantomData,
        };
        // Zeros are the identity.
        stream.fill(msm.buckets.view(), 0)?;
        Ok(msm)
    }

    /// Sorts the next part's points by the digits of their scalars.
    pub fn sort(&self, stream: &Stream, scalars: View<'_, Scalar>) -> Result<()> {
        self.part(scalars.len())?.sort(stream, scalars)
    }

    /// Adds the points of the part that was last sorted.
    pub fn accumulate(&self, stream: &Stream, bases: View<'_, G>) -> Result<()> {
        self.part(bases.len())?.accumulate(stream, bases)
    }

    /// As [`Buckets::reduce`].
    pub fn reduce(self, stream: &Stream, totals: View<'_, G::Curve>) -> Result<()> {
        self.part(0)?.reduce::<G>(stream, totals)
    }

    fn part(&self, points: usize) -> Result<Buckets> {
        let (rest, buckets) = (self.rest.spare(), self.buckets.spare());
        Buckets::allocate::<G>(&rest, &buckets, self.plan.for_part(points)).map(Buckets::continuing)
    }
}
