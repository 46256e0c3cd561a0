//! A test key's discrete logarithms. The setup's secrets (the trapdoor) are derived from a seed, so
//! anyone who knows the seed can forge proofs.

mod columns;
mod derived;

use std::ops::Range;
use std::sync::mpsc;
use std::thread;

use blstrs::{G1Projective, G2Projective, Scalar};
use ff::{BatchInvert, Field};
use group::{Curve, Group};
use rayon::prelude::*;
use tenfold_kernels::ntt::{powers, root_of_unity};
use tenfold_pce::{Density, Pce, Side, Slot, Tile, Witness};

use self::columns::{Column, add, merge};
use self::derived::Derived;
use super::verifying::VerifyingKey;
use crate::Progress;
use crate::error::Result;
use crate::scheme::{Formula, Query, Scheme};

/// The discrete logarithms of consecutive points of one query.
pub(crate) struct Logarithms<'a> {
    pub query: &'a Query,
    /// The index of the first of those points.
    pub first: usize,
    pub scalars: Vec<Scalar>,
}

impl Logarithms<'_> {
    /// The most scalars that one value holds.
    pub const MAX_POINTS: usize = 1 << 20;
}

/// The secrets of Groth16's setup, named as in the paper.
pub(crate) struct Trapdoor {
    tau: Scalar,
    alpha: Scalar,
    beta: Scalar,
    gamma: Scalar,
    delta: Scalar,
}

/// The weights of some rows, which the transposed matrices turn into columns.
struct Weights {
    /// They give each variable's polynomials in A, B and C at tau.
    lagrange: Vec<Scalar>,
    /// For a derived key, three more. The sum of their columns is what `L′` adds to `L`.
    derived: Option<[Vec<Scalar>; 3]>,
}

impl Weights {
    /// Each column's matrix and weights.
    fn columns(&self) -> Vec<(Side, &[Scalar])> {
        let weights = [&self.lagrange; 3]
            .into_iter()
            .chain(self.derived.iter().flatten());
        let sides = Side::ALL.into_iter().cycle();
        sides.zip(weights.map(Vec::as_slice)).collect()
    }
}

/// Sends logarithms to the consumer. Its methods give `None` once the consumer has stopped.
struct Sender<'a>(mpsc::SyncSender<Logarithms<'a>>);

impl<'a> Sender<'a> {
    fn send(&self, query: &'a Query, first: usize, scalars: &[Scalar]) -> Option<()> {
        let mut parts = scalars.chunks(Logarithms::MAX_POINTS).enumerate();
        parts.try_for_each(|(index, scalars)| {
            let logs = Logarithms {
                query,
                first: first + index * Logarithms::MAX_POINTS,
                scalars: scalars.to_vec(),
            };
            self.0.send(logs).ok()
        })
    }

    /// Sends the values of some segments from `first` on, for the variables that have a point in the
    /// query.
    fn send_segments(
        &self,
        query: &'a Query,
        variables: &Density,
        tile: &Tile,
        first: usize,
        column: &Column,
    ) -> Option<()> {
        let has_point = |index| variables.position(first, Slot::Input(index % tile.inputs()));
        let inputs = (0..column.inputs.len()).filter(|&index| has_point(index).is_some());
        let inputs: Vec<_> = inputs.map(|index| column.inputs[index]).collect();
        self.send(query, variables.first_input(first), &inputs)?;

        let mut aux = Vec::with_capacity(column.aux.len());
        for of_segment in column.aux.chunks(tile.aux().max(1)) {
            for (values, (mask, _)) in of_segment.chunks(64).zip(variables.words(first)) {
                let with_point = (0..values.len()).filter(|bit| mask >> bit & 1 == 1);
                aux.extend(with_point.map(|bit| values[bit]));
            }
        }
        self.send(query, variables.first_aux(first), &aux)
    }
}

impl Trapdoor {
    pub fn new(seed: u64) -> Trapdoor {
        let secret = |name: &str| {
            let mut bytes: [u8; 32] =
                blake3::hash(format!("tenfold test key {seed} {name}").as_bytes()).into();
            bytes[31] &= 0x3f;
            Scalar::from_bytes_le(&bytes).expect("254 bits are less than the modulus")
        };
        Trapdoor {
            tau: secret("tau"),
            alpha: secret("alpha"),
            beta: secret("beta"),
            gamma: secret("gamma"),
            delta: secret("delta"),
        }
    }

