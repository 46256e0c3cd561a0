//! Multi-scalar multiplication (MSM): [`Buckets`] for full-width scalars, and [`Subset`] for
//! scalars that are bits.
//!
//! Both first sort or select indices, which needs only the scalars, and then add the points. So
//! several arrays of points, in either group, can share the first step.

mod buckets;
mod plan;
mod subset;

pub use self::buckets::Buckets;
pub use self::plan::Plan;
pub use self::subset::{Selection, Subset};
use crate::curve::Curve;
use crate::driver::{Grid, Stream, View};
use crate::error::Result;

/// The block size of the kernels that add points, which must match `warp_field.cuh`.
const ADDER_THREADS: usize = 128;
/// The block size of the kernels that sort, which must match `sort.cu`.
const SORT_THREADS: usize = 512;

/// The size of a point in XYZZ coordinates, which has four where an affine point has two.
const fn sum_bytes<G: Curve>() -> usize {
    2 * G::BYTES
}

/// Sums each row of `length` XYZZ points to one of `totals`, and overwrites `sums` on the way.
fn fold<G: Curve>(
    stream: &Stream,
    sums: View<'_, u8>,
    length: usize,
    totals: View<'_, G::Curve>,
) -> Result<()> {
    // So few additions cannot fill the GPU. Their latency counts, so each thread does only a few.
    const RADIX: usize = 4;
    assert!(totals.len() * length * sum_bytes::<G>() <= sums.len());
    let mut left = length;
    loop {
        let shorter = left.div_ceil(RADIX);
        let grid = Grid::threads(shorter, ADDER_THREADS).rows(totals.len());
        stream.launch(
            G::MODULE,
            "fold",
            grid,
            &[&sums, &length, &left, &shorter, &totals],
        )?;
        if shorter == 1 {
            return Ok(());
        }
        left = shorter;
    }
}
