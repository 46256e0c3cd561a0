//! The trait that lets one function launch the kernels of either group, G1 or G2.

use blstrs::{G1Affine, G2Affine, Scalar};
use group::prime::PrimeCurveAffine;

use crate::compile::Module;
use crate::driver::Plain;

/// The affine points of G1 or of G2.
pub trait Curve: PrimeCurveAffine<Scalar = Scalar, Curve: Plain> + Plain {
    /// The module with this group's kernels.
    const MODULE: Module;
    /// The size of an affine point, in memory and in a key file.
    const BYTES: usize = size_of::<Self>();
}

impl Curve for G1Affine {
    const MODULE: Module = Module::G1;
}

impl Curve for G2Affine {
    const MODULE: Module = Module::G2;
}
