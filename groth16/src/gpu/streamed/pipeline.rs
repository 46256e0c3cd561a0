//! The GPU's work for a batch of proofs, while chunks of the key arrive over PCIe.
//!
//! Each proof of a batch has a *turn*: its transforms, its domain MSM and its full-width sums. The
//! witness queries' chunks are divided among the turns, and each is summed for every proof of the
//! batch while it is on the GPU. So a batch copies those chunks only once.
//!
//! Chunks arrive in a ring of staging buffers. These and the domain MSM's buckets take no memory of
//! their own, because they reuse the scratch vector. So no copy can overlap the transforms.

use blstrs::{G1Affine, Scalar};
use tenfold_kernels::msm::{Buckets, Plan, Selection, Subset};
use tenfold_kernels::{Allocator, Buffer, Event, Gpu, Result, Stream, View};
use tenfold_pce::Witness;

use super::chunks::{Part, domain_chunk_points, schedule, staging_bytes, staging_points};
use crate::gpu::bits;
use crate::gpu::circuit::{bit_masks, bit_words};
use crate::gpu::slot::Slot;
use crate::gpu::tiers::{ChunkOrder, Ring, TieredKey};
use crate::gpu::wide_points::WidePoints;
use crate::gpu::workspace::Workspace;
use crate::key::ProvingKey;
use crate::timings::Stage;

/// PCIe delivers about four chunks during one domain chunk's MSM, so eight buffers keep it busy.
pub(super) const STAGING_BUFFERS: usize = 8;

pub(super) struct Pipeline {
    workspace: Workspace,
    ring: Ring,
    /// The ends of the last two turns.
    turn_ends: [Event; 2],
    parts: Vec<Part>,
    /// For each part of a witness query, which bits select its points.
    selections: Vec<Option<Selection>>,
    domain_buckets: Buckets,
    /// One domain chunk's scalars, gathered from a vector in bit-reversed order.
    chunk_scalars: Buffer<Scalar>,
    chunk_order: ChunkOrder,
    subset: Subset,
}

impl Pipeline {
    /// `points` has the chunks of `parts`, in the same order.
    pub fn new(
        gpu: &Gpu,
        key: &ProvingKey,
        reference: Option<&Witness>,
        points: TieredKey,
        wide_points: WidePoints<'_>,
        parts: Vec<Part>,
    ) -> Result<Pipeline> {
        let (scheme, copies) = (key.scheme(), Stream::new(gpu)?);
        let workspace = Workspace::new(gpu, key, reference, wide_points)?;
        let selections = parts.iter().map(|part| selection(&copies, key, part));
        let selections = selections.collect::<Result<_>>()?;

        let (scratch, chunk_points) = (workspace.scratch(), domain_chunk_points(scheme));
        let pipeline = Pipeline {
            ring: Ring::new(
                gpu,
                points,
                &scratch,
                STAGING_BUFFERS,
                staging_bytes(scheme),
            )?,
            turn_ends: [Event::new(gpu)?, Event::new(gpu)?],
            chunk_scalars: scratch.buffer(chunk_points)?,
            domain_buckets: Buckets::new::<G1Affine>(&scratch, Plan::new(chunk_points))?,
            chunk_order: ChunkOrder::new(&copies, scheme, chunk_points)?,
            subset: Subset::new(gpu, staging_points(scheme) / 64)?,
            workspace,
            parts,
            selections,
        };
        copies.wait()?;
        Ok(pipeline)
    }

    /// The most GPU memory that [`new`](Self::new) takes, apart from the resident chunks.
    pub fn bytes(gpu: &Gpu, key: &ProvingKey) -> usize {
        let (scheme, chunk_points) = (key.scheme(), domain_chunk_points(key.scheme()));
        let in_scratch = STAGING_BUFFERS * staging_bytes(scheme)
            + chunk_points * size_of::<Scalar>()
            + Buckets::bytes::<G1Affine>(Plan::new(chunk_points));
        Workspace::bytes(key, key.wide_layout())
            + Workspace::beyond_scratch(scheme, in_scratch)
            + Ring::BYTES
            + ChunkOrder::bytes(chunk_points)
            + scheme.witness_queries().count() * Selection::bytes(bit_words(key.pce()))
            + Subset::bytes(gpu, staging_points(scheme) / 64)
    }

