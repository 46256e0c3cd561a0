//! Where a circuit's variables have their points in the L, A and B queries.
//!
//! The circuit fixes which variables are full-width, so their points are gathered once, at load.
//! Nearly all of them have a point in L and in A, so those two share one sort, with the identity
//! where a point is absent. B has fewer, and its G2 additions are too costly to waste.

use tenfold_kernels::msm::Plan;
use tenfold_kernels::rows::NONE;
use tenfold_pce::{Density, Pce};

use super::circuit::wide_variables;
use crate::key::{Layout, Query};

pub(crate) struct Shape {
    pub(super) domain: usize,
    /// The words of a witness's bits.
    pub(super) words: usize,
    /// For L, A and B, the position of each full-width value's point.
    wide: [Vec<u32>; 3],
    /// The full-width values that have a point in B.
    pub(super) b_values: Vec<u32>,
}

impl Shape {
    pub fn new(pce: &Pce, layout: &Layout) -> Shape {
        let positions = |density: &Density| -> Vec<u32> {
            let position = |(segment, slot)| density.position(segment, slot);
            wide_variables(pce)
                .map(|var| position(var).map_or(NONE, |at| at as u32))
                .collect()
        };
        let in_b = (0..)
            .zip(positions(&layout.b))
            .filter(|&(_, at)| at != NONE);
        let (b_values, b) = in_b.unzip();
        Shape {
            domain: 1 << layout.log_domain,
            words: pce.total(|tile| tile.aux().div_ceil(64)),
            wide: [positions(&layout.l), positions(&layout.a), b],
            b_values,
        }
    }

    /// The positions of the points that a query sums with full-width values.
    pub(super) fn wide(&self, query: Query) -> &[u32] {
        match query {
            Query::H => &[],
            Query::L => &self.wide[0],
            Query::A => &self.wide[1],
            Query::B1 | Query::B2 => &self.wide[2],
        }
    }

    /// The number of a witness's full-width values.
    pub(super) fn wide_values(&self) -> usize {
        self.wide(Query::L).len()
    }

    /// The plan of a query's MSM over full-width values.
    pub(super) fn plan(&self, query: Query) -> Plan {
        Plan::new(self.wide(query).len())
    }
}

/// For each word of a witness's bits: which have a point, and the position of the first.
pub(super) fn words<'a>(
    pce: &Pce,
    density: &'a Density,
) -> impl Iterator<Item = (u64, usize)> + use<'a> {
    (0..pce.segments()).flat_map(|segment| density.words(segment))
}
