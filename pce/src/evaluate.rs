//! Evaluating the rows on the CPU.

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;

use crate::system::{Pce, Side, Tile, Var};
use crate::witness::{ShapeError, Witness};

impl Pce {
    /// The value of every row of one matrix, padded with zeros to the evaluation domain.
    pub fn evaluate(&self, side: Side, witness: &Witness) -> Result<Vec<Scalar>, ShapeError> {
        self.evaluate_difference(side, witness, None)
    }

    /// Like [`Pce::evaluate`], for the witness minus `reference`, if there is one.
    #[doc(hidden)]
    pub fn evaluate_difference(
        &self,
        side: Side,
        witness: &Witness,
        reference: Option<&Witness>,
    ) -> Result<Vec<Scalar>, ShapeError> {
        for witness in [witness].into_iter().chain(reference) {
            witness.check_shape(self)?;
            witness.complete();
        }
        let zeros = rayon::iter::repeat_n(Scalar::ZERO, 1 << self.log_domain());
        let mut values: Vec<_> = zeros.collect();
        for segment in 0..self.segments() {
            let rows = &mut values[self.offset(segment, Tile::rows)..][..self.tile(segment).rows()];
            rows.par_iter_mut().enumerate().for_each(|(row, value)| {
                *value = self.row_value(side, witness, segment, row);
                if let Some(reference) = reference {
                    *value -= self.row_value(side, reference, segment, row);
                }
            });
        }
        if side == Side::A {
            let mut subtracted = reference.into_iter().flat_map(Witness::inputs);
            let input_rows = values[self.total(Tile::rows)..].iter_mut();
            for (value, input) in input_rows.zip(witness.inputs()) {
                *value = input - subtracted.next().unwrap_or_default();
            }
        }
        Ok(values)
    }

    /// The first row that the witness does not satisfy, if there is one.
    pub fn first_unsatisfied(&self, witness: &Witness) -> Result<Option<usize>, ShapeError> {
        witness.check_shape(self)?;
        witness.complete();
        Ok((0..self.segments()).find_map(|segment| {
            let rows = (0..self.tile(segment).rows()).into_par_iter();
            let row = rows.find_first(|&row| {
                let [a, b, c] = Side::ALL.map(|side| self.row_value(side, witness, segment, row));
                a * b != c
            })?;
            Some(self.offset(segment, Tile::rows) + row)
        }))
    }

    fn row_value(&self, side: Side, witness: &Witness, segment: usize, row: usize) -> Scalar {
        let mut sum = Scalar::ZERO;
        for (var, coefficient) in self.tile(segment).matrix(side).row(row) {
            let var = self.resolve(segment, var);
            let owner = witness.segment(if var.in_header() { 0 } else { segment });
            let (coefficient, index) = (&self.coefficients[coefficient], var.index());
            if var == Var::ONE {
                sum += coefficient;
            } else if var.is_wide() {
                sum += owner.wide()[index] * coefficient;
            } else if owner.bits()[index / 64] >> (index % 64) & 1 == 1 {
                sum += coefficient;
            }
        }
        sum
    }
}
