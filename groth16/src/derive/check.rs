//! Checking a derived key against its source, with random vectors `ρ` and `z`:
//!
//! ```text
//! ⟨ρ, E⟩ + ⟨z, L′⟩ = ⟨z, L⟩ + ⟨INTT(ρ + S(A·z − a₀, b₀) + S(a₀, B·z) − D(C·z)) / n, H⟩
//! ```
//!
//! `z` is one at variable 0, as a witness is. The right side transforms only scalars, and multiplies
//! by the matrices themselves, so it repeats no mistake of the left.

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;
use tenfold_pce::{Pce, Side, Slot, Tile, Var};

use super::Derivation;
use super::msm::msm;
use super::scalars::{add_product_rule, derivative, interpolate};
use crate::error::{Error, Result};

impl Derivation<'_> {
    pub(super) fn check(&self) -> Result<()> {
        let (team, pce) = (&self.team, self.pce);
        let mut z = random(pce.inputs() + pce.aux());
        z[0] = Scalar::ONE;
        let mut sums = random(1 << pce.log_domain());
        let derived = msm(team, &self.partial.e(), &sums)? + msm(team, &self.partial.l(), &z)?;

        let mut a = times(pce, Side::A, &z);
        subtract(&mut a, self.reference_rows(Side::A)?);
        add_product_rule(team, &mut sums, a, self.reference_rows(Side::B)?)?;
        let b = times(pce, Side::B, &z);
        add_product_rule(team, &mut sums, self.reference_rows(Side::A)?, b)?;
        let mut c = times(pce, Side::C, &z);
        derivative(team, &mut c)?;
        subtract(&mut sums, c);
        interpolate(team, &mut sums)?;

        let stock = msm(team, &self.source.h(), &sums)? + msm(team, &self.source.l(), &z)?;
        (derived == stock)
            .then_some(())
            .ok_or(Error::WrongDerivation)
    }
}

fn random(len: usize) -> Vec<Scalar> {
    let places = (0..len).into_par_iter();
    (places.map_init(rand::thread_rng, |rng, _| Scalar::random(rng))).collect()
}

fn subtract(values: &mut [Scalar], terms: Vec<Scalar>) {
    (values.par_iter_mut().zip(terms)).for_each(|(value, term)| *value -= term);
}

/// A matrix times `z`, which has a value for each input and then for each auxiliary variable.
fn times(pce: &Pce, side: Side, z: &[Scalar]) -> Vec<Scalar> {
    let mut values: Vec<_> = rayon::iter::repeat_n(Scalar::ZERO, 1 << pce.log_domain()).collect();
    let (inputs, aux) = z.split_at(pce.inputs());
    for segment in 0..pce.segments() {
        let tile = pce.tile(segment);
        let term = |(var, coefficient): (Var, usize)| {
            let owner = if var.in_header() { 0 } else { segment };
            let value = match pce.tile(owner).slot(pce.resolve(segment, var)) {
                Slot::Input(index) => inputs[pce.offset(owner, Tile::inputs) + index],
                Slot::Aux(index) => aux[pce.offset(owner, Tile::aux) + index],
            };
            value * pce.coefficients()[coefficient]
        };
        let rows = values[pce.offset(segment, Tile::rows)..][..tile.rows()].par_iter_mut();
        (rows.enumerate()).for_each(|(row, sum)| *sum = tile.matrix(side).row(row).map(term).sum());
    }
    if side == Side::A {
        values[pce.total(Tile::rows)..][..inputs.len()].copy_from_slice(inputs);
    }
    values
}
