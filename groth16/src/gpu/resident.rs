//! Proving with the whole key on the card.

use std::sync::Mutex;

use blstrs::{G1Affine, G2Affine};
use tenfold_kernels::msm::{Buckets, Plan, Selection, Subset};
use tenfold_kernels::{Buffer, Curve, Gpu, Result, Stream, rows};
use tenfold_pce::Witness;

use super::key::CardKey;
use super::lock;
use super::shape::{Shape, words};
use super::slot::{Runs, Slot};
use super::workspace::Workspace;
use crate::Progress;
use crate::key::{ProvingKey, Query, VerifyingKey};
use crate::proof::Sums;
use crate::timings::{Stage, Timings};

pub(crate) struct Resident {
    key: CardKey,
    /// For L, A and B.
    selections: [Selection; 3],
    h: Buckets,
    subset: Subset,
    /// A proof is put on the stream whole, under this lock, which thus guards the two above.
    workspace: Mutex<Workspace>,
    slots: Vec<Mutex<Slot>>,
}

impl Resident {
    /// The proofs that can be under way at once.
    pub const SLOTS: usize = 2;

    pub fn new(
        gpu: &Gpu,
        key: &ProvingKey,
        progress: Progress<'_>,
    ) -> crate::Result<(VerifyingKey, Resident)> {
        let (pce, layout, shape) = (key.pce(), key.layout(), key.shape());
        let stream = Stream::new(gpu)?;
        let (verifying_key, points) = CardKey::load(&stream, key, progress)?;
        let select = |density| Selection::new(&stream, words(pce, density));
        let slot = |_| Slot::new(gpu, shape, runs(shape)).map(Mutex::new);
        let wide_points = |query| match query {
            Query::B2 => gather::<G2Affine>(&stream, &points, query, shape),
            _ => gather::<G1Affine>(&stream, &points, query, shape),
        };
        let prover = Resident {
            selections: [select(&layout.l)?, select(&layout.a)?, select(&layout.b)?],
            workspace: Mutex::new(Workspace::new(Stream::new(gpu)?, pce, shape, wide_points)?),
            h: Buckets::new::<G1Affine>(gpu, runs(shape).h_plan)?,
            subset: Subset::new(gpu, shape.words)?,
            slots: (0..Self::SLOTS).map(slot).collect::<Result<_>>()?,
            key: points,
        };
        Ok((verifying_key, prover))
    }

    /// The bytes of the card that [`new`](Self::new) takes.
    pub fn bytes(gpu: &Gpu, key: &ProvingKey) -> usize {
        let shape = key.shape();
        key.layout().memory_bytes()
            + 3 * Selection::bytes(shape.words)
            + Workspace::bytes(key.pce(), shape)
            + Buckets::bytes::<G1Affine>(runs(shape).h_plan)
            + Subset::bytes(gpu, shape.words)
            + Self::SLOTS * Slot::bytes(shape, runs(shape))
    }

    pub fn sums(&self, witness: &Witness) -> Result<(Sums, Timings)> {
        let idle = self.slots.iter().find_map(|slot| slot.try_lock().ok());
        let mut slot = idle.unwrap_or_else(|| lock(&self.slots[0]));
        slot.upload(witness)?;
        {
            let workspace = lock(&self.workspace);
            slot.begin(&workspace.stream)?;
            let quotient = workspace.enqueue_quotient(&mut slot)?;
            workspace.enqueue_h(&self.h, (self.key.points(Query::H), quotient), 0, &mut slot)?;
            self.enqueue_bits(&workspace.stream, &mut slot)?;
            workspace.enqueue_wide(&mut slot)?;
            slot.download(&workspace.stream)?;
        }
        slot.finish()
    }

    fn enqueue_bits(&self, stream: &Stream, slot: &mut Slot) -> Result<()> {
        let (subset, [l, a, b]) = (&self.subset, &self.selections);
        let (bits, key) = (slot.witness.bits.view(), &self.key);
        subset.select(stream, bits, l)?;
        subset.sum::<G1Affine>(stream, key.points(Query::L), slot.l.bits(0))?;
        subset.select(stream, bits, a)?;
        subset.sum::<G1Affine>(stream, key.points(Query::A), slot.a.bits(0))?;
        subset.select(stream, bits, b)?;
        subset.sum::<G1Affine>(stream, key.points(Query::B1), slot.b_g1.bits(0))?;
        subset.sum::<G2Affine>(stream, key.points(Query::B2), slot.b_g2.bits(0))?;
        slot.end_stage(stream, Stage::BitSums)
    }
}

fn runs(shape: &Shape) -> Runs {
    Runs {
        h_plan: Plan::new(shape.domain),
        counts: [1; 5],
    }
}

fn gather<G: Curve>(
    stream: &Stream,
    key: &CardKey,
    query: Query,
    shape: &Shape,
) -> Result<Buffer<u8>> {
    let positions = stream.upload(shape.wide(query))?;
    let wide = Buffer::new(stream.gpu(), positions.view().len() * G::BYTES)?;
    rows::gather::<G>(
        stream,
        key.points(query),
        positions.view(),
        wide.view().cast(),
    )?;
    stream.wait()?;
    Ok(wide)
}
