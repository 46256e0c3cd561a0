//! The prover on the CPU. It runs on rayon's threads, over blst's arithmetic.

mod buckets;
mod dense;
mod generators;
mod key;
mod points;

use std::sync::Arc;

use blstrs::{G1Affine, G2Affine, Scalar};
use group::Group;
use rayon::prelude::*;
use tenfold_kernels::ntt::{CpuNtt, Order};
use tenfold_kernels::rows::Store;
use tenfold_pce::{Density, Pce, Witness};

pub(crate) use self::generators::Generators;
use self::key::Points;
use self::points::Point;
use crate::Progress;
use crate::error::Result;
use crate::key::{ProvingKey, VerifyingKey};
use crate::scheme::{Query, Scalars, Scheme, Step, Sum, Vector};
use crate::timings::{Stage, Timings};

pub(crate) struct CpuProver {
    scheme: Arc<Scheme>,
    ntt: CpuNtt,
    /// For each query, its points in the file's order.
    key: Vec<Points>,
    reference: Option<Witness>,
}

impl CpuProver {
    pub fn new(
        key: &ProvingKey,
        reference: Option<Witness>,
        progress: Progress<'_>,
    ) -> Result<(VerifyingKey, CpuProver)> {
        let (verifying_key, points) = key::load(key, progress)?;
        let prover = CpuProver {
            scheme: key.scheme().clone(),
            ntt: CpuNtt::new(key.scheme().log_domain),
            key: points,
            reference,
        };
        Ok((verifying_key, prover))
    }

    /// The memory that a prover takes while it proves.
    pub fn bytes(scheme: &Scheme) -> usize {
        // Two vectors, the twiddles, and one more for rows, a permutation or an MSM's digits. A
        // dense witness is about as large again, and so are its scalars while they are being collected.
        let vectors = if scheme.is_dense { 6 } else { 4 };
        scheme.key_bytes()
            + scheme.reference_bytes
            + vectors * scheme.domain() * size_of::<Scalar>()
    }

    /// Each query's MSM, in the table's order. Unless the proof `blinds_a`, a query that serves only
    /// that gives the identity.
    pub fn sums(
        &self,
        pce: &Pce,
        witness: &Witness,
        blinds_a: bool,
    ) -> Result<(Vec<Sum>, Timings)> {
        let mut timings = Timings::default();
        let mut msms = Msms {
            domain_scalars: self.domain_scalars(pce, witness, &mut timings)?,
            pce,
            witness,
            is_dense: self.scheme.is_dense,
            blinds_a,
            timings,
        };
        let sum = |(query, points): (_, &Points)| match points {
            Points::G1(points) => Sum::G1(msms.sum::<G1Affine>(query, points)),
            Points::G2(points) => Sum::G2(msms.sum::<G2Affine>(query, points)),
        };
        let sums = self.scheme.queries.iter().zip(&self.key).map(sum).collect();
        Ok((sums, msms.timings))
    }

    /// Runs the scheme's steps, and gives their output in natural order.
    fn domain_scalars(
        &self,
        pce: &Pce,
        witness: &Witness,
        timings: &mut Timings,
    ) -> Result<Vec<Scalar>> {
        let mut vectors = [Vec::new(), Vec::new()];
        let mut run = |step: &Step| -> Result<()> {
            match *step {
                Step::Rows(vector, side, store) => {
                    let rows = pce.evaluate_difference(side, witness, self.reference.as_ref())?;
                    let old = std::mem::take(&mut vectors[vector as usize]);
                    let store = store.map(|other| &vectors[other as usize][..]);
                    vectors[vector as usize] = stored(rows, store, &old);
                }
                Step::Ntt(vector, transform, fused) => {
                    let mut values = std::mem::take(&mut vectors[vector as usize]);
                    let fused = fused.map(|other| &vectors[other as usize][..]);
                    self.ntt.run_fused(&transform, &mut values, fused);
                    vectors[vector as usize] = values;
                }
            }
            Ok(())
        };
        for (stage, steps) in self.scheme.stages() {
            timings.measure(stage, || steps.iter().try_for_each(&mut run))?;
        }

        let mut output = std::mem::take(&mut vectors[Vector::Output as usize]);
        if let Some(query) = self.scheme.domain_queries().next() {
            let reorder = || self.ntt.reorder(&mut output, query.order(), Order::Natural);
            timings.measure(Stage::Ntt, reorder);
        }
        Ok(output)
    }
}

/// What a vector that held `old` holds once `rows` have been stored in it.
fn stored(mut rows: Vec<Scalar>, store: Store<&[Scalar]>, old: &[Scalar]) -> Vec<Scalar> {
    let pairs = rows.par_iter_mut().zip(old);
    match store {
        Store::Replace => {}
        Store::Multiply => pairs.for_each(|(row, old)| *row *= old),
        Store::AddTimes(factors) => {
            (pairs.zip(factors)).for_each(|((row, old), factor)| *row = *row * factor + old);
        }
    }
    rows
}

/// The scalars of one proof's MSMs, and the time that they have taken so far.
struct Msms<'a> {
    domain_scalars: Vec<Scalar>,
    pce: &'a Pce,
    witness: &'a Witness,
    is_dense: bool,
    blinds_a: bool,
    timings: Timings,
}

impl Msms<'_> {
    fn sum<G: Point>(&mut self, query: &Query, points: &[G::Raw]) -> G::Curve {
        let (pce, witness, timings) = (self.pce, self.witness, &mut self.timings);
        match &query.scalars {
            _ if query.only_blinds() && !self.blinds_a => G::Curve::identity(),
            Scalars::Witness(variables) if self.is_dense => timings
                .measure(query.dense_stage(), || {
                    dense::msm::<G>(pce, witness, variables, points)
                }),
            Scalars::Domain { .. } => timings.measure(Stage::HAccumulate, || {
                buckets::msm::<G>(points, &self.domain_scalars[..points.len()])
            }),
            Scalars::Witness(variables) => {
                let bits = || sum_bits::<G>(witness, variables, points);
                let wide = || sum_wide::<G>(pce, witness, variables, points);
                timings.measure(Stage::BitSums, bits) + timings.measure(Stage::WideSums, wide)
            }
        }
    }
}

/// The sum of the points whose variable is a bit that is set.
fn sum_bits<G: Point>(witness: &Witness, variables: &Density, points: &[G::Raw]) -> G::Curve {
    let segments = witness.padded_segments().enumerate();
    segments.fold(G::Curve::identity(), |sum, (index, segment)| {
        let mut chosen = Vec::new();
        for (&bits, (mask, first)) in segment.bits().iter().zip(variables.words(index)) {
            let with_point = (0..64).filter(|bit| mask >> bit & 1 == 1);
            let set = with_point
                .zip(&points[first..])
                .filter(|(bit, _)| bits >> bit & 1 == 1);
            chosen.extend(set.map(|(_, point)| *point));
        }
        sum + G::sum(&chosen)
    })
}

/// The MSM over the full-width variables that have a point.
fn sum_wide<G: Point>(
    pce: &Pce,
    witness: &Witness,
    variables: &Density,
    points: &[G::Raw],
) -> G::Curve {
    let segments = witness.padded_segments().enumerate();
    let terms = segments.flat_map(|(index, segment)| {
        let values = pce.tile(index).wide().zip(segment.wide());
        values.filter_map(move |(slot, &value)| {
            Some((points[variables.position(index, slot)?], value))
        })
    });
    let (points, scalars): (Vec<_>, Vec<Scalar>) = terms.unzip();
    G::msm(&points, &scalars)
}
