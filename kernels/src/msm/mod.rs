//! Multi-scalar multiplication: by Pippenger's buckets for full-width scalars, and as a plain sum
//! for scalars that are bits.
//!
//! Both first choose the points from the scalars alone, and then add them. So several arrays of
//! points, in either group, can share one choice.

mod buckets;
mod plan;
mod subset;

pub use self::buckets::Buckets;
pub use self::plan::Plan;
pub use self::subset::{Selection, Subset};
use crate::curve::Curve;
use crate::driver::{Grid, Stream, View};
use crate::error::Result;

/// The block size of the kernels that add points, as in `warp_field.cuh`.
const ADDER_THREADS: usize = 128;
/// The block size of the kernels that sort, as in `sort.cu`.
const SORT_THREADS: usize = 512;

/// The size of a running sum, which has four coordinates where an affine point has two.
const fn sum_bytes<G: Curve>() -> usize {
    2 * G::BYTES
}

/// Adds up each row of `length` running sums, destroying them. There is a row for each total.
fn fold<G: Curve>(
    stream: &Stream,
    sums: View<'_, u8>,
    length: usize,
    totals: View<'_, G::Curve>,
) -> Result<()> {
    // These few additions take as long as their longest chain, so chains are kept short.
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
