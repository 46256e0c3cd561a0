//! The number-theoretic transform (NTT) over BLS12-381's scalar field, on the CPU and on a GPU.
//!
//! A [`Transform`] says what to compute, and [`CpuNtt`] and [`GpuNtt`] compute it in place. With
//! `ω` the [root of unity](root_of_unity) of order `n`, and `g` the coset's shift:
//!
//! - the forward transform takes a polynomial's `n` coefficients to its values at the points
//!   `g·ωⁱ`;
//! - the inverse transform takes those values back to the coefficients.

mod cpu;
mod gpu;
mod tables;

use blstrs::Scalar;
use ff::{Field, PrimeField};

pub use self::cpu::CpuNtt;
pub use self::gpu::{GpuNtt, GpuTransform};
#[allow(deprecated)]
pub use crate::compat::{Constants, Quotient};

/// Which way a transform goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From coefficients to values.
    Forward,
    /// From values to coefficients.
    Inverse,
}

/// How a vector's elements are arranged in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Element `i` is at index `i`.
    Natural,
    /// Element `i` is at the index whose bits are those of `i` in reverse.
    BitReversed,
}

impl Order {
    /// The index of element `i` in a vector of `2^log_size` elements. This is its own inverse.
    pub fn index(self, i: usize, log_size: u32) -> usize {
        match self {
            Order::Natural => i,
            Order::BitReversed => (i.reverse_bits())
                .checked_shr(usize::BITS - log_size)
                .unwrap_or(0),
        }
    }
}

/// One transform: its direction, the order of its input and of its output, and its coset.
///
/// The butterflies turn one order into the other. So a transform whose two orders differ is the
/// cheapest, and one whose orders are equal takes a further pass to permute the vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transform {
    direction: Direction,
    input: Order,
    output: Order,
    shift: Scalar,
    factor: Scalar,
    has_ramp: bool,
}

impl Transform {
    /// The transform over the roots of unity themselves.
    pub fn new(direction: Direction, input: Order, output: Order) -> Transform {
        Transform {
            direction,
            input,
            output,
            shift: Scalar::ONE,
            factor: Scalar::ONE,
            has_ramp: false,
        }
    }

    /// The same transform over the coset `shift·ωⁱ`.
    ///
    /// # Panics
    /// If `shift` is zero.
    pub fn on_coset(self, shift: Scalar) -> Transform {
        assert!(shift != Scalar::ZERO, "zero has no coset");
        Transform { shift, ..self }
    }

    /// The same transform, with every output multiplied by `factor`.
    pub fn times(self, factor: Scalar) -> Transform {
        let factor = self.factor * factor;
        Transform { factor, ..self }
    }

    /// The same transform, with coefficient `k` multiplied by `k`. So in place of the polynomial
    /// `P(x)` it gives `x·P′(x)`.
    ///
    /// # Panics
    /// Unless it is an inverse transform from natural order.
    pub fn ramped(self) -> Transform {
        assert_eq!(
            (self.direction, self.input),
            (Direction::Inverse, Order::Natural)
        );
        let has_ramp = true;
        Transform { has_ramp, ..self }
    }

    /// Whether the butterflies decimate in time (DIT), from bit-reversed to natural order.
    /// Otherwise they decimate in frequency (DIF), from natural to bit-reversed order.
    fn is_dit(&self) -> bool {
        (self.input, self.output) == (Order::BitReversed, Order::Natural)
    }

    /// What the butterflies leave out: the coset, the factor and the inverse's `1 / n`.
    fn scaling(&self, log_size: u32) -> Option<Scaling> {
        let (factor, base) = match self.direction {
            Direction::Forward => (self.factor, self.shift),
            Direction::Inverse => (
                self.factor * inverse(Scalar::from(1 << log_size)),
                inverse(self.shift),
            ),
        };
        (factor != Scalar::ONE || base != Scalar::ONE).then_some(Scaling { factor, base })
    }
}

/// Multiplies coefficient `k` by `factor · baseᵏ`: before a forward transform, or after an inverse.
#[derive(Clone, Copy)]
struct Scaling {
    factor: Scalar,
    base: Scalar,
}

impl Scaling {
    const NONE: Scaling = Scaling {
        factor: Scalar::ONE,
        base: Scalar::ONE,
    };
}

/// Pointwise steps before and after a transform, where `V` is a vector. A GPU does them within the
/// transform's first and last pass, which saves reading and writing the vector again.
///
/// Only a transform from natural to bit-reversed order can have them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fused<V> {
    prologue: Option<V>,
    epilogue: Option<V>,
}

impl<V> Fused<V> {
    /// The transform alone.
    pub const NONE: Fused<V> = Fused {
        prologue: None,
        epilogue: None,
    };

    /// Multiplies the input by `factors` first.
    pub fn multiply_by(factors: V) -> Fused<V> {
        Fused {
            prologue: Some(factors),
            epilogue: None,
        }
    }

    /// Gives `minuend` minus the output.
    pub fn subtract_from(minuend: V) -> Fused<V> {
        Fused {
            prologue: None,
            epilogue: Some(minuend),
        }
    }

    /// The same steps, with another kind of handle for the vectors.
    pub fn map<W>(self, convert: impl Fn(V) -> W) -> Fused<W> {
        Fused {
            prologue: self.prologue.map(&convert),
            epilogue: self.epilogue.map(&convert),
        }
    }

    fn check(&self, transform: &Transform, size: usize, len: impl Fn(&V) -> usize) {
        for vector in self.prologue.iter().chain(&self.epilogue) {
            let orders = (transform.input, transform.output);
            assert_eq!(orders, (Order::Natural, Order::BitReversed));
            assert_eq!(len(vector), size);
        }
    }
}

/// The generator of the subgroup of order `2^log_size`, the same that bellperson uses.
pub fn root_of_unity(log_size: u32) -> Scalar {
    (log_size..Scalar::S).fold(Scalar::ROOT_OF_UNITY, |root, _| root.square())
}

/// The endless sequence `first`, `first · ratio`, `first · ratio²`, and so on.
pub fn powers(first: Scalar, ratio: Scalar) -> impl Iterator<Item = Scalar> {
    std::iter::successors(Some(first), move |value| Some(value * ratio))
}

pub(crate) fn inverse(value: Scalar) -> Scalar {
    value.invert().expect("no constant of a domain is zero")
}
