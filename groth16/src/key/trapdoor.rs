//! The scalars of a test key: each point's logarithm, from secrets that a seed gives away.

use std::sync::mpsc;
use std::thread;

use blstrs::{G1Projective, G2Projective, Scalar};
use ff::{BatchInvert, Field};
use group::{Curve, Group};
use rayon::prelude::*;
use tenfold_kernels::ntt::{powers, root_of_unity};
use tenfold_pce::{Density, Pce, Side, Slot, Tile};

use super::layout::{Layout, Query};
use super::verifying::VerifyingKey;
use crate::Progress;
use crate::error::Result;

/// The logarithms of consecutive points of one query.
pub(crate) struct Run {
    pub query: Query,
    pub first: usize,
    pub scalars: Vec<Scalar>,
}

impl Run {
    /// No run is longer.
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

/// One matrix's polynomials at tau, for each variable of one segment.
struct Column {
    inputs: Vec<Scalar>,
    aux: Vec<Scalar>,
}

impl Column {
    fn zero(tile: &Tile) -> Column {
        Column {
            inputs: vec![Scalar::ZERO; tile.inputs()],
            aux: vec![Scalar::ZERO; tile.aux()],
        }
    }

    fn at(&mut self, slot: Slot) -> &mut Scalar {
        match slot {
            Slot::Input(index) => &mut self.inputs[index],
            Slot::Aux(index) => &mut self.aux[index],
        }
    }
}

/// Hands runs to the consumer. It fails once the consumer has stopped.
struct Outlet(mpsc::SyncSender<Run>);

impl Outlet {
    fn send(&self, query: Query, first: usize, scalars: &[Scalar]) -> Option<()> {
        (scalars.chunks(Run::MAX_POINTS).enumerate()).try_for_each(|(index, scalars)| {
            let run = Run {
                query,
                first: first + index * Run::MAX_POINTS,
                scalars: scalars.to_vec(),
            };
            self.0.send(run).ok()
        })
    }

