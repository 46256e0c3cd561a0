//! How one MSM is cut into windows and threads. `windows.cuh` has the same arithmetic.

use std::ops::Range;

use group::Group;

/// The bits of all windows. A scalar or its negative has 254, and the signed digits take one more.
pub(super) const SCALAR_BITS: usize = 255;

/// How an MSM over a fixed number of points splits its scalars into windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    /// The points that are sorted, with any precomputed multiples.
    pub(super) points: usize,
    /// The windows that have buckets of their own.
    pub(super) windows: usize,
    /// How many of the points belong to each scalar.
    pub(super) multiples: usize,
    chunk_size: usize,
}

impl Plan {
    /// The most windows that a plan has.
    #[doc(hidden)]
    pub const MAX_WINDOWS: usize = 64;

    /// Twelve windows have up to 22 bits. Eleven would save no more additions than their buckets
    /// cost to reduce.
    const WINDOWS: std::ops::RangeInclusive<usize> = 12..=Plan::MAX_WINDOWS;

    /// The plan with the fewest additions.
    pub fn new(points: usize) -> Plan {
        Plan::cheapest(points, usize::MAX)
    }

    /// The plan with the fewest additions, of those with at most `max_buckets` or with the fewest.
    pub(super) fn cheapest(points: usize, max_buckets: usize) -> Plan {
        let plans = Plan::WINDOWS.map(|windows| Plan::with_windows(points, windows));
        let best =
            plans.min_by_key(|plan| (plan.buckets().saturating_sub(max_buckets), plan.additions()));
        best.expect("the range is not empty")
    }

    /// The plan with the fewest additions, if each window has a precomputed multiple of every point.
    /// All windows then share one set of buckets. [`precompute`](super::precompute) makes the points.
    #[doc(hidden)]
    pub fn precomputed(scalars: usize) -> Plan {
        let plans = Plan::WINDOWS.map(|multiples| Plan {
            multiples,
            ..Plan::shared_among(scalars * multiples, 1, 1 << 19)
        });
        let best = plans.min_by_key(Plan::additions);
        best.expect("the range is not empty")
    }

    /// The MSM's cost, in additions of an affine point.
    pub fn additions(&self) -> usize {
        // Reducing a bucket takes two full additions, which cost about as much as four entries.
        self.entries() + 4 * self.buckets()
    }

    /// The plan with this many windows, from 12 to 64.
    pub fn with_windows(points: usize, windows: usize) -> Plan {
        assert!(Plan::WINDOWS.contains(&windows) && points < 1 << 31);
        Plan::shared_among(points, windows, 1 << 19)
    }

    /// The same plan, for an MSM that runs beside others. It need not fill the card by itself, so
    /// it uses fewer threads, which leave fewer partial sums to merge.
    #[doc(hidden)]
    pub fn beside_others(self) -> Plan {
        Plan {
            multiples: self.multiples,
            ..Plan::shared_among(self.points, self.windows, 1 << 17)
        }
    }

    /// The plan in which about this many threads share the additions.
    pub(super) fn shared_among(points: usize, windows: usize, threads: usize) -> Plan {
        Plan {
            points,
            windows,
            multiples: 1,
            chunk_size: (points * windows / threads).clamp(8, 512),
        }
    }

    /// The same plan for fewer points, which needs no more memory.
    pub(super) fn for_part(self, points: usize) -> Plan {
        assert!(points <= self.points);
        Plan { points, ..self }
    }

    /// The number of windows, which is the number of totals that the card gives.
    pub fn windows(&self) -> usize {
        self.windows
    }

    /// The length of the array of points, with any precomputed multiples.
    #[doc(hidden)]
    pub fn points(&self) -> usize {
        self.points
    }

    pub(super) fn scalars(&self) -> usize {
        self.points / self.multiples
    }

    /// The digits of one scalar.
    pub(super) fn digits(&self) -> usize {
        self.windows * self.multiples
    }

    /// Joins the windows' totals into the result.
    pub fn combine<G: Group>(&self, totals: &[G]) -> G {
        assert_eq!(totals.len(), self.windows);
        (totals.iter().enumerate().rev()).fold(G::identity(), |above, (window, total)| {
            (0..self.width(window)).fold(above, |sum, _| sum.double()) + total
        })
    }

    /// The bits of a digit. The lowest is the widest, so its buckets can serve all digits.
    pub(super) fn width(&self, digit: usize) -> usize {
        SCALAR_BITS / self.digits() + usize::from(digit < SCALAR_BITS % self.digits())
    }

    /// The bits that these windows have between them.
    pub(super) fn bits(&self, windows: Range<usize>) -> usize {
        windows.map(|window| self.width(window)).sum()
    }

    /// Where a window begins in the array of bucket starts.
    pub(super) fn first_start(&self, window: usize) -> usize {
        self.first_bucket(window) + window
    }

    pub(super) fn first_bucket(&self, window: usize) -> usize {
        (0..window).map(|lower| 1 << (self.width(lower) - 1)).sum()
    }

    pub(super) fn buckets(&self) -> usize {
        self.first_bucket(self.windows)
    }

    pub(super) fn entries(&self) -> usize {
        self.points * self.windows
    }

    /// The entries that one thread adds: few enough to fill the card several times over, and
    /// otherwise many, since each chunk adds a partial sum to merge.
    pub(super) fn chunk_size(&self) -> usize {
        self.chunk_size
    }

    /// The chunks of one window.
    pub(super) fn chunks(&self) -> usize {
        self.points.div_ceil(self.chunk_size()).max(1)
    }

    /// The threads that reduce one window's buckets: a power of two, and at least two.
    ///
    /// Together they fill a large card about twice. But joining each thread's range to the others
    /// takes a few slow additions, so it must have enough buckets to outweigh those.
    pub(super) fn lanes(&self) -> usize {
        let buckets: usize = 1 << (self.width(self.windows - 1) - 1);
        (buckets / 16).clamp(2, ((1usize << 17) / self.windows).next_power_of_two())
    }
}
