//! The NTT on the CPU: recursive radix-2 butterflies on rayon's threads.

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

use super::{Direction, Fused, Order, Scaling, Transform, powers, root_of_unity};

/// Transforms smaller than this stay on one thread.
const SERIAL: usize = 1 << 12;

/// The twiddle factors for transforms of one size on the CPU.
pub struct CpuNtt {
    log_size: u32,
    /// For each power of two `m`, `roots[m..2m]` holds the first `m` powers of the root of order
    /// `2m`. The inverse transform reads the same table backwards.
    roots: Vec<Scalar>,
}

impl CpuNtt {
    /// For vectors of `2^log_size` elements.
    pub fn new(log_size: u32) -> CpuNtt {
        let level = |log: u32| powers(Scalar::ONE, root_of_unity(log + 1)).take(1 << log);
        let levels = (0..log_size).flat_map(level);
        CpuNtt {
            log_size,
            roots: [Scalar::ONE].into_iter().chain(levels).collect(),
        }
    }

    /// Transforms `values` in place.
    pub fn run(&self, transform: &Transform, values: &mut [Scalar]) {
        self.run_fused(transform, values, Fused::NONE);
    }

    /// Transforms `values` in place, with pointwise steps before and after.
    pub fn run_fused(&self, transform: &Transform, values: &mut [Scalar], fused: Fused<&[Scalar]>) {
        assert_eq!(values.len(), 1 << self.log_size);
        fused.check(transform, values.len(), |vector| vector.len());
        let (direction, scaling) = (transform.direction, transform.scaling(self.log_size));

        if let Some(factors) = fused.prologue {
            let pairs = values.par_iter_mut().zip(factors);
            pairs.for_each(|(value, factor)| *value *= factor);
        }
        if let (Direction::Forward, Some(scaling)) = (direction, scaling) {
            self.scale(values, transform.input, scaling);
        }
        if transform.is_dit() {
            self.dit(direction, values);
        } else {
            self.reorder(values, transform.input, Order::Natural);
            self.dif(direction, values);
            self.reorder(values, Order::BitReversed, transform.output);
        }
        if let (Direction::Inverse, Some(scaling)) = (direction, scaling) {
            self.scale(values, transform.output, scaling);
        }
        if transform.has_ramp {
            values.par_iter_mut().enumerate().for_each(|(i, value)| {
                *value *= Scalar::from(transform.output.index(i, self.log_size) as u64);
            });
        }
        if let Some(minuend) = fused.epilogue {
            let pairs = values.par_iter_mut().zip(minuend);
            pairs.for_each(|(value, minuend)| *value = minuend - *value);
        }
    }

    /// Permutes `values` from one order to another.
    pub fn reorder(&self, values: &mut [Scalar], from: Order, to: Order) {
        assert_eq!(values.len(), 1 << self.log_size);
        if from != to {
            let source: Vec<_> = values.par_iter().copied().collect();
            values.par_iter_mut().enumerate().for_each(|(i, value)| {
                *value = source[Order::BitReversed.index(i, self.log_size)];
            });
        }
    }

    fn scale(&self, values: &mut [Scalar], order: Order, Scaling { factor, base }: Scaling) {
        // An index is a chunk's start plus an offset. In either order, so is its exponent.
        let power = |index| base.pow_vartime([order.index(index, self.log_size) as u64]);
        let chunk_size = values.len().min(SERIAL);
        let offsets = (0..chunk_size).into_par_iter();
        let steps: Vec<_> = offsets.map(|offset| factor * power(offset)).collect();
        let chunks = values.par_chunks_mut(chunk_size).enumerate();
        chunks.for_each(|(number, chunk)| {
            let start = power(number * chunk_size);
            for (value, step) in chunk.iter_mut().zip(&steps) {
                *value *= start * step;
            }
        });
    }

    /// Decimation in frequency, from natural to bit-reversed order.
    fn dif(&self, direction: Direction, values: &mut [Scalar]) {
        let half = values.len() / 2;
        let (lower, upper) = values.split_at_mut(half);
        butterflies(lower, upper, |offset, a, b| {
            let first = *a;
            *a += &*b;
            match (direction, offset) {
                (_, 0) => *b = first - *b,
                (Direction::Forward, _) => *b = (first - *b) * self.roots[half + offset],
                (Direction::Inverse, _) => {
                    *b -= &first;
                    *b *= self.minus_inverse_root(half, offset);
                }
            }
        });
        both(lower, upper, |part| self.dif(direction, part));
    }

    /// Decimation in time, from bit-reversed to natural order.
    fn dit(&self, direction: Direction, values: &mut [Scalar]) {
        let half = values.len() / 2;
        let (lower, upper) = values.split_at_mut(half);
        both(lower, upper, |part| self.dit(direction, part));
        butterflies(lower, upper, |offset, a, b| {
            let mut twisted = *b;
            match (direction, offset) {
                (_, 0) => {}
                (Direction::Forward, _) => twisted *= &self.roots[half + offset],
                (Direction::Inverse, _) => twisted *= -self.minus_inverse_root(half, offset),
            }
            *b = *a - twisted;
            *a += &twisted;
        });
    }

    /// `−ω^(−offset)` for the root `ω` of order `2 · half`, which is `ω^(half − offset)`.
    fn minus_inverse_root(&self, half: usize, offset: usize) -> &Scalar {
        &self.roots[2 * half - offset]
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
        let pairs = lower.par_iter_mut().zip(upper).enumerate();
        pairs.with_min_len(SERIAL).for_each(apply);
    }
}

/// Transforms both halves, on two threads if they are large.
fn both(lower: &mut [Scalar], upper: &mut [Scalar], transform: impl Fn(&mut [Scalar]) + Sync) {
    if lower.len() >= SERIAL {
        rayon::join(|| transform(lower), || transform(upper));
    } else if lower.len() > 1 {
        transform(lower);
        transform(upper);
    }
}
