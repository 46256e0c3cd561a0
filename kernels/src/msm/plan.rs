//! How one MSM is cut into windows and threads. `windows.cuh` has the same arithmetic.

use group::Group;

/// How an MSM over a fixed number of points splits its scalars into windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub(super) points: usize,
    pub(super) windows: usize,
}

impl Plan {
    /// Twelve windows have up to 22 bits. With fewer, the buckets would take 11 GB.
    const WINDOWS: std::ops::RangeInclusive<usize> = 12..=64;

    /// The plan with the fewest additions.
    pub fn new(points: usize) -> Plan {
        // Reducing a bucket takes two full additions, which cost about as much as four entries.
        let cost = |plan: &Plan| plan.entries() + 4 * plan.buckets();
        let plans = Plan::WINDOWS.map(|windows| Plan::with_windows(points, windows));
        plans.min_by_key(cost).expect("the range is not empty")
    }

    /// The plan with this many windows, from 12 to 64.
    pub fn with_windows(points: usize, windows: usize) -> Plan {
        assert!(Plan::WINDOWS.contains(&windows) && points < 1 << 31);
        Plan { points, windows }
    }

    /// The number of windows, which is the number of totals that the card gives.
    pub fn windows(&self) -> usize {
        self.windows
    }

    /// Joins the windows' totals into the result.
    pub fn combine<G: Group>(&self, totals: &[G]) -> G {
        assert_eq!(totals.len(), self.windows);
        (totals.iter().enumerate().rev()).fold(G::identity(), |above, (window, total)| {
            (0..self.width(window)).fold(above, |sum, _| sum.double()) + total
        })
    }

    pub(super) fn width(&self, window: usize) -> usize {
        256 / self.windows + usize::from(window < 256 % self.windows)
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
        (self.entries() >> 19).clamp(8, 512)
    }

    /// The chunks of one window.
    pub(super) fn chunks(&self) -> usize {
        self.points.div_ceil(self.chunk_size()).max(1)
    }

    /// The threads that reduce one window's buckets. Each ends with a short scalar multiplication,
    /// so each must have enough buckets to outweigh that.
    pub(super) fn lanes(&self) -> usize {
        let buckets = 1 << (self.width(self.windows - 1) - 1);
        (buckets / 128).max((buckets / 8).min(2048))
    }
}
