//! The GPU's work for one proof of a dense circuit, and all the memory that it takes.

use std::sync::Arc;

use blstrs::Scalar;
use tenfold_kernels::{Allocator, Buffer, Result, Spare, Stream};
use tenfold_pce::{Pce, Side, Witness};

use super::layout::Layout;
use super::msm::{Context, Msms};
use super::points::Points;
use super::witness::Loader;
use crate::gpu::circuit::{Circuit, GpuWitness, Target};
use crate::gpu::results::{ResultLayout, Results};
use crate::gpu::steps::Steps;
use crate::gpu::stopwatch::Stopwatch;
use crate::key::ProvingKey;
use crate::scheme::{Sum, with_group};
use crate::timings::{Stage, Timings};

pub(super) struct Pipeline {
    pce: Arc<Pce>,
    layout: Layout,
    points: Points,
    circuit: Circuit,
    steps: Steps,
    vectors: [Buffer<Scalar>; 2],
    msms: Msms,
    loader: Loader,
    /// The witness of the MSMs, which has room for all blocks.
    whole: GpuWitness,
    /// The witness of the steps, unless that is `whole` too.
    partial: Option<GpuWitness>,
    results: Results,
    stopwatch: Stopwatch,
}

impl Pipeline {
    /// `points` gets the memory for its staging buffers.
    pub fn new(
        stream: &Stream,
        key: &ProvingKey,
        layout: Layout,
        points: impl FnOnce(&Layout, &Spare) -> Result<Points>,
    ) -> Result<Pipeline> {
        let (gpu, pce, scheme) = (stream.gpu(), key.pce(), key.scheme());
        let scratch = Buffer::<u8>::new(gpu, layout.scratch_bytes)?;
        let output = Buffer::<u8>::new(gpu, layout.output_bytes)?;
        let (for_steps, for_msms) = (scratch.spare(), scratch.spare());
        let vectors = [
            for_steps.buffer(scheme.domain())?,
            output.spare().buffer(scheme.domain())?,
        ];
        let (whole, partial) = match layout.streams {
            false => (GpuWitness::new(gpu, pce, pce.copies())?, None),
            true => (
                GpuWitness::new(&output.spare(), pce, pce.copies())?,
                Some(GpuWitness::new(&for_steps, pce, layout.blocks_in_steps)?),
            ),
        };
        Ok(Pipeline {
            pce: pce.clone(),
            msms: Msms::new(stream, key, &layout, &for_msms)?,
            points: points(&layout, &for_msms)?,
            circuit: Circuit::new(stream, pce, None)?,
            steps: Steps::new(stream, scheme)?,
            loader: Loader::new(gpu, pce)?,
            results: Results::new(gpu, &ResultLayout::for_any_plans(scheme))?,
            stopwatch: Stopwatch::new(gpu)?,
            layout,
            vectors,
            whole,
            partial,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes, apart from the points.
    pub fn bytes(key: &ProvingKey, layout: &Layout) -> usize {
        let (pce, scheme) = (key.pce(), key.scheme());
        layout.scratch_bytes
            + layout.output_bytes
            + usize::from(!layout.streams) * GpuWitness::bytes(pce, pce.copies())
            + Loader::bytes(pce)
            + Msms::bytes(key)
            + Circuit::bytes(pce)
            + Steps::bytes(scheme)
            + ResultLayout::for_any_plans(scheme).bytes()
    }

    /// Enqueues a proof of a witness whose shape has been checked. Unless it `blinds_a`, it leaves
    /// out the queries that serve only that.
    pub fn enqueue(&mut self, stream: &Stream, witness: &Witness, blinds_a: bool) -> Result<()> {
        let (loader, blocks) = (&mut self.loader, 1..witness.segments().len());
        self.stopwatch.pcie_bytes = 0;
        self.stopwatch.start(stream)?;
        for stale in self.partial.iter_mut().chain([&mut self.whole]) {
            stale.segments = 0..0;
        }

        let in_steps = self.partial.as_mut().unwrap_or(&mut self.whole);
        let evaluate = |rows: &[(Side, Target<'_>)], stopwatch: &mut Stopwatch| {
            let step = self.layout.blocks_in_steps;
            for first in blocks.clone().step_by(step) {
                let end = blocks.end.min(first + step);
                loader.load(stream, witness, first..end, in_steps, stopwatch)?;
                // The header goes with the first blocks, and the padding with the last.
                let start = if first == blocks.start { 0 } else { first };
                let end = if end == blocks.end {
                    self.pce.segments()
                } else {
                    end
                };
                self.circuit.evaluate(stream, rows, in_steps, start..end)?;
                stopwatch.end_stage(stream, Stage::Rows)?;
            }
            Ok(())
        };
        let scalars = (self.steps).enqueue(stream, &self.vectors, &mut self.stopwatch, evaluate)?;

        let (needed, unneeded): (Vec<_>, Vec<_>) =
            (self.layout.queries.iter()).partition(|it| blinds_a || !it.query.only_blinds());
        for layout in unneeded {
            self.results.expect(&layout.query, None);
        }
        let mut context = Context {
            stream,
            pass: self.points.pass(stream, &needed)?,
            results: &mut self.results,
            stopwatch: &mut self.stopwatch,
        };
        for layout in needed {
            with_group!(layout.query.group, G => match layout.query.variables() {
                None => self.msms.of_domain::<G>(&mut context, layout, &self.points, scalars)?,
                Some(_) => {
                    loader.load(stream, witness, blocks.clone(), &mut self.whole, context.stopwatch)?;
                    self.msms.of_witness::<G>(&mut context, layout, &self.circuit, &self.whole)?;
                }
            });
        }
        drop(context);
        self.results.download(stream)?;
        self.stopwatch.stop(stream)
    }

    /// Waits for that proof, and gives each query's MSM in the table's order.
    pub fn finish(&mut self) -> Result<(Vec<Sum>, Timings)> {
        let timings = self.stopwatch.timings()?;
        Ok((self.results.sums()?, timings))
    }
}
