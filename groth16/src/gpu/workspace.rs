//! The GPU memory and the stages that the resident and the streaming prover of sparse circuits share.

use blstrs::Scalar;
use tenfold_kernels::{Buffer, Gpu, Result, Spare, Stream, View};
use tenfold_pce::Witness;

use super::circuit::{Circuit, GpuWitness};
use super::slot::Slot;
use super::steps::Steps;
use super::wide::{WideLayout, WideSums};
use super::wide_points::WidePoints;
use crate::key::ProvingKey;
use crate::scheme::{Scheme, Vector};
use crate::timings::Stage;

/// All proofs with one key share a workspace. Its stream runs them one after another.
pub(super) struct Workspace {
    pub stream: Stream,
    circuit: Circuit,
    steps: Steps,
    vectors: [Buffer<Scalar>; 2],
    pub wide: WideSums,
}

impl Workspace {
    pub fn new(
        gpu: &Gpu,
        key: &ProvingKey,
        reference: Option<&Witness>,
        wide_points: WidePoints<'_>,
    ) -> Result<Workspace> {
        let (scheme, stream) = (key.scheme(), Stream::new(gpu)?);
        let vector = || Buffer::new(gpu, scheme.domain());
        let (vectors, layout) = ([vector()?, vector()?], wide_points.layout);
        let wide = match Workspace::beyond_scratch(scheme, layout.working_bytes()) {
            0 => WideSums::new(
                &stream,
                &vectors[Vector::Scratch as usize].spare(),
                wide_points,
            ),
            _ => WideSums::new(&stream, gpu, wide_points),
        };
        Ok(Workspace {
            circuit: Circuit::new(&stream, key.pce(), reference)?,
            steps: Steps::new(&stream, scheme)?,
            vectors,
            wide: wide?,
            stream,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(key: &ProvingKey, wide: &WideLayout) -> usize {
        let (scheme, pce) = (key.scheme(), key.pce());
        Circuit::bytes(pce)
            + usize::from(key.is_derived()) * GpuWitness::bytes(pce, pce.copies())
            + Steps::bytes(scheme)
            + 2 * scheme.domain() * size_of::<Scalar>()
            + wide.kept_bytes()
            + Workspace::beyond_scratch(scheme, wide.working_bytes())
    }

    /// The size of [`scratch`](Self::scratch).
    pub fn scratch_bytes(scheme: &Scheme) -> usize {
        scheme.domain() * size_of::<Scalar>()
    }

    /// Zero if fewer than 64 arrays with this many bytes in all fit in the scratch vector, and
    /// otherwise those bytes. Only a small circuit's vector is too short.
    pub fn beyond_scratch(scheme: &Scheme, bytes: usize) -> usize {
        let fits = bytes + 64 * Spare::ALIGNMENT <= Workspace::scratch_bytes(scheme);
        if fits { 0 } else { bytes }
    }

    /// The memory of [`Vector::Scratch`]. It is free except during
    /// [`enqueue_steps`](Self::enqueue_steps) and the full-width sums.
    pub fn scratch(&self) -> Spare {
        self.vectors[Vector::Scratch as usize].spare()
    }

    /// The memory of [`Vector::Output`], which is as large. It is free once the domain's scalars have
    /// been read.
    pub fn output(&self) -> Spare {
        self.vectors[Vector::Output as usize].spare()
    }

    /// Call this if enqueueing a proof fails halfway. Other streams may then still be using the workspace,
    /// with nothing to make the next proof wait for them.
    pub fn drain(&self) {
        // If waiting fails too, the context is dead, and runs nothing.
        let _ = self.stream.gpu().wait();
    }

    /// Enqueues the scheme's steps, and gives the vector that will hold the domain's scalars.
    pub fn enqueue_steps(&self, slot: &mut Slot) -> Result<View<'_, Scalar>> {
        let (stream, segments) = (&self.stream, 0..slot.witness.segments.end);
        self.steps
            .enqueue(stream, &self.vectors, &mut slot.stopwatch, |rows, _| {
                (self.circuit).evaluate(stream, rows, &slot.witness, segments.clone())
            })
    }

    /// Enqueues every witness query's MSM over the full-width values.
    pub fn enqueue_wide_sums(&self, slot: &mut Slot) -> Result<()> {
        self.wide.start(&self.stream, slot)?;
        self.wide.await_results(&self.stream)?;
        slot.stopwatch.end_stage(&self.stream, Stage::WideSums)
    }
}
