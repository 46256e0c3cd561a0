//! The logarithms of a derived test key, in closed form. Deriving uses transforms instead, so the two
//! check each other.
//!
//! `E`, `G` and `X` are as in the manual. With `q = τ/ωʲ`, `T = τⁿ` and `Z = T − 1`, row `j` has:
//!
//! ```text
//! Lagrange = Z / (n·(q − 1))
//! E        =  Z/(δ·n²) · Σ qᵏ        over k < n − 1, since H has no last point
//! G        = −Z/(δ·n²) · Σ k·qᵏ
//! X(u)     = U(τ)·Lagrange/δ − u·(Lagrange/δ + G)        where the polynomial U has the values u
//! ```

use std::ops::Range;

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;
use tenfold_kernels::ntt::root_of_unity;
use tenfold_pce::{Pce, ShapeError, Side, Witness};

use super::{Logarithms, Trapdoor, geometric, inverse};

/// What a derived key's logarithms need besides the trapdoor.
pub(super) struct Derived<'a> {
    trapdoor: &'a Trapdoor,
    pce: &'a Pce,
    /// The reference witness's rows `a₀` and `b₀`.
    rows: [Vec<Scalar>; 2],
    /// `U(τ)/δ` for each of the two.
    at_tau: [Scalar; 2],
    /// `⟨S(a₀, b₀), E⟩`, which `L′` subtracts at the constant one.
    pub constant: Scalar,
}

impl<'a> Derived<'a> {
    pub fn new(
        trapdoor: &'a Trapdoor,
        pce: &'a Pce,
        reference: &Witness,
    ) -> Result<Derived<'a>, ShapeError> {
        let [a, b] = [Side::A, Side::B].map(|side| pce.evaluate(side, reference));
        let mut derived = Derived {
            trapdoor,
            pce,
            rows: [a?, b?],
            at_tau: [Scalar::ZERO; 2],
            constant: Scalar::ZERO,
        };
        let over_delta = inverse(trapdoor.delta);
        for first in (0..pce.rows()).step_by(Logarithms::MAX_POINTS) {
            let rows = first..pce.rows().min(first + Logarithms::MAX_POINTS);
            let lagrange = trapdoor.lagrange(pce, rows.clone());
            let g = derived.g(rows.clone(), &lagrange);
            let [a, b] = derived.rows.each_ref().map(|all| &all[rows.clone()]);
            for (sum, values) in derived.at_tau.iter_mut().zip([a, b]) {
                let terms = (values, &lagrange).into_par_iter().map(|(u, l)| u * l);
                *sum += terms.sum::<Scalar>() * over_delta;
            }
            let terms = (a, b, &lagrange, &g).into_par_iter();
            let terms = terms.map(|(a, b, l, g)| a * b * (l * over_delta + g));
            derived.constant -= terms.sum::<Scalar>();
        }
        // The constant is ⟨a₀, X(b₀)⟩.
        derived.constant += derived.at_tau[0] * derived.at_tau[1] * trapdoor.delta;
        Ok(derived)
    }

    /// `E` for these rows.
    pub fn e(&self, rows: Range<usize>) -> Vec<Scalar> {
        let lagrange = self.trapdoor.lagrange(self.pce, rows.clone());
        let scale = self.scale();
        let of_lagrange = scale * self.size();
        // The whole geometric series is n·Lagrange.
        let mut values = self.last_powers(rows, -scale);
        let pairs = values.par_iter_mut().zip(lagrange);
        pairs.for_each(|(value, lagrange)| *value += of_lagrange * lagrange);
        values
    }

    /// What `L′` multiplies by the transposes of A, B and C, for these rows: `X(b₀)`, `X(a₀)` and `G`.
    pub fn weights(&self, rows: Range<usize>, lagrange: &[Scalar]) -> [Vec<Scalar>; 3] {
        let (g, over_delta) = (self.g(rows.clone(), lagrange), inverse(self.trapdoor.delta));
        let [of_a, of_b] = [0, 1].map(|side| {
            let values = (&self.rows[side][rows.clone()], lagrange, &g).into_par_iter();
            let x = values.map(|(u, l, g)| l * (self.at_tau[side] - u * over_delta) - u * g);
            x.collect()
        });
        [of_b, of_a, g]
    }

    fn g(&self, rows: Range<usize>, lagrange: &[Scalar]) -> Vec<Scalar> {
        let (n, z, scale) = (self.size(), self.trapdoor.vanishing(self.pce), self.scale());
        // With r = 1/(q − 1), the whole series is (n·T − Z)·r − Z·r².
        let to_r = n * inverse(z);
        let linear = -scale * (n * (z + Scalar::ONE) - z) * to_r;
        let quadratic = scale * z * to_r.square();
        let mut values = self.last_powers(rows, scale * (n - Scalar::ONE));
        let pairs = values.par_iter_mut().zip(lagrange);
        pairs.for_each(|(value, l)| *value += (linear + quadratic * l) * l);
        values
    }

    /// `factor · qⁿ⁻¹` for these rows, which is `factor · τⁿ⁻¹ · ωʲ`.
    fn last_powers(&self, rows: Range<usize>, factor: Scalar) -> Vec<Scalar> {
        let log_domain = self.pce.log_domain();
        let power = self.trapdoor.tau.pow_vartime([(1 << log_domain) - 1]);
        geometric(factor * power, root_of_unity(log_domain), rows)
    }

    fn size(&self) -> Scalar {
        Scalar::from(1 << self.pce.log_domain())
    }

    /// `Z / (δ·n²)`.
    fn scale(&self) -> Scalar {
        self.trapdoor.vanishing(self.pce) * inverse(self.trapdoor.delta * self.size().square())
    }
}