    /// Gives `consume` every point's logarithm once, in no particular order. Another thread
    /// computes the next ones meanwhile, a few segments at a time. A derived key needs a `reference`.
    pub fn expand<'a>(
        &self,
        pce: &Pce,
        scheme: &'a Scheme,
        reference: Option<&Witness>,
        progress: Progress<'_>,
        mut consume: impl FnMut(Logarithms<'a>) -> Result<()>,
    ) -> Result<VerifyingKey> {
        let derived = reference.map(|reference| Derived::new(self, pce, reference));
        let derived = derived.transpose()?;
        let queries = scheme.queries.iter();
        let total: usize = queries.map(|query| query.bytes(query.points())).sum();
        thread::scope(|scope| {
            let (sender, received) = mpsc::sync_channel(16);
            let producer =
                scope.spawn(|| self.produce(pce, scheme, derived.as_ref(), Sender(sender)));
            let mut done = 0;
            for logs in received {
                done += logs.query.bytes(logs.scalars.len());
                consume(logs)?;
                progress(done as u64, total as u64);
            }
            let key = producer.join().expect("the producer does not panic");
            Ok(key.expect("the consumer took everything"))
        })
    }

    fn produce<'a>(
        &self,
        pce: &Pce,
        scheme: &'a Scheme,
        derived: Option<&Derived<'_>>,
        out: Sender<'a>,
    ) -> Option<VerifyingKey> {
        let [over_gamma, over_delta] = [self.gamma, self.delta].map(inverse);
        for query in scheme.domain_queries() {
            for first in (0..query.points()).step_by(Logarithms::MAX_POINTS) {
                let points = first..query.points().min(first + Logarithms::MAX_POINTS);
                let scalars = match (query.formula, derived) {
                    (Formula::VanishingPowers, _) => {
                        geometric(self.vanishing(pce) * over_delta, self.tau, points)
                    }
                    (Formula::EvaluationBasis, Some(derived)) => derived.e(points),
                    (other, _) => unreachable!("{other:?} is no formula for this key's domain"),
                };
                out.send(query, first, &scalars)?;
            }
        }

        let weights = |first: usize, count: usize| {
            let lagrange = self.lagrange(pce, first..first + count);
            let derived = derived.map(|it| it.weights(first..first + count, &lagrange));
            Weights { lagrange, derived }
        };
        let transpose = |segment: usize, header: &mut Vec<Column>| -> Vec<Column> {
            let weights = weights(pce.offset(segment, Tile::rows), pce.tile(segment).rows());
            let columns = (weights.columns(), header).into_par_iter();
            columns
                .map(|((side, weights), header)| Column::of(pce, segment, side, weights, header))
                .collect()
        };
        let mut ic = vec![Scalar::ZERO; pce.inputs()];
        let mut send = |first: usize, mut columns: Vec<Column>| {
            // Each input also occurs in A through its own row, `input · 0 = 0`.
            let first_input = pce.offset(first, Tile::inputs);
            let input_rows = weights(pce.total(Tile::rows) + first_input, columns[0].inputs.len());
            for (column, (side, weights)) in columns.iter_mut().zip(input_rows.columns()) {
                if side == Side::A {
                    add(&mut column.inputs, weights);
                }
            }

            let mut derived_column = columns.drain(Side::ALL.len()..).reduce(Column::plus);
            let inputs = Side::ALL.map(|side| &columns[side as usize].inputs[..]);
            let aux = Side::ALL.map(|side| &columns[side as usize].aux[..]);
            ic[first_input..][..inputs[0].len()].copy_from_slice(&self.combine(inputs, over_gamma));
            scheme.witness_queries().try_for_each(|(query, variables)| {
                let column = match (query.formula, derived, &mut derived_column) {
                    (Formula::Polynomial(side), ..) => &columns[side as usize],
                    (Formula::Combination, ..) => &Column {
                        inputs: self.combine(inputs, over_delta),
                        aux: self.combine(aux, over_delta),
                    },
                    (Formula::DerivedCombination, Some(derived), Some(column)) => {
                        add(&mut column.aux, &self.combine(aux, over_delta));
                        if first == 0 {
                            column.inputs[0] -= derived.constant;
                        }
                        column
                    }
                    (other, ..) => unreachable!("{other:?} is no formula for this key's variables"),
                };
                out.send_segments(query, variables, pce.tile(first), first, column)
            })
        };

        // Small blocks go in groups, to keep all cores and the consumer busy. Every block's rows add
        // to the header's columns, so each of a group has its own, and the header comes last.
        let largest = pce.header().aux().max(pce.block().aux());
        let group = (Logarithms::MAX_POINTS / largest.max(1))
            .min(pce.copies())
            .max(1);
        let count = weights(0, 0).columns().len();
        let zeros = |_| (0..count).map(|_| Column::zero(pce.header())).collect();
        let mut headers: Vec<Vec<_>> = (0..group).map(zeros).collect();
        for first in (1..pce.segments()).step_by(group) {
            let segments = first..pce.segments().min(first + group);
            let columns = (segments, &mut headers)
                .into_par_iter()
                .map(|(segment, header)| transpose(segment, header));
            send(first, merge(columns.collect(), Column::join))?;
        }
        let mut header = merge(headers, Column::plus);
        transpose(0, &mut header);
        send(0, header)?;

        let g1 = |scalar: Scalar| (G1Projective::generator() * scalar).to_affine();
        let g2 = |scalar: Scalar| (G2Projective::generator() * scalar).to_affine();
        Some(VerifyingKey {
            alpha_g1: g1(self.alpha),
            beta_g1: g1(self.beta),
            beta_g2: g2(self.beta),
            gamma_g2: g2(self.gamma),
            delta_g1: g1(self.delta),
            delta_g2: g2(self.delta),
            ic: ic.into_par_iter().map(g1).collect(),
        })
    }

    /// `(β·u + α·v + w) · scale` for each variable.
    fn combine(&self, [u, v, w]: [&[Scalar]; 3], scale: Scalar) -> Vec<Scalar> {
        let (beta, alpha) = (self.beta * scale, self.alpha * scale);
        let values = (u, v, w).into_par_iter();
        values
            .map(|(u, v, w)| beta * u + alpha * v + scale * w)
            .collect()
    }

    /// The Lagrange polynomials of some rows: `(τⁿ − 1) / n · ωⁱ / (τ − ωⁱ)`.
    fn lagrange(&self, pce: &Pce, rows: Range<usize>) -> Vec<Scalar> {
        // That is `1 / (k·τ·ω⁻ⁱ − k)`, with `k = n / (τⁿ − 1)`.
        let k = Scalar::from(1 << pce.log_domain()) * inverse(self.vanishing(pce));
        let ratio = inverse(root_of_unity(pce.log_domain()));
        let mut values = geometric(k * self.tau, ratio, rows);
        values.par_chunks_mut(SHARE).for_each(|share| {
            share.iter_mut().for_each(|value| *value -= k);
            share.batch_invert();
        });
        values
    }

    fn vanishing(&self, pce: &Pce) -> Scalar {
        self.tau.pow_vartime([1 << pce.log_domain()]) - Scalar::ONE
    }
}

/// How many values one rayon task computes.
const SHARE: usize = 1 << 13;

/// `scale · ratioⁱ` for each `i` in the range.
fn geometric(scale: Scalar, ratio: Scalar, range: Range<usize>) -> Vec<Scalar> {
    let (first, mut values) = (range.start, vec![Scalar::ZERO; range.len()]);
    values
        .par_chunks_mut(SHARE)
        .enumerate()
        .for_each(|(index, share)| {
            let start = scale * ratio.pow_vartime([(first + index * SHARE) as u64]);
            share
                .iter_mut()
                .zip(powers(start, ratio))
                .for_each(|(value, power)| *value = power);
        });
    values
}

fn inverse(value: Scalar) -> Scalar {
    value
        .invert()
        .expect("a hash is neither zero nor a root of unity")
}
