//! Computing `E` and `L′`, in four stages with a checkpoint after each.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, ScopedJoinHandle};
use std::time::Instant;

use blstrs::{G1Projective, Scalar};
use ff::Field;
use group::Group;
use rayon::prelude::*;
use tenfold_kernels::derive::Encoded;
use tenfold_kernels::ntt::Order;
use tenfold_pce::Side;

use super::Derivation;
use super::array::Array;
use super::msm::msm;
use super::ntt::{GroupNtt, copy_out};
use super::points::Points;
use super::scalars::{add_product_rule, derivative};
use super::team::{Scratch, blank, joined};
use super::transpose::Operands;
use crate::Progress;
use crate::error::Result;

/// The first stage computes `E`. Each of the others adds one matrix's transpose times a vector to `L′`.
pub(super) const STAGES: [Option<Side>; 4] = [None, Some(Side::C), Some(Side::A), Some(Side::B)];

/// The number of transforms in these stages.
fn transforms(stages: &[Option<Side>]) -> u64 {
    let count = |stage: &Option<Side>| match stage {
        None | Some(Side::C) => 1,
        Some(Side::A | Side::B) => 2,
    };
    stages.iter().map(count).sum()
}

/// The previous stage's writing to the disk, which goes on during this stage's transforms.
type Commit<'a> = Option<ScopedJoinHandle<'a, Result<()>>>;

fn wait_for(commit: &mut Commit) -> Result<()> {
    commit.take().map_or(Ok(()), joined)
}

impl Derivation<'_> {
    /// Does the stages from `first` on.
    pub(super) fn run_stages(&self, first: usize, progress: Progress<'_>) -> Result<()> {
        let (log_size, partial) = (self.pce.log_domain(), &self.partial);
        let work = |stages| (2 * transforms(stages)) << log_size;
        let (done, total) = (AtomicU64::new(work(&STAGES[..first])), work(&STAGES));
        let advance = |points| {
            let points = points as u64;
            progress(done.fetch_add(points, Ordering::Relaxed) + points, total)
        };
        advance(0);
        let ntt = GroupNtt {
            team: &self.team,
            log_size,
            advance: &advance,
        };
        thread::scope(|scope| {
            let mut commit = None;
            let outcome = (first..STAGES.len()).try_for_each(|stage| {
                let start = Instant::now();
                let e = match STAGES[stage] {
                    None => Some(self.e(&ntt)?),
                    Some(side) => self.add_to_l(side, &ntt, &mut commit).map(|()| None)?,
                };
                commit = Some(scope.spawn(move || {
                    e.map_or(Ok(()), |e| self.write_e(&e))?;
                    partial.commit(stage + 1)
                }));
                let (number, time) = (stage + 1, start.elapsed());
                tracing::info!("stage {number} of {} took {time:.1?}", STAGES.len());
                Ok(())
            });
            outcome.and(wait_for(&mut commit))
        })
    }

    /// `E = INTT(H) / n`, in bit-reversed order.
    fn e(&self, ntt: &GroupNtt) -> Result<Vec<Encoded>> {
        let mut vector = blank(1 << ntt.log_size);
        self.source.h().read(0, &mut vector)?;
        ntt.interpolate(&mut vector)?;
        Ok(vector)
    }

    fn write_e(&self, e: &[Encoded]) -> Result<()> {
        let mut scratch = Scratch::default();
        (self.team.pieces(0..e.len()).into_iter()).try_for_each(|range| {
            let piece = scratch.take(range.len());
            copy_out(e, Order::BitReversed, range.start, piece);
            self.partial.e().write(range.start, piece)
        })
    }

    /// Adds one of the three transposed products to `L′`.
    fn add_to_l(&self, side: Side, ntt: &GroupNtt, commit: &mut Commit) -> Result<()> {
        let (l, spare, stock) = (self.partial.l(), self.partial.spare(), self.source.l());
        let constant = match side {
            Side::A => -self.reference_sum()?,
            _ => G1Projective::identity(),
        };
        let (vector, order, earlier, sums) = match side {
            Side::C => (self.g(ntt)?, Order::BitReversed, &stock, &l),
            Side::A => (self.x(ntt, Side::B)?, Order::Natural, &l, &spare),
            Side::B => (self.x(ntt, Side::A)?, Order::Natural, &spare, &l),
        };
        // Until the previous stage is on the disk, a restart needs what this one overwrites.
        wait_for(commit)?;
        let operands = Operands {
            vector: &vector,
            order,
            earlier,
            sums,
        };
        tracing::debug!("multiplying by the transpose of {side:?}");
        self.matrices[side as usize].add(&self.team, operands, constant)
    }

    /// `G = −INTT(ramp(H)) / n`, in bit-reversed order.
    fn g(&self, ntt: &GroupNtt) -> Result<Vec<Encoded>> {
        let mut vector = blank(1 << ntt.log_size);
        self.pointwise(&self.source.h(), &mut vector, false, |k| {
            -Scalar::from(k as u64)
        })?;
        ntt.interpolate(&mut vector)?;
        Ok(vector)
    }

    /// `X(u) = D(u)∘E + Dᵀ(u∘E)`, where `u` is one matrix's reference rows.
    fn x(&self, ntt: &GroupNtt, side: Side) -> Result<Vec<Encoded>> {
        let (mut u, mut vector) = (self.reference_rows(side)?, blank(1 << ntt.log_size));
        self.pointwise(&self.partial.e(), &mut vector, false, |row| u[row])?;
        ntt.transposed_derivative(&mut vector)?;
        derivative(&self.team, &mut u)?;
        // No variable occurs in the rows that only pad the domain.
        let used = &mut vector[..self.pce.rows()];
        self.pointwise(&self.partial.e(), used, true, |row| u[row])?;
        Ok(vector)
    }

    /// `⟨S(a₀, b₀), E⟩`.
    fn reference_sum(&self) -> Result<G1Projective> {
        let (a, b) = (self.reference_rows(Side::A)?, self.reference_rows(Side::B)?);
        let mut scalars: Vec<_> = rayon::iter::repeat_n(Scalar::ZERO, a.len()).collect();
        add_product_rule(&self.team, &mut scalars, a, b)?;
        msm(&self.team, &self.partial.e(), &scalars)
    }

    /// Multiplies each point of an array by a scalar. The products replace `vector`, or if it `adds`
    /// are added to it.
    fn pointwise(
        &self,
        array: &Array,
        vector: &mut [Encoded],
        adds: bool,
        scalar: impl Fn(usize) -> Scalar + Sync,
    ) -> Result<()> {
        tracing::debug!("multiplying pointwise");
        let size = self.team.piece.min(vector.len());
        let pieces = (0..).step_by(size).zip(vector.chunks_mut(size));
        let work = |points: &mut Points, scratch: &mut Scratch, (first, piece): (_, &mut [_])| {
            let (len, factors) = (piece.len(), scratch.take(piece.len()));
            array.read(first, factors)?;
            points.load(0, factors)?;
            let scalars: Vec<_> = (first..first + len).into_par_iter().map(&scalar).collect();
            points.multiply_each(&scalars)?;
            if adds {
                points.load(len, piece)?;
                points.butterflies(2 * len, len)?;
            }
            // The host maps fresh pages faster on all its cores than the driver does on one.
            points.store(0, factors)?;
            (piece.par_iter_mut().zip(factors)).for_each(|(point, new)| *point = *new);
            Ok(())
        };
        self.team.with_points(pieces, 2 * size, work)
    }
}
