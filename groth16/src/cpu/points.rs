//! blst's bulk operations, for either group. They run on blst's own pool of threads.

use blst::{MultiPoint, blst_p1_affine, blst_p2_affine, p1_affines, p2_affines};
use blstrs::{G1Affine, G2Affine, Scalar};
use ff::{Field, PrimeField};
use group::{Curve as _, Group, UncompressedEncoding};
use rayon::prelude::*;
use tenfold_kernels::Curve;

pub(crate) trait Point: Curve + UncompressedEncoding {
    /// The same point as blst's own type, which its bulk operations take.
    type Raw: Copy + Default + Send + Sync;

    fn raw(self) -> Self::Raw;

    fn from_raw(raw: Self::Raw) -> Self;

    fn sum(points: &[Self::Raw]) -> Self::Curve;

    /// blst's Pippenger.
    fn msm(points: &[Self::Raw], scalars: &[Scalar]) -> Self::Curve;

    /// Makes points affine, with few inversions. None may be the identity.
    fn normalize(points: &[Self::Curve]) -> Vec<Self::Raw>;

    /// Adds each term to the sum at its index, with one inversion for them all. No sum may occur
    /// twice, and neither a sum nor a term may be the identity.
    fn add_each(sums: &mut [Self], terms: &[(usize, Self)]);
}

/// Batched affine additions, at six field products each where a projective one takes ten. blstrs
/// does not export its coordinate fields, so the caller supplies `split` and `join`.
fn add_each<G: Curve, F: Field>(
    sums: &mut [G],
    terms: &[(usize, G)],
    split: impl Fn(&G) -> (F, F),
    join: impl Fn(F, F) -> G,
) {
    // Every step works in place: copying a value that blst has just written stalls the CPU.
    let pair = |(index, term): &(usize, G)| (split(&sums[*index]), split(term));
    let mut pairs: Vec<_> = terms.iter().map(pair).collect();
    let mut product = F::ONE;
    for ((x, y), (dx, dy)) in &mut pairs {
        *dx -= &*x;
        *dy -= &*y;
        *dy *= &product;
        product *= &*dx;
    }
    let Some(mut inverse) = product.invert().into_option() else {
        // Some pair is equal or opposite, so its slope is undefined.
        for (index, term) in terms {
            sums[*index] = (sums[*index].to_curve() + term).to_affine();
        }
        return;
    };
    for (_, (dx, slope)) in pairs.iter_mut().rev() {
        *slope *= &inverse;
        inverse *= &*dx;
    }
    for ((x, y), (dx, slope)) in &mut pairs {
        let mut new_x = slope.square();
        *dx += &*x;
        *dx += &*x;
        new_x -= &*dx;
        *x -= &new_x;
        *slope *= &*x;
        *slope -= &*y;
        *dx = new_x;
    }
    for ((index, _), (_, (x, y))) in terms.iter().zip(pairs) {
        sums[*index] = join(x, y);
    }
}

macro_rules! point {
    ($affine:ty, $raw:ty, $batch:ty) => {
        impl Point for $affine {
            type Raw = $raw;

            fn raw(self) -> $raw {
                *self.as_ref()
            }

            fn from_raw(raw: $raw) -> Self {
                let mut point = Self::default();
                *point.as_mut() = raw;
                point
            }

            fn sum(points: &[$raw]) -> Self::Curve {
                let mut sum = Self::Curve::identity();
                if !points.is_empty() {
                    *sum.as_mut() = points.add();
                }
                sum
            }

            fn msm(points: &[$raw], scalars: &[Scalar]) -> Self::Curve {
                let mut sum = Self::Curve::identity();
                if !points.is_empty() {
                    let bytes: Vec<_> = scalars.par_iter().map(Scalar::to_bytes_le).collect();
                    *sum.as_mut() = points.mult(bytes.as_flattened(), Scalar::NUM_BITS as usize);
                }
                sum
            }

            fn normalize(points: &[Self::Curve]) -> Vec<$raw> {
                let raw: Vec<_> = points.iter().map(|point| *point.as_ref()).collect();
                <$batch>::from(&raw).as_slice().to_vec()
            }

            fn add_each(sums: &mut [Self], terms: &[(usize, Self)]) {
                let join = |x, y| Self::from_raw_unchecked(x, y, false);
                add_each(sums, terms, |point| (point.x(), point.y()), join);
            }
        }
    };
}

point!(G1Affine, blst_p1_affine, p1_affines);
point!(G2Affine, blst_p2_affine, p2_affines);
