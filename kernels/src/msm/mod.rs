//! Multi-scalar multiplication (MSM): [`Buckets`] for full-width scalars, and [`Subset`] for
//! scalars that are bits.
//!
//! Both first sort or select indices, which needs only the scalars, and then add the points. So
//! several arrays of points, in either group, can share the first step.

mod buckets;
mod columns;
mod incremental;
mod overlapped;
mod plan;
mod precomputed;
mod subset;

pub use self::buckets::Buckets;
pub use self::plan::Plan;
pub use self::subset::{Selection, Subset};
#[doc(hidden)]
pub use self::{
    columns::Columns, incremental::Incremental, overlapped::Overlapped, precomputed::precompute,
};
use crate::curve::Curve;

/// The block size of the kernels that add points, which must match `warp_field.cuh`.
const ADDER_THREADS: usize = 128;
/// The block size of the kernels that sort, which must match `sort.cu`.
const SORT_THREADS: usize = 512;

/// The size of a point in XYZZ coordinates, which has four where an affine point has two.
const fn sum_bytes<G: Curve>() -> usize {
    2 * G::BYTES
}
