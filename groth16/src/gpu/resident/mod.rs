//! Proving with the whole key in GPU memory.

mod sharing;

use std::num::NonZeroUsize;
use std::sync::Arc;

use blstrs::G1Affine;
use tenfold_kernels::msm::{Overlapped, Plan, Selection, Subset};
use tenfold_kernels::{Error, Event, Gpu, Result, Stream};
use tenfold_pce::Witness;

use self::sharing::Stages;
use super::bits;
use super::circuit::{bit_masks, bit_words};
use super::key::GpuKey;
use super::results::ResultLayout;
use super::server::{Capacity, Server};
use super::slot::Slot;
use super::wide::WideLayout;
use super::wide_points::WidePoints;
use super::workspace::Workspace;
use crate::Progress;
use crate::key::{ProvingKey, VerifyingKey};
use crate::scheme::Scheme;
use crate::timings::Stage;

struct Resident {
    scheme: Arc<Scheme>,
    key: GpuKey,
    workspace: Workspace,
    /// Its buckets may take the place of its scalars.
    domain_msm: Overlapped,
    /// The start of the domain MSM's last part.
    last_part: Event,
    /// One for each item of [`Scheme::by_variables`].
    selections: Vec<Selection>,
    subset: Subset,
    /// The sums over bits have a stream of their own, so that they fill the GPU as the domain's bucket
    /// reduction ends.
    bits_stream: Stream,
    reduction_start: Event,
    bits_end: Event,
}

/// Even without sharing, one proof is uploaded while another runs.
pub(crate) fn capacity(batch: Option<NonZeroUsize>) -> Capacity {
    let batch = batch
        .map_or(usize::MAX, NonZeroUsize::get)
        .min(Subset::MAX_WITNESSES);
    Capacity {
        batch,
        concurrency: batch.max(2),
    }
}

/// Loads a key, and starts its prover. At most `batch` proofs share their sums over bits.
pub(crate) fn start(
    gpu: &Gpu,
    key: &ProvingKey,
    wide: &WideLayout,
    reference: Option<&Witness>,
    batch: Option<NonZeroUsize>,
    progress: Progress<'_>,
) -> crate::Result<(VerifyingKey, Server)> {
    let (pce, scheme, results) = (key.pce(), key.scheme(), result_layout(key, wide));
    let stream = Stream::new(gpu)?;
    let (verifying_key, points) = GpuKey::load(&stream, key, progress)?;
    let selections = (scheme.by_variables())
        .map(|(_, variables)| Selection::new(&stream, bit_masks(pce, variables)));
    let wide_points = WidePoints::new(gpu, scheme, wide)?;
    for (query, _) in scheme.witness_queries() {
        wide_points.gather(&stream, query, 0, points.points(query))?;
    }
    let workspace = Workspace::new(gpu, key, reference, wide_points)?;
    let prover = Resident {
        scheme: scheme.clone(),
        domain_msm: Overlapped::new::<G1Affine>(
            gpu,
            Plan::new(scheme.domain()),
            &workspace.output(),
        )?,
        last_part: Event::new(gpu)?,
        selections: selections.collect::<Result<_>>()?,
        subset: Subset::new(gpu, bit_words(pce))?,
        bits_stream: Stream::new(gpu)?,
        reduction_start: Event::new(gpu)?,
        bits_end: Event::new(gpu)?,
        workspace,
        key: points,
    };
    let (capacity, slot) = (capacity(batch), || Slot::new(gpu, pce, &results));
    let serve = move |requests| sharing::serve(requests, capacity.batch, &prover);
    Ok((verifying_key, Server::start(capacity, slot, serve)?))
}

/// The GPU memory that [`start`] takes.
pub(crate) fn bytes(
    gpu: &Gpu,
    key: &ProvingKey,
    wide: &WideLayout,
    batch: Option<NonZeroUsize>,
) -> usize {
    let (scheme, words) = (key.scheme(), bit_words(key.pce()));
    key.bytes()
        + scheme.by_variables().count() * Selection::bytes(words)
        + Workspace::bytes(key, wide)
        + Overlapped::bytes::<G1Affine>(
            Plan::new(scheme.domain()),
            Workspace::scratch_bytes(scheme),
        )
        + Subset::bytes(gpu, words)
        + capacity(batch).slots() * Slot::bytes(key.pce(), &result_layout(key, wide))
}

impl Stages<Slot, Error> for Resident {
    fn begin(&self, slot: &mut Slot) -> Result<()> {
        let (stream, msm) = (&self.workspace.stream, &self.domain_msm);
        slot.begin(stream)?;
        let scalars = self.workspace.enqueue_steps(slot)?;
        msm.start_sort(stream, scalars)?;
        let wide = &self.workspace.wide;
        wide.start(stream, slot)?;
        wide.await_additions(stream)?;
        slot.stopwatch.end_stage(stream, Stage::WideSums)?;
        for query in self.scheme.domain_queries() {
            for part in 0..Overlapped::PARTS {
                msm.await_sort(stream, part)?;
                slot.stopwatch.end_stage(stream, Stage::HSort)?;
                stream.record(&self.last_part)?;
                msm.accumulate::<G1Affine>(stream, part, self.key.points(query).cast())?;
                slot.stopwatch.end_stage(stream, Stage::HAccumulate)?;
            }
            stream.record(&self.reduction_start)?;
            msm.reduce::<G1Affine>(stream)?;
            slot.stopwatch.end_stage(stream, Stage::HWeigh)?;
            msm.join::<G1Affine>(stream, slot.results.windows::<G1Affine>(query, 0))?;
        }
        wide.await_results(stream)?;
        self.last_part.wait()
    }

    fn finish(&self, slot: &mut Slot, others: Option<&[&Slot]>) -> Result<()> {
        let stream = &self.workspace.stream;
        if let Some(others) = others {
            self.enqueue_bit_sums(&[&[&*slot], others].concat())?;
            stream.follow(&self.bits_end)?;
        }
        // Without sums over bits, this is the time of the reduction's last step.
        let stage = others.map_or(Stage::HWeigh, |_| Stage::BitSums);
        slot.stopwatch.end_stage(stream, stage)?;
        slot.download(stream)
    }

    fn drain(&self) {
        self.workspace.drain();
    }
}

impl Resident {
    fn enqueue_bit_sums(&self, group: &[&Slot]) -> Result<()> {
        let (stream, subset) = (&self.bits_stream, &self.subset);
        stream.follow(&self.reduction_start)?;
        for slot in group {
            slot.await_upload(stream)?;
        }
        let words = 0..group[0].witness.bits.view().len();
        for ((queries, _), selection) in self.scheme.by_variables().zip(&self.selections) {
            bits::enqueue_selection(stream, subset, selection, words.clone(), group)?;
            for query in queries {
                bits::enqueue_sum(stream, subset, self.key.points(query), query, 0, group)?;
            }
        }
        stream.record(&self.bits_end)
    }
}

/// Every query is summed as a single chunk.
fn result_layout(key: &ProvingKey, wide: &WideLayout) -> ResultLayout {
    ResultLayout::new(key.scheme(), wide, Plan::new(key.scheme().domain()), |_| 1)
}
