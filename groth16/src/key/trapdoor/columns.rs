//! Multiplying a weight for each row by a transposed matrix, which gives a value for each variable.

use blstrs::Scalar;
use ff::Field;
use rayon::prelude::*;
use tenfold_pce::{Pce, Side, Slot, Tile};

/// A value for each variable of some consecutive segments.
pub(super) struct Column {
    pub inputs: Vec<Scalar>,
    pub aux: Vec<Scalar>,
}

impl Column {
    pub fn zero(tile: &Tile) -> Column {
        Column {
            inputs: vec![Scalar::ZERO; tile.inputs()],
            aux: vec![Scalar::ZERO; tile.aux()],
        }
    }

    /// Multiplies the `weights` of a segment's rows by the transpose of one of its matrices. The
    /// terms of the header's variables are added to `header`, and those of its own are returned.
    pub fn of(
        pce: &Pce,
        segment: usize,
        side: Side,
        weights: &[Scalar],
        header: &mut Column,
    ) -> Column {
        let tile = pce.tile(segment);
        let mut own = Column::zero(tile);
        for (row, weight) in weights.iter().enumerate() {
            for (var, coefficient) in tile.matrix(side).row(row) {
                let target = match var.in_header() {
                    true => header.at(pce.header().slot(pce.resolve(segment, var))),
                    false => own.at(tile.slot(var)),
                };
                *target += match coefficient {
                    0 => *weight,
                    _ => weight * pce.coefficients()[coefficient],
                };
            }
        }
        own
    }

    /// Appends the next segment's values.
    pub fn join(mut self, next: Column) -> Column {
        self.inputs.extend(next.inputs);
        self.aux.extend(next.aux);
        self
    }

    /// Adds other values for the same variables.
    pub fn plus(mut self, other: Column) -> Column {
        add(&mut self.inputs, &other.inputs);
        add(&mut self.aux, &other.aux);
        self
    }

    fn at(&mut self, slot: Slot) -> &mut Scalar {
        match slot {
            Slot::Input(index) => &mut self.inputs[index],
            Slot::Aux(index) => &mut self.aux[index],
        }
    }
}

pub(super) fn add(sums: &mut [Scalar], terms: &[Scalar]) {
    let pairs = sums.par_iter_mut().zip_eq(terms);
    pairs.for_each(|(sum, term)| *sum += term);
}

/// Merges some sets of columns into one, column by column.
pub(super) fn merge(sets: Vec<Vec<Column>>, with: fn(Column, Column) -> Column) -> Vec<Column> {
    let pair = |one: Vec<_>, other| {
        one.into_iter()
            .zip(other)
            .map(|(a, b)| with(a, b))
            .collect()
    };
    sets.into_iter().reduce(pair).expect("there is a set")
}
