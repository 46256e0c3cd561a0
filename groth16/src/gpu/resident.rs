//! Proving with the whole key in GPU memory.

use std::sync::{Arc, Mutex};

use blstrs::G1Affine;
use tenfold_kernels::msm::{Buckets, Plan, Selection, Subset};
use tenfold_kernels::{Buffer, Gpu, Result, Stream, rows};
use tenfold_pce::Witness;

use super::circuit::{bit_masks, bit_words};
use super::key::GpuKey;
use super::lock;
use super::results::ResultLayout;
use super::slot::Slot;
use super::workspace::Workspace;
use crate::Progress;
use crate::key::{ProvingKey, VerifyingKey};
use crate::scheme::{Query, Scheme, Sum, with_group};
use crate::timings::{Stage, Timings};

pub(crate) struct Resident {
    scheme: Arc<Scheme>,
    key: GpuKey,
    /// One for each item of [`Scheme::by_variables`].
    selections: Vec<Selection>,
    domain_buckets: Buckets,
    subset: Subset,
    /// All of a proof's work is enqueued under this lock, so it also guards the buckets and the
    /// subset above.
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
        let (pce, scheme, results) = (key.pce(), key.scheme(), result_layout(key));
        let stream = Stream::new(gpu)?;
        let (verifying_key, points) = GpuKey::load(&stream, key, progress)?;
        let selections = (scheme.by_variables())
            .map(|(_, variables)| Selection::new(&stream, bit_masks(pce, variables)));
        let slot = |_| Slot::new(gpu, pce, &results).map(Mutex::new);
        let gather = |query: &Query, positions: &[u32]| gather(&stream, &points, query, positions);
        let prover = Resident {
            scheme: scheme.clone(),
            selections: selections.collect::<Result<_>>()?,
            workspace: Mutex::new(Workspace::new(gpu, key, gather)?),
            domain_buckets: Buckets::new::<G1Affine>(gpu, Plan::new(scheme.domain()))?,
            subset: Subset::new(gpu, bit_words(pce))?,
            slots: (0..Self::SLOTS).map(slot).collect::<Result<_>>()?,
            key: points,
        };
        Ok((verifying_key, prover))
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(gpu: &Gpu, key: &ProvingKey) -> usize {
        let (scheme, words) = (key.scheme(), bit_words(key.pce()));
        key.bytes()
            + scheme.by_variables().count() * Selection::bytes(words)
            + Workspace::bytes(key)
            + Buckets::bytes::<G1Affine>(Plan::new(scheme.domain()))
            + Subset::bytes(gpu, words)
            + Self::SLOTS * Slot::bytes(key.pce(), &result_layout(key))
    }

    /// Each query's MSM, in the table's order.
    pub fn sums(&self, witness: &Witness) -> Result<(Vec<Sum>, Timings)> {
        let idle = self.slots.iter().find_map(|slot| slot.try_lock().ok());
        let mut slot = idle.unwrap_or_else(|| lock(&self.slots[0]));
        slot.upload(witness)?;
        self.enqueue(&lock(&self.workspace), &mut slot)?;
        slot.finish()
    }

    fn enqueue(&self, workspace: &Workspace, slot: &mut Slot) -> Result<()> {
        let stream = &workspace.stream;
        slot.begin(stream)?;
        let scalars = workspace.enqueue_steps(slot)?;
        for query in self.scheme.domain_queries() {
            let terms = (self.key.points(query).cast(), scalars);
            workspace.enqueue_domain_msm(&self.domain_buckets, terms, query, 0, slot)?;
        }

        for ((queries, _), selection) in self.scheme.by_variables().zip(&self.selections) {
            (self.subset).select(stream, slot.witness.bits.view(), selection)?;
            for query in queries {
                workspace.enqueue_bit_sum(&self.subset, self.key.points(query), query, 0, slot)?;
            }
        }
        slot.end_stage(stream, Stage::BitSums)?;

        workspace.enqueue_wide_sums(slot)?;
        slot.download(stream)
    }
}

/// Every query is summed as a single chunk.
fn result_layout(key: &ProvingKey) -> ResultLayout {
    ResultLayout::new(key, Plan::new(key.scheme().domain()), |_| 1)
}

/// Copies the listed points of a query to a new buffer.
fn gather(stream: &Stream, key: &GpuKey, query: &Query, positions: &[u32]) -> Result<Buffer<u8>> {
    let gathered = Buffer::new(stream.gpu(), query.bytes(positions.len()))?;
    let (source, positions, target) = (
        key.points(query),
        stream.upload(positions)?,
        gathered.view(),
    );
    with_group!(query.group, G => {
        rows::gather::<G>(stream, source.cast(), positions.view(), target.cast())
    })?;
    stream.wait()?;
    Ok(gathered)
}
