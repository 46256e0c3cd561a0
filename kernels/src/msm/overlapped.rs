//! A large MSM, whose sort runs beside additions.
//!
//! The sort mostly waits for memory, and the additions keep the multiplier busy. So the sort gets a
//! stream of its own and a few blocks, and the windows are accumulated in two parts. The first
//! part is sorted beside the caller's other work, and the second beside the first's additions.

use std::ops::Range;

use blstrs::Scalar;

use super::{Buckets, Plan, sum_bytes};
use crate::curve::Curve;
use crate::driver::{Event, Gpu, Priority, Spare, Stream, View};
use crate::error::Result;

/// The working memory of MSMs with one plan, and the stream that sorts for them.
///
/// Call [`start_sort`](Self::start_sort), then [`await_sort`](Self::await_sort) and
/// [`accumulate`](Self::accumulate) for each part, and then [`reduce`](Self::reduce) and
/// [`join`](Self::join), all with the same stream.
pub struct Overlapped {
    buckets: Buckets,
    sorter: Stream,
    scalars_ready: Event,
    /// The end of each part's sort.
    sorted: [Event; Overlapped::PARTS],
}

impl Overlapped {
    /// The number of parts. Each one more would end with part of the card idle.
    pub const PARTS: usize = 2;

    /// Puts the buckets in `spare` if they fit. They are in use only from the first accumulation
    /// to the reduction, so they may overwrite the scalars.
    pub fn new<G: Curve>(gpu: &Gpu, plan: Plan, spare: &Spare) -> Result<Overlapped> {
        Ok(Overlapped {
            buckets: Buckets::allocate::<G>(gpu, spare, plan)?,
            sorter: Stream::with_priority(gpu, Priority::Sort)?,
            scalars_ready: Event::new(gpu)?,
            sorted: [Event::new(gpu)?, Event::new(gpu)?],
        })
    }

    /// The bytes that [`new`](Self::new) takes, besides those of `spare`.
    pub fn bytes<G: Curve>(plan: Plan, spare_bytes: usize) -> usize {
        let buckets = plan.buckets() * sum_bytes::<G>();
        let fits = buckets.next_multiple_of(Spare::ALIGNMENT) <= spare_bytes;
        Buckets::bytes::<G>(plan) - if fits { buckets } else { 0 }
    }

    fn windows(&self, part: usize) -> Range<usize> {
        // A few blocks sort two or three windows in the time that the rest of the card adds one.
        let all = self.buckets.plan().windows;
        let bounds = [0, all / 3, all];
        bounds[part]..bounds[part + 1]
    }

    /// Starts sorting once `stream`'s work so far has ended. Its later work runs beside the sort.
    pub fn start_sort(&self, stream: &Stream, scalars: View<'_, Scalar>) -> Result<()> {
        // With more, the sort would end sooner, but by taking the whole card from the additions.
        let (sorter, blocks) = (&self.sorter, stream.gpu().multiprocessors().div_ceil(2));
        stream.record(&self.scalars_ready)?;
        sorter.follow(&self.scalars_ready)?;
        self.buckets.count_digits(sorter, scalars)?;
        for (part, sorted) in self.sorted.iter().enumerate() {
            (self.buckets).sort_windows(sorter, self.windows(part), Some(blocks))?;
            sorter.record(sorted)?;
        }
        Ok(())
    }

    /// Makes `stream` wait until a part's windows are sorted.
    pub fn await_sort(&self, stream: &Stream, part: usize) -> Result<()> {
        stream.follow(&self.sorted[part])
    }

    /// Adds the points into the buckets of a part's windows.
    pub fn accumulate<G: Curve>(
        &self,
        stream: &Stream,
        part: usize,
        bases: View<'_, G>,
    ) -> Result<()> {
        (self.buckets).accumulate_windows(stream, self.windows(part), bases, None)
    }

    /// Nearly all of [`Buckets::reduce`].
    pub fn reduce<G: Curve>(&self, stream: &Stream) -> Result<()> {
        self.buckets.reduce_ranges::<G>(stream)
    }

    /// The rest of it, which leaves most of the GPU to other streams.
    pub fn join<G: Curve>(&self, stream: &Stream, totals: View<'_, G::Curve>) -> Result<()> {
        self.buckets.join_ranges::<G>(stream, totals)
    }
}
