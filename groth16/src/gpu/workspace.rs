//! The GPU memory and the stages that the resident and the streaming prover have in common.

use std::sync::Arc;

use blstrs::{G1Affine, Scalar};
use tenfold_kernels::msm::{Buckets, Subset};
use tenfold_kernels::ntt::{GpuNtt, GpuTransform};
use tenfold_kernels::{Buffer, Gpu, Result, Spare, Stream, View};

use super::circuit::Circuit;
use super::slot::Slot;
use super::wide::WideSums;
use crate::key::ProvingKey;
use crate::scheme::{Query, Scheme, Step, Vector, with_group};
use crate::timings::Stage;

/// All proofs with one key share a workspace. Its stream runs them one after another.
pub(super) struct Workspace {
    pub stream: Stream,
    scheme: Arc<Scheme>,
    circuit: Circuit,
    ntt: GpuNtt,
    /// One for each of [`Scheme::transforms`].
    transforms: Vec<GpuTransform>,
    vectors: [Buffer<Scalar>; 2],
    wide: WideSums,
}

impl Workspace {
    /// `gather` copies the listed points of a query to a new buffer, from wherever the key is.
    pub fn new(
        gpu: &Gpu,
        key: &ProvingKey,
        gather: impl Fn(&Query, &[u32]) -> Result<Buffer<u8>>,
    ) -> Result<Workspace> {
        let (scheme, stream) = (key.scheme(), Stream::new(gpu)?);
        let ntt = GpuNtt::new(&stream, scheme.log_domain)?;
        let transforms = scheme.transforms().map(|&it| ntt.prepare(&stream, it));
        let vector = || Buffer::new(gpu, scheme.domain());
        Ok(Workspace {
            scheme: scheme.clone(),
            circuit: Circuit::new(&stream, key.pce())?,
            transforms: transforms.collect::<Result<_>>()?,
            vectors: [vector()?, vector()?],
            wide: WideSums::new(&stream, key.wide_layout(), gather)?,
            ntt,
            stream,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(key: &ProvingKey) -> usize {
        let scheme = key.scheme();
        Circuit::bytes(key.pce())
            + GpuNtt::bytes(scheme.log_domain, scheme.transforms())
            + 2 * scheme.domain() * size_of::<Scalar>()
            + WideSums::bytes(key.wide_layout())
    }

    /// The memory of [`Vector::Scratch`], which only [`enqueue_steps`](Self::enqueue_steps) uses.
    pub fn scratch(&self) -> Spare {
        self.vectors[Vector::Scratch as usize].spare()
    }

    /// Enqueues the scheme's steps, and gives the vector that will hold the domain's scalars.
    pub fn enqueue_steps(&self, slot: &mut Slot) -> Result<View<'_, Scalar>> {
        let (stream, mut transforms) = (&self.stream, self.transforms.iter());
        let view = |vector: Vector| self.vectors[vector as usize].view();
        for (stage, steps) in self.scheme.stages() {
            for step in steps {
                match *step {
                    Step::Rows(vector, side) => {
                        (self.circuit).evaluate(stream, side, &slot.witness, view(vector))?;
                    }
                    Step::Ntt(vector, _, fused) => {
                        let transform = transforms.next().expect("each one was prepared");
                        (self.ntt).run_fused(stream, transform, view(vector), fused.map(view))?;
                    }
                }
            }
            slot.end_stage(stream, stage)?;
        }
        Ok(view(Vector::Output))
    }

    /// Enqueues the MSM of one chunk of a domain query.
    pub fn enqueue_domain_msm(
        &self,
        buckets: &Buckets,
        (points, scalars): (View<'_, G1Affine>, View<'_, Scalar>),
        query: &Query,
        chunk: usize,
        slot: &mut Slot,
    ) -> Result<()> {
        let stream = &self.stream;
        buckets.sort(stream, scalars)?;
        slot.end_stage(stream, Stage::HSort)?;
        buckets.accumulate(stream, points)?;
        slot.end_stage(stream, Stage::HAccumulate)?;
        buckets.reduce::<G1Affine>(stream, slot.results.windows::<G1Affine>(query, chunk))?;
        slot.end_stage(stream, Stage::HWeigh)
    }

    /// Enqueues the sum of the points that `subset` last selected from one chunk of a witness
    /// query.
    pub fn enqueue_bit_sum(
        &self,
        subset: &Subset,
        points: View<'_, u8>,
        query: &Query,
        chunk: usize,
        slot: &Slot,
    ) -> Result<()> {
        with_group!(query.group, G => {
            subset.sum::<G>(&self.stream, points.cast(), slot.results.bit_sum::<G>(query, chunk))
        })
    }

    /// Enqueues every witness query's MSM over the full-width values.
    pub fn enqueue_wide_sums(&self, slot: &mut Slot) -> Result<()> {
        self.wide.enqueue(&self.stream, slot)?;
        slot.end_stage(&self.stream, Stage::WideSums)
    }
}
