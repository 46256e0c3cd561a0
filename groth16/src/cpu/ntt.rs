//! The quotient polynomial on the CPU, by the six transforms that `tenfold_kernels::ntt` explains.

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;
use tenfold_kernels::ntt::{Constants, powers, root_of_unity};

/// Transforms smaller than this stay on one thread.
const SERIAL: usize = 1 << 12;

pub(super) struct Quotient {
    log_size: u32,
    constants: Constants,
    /// The first `m` powers of the root of order `2m` lie at `m..2m`, for every power of two `m`.
    roots: Vec<Scalar>,
}

impl Quotient {
    pub fn new(log_size: u32) -> Quotient {
        let level = |log: u32| powers(Scalar::ONE, root_of_unity(log + 1)).take(1 << log);
        Quotient {
            log_size,
            constants: Constants::new(log_size),
            roots: [Scalar::ONE]
                .into_iter()
                .chain((0..log_size).flat_map(level))
                .collect(),
        }
    }

    /// The coefficients of `(A·B − C) / Z`, from the three polynomials' values on the domain.
    pub fn coefficients(
        &self,
        mut a: Vec<Scalar>,
        mut b: Vec<Scalar>,
        mut c: Vec<Scalar>,
    ) -> Vec<Scalar> {
        let constants = &self.constants;
        for values in [&mut a, &mut b] {
            self.interpolate(values);
            self.scale(values, constants.size_inverse, constants.shift);
            self.evaluate(values);
        }
        a.par_iter_mut().zip(&b).for_each(|(a, b)| *a *= b);
        self.interpolate(&mut a);
        self.scale(&mut a, constants.quotient_scale, constants.shift_inverse);
        self.interpolate(&mut c);
        b.par_iter_mut().enumerate().for_each(|(k, h)| {
            let place = reverse(k, self.log_size);
            *h = a[place] - c[place] * constants.quotient_scale;
        });
        b
    }

    /// Multiplies coefficient `k` by `factor · baseᵏ`, where coefficients are in bit-reversed order.
    fn scale(&self, values: &mut [Scalar], factor: Scalar, base: Scalar) {
        let low_bits = self.log_size.min(SERIAL.ilog2());
        let high_bits = self.log_size - low_bits;
        let steps = powers(factor, base.pow_vartime([1 << high_bits])).take(1 << low_bits);
        let steps: Vec<_> = steps.collect();
        values
            .par_chunks_mut(1 << low_bits)
            .enumerate()
            .for_each(|(high, chunk)| {
                let start = base.pow_vartime([reverse(high, high_bits) as u64]);
                for (low, value) in chunk.iter_mut().enumerate() {
                    *value *= start * steps[reverse(low, low_bits)];
                }
            });
    }

    /// From values in order to `n` times the coefficients, bit-reversed: decimation in frequency.
    fn interpolate(&self, values: &mut [Scalar]) {
        let half = values.len() / 2;
        let (lower, upper) = values.split_at_mut(half);
        butterflies(lower, upper, |offset, a, b| {
            let first = *a;
            *a += &*b;
            *b -= &first;
            // The inverse of power `offset` of the root is minus power `half − offset`.
            match offset {
                0 => *b = -*b,
                _ => *b *= &self.roots[2 * half - offset],
            }
        });
        both(lower, upper, |part| self.interpolate(part));
    }

    /// From bit-reversed coefficients to values in order: decimation in time.
    fn evaluate(&self, values: &mut [Scalar]) {
        let half = values.len() / 2;
        let (lower, upper) = values.split_at_mut(half);
        both(lower, upper, |part| self.evaluate(part));
        butterflies(lower, upper, |offset, a, b| {
            let mut twisted = *b;
            if offset != 0 {
                twisted *= &self.roots[half + offset];
            }
            *b = *a - twisted;
            *a += &twisted;
        });
    }
}

fn butterflies(
    lower: &mut [Scalar],
    upper: &mut [Scalar],
    butterfly: impl Fn(usize, &mut Scalar, &mut Scalar) + Sync,
) {
    let apply = |(offset, (a, b))| butterfly(offset, a, b);
    if lower.len() < SERIAL {
        lower.iter_mut().zip(upper).enumerate().for_each(apply);
    } else {
        lower
            .par_iter_mut()
            .zip(upper)
            .enumerate()
            .with_min_len(SERIAL)
            .for_each(apply);
    }
}

fn both(lower: &mut [Scalar], upper: &mut [Scalar], transform: impl Fn(&mut [Scalar]) + Sync) {
    if lower.len() >= SERIAL {
        rayon::join(|| transform(lower), || transform(upper));
    } else if lower.len() > 1 {
        transform(lower);
        transform(upper);
    }
}

fn reverse(index: usize, bits: u32) -> usize {
    index
        .reverse_bits()
        .checked_shr(usize::BITS - bits)
        .unwrap_or(0)
}
