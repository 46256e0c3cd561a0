//! An array of points on one device, and the few operations that deriving is made of.

use blstrs::{G1Affine, G1Projective, Scalar};
use ff::Field;
use group::{Curve, Group};
use rayon::prelude::*;
use tenfold_kernels::derive::{self, Encoded, Recoding, SUBTRACTED, Terms};
use tenfold_kernels::rows::NONE;

use crate::backend::Backend;
use crate::error::{Error, Result};

/// The identity, as a key file would hold it.
pub(super) const IDENTITY: Encoded = {
    let mut bytes = [0; _];
    bytes[0] = 0x40;
    bytes
};

/// Reads a point that is on the curve, or is the identity.
pub(super) fn decode(point: &Encoded) -> Result<G1Projective> {
    let point = G1Affine::from_uncompressed_unchecked(point).into_option();
    Ok(point.ok_or(Error::WrongDerivation)?.into())
}

pub(super) fn encode(point: &G1Projective) -> Encoded {
    point.to_affine().to_uncompressed()
}

/// Some rows of an array, and a scalar for each.
#[derive(Default)]
pub(super) struct Multiples {
    rows: Vec<u32>,
    scalars: Vec<Scalar>,
}

impl Extend<(usize, Scalar)> for Multiples {
    /// The rows must be in ascending order.
    fn extend<I: IntoIterator<Item = (usize, Scalar)>>(&mut self, rows: I) {
        for (row, scalar) in rows {
            self.rows.push(row as u32);
            self.scalars.push(scalar);
        }
    }
}

/// [`derive::Points`] describes the operations.
pub(super) enum Points {
    Cpu(Vec<G1Projective>),
    Gpu(derive::Points),
}

impl Points {
    pub fn new(backend: &Backend, len: usize) -> Result<Points> {
        Ok(match backend {
            Backend::Cpu => Points::Cpu(vec![G1Projective::identity(); len]),
            Backend::Gpu(gpu) => Points::Gpu(derive::Points::new(gpu, len)?),
        })
    }

    pub fn load(&mut self, first: usize, encoded: &[Encoded]) -> Result<()> {
        match self {
            Points::Cpu(points) => (points[first..].par_iter_mut().zip(encoded))
                .try_for_each(|(point, encoded)| decode(encoded).map(|it| *point = it)),
            Points::Gpu(points) if points.load(first, encoded)? => Ok(()),
            Points::Gpu(_) => Err(Error::WrongDerivation),
        }
    }

    pub fn store(&self, first: usize, encoded: &mut [Encoded]) -> Result<()> {
        match self {
            Points::Cpu(points) => (points[first..].par_iter().zip(encoded))
                .for_each(|(point, encoded)| *encoded = encode(point)),
            Points::Gpu(points) => points.store(first, encoded)?,
        }
        Ok(())
    }

    /// Multiplies whole rows of `lanes` points.
    pub fn multiply(&mut self, by: &Multiples, lanes: usize, recoding: Recoding) -> Result<()> {
        self.multiply_rows(&by.rows, &by.scalars, lanes, recoding)
    }

    /// Multiplies the first points, each by a scalar of its own.
    pub fn multiply_each(&mut self, scalars: &[Scalar]) -> Result<()> {
        let rows: Vec<_> = (0..scalars.len() as u32).collect();
        self.multiply_rows(&rows, scalars, 1, Recoding::Fixed)
    }

    fn multiply_rows(
        &mut self,
        rows: &[u32],
        scalars: &[Scalar],
        lanes: usize,
        recoding: Recoding,
    ) -> Result<()> {
        let points = match self {
            Points::Cpu(points) => points,
            Points::Gpu(points) => return Ok(points.multiply(rows, scalars, lanes, recoding)?),
        };
        points.par_iter_mut().enumerate().for_each(|(i, point)| {
            // blst takes as long for a bit as for any other scalar.
            match rows.binary_search(&((i / lanes) as u32)) {
                Ok(k) if scalars[k] == Scalar::ZERO => *point = G1Projective::identity(),
                Ok(k) if scalars[k] != Scalar::ONE => *point *= scalars[k],
                _ => {}
            }
        });
        Ok(())
    }

    pub fn butterflies(&mut self, len: usize, distance: usize) -> Result<()> {
        match self {
            Points::Cpu(points) => points[..len].par_chunks_mut(2 * distance).for_each(|runs| {
                let (lower, upper) = runs.split_at_mut(distance);
                let pairs = lower.par_iter_mut().zip(upper);
                pairs.for_each(|(a, b)| (*a, *b) = (*a + *b, *a - *b));
            }),
            Points::Gpu(points) => points.butterflies(len, distance)?,
        }
        Ok(())
    }

    pub fn sum(&mut self, first: usize, lists: &[Terms]) -> Result<()> {
        let points = match self {
            Points::Cpu(points) => points,
            Points::Gpu(points) => return Ok(points.sum(first, lists)?),
        };
        let point = |&term: &u32| match term & SUBTRACTED {
            0 => points[term as usize],
            _ => -points[(term ^ SUBTRACTED) as usize],
        };
        let sum = |list: &Terms| list.iter().take_while(|&&it| it != NONE).map(point).sum();
        let sums: Vec<G1Projective> = lists.par_iter().map(sum).collect();
        points[first..][..sums.len()].copy_from_slice(&sums);
        Ok(())
    }
}
