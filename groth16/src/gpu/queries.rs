//! The queries that are summed against the witness: L, A and B.
//!
//! The circuit fixes which variables are full-width, so their points are gathered once, at load.
//! Nearly all of them have a point in L and in A, so those two share one sort, with the identity
//! where a point is absent. B has fewer, and its G2 additions are too costly to waste.

use tenfold_kernels::msm::{Buckets, Selection};
use tenfold_kernels::rows::{self, NONE};
use tenfold_kernels::{Buffer, Curve, Stream, View};
use tenfold_pce::{Density, Pce};

use super::circuit::wide_variables;
use crate::error::Result;
use crate::key::Layout;

/// Where the witness's variables have their points in one query.
pub(super) struct Places {
    pub bits: Selection,
    wide: Buffer<u32>,
}

pub(super) struct Shape {
    pub l: Places,
    pub a: Places,
    pub b: Places,
    /// The full-width values that have a point in B.
    pub b_values: Buffer<u32>,
}

impl Shape {
    pub fn new(stream: &Stream, pce: &Pce, layout: &Layout) -> Result<Shape> {
        let positions = |density: &Density| -> Vec<u32> {
            let position = |(segment, slot)| density.position(segment, slot);
            wide_variables(pce)
                .map(|var| position(var).map_or(NONE, |at| at as u32))
                .collect()
        };
        let places = |density: &Density, wide: Vec<u32>| -> Result<Places> {
            let words = (0..pce.segments()).flat_map(|segment| density.words(segment));
            Ok(Places {
                bits: Selection::new(stream, words)?,
                wide: stream.upload(&wide)?,
            })
        };
        let in_b = (0..)
            .zip(positions(&layout.b))
            .filter(|&(_, at)| at != NONE);
        let (b_values, b_positions): (Vec<u32>, _) = in_b.unzip();
        Ok(Shape {
            l: places(&layout.l, positions(&layout.l))?,
            a: places(&layout.a, positions(&layout.a))?,
            b: places(&layout.b, b_positions)?,
            b_values: stream.upload(&b_values)?,
        })
    }
}

pub(super) struct WitnessQuery<G> {
    pub all: Buffer<G>,
    wide: Buffer<G>,
}

impl<G: Curve> WitnessQuery<G> {
    pub fn new(stream: &Stream, all: Buffer<G>, places: &Places) -> Result<WitnessQuery<G>> {
        let wide = Buffer::new(stream.gpu(), places.wide.view().len())?;
        rows::gather(stream, all.view(), places.wide.view(), wide.view())?;
        Ok(WitnessQuery { all, wide })
    }

    /// The MSM with the full-width values that `buckets` last sorted.
    pub fn sum_wide(
        &self,
        stream: &Stream,
        buckets: &Buckets,
        totals: View<'_, G::Curve>,
    ) -> Result<()> {
        buckets.accumulate(stream, self.wide.view())?;
        Ok(buckets.weigh::<G>(stream, totals)?)
    }
}
