//! Making a test key's points on the CPU, as multiples of the generators.

use blstrs::{G1Affine, G2Affine, Scalar};
use group::Group;
use rayon::prelude::*;

use super::points::Point;
use crate::key::Logarithms;
use crate::scheme::{self, Scheme};

/// How many multiplications share each inversion.
const BATCH: usize = 512;

/// A fixed-base table. Each window of a scalar has a row, with the multiple of the generator for
/// each nonzero digit.
pub(crate) struct Table<G: Point> {
    window_bytes: usize,
    rows: Vec<Vec<G::Raw>>,
}

impl<G: Point> Table<G> {
    /// A table that suits about `count` multiplications.
    fn new(count: usize) -> Table<G> {
        let window_bytes = if count < 1 << 17 { 1 } else { 2 };
        let row = |window| {
            let doublings = 0..8 * window_bytes * window;
            let unit = doublings.fold(G::Curve::generator(), |point, _| point.double());
            let multiples = std::iter::successors(Some(unit), |point| Some(*point + unit));
            G::normalize(
                &multiples
                    .take((1 << (8 * window_bytes)) - 1)
                    .collect::<Vec<_>>(),
            )
        };
        Table {
            window_bytes,
            rows: (0..32 / window_bytes).into_par_iter().map(row).collect(),
        }
    }

    pub fn multiply(&self, scalars: &[Scalar]) -> Vec<G::Raw> {
        let mut points = vec![Default::default(); scalars.len()];
        (points.par_chunks_mut(BATCH), scalars.par_chunks(BATCH))
            .into_par_iter()
            .for_each(|(points, scalars)| {
                let sums = self.multiply_batch(scalars).into_iter();
                points
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(point, sum)| *point = sum.raw());
            });
        points
    }

    /// Adds one window to every sum at a time. A sum stays below the group's order, so once it has
    /// started it is never the identity.
    fn multiply_batch(&self, scalars: &[Scalar]) -> Vec<G> {
        let scalars: Vec<_> = scalars.iter().map(Scalar::to_bytes_le).collect();
        let mut sums = vec![G::identity(); scalars.len()];
        let mut started = vec![false; scalars.len()];
        let mut terms = Vec::with_capacity(scalars.len());
        for (window, row) in self.rows.iter().enumerate() {
            terms.clear();
            for (index, bytes) in scalars.iter().enumerate() {
                let bytes = bytes[window * self.window_bytes..][..self.window_bytes].iter();
                let digit = bytes.rfold(0, |digit, &byte| digit << 8 | usize::from(byte));
                if digit == 0 {
                    continue;
                }
                let term = G::from_raw(row[digit - 1]);
                match std::mem::replace(&mut started[index], true) {
                    true => terms.push((index, term)),
                    false => sums[index] = term,
                }
            }
            G::add_each(&mut sums, &terms);
        }
        sums
    }

    fn encode(&self, scalars: &[Scalar]) -> Vec<u8> {
        let mut bytes = vec![0; scalars.len() * G::BYTES];
        let pairs = bytes.par_chunks_mut(G::BYTES).zip(self.multiply(scalars));
        pairs.for_each(|(bytes, raw)| {
            bytes.copy_from_slice(G::from_raw(raw).to_uncompressed().as_ref())
        });
        bytes
    }
}

pub(crate) struct Generators {
    pub g1: Table<G1Affine>,
    pub g2: Table<G2Affine>,
}

impl Generators {
    pub fn new(scheme: &Scheme) -> Generators {
        Generators {
            g1: Table::new(scheme.longest_query(scheme::Group::G1)),
            g2: Table::new(scheme.longest_query(scheme::Group::G2)),
        }
    }

    /// Makes the points, and gives them as a key file holds them.
    pub fn encode(&self, logs: &Logarithms) -> Vec<u8> {
        match logs.query.group {
            scheme::Group::G1 => self.g1.encode(&logs.scalars),
            scheme::Group::G2 => self.g2.encode(&logs.scalars),
        }
    }
}
