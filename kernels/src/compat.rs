//! Items from earlier releases, kept so that programs written against them still work.

#![allow(deprecated)]

use blstrs::Scalar;
use ff::{Field, PrimeField};

use crate::msm::Buckets;
use crate::ntt::{Direction, Fused, GpuNtt, GpuTransform, Order, Transform, inverse};
use crate::{Curve, Locked, Plain, Result, Stream, View};

impl Buckets {
    /// The earlier name of [`reduce`](Self::reduce).
    #[deprecated(note = "use `reduce`")]
    pub fn weigh<G: Curve>(&self, stream: &Stream, totals: View<'_, G::Curve>) -> Result<()> {
        self.reduce::<G>(stream, totals)
    }
}

impl Stream {
    /// Fills `target` from `source`, starting at item `first`. It waits for the copy, which would
    /// otherwise outlive the borrow of `source`.
    #[deprecated(note = "use `send_shared`, which does not have to wait")]
    pub fn fetch<T: Plain>(
        &self,
        source: &Locked<T>,
        first: usize,
        target: View<'_, T>,
    ) -> Result<()> {
        self.write(&source.items()[first..][..target.len()], target)
    }
}

/// The constants of Groth16's quotient over a domain of `n` points and its coset `g·ωⁱ`.
#[deprecated(note = "a `Transform` computes its own constants")]
#[derive(Clone, Copy, Debug)]
pub struct Constants {
    /// `1 / n`.
    pub size_inverse: Scalar,
    /// `g`.
    pub shift: Scalar,
    /// `1 / g`.
    pub shift_inverse: Scalar,
    /// `1 / (n · (gⁿ − 1))`.
    pub quotient_scale: Scalar,
}

impl Constants {
    /// For the domain of `2^log_size` points.
    pub fn new(log_size: u32) -> Constants {
        let (size, shift) = (1 << log_size, Scalar::MULTIPLICATIVE_GENERATOR);
        let size_inverse = inverse(Scalar::from(size));
        Constants {
            size_inverse,
            shift,
            shift_inverse: inverse(shift),
            quotient_scale: size_inverse * inverse(shift.pow_vartime([size]) - Scalar::ONE),
        }
    }
}

/// Groth16's quotient polynomial `(A·B − C) / (xⁿ − 1)`, in six transforms over two vectors.
#[deprecated(note = "use `GpuNtt`")]
pub struct Quotient {
    ntt: GpuNtt,
    transforms: Vec<GpuTransform>,
}

impl Quotient {
    fn transforms(log_size: u32) -> [Transform; 4] {
        let constants = Constants::new(log_size);
        let interpolate = Transform::new(Direction::Inverse, Order::Natural, Order::BitReversed);
        let divided = interpolate.times(constants.quotient_scale * Scalar::from(1 << log_size));
        [
            interpolate.on_coset(constants.shift_inverse),
            Transform::new(Direction::Forward, Order::BitReversed, Order::Natural),
            divided.on_coset(constants.shift),
            divided,
        ]
    }

    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes(log_size: u32) -> usize {
        GpuNtt::bytes(log_size, &Quotient::transforms(log_size))
    }

    /// For the domain of `2^log_size` points, which is at least two.
    pub fn new(stream: &Stream, log_size: u32) -> Result<Quotient> {
        let ntt = GpuNtt::new(stream, log_size)?;
        let transforms = Quotient::transforms(log_size).into_iter();
        let transforms = transforms.map(|transform| ntt.prepare(stream, transform));
        let transforms = transforms.collect::<Result<_>>()?;
        Ok(Quotient { ntt, transforms })
    }

    /// Replaces a polynomial's values on the domain by its values on the coset.
    pub fn to_coset(&self, stream: &Stream, values: View<'_, Scalar>) -> Result<()> {
        self.ntt.run(stream, &self.transforms[0], values)?;
        self.ntt.run(stream, &self.transforms[1], values)
    }

    /// Given `A` and `B` on the coset, replaces `a` by the quotient's term from their product.
    pub fn product(&self, stream: &Stream, a: View<'_, Scalar>, b: View<'_, Scalar>) -> Result<()> {
        (self.ntt).run_fused(stream, &self.transforms[2], a, Fused::multiply_by(b))
    }

    /// Given that term, replaces the values of `C` on the domain by the quotient's coefficients,
    /// in bit-reversed order.
    pub fn finish(
        &self,
        stream: &Stream,
        product: View<'_, Scalar>,
        c: View<'_, Scalar>,
    ) -> Result<()> {
        let fused = Fused::subtract_from(product);
        self.ntt.run_fused(stream, &self.transforms[3], c, fused)
    }
}