    /// Sends the values of the variables that have a point.
    fn send_dense(
        &self,
        query: Query,
        density: &Density,
        segment: usize,
        column: &Column,
    ) -> Option<()> {
        let dense = |values: &[Scalar], slot: fn(usize) -> Slot| {
            let values = values.iter().enumerate();
            let kept =
                values.filter(|(index, _)| density.position(segment, slot(*index)).is_some());
            kept.map(|(_, value)| *value).collect::<Vec<_>>()
        };
        self.send(
            query,
            density.first_input(segment),
            &dense(&column.inputs, Slot::Input),
        )?;
        self.send(
            query,
            density.first_aux(segment),
            &dense(&column.aux, Slot::Aux),
        )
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

    /// Gives `consume` every point's logarithm once, in no particular order. The next are computed
    /// meanwhile, a segment at a time.
    pub fn expand(
        &self,
        pce: &Pce,
        layout: &Layout,
        progress: Progress<'_>,
        mut consume: impl FnMut(Run) -> Result<()>,
    ) -> Result<VerifyingKey> {
        let bytes = |query: Query, points| (points * query.point_bytes()) as u64;
        let total = Query::ALL
            .map(|query| bytes(query, layout.points(query)))
            .iter()
            .sum();
        thread::scope(|scope| {
            let (sender, runs) = mpsc::sync_channel(16);
            let producer = scope.spawn(|| self.produce(pce, layout, Outlet(sender)));
            let mut done = 0;
            for run in runs {
                done += bytes(run.query, run.scalars.len());
                consume(run)?;
                progress(done, total);
            }
            let key = producer.join().expect("the producer does not panic");
            Ok(key.expect("the consumer took every run"))
        })
    }

    fn produce(&self, pce: &Pce, layout: &Layout, outlet: Outlet) -> Option<VerifyingKey> {
        let [over_gamma, over_delta] = [self.gamma, self.delta].map(inverse);
        let h_points = layout.points(Query::H);
        for first in (0..h_points).step_by(Run::MAX_POINTS) {
            let count = Run::MAX_POINTS.min(h_points - first);
            let scale = self.vanishing(pce) * over_delta;
            outlet.send(Query::H, first, &geometric(scale, self.tau, first, count))?;
        }

        // Every segment's rows add to the header's columns, so the header comes last.
        let mut header = Side::ALL.map(|_| Column::zero(pce.header()));
        let mut ic = vec![Scalar::ZERO; pce.inputs()];
        for segment in (0..pce.segments()).rev() {
            let mut own = self.transpose(pce, segment, &mut header);
            let [a, b, c] = if segment == 0 { &mut header } else { &mut own };
            let first_input = pce.offset(segment, Tile::inputs);
            let input_rows =
                self.lagrange(pce, pce.total(Tile::rows) + first_input, a.inputs.len());
            a.inputs
                .iter_mut()
                .zip(input_rows)
                .for_each(|(value, row)| *value += row);

            let combined = |a: &[Scalar], b: &[Scalar], c: &[Scalar], scale: Scalar| {
                let (beta, alpha) = (self.beta * scale, self.alpha * scale);
                let values = (a, b, c).into_par_iter();
                values
                    .map(|(a, b, c)| beta * a + alpha * b + scale * c)
                    .collect::<Vec<_>>()
            };
            let inputs = combined(&a.inputs, &b.inputs, &c.inputs, over_gamma);
            ic[first_input..][..inputs.len()].copy_from_slice(&inputs);
            let l = combined(&a.aux, &b.aux, &c.aux, over_delta);
            outlet.send(Query::L, layout.l.first_aux(segment), &l)?;
            outlet.send_dense(Query::A, &layout.a, segment, a)?;
            outlet.send_dense(Query::B1, &layout.b, segment, b)?;
            outlet.send_dense(Query::B2, &layout.b, segment, b)?;
        }

        let g1 = |scalar: Scalar| (G1Projective::generator() * scalar).to_affine();
        let g2 = |scalar: Scalar| (G2Projective::generator() * scalar).to_affine();
        Some(VerifyingKey {
            alpha_g1: g1(self.alpha),
            beta_g1: g1(self.beta),
            beta_g2: g2(self.beta),
            gamma_g2: g2(self.gamma),
            delta_g1: g1(self.delta),
            delta_g2: g2(self.delta),
            ic: ic.into_iter().map(g1).collect(),
        })
    }

    /// Multiplies a segment's Lagrange values by the transposes of its matrices. What falls on the
    /// header's variables is added to `header`, and the rest is returned.
    fn transpose(&self, pce: &Pce, segment: usize, header: &mut [Column; 3]) -> [Column; 3] {
        let tile = pce.tile(segment);
        let lagrange = self.lagrange(pce, pce.offset(segment, Tile::rows), tile.rows());
        let mut own = Side::ALL.map(|_| Column::zero(tile));
        (Side::ALL, &mut own, header)
            .into_par_iter()
            .for_each(|(side, own, header)| {
                for (row, weight) in lagrange.iter().enumerate() {
                    for (var, coefficient) in tile.matrix(side).row(row) {
                        let target = match var.in_header() {
                            true => header.at(pce.header().slot(var)),
                            false => own.at(tile.slot(var)),
                        };
                        *target += match coefficient {
                            0 => *weight,
                            _ => weight * pce.coefficients()[coefficient],
                        };
                    }
                }
            });
        own
    }

    /// The Lagrange polynomials of `count` rows from `first` on: `(τⁿ − 1) / n · ωⁱ / (τ − ωⁱ)`.
    fn lagrange(&self, pce: &Pce, first: usize, count: usize) -> Vec<Scalar> {
        // That is `1 / (k·τ·ω⁻ⁱ − k)`, with `k = n / (τⁿ − 1)`.
        let k = Scalar::from(1 << pce.log_domain()) * inverse(self.vanishing(pce));
        let ratio = inverse(root_of_unity(pce.log_domain()));
        let mut values = geometric(k * self.tau, ratio, first, count);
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

/// The values that one task computes.
const SHARE: usize = 1 << 13;

/// `scale · ratioⁱ` for `count` values of `i` from `first` on.
fn geometric(scale: Scalar, ratio: Scalar, first: usize, count: usize) -> Vec<Scalar> {
    let mut values = vec![Scalar::ZERO; count];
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