    /// Enqueues the turn of `batch[turn]`, and after the last turn the download of all results.
    ///
    /// It returns only after the previous turn has ended. So the GPU has work while the next turn is
    /// chosen, but an urgent proof never queues behind more than this one.
    pub fn enqueue_turn(&mut self, batch: &mut [Slot], turn: usize) -> Result<()> {
        let outcome = self.try_turn(batch, turn);
        outcome.inspect_err(|_| self.workspace.drain())
    }

    fn try_turn(&mut self, batch: &mut [Slot], turn: usize) -> Result<()> {
        let stream = &self.workspace.stream;
        for slot in batch.iter() {
            slot.await_upload(stream)?;
        }
        batch[turn].begin(stream)?;
        let scalars = self.workspace.enqueue_steps(&mut batch[turn])?;
        self.enqueue_chunks(scalars, batch, turn)?;
        self.workspace.enqueue_wide_sums(&mut batch[turn])?;
        if turn + 1 == batch.len() {
            batch
                .iter_mut()
                .try_for_each(|slot| slot.download(stream))?;
        }
        self.turn_ends.swap(0, 1);
        stream.record(&self.turn_ends[1])?;
        self.turn_ends[0].wait()
    }

    fn enqueue_chunks(
        &self,
        scalars: View<'_, Scalar>,
        batch: &mut [Slot],
        turn: usize,
    ) -> Result<()> {
        let [order, afterwards] =
            [turn, (turn + 1) % batch.len()].map(|turn| schedule(&self.parts, turn, batch.len()));
        let mut delivery = (self.ring).deliver(&self.workspace.stream, &order, &afterwards)?;
        for &index in &order {
            let points = delivery.next(&mut batch[turn].stopwatch)?;
            self.enqueue_sum(index, points, scalars, batch, turn)?;
            delivery.release()?;
            batch[turn].stopwatch.keep_pace()?;
        }
        Ok(())
    }

    /// Sums a domain chunk for the proof whose turn it is, or a witness chunk for the whole batch.
    fn enqueue_sum(
        &self,
        index: usize,
        points: View<'_, u8>,
        domain_scalars: View<'_, Scalar>,
        batch: &mut [Slot],
        turn: usize,
    ) -> Result<()> {
        let (workspace, part) = (&self.workspace, &self.parts[index]);
        let (query, number) = (&part.chunk.query, part.number);
        let Some(selection) = &self.selections[index] else {
            let (range, room) = (part.chunk.points.clone(), self.chunk_scalars.view());
            let scalars = (self.chunk_order).scalars(
                &workspace.stream,
                query,
                range,
                domain_scalars,
                room,
            )?;
            return self.enqueue_domain_msm(part, points.cast(), scalars, &mut batch[turn]);
        };
        for group in batch.chunks(Subset::MAX_WITNESSES) {
            let group: Vec<_> = group.iter().collect();
            bits::enqueue_selection(
                &workspace.stream,
                &self.subset,
                selection,
                part.words.clone(),
                &group,
            )?;
            bits::enqueue_sum(
                &workspace.stream,
                &self.subset,
                points,
                query,
                number,
                &group,
            )?;
        }
        batch[turn]
            .stopwatch
            .end_stage(&workspace.stream, Stage::BitSums)
    }

    fn enqueue_domain_msm(
        &self,
        part: &Part,
        points: View<'_, G1Affine>,
        scalars: View<'_, Scalar>,
        slot: &mut Slot,
    ) -> Result<()> {
        let (stream, buckets) = (&self.workspace.stream, &self.domain_buckets);
        buckets.sort(stream, scalars)?;
        slot.stopwatch.end_stage(stream, Stage::HSort)?;
        buckets.accumulate(stream, points)?;
        slot.stopwatch.end_stage(stream, Stage::HAccumulate)?;
        let totals = slot
            .results
            .windows::<G1Affine>(&part.chunk.query, part.number);
        buckets.reduce::<G1Affine>(stream, totals)?;
        slot.stopwatch.end_stage(stream, Stage::HWeigh)
    }
}

fn selection(copies: &Stream, key: &ProvingKey, part: &Part) -> Result<Option<Selection>> {
    let selection = part.chunk.query.variables().map(|variables| {
        let words = bit_masks(key.pce(), variables).skip(part.words.start);
        let in_chunk = |(mask, first)| (mask, first - part.chunk.points.start);
        Selection::new(copies, words.take(part.words.len()).map(in_chunk))
    });
    selection.transpose()
}
