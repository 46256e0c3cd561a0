//! Groth16's quotient polynomial, in six transforms over two vectors.
//!
//! With `Z = xⁿ − 1`, the quotient is `h = (A·B − C) / Z`. On the coset `g·H`, `Z` is the constant
//! `gⁿ − 1`, and interpolation is linear. So `h` is the interpolation of `A·B` from the coset, less
//! the coefficients of `C`, all over `gⁿ − 1`, and `C` never has to visit the coset.

use blstrs::Scalar;
use ff::{Field, PrimeField};

use crate::compile::Module;
use crate::driver::{Buffer, Grid, Stream, View};
use crate::error::Result;

// These five are as in `ntt.cu`.
const THREADS: usize = 256;
const TILE_BITS: u32 = 10;
const MAX_LEVELS: u32 = 9;
const LOW_POWER_BITS: u32 = 9;
const SHARED_LEVELS: u32 = 5;

/// The size of a `SmallRoots`, in scalars. A shared twiddle has a row for each byte of a scalar.
const SMALL_ROOTS: usize = (1 << MAX_LEVELS) + (size_of::<Scalar>() << SHARED_LEVELS);

/// The generator of the subgroup of order `2^log_size`, the same that bellperson uses.
pub fn root_of_unity(log_size: u32) -> Scalar {
    (log_size..Scalar::S).fold(Scalar::ROOT_OF_UNITY, |root, _| root.square())
}

/// `first`, and then each value times `ratio`.
pub fn powers(first: Scalar, ratio: Scalar) -> impl Iterator<Item = Scalar> {
    std::iter::successors(Some(first), move |value| Some(value * ratio))
}

/// The numbers that the quotient over one domain needs, on any device.
#[derive(Clone, Copy, Debug)]
pub struct Constants {
    /// `1 / n`, which an inverse transform leaves out.
    pub size_inverse: Scalar,
    /// `g`, which shifts the domain to the coset.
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

fn inverse(value: Scalar) -> Scalar {
    value.invert().expect("no constant of a domain is zero")
}

/// The twiddles of one direction.
struct Roots {
    within_pass: Buffer<Scalar>,
    between_passes: Buffer<Scalar>,
}

/// What rides along with an inverse transform.
struct Riders<'a> {
    factors: Option<View<'a, Scalar>>,
    scale: &'a Buffer<Scalar>,
    minuend: Option<View<'a, Scalar>>,
}

/// The tables for the quotient over one domain.
pub struct Quotient {
    log_size: u32,
    forward: Roots,
    inverse: Roots,
    to_coset: Buffer<Scalar>,
    from_coset: Buffer<Scalar>,
}

impl Quotient {
    /// The bytes that [`new`](Self::new) takes.
    pub fn bytes(log_size: u32) -> usize {
        let table = (1 << LOW_POWER_BITS) + (1 << log_size.saturating_sub(LOW_POWER_BITS));
        (4 * table + 2 * SMALL_ROOTS) * size_of::<Scalar>()
    }

    /// For the domain of `2^log_size` points, which is at least two.
    pub fn new(stream: &Stream, log_size: u32) -> Result<Quotient> {
        assert!((1..32).contains(&log_size));
        // The low powers of `base`, and then `factor` times its high powers.
        let table = |factor, base: Scalar| {
            let low = powers(Scalar::ONE, base).take(1 << LOW_POWER_BITS);
            let high = powers(factor, base.pow_vartime([1 << LOW_POWER_BITS]));
            let high = high.take(1 << log_size.saturating_sub(LOW_POWER_BITS));
            stream.upload(&low.chain(high).collect::<Vec<_>>())
        };
        let roots = |direction: fn(Scalar) -> Scalar| {
            let small = powers(Scalar::ONE, direction(root_of_unity(MAX_LEVELS)));
            let mut small: Vec<_> = small.take(1 << MAX_LEVELS).collect();
            small.resize(SMALL_ROOTS, Scalar::ZERO);
            let within_pass = stream.upload(&small)?;
            let grid = Grid::blocks(1, 1 << SHARED_LEVELS);
            stream.launch(Module::Ntt, "share_roots", grid, &[&within_pass])?;
            stream.wait()?;
            Ok(Roots {
                within_pass,
                between_passes: table(Scalar::ONE, direction(root_of_unity(log_size)))?,
            })
        };
        let constants = Constants::new(log_size);
        Ok(Quotient {
            log_size,
            forward: roots(|root| root)?,
            inverse: roots(inverse)?,
            to_coset: table(constants.size_inverse, constants.shift)?,
            from_coset: table(constants.quotient_scale, constants.shift_inverse)?,
        })
    }

    /// Replaces a polynomial's values on the domain by its values on the coset.
    pub fn to_coset(&self, stream: &Stream, values: View<'_, Scalar>) -> Result<()> {
        let riders = Riders {
            factors: None,
            scale: &self.to_coset,
            minuend: None,
        };
        self.interpolate(stream, values, riders)?;
        for (low_bits, levels) in self.passes() {
            let Roots {
                within_pass,
                between_passes,
            } = &self.forward;
            stream.launch(
                Module::Ntt,
                "in_time",
                self.grid(),
                &[
                    &values,
                    &self.log_size,
                    &low_bits,
                    &levels,
                    within_pass,
                    between_passes,
                ],
            )?;
        }
        Ok(())
    }

    /// Given `A` and `B` on the coset, replaces `a` by the quotient's share from their product.
    pub fn product(&self, stream: &Stream, a: View<'_, Scalar>, b: View<'_, Scalar>) -> Result<()> {
        let riders = Riders {
            factors: Some(b),
            scale: &self.from_coset,
            minuend: None,
        };
        self.interpolate(stream, a, riders)
    }

    /// Given that share, replaces the values of `C` on the domain by the quotient's coefficients,
    /// in bit-reversed order.
    pub fn finish(
        &self,
        stream: &Stream,
        product: View<'_, Scalar>,
        c: View<'_, Scalar>,
    ) -> Result<()> {
        let riders = Riders {
            factors: None,
            scale: &self.from_coset,
            minuend: Some(product),
        };
        self.interpolate(stream, c, riders)
    }

    fn interpolate(&self, stream: &Stream, values: View<'_, Scalar>, riders: Riders) -> Result<()> {
        for view in [Some(values), riders.factors, riders.minuend]
            .into_iter()
            .flatten()
        {
            assert_eq!(view.len(), 1 << self.log_size);
        }
        for (low_bits, levels) in self.passes().rev() {
            let is_first = low_bits + levels == self.log_size;
            stream.launch(
                Module::Ntt,
                "in_frequency",
                self.grid(),
                &[
                    &values,
                    &self.log_size,
                    &low_bits,
                    &levels,
                    &self.inverse.within_pass,
                    &self.inverse.between_passes,
                    &riders.factors.filter(|_| is_first),
                    riders.scale,
                    &riders.minuend,
                ],
            )?;
        }
        Ok(())
    }

    /// Each pass's lowest bit and number of levels, from the low bits up.
    fn passes(&self) -> impl DoubleEndedIterator<Item = (u32, u32)> {
        let (log_size, count) = (self.log_size, self.log_size.div_ceil(MAX_LEVELS));
        let boundary = move |pass| pass * log_size / count;
        (0..count).map(move |pass| (boundary(pass), boundary(pass + 1) - boundary(pass)))
    }

    fn grid(&self) -> Grid {
        Grid::blocks(1 << self.log_size.saturating_sub(TILE_BITS), THREADS)
    }
}
