//! A query's MSM, one chunk at a time.
//!
//! Every variable counts as full-width: a chunk's scalars are unpacked from the witness in the order
//! of its points, a bit as 0 or 1. So the key is used as it is, and no point is copied.
//!
//! A witness may be padded with copies of its last block. A variable has the same value in all of
//! those, so its points are added up first, and the MSM gets one block in their place.

use std::ops::Range;

use blstrs::Scalar;
use tenfold_kernels::msm::{Columns, Incremental};
use tenfold_kernels::{Allocator, Buffer, Curve, Result, Stream, View};
use tenfold_pce::{Density, Pce};

use super::layout::{Layout, QueryLayout, block_points};
use super::points::{Pass, Points};
use crate::gpu::circuit::{Circuit, GpuWitness, Target, TiledMatrix};
use crate::gpu::results::Results;
use crate::gpu::stopwatch::Stopwatch;
use crate::key::ProvingKey;
use crate::scheme::Query;
use crate::timings::Stage;

/// The matrices that unpack a witness query's scalars.
struct Selections {
    inputs: TiledMatrix,
    aux: TiledMatrix,
}

/// The selections of the inputs and of the auxiliary variables, each for the header and the block.
fn selections(pce: &Pce, variables: &Density) -> [[tenfold_pce::Matrix; 2]; 2] {
    let [[header_inputs, header_aux], [inputs, aux]] =
        [0, 1].map(|it| variables.selections(pce, it));
    [[header_inputs, inputs], [header_aux, aux]]
}

/// The GPU memory of the MSMs.
pub(super) struct Msms {
    segments: usize,
    /// For each query of the table, unless it is of the domain.
    selections: Vec<Option<Selections>>,
    memory: Buffer<u8>,
    scalars: Buffer<Scalar>,
    columns: Columns,
}

/// What the MSMs of one proof share.
pub(super) struct Context<'a> {
    pub stream: &'a Stream,
    pub pass: Pass<'a>,
    pub results: &'a mut Results,
    pub stopwatch: &'a mut Stopwatch,
}

impl Msms {
    /// Takes the working memory from `memory`.
    pub fn new(
        stream: &Stream,
        key: &ProvingKey,
        layout: &Layout,
        memory: &impl Allocator,
    ) -> Result<Msms> {
        let upload = |variables: &Density| {
            let [inputs, aux] = selections(key.pce(), variables);
            Ok(Selections {
                inputs: TiledMatrix::new(stream, inputs.each_ref())?,
                aux: TiledMatrix::new(stream, aux.each_ref())?,
            })
        };
        let of_query = |query: &Query| query.variables().map(|it| upload(it)).transpose();
        Ok(Msms {
            segments: key.pce().segments(),
            selections: key
                .scheme()
                .queries
                .iter()
                .map(of_query)
                .collect::<Result<_>>()?,
            memory: memory.buffer(layout.msm_bytes)?,
            scalars: memory.buffer(layout.chunk_points)?,
            columns: Columns::new(memory, layout.block_bytes)?,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes, besides the working memory.
    pub fn bytes(key: &ProvingKey) -> usize {
        let queries = key.scheme().witness_queries();
        let matrices = queries.flat_map(|(_, variables)| selections(key.pce(), variables));
        matrices
            .map(|tiles| TiledMatrix::bytes(tiles.each_ref()))
            .sum()
    }

    /// Enqueues a domain query's MSM.
    pub fn of_domain<G: Curve>(
        &self,
        context: &mut Context<'_>,
        layout: &QueryLayout,
        points: &Points,
        all: View<'_, Scalar>,
    ) -> Result<()> {
        let (stream, query) = (context.stream, &layout.query);
        let msm = self.start::<G>(context, layout, layout.points())?;
        for (number, chunk) in layout.chunks.iter().enumerate() {
            let scalars = points.domain_scalars(stream, query, chunk, all, self.scalars.view())?;
            msm.sort(stream, scalars)?;
            context.end_stage(Stage::HSort)?;
            context.with_chunk(layout, number, |points| msm.accumulate(stream, points))?;
            context.end_stage(Stage::HAccumulate)?;
        }
        msm.reduce(stream, context.results.windows::<G>(query, 0))?;
        context.end_stage(Stage::HWeigh)
    }

    /// Enqueues a witness query's MSM. `witness` has all blocks but the padding.
    pub fn of_witness<G: Curve>(
        &self,
        context: &mut Context<'_>,
        layout: &QueryLayout,
        circuit: &Circuit,
        witness: &GpuWitness,
    ) -> Result<()> {
        let (stream, query) = (context.stream, &layout.query);
        let (Some(variables), Some(Selections { inputs, aux })) =
            (query.variables(), &self.selections[query.index])
        else {
            unreachable!("{} is a query of the domain", query.name);
        };
        let stage = query.dense_stage();
        // The block that is repeated, if any is, and the first point that is only added up.
        let (distinct, width) = (witness.segments.end, block_points(variables));
        let repeated = (distinct < self.segments).then(|| distinct - 1);
        let first_repeated = repeated.unwrap_or(self.segments);
        let boundary = variables.first_aux(first_repeated);

        let msm = self.start::<G>(context, layout, variables.first_aux(distinct))?;
        let sort = |segments: Range<usize>| {
            let multiply = |matrix, segments, values| {
                let target = Target::replacing(values);
                circuit
                    .multiply(stream, matrix, witness, segments, target)
                    .map(|rest| rest.values)
            };
            let (all, mut rest) = (self.scalars.view(), self.scalars.view());
            if segments.start == 0 {
                rest = multiply(inputs, 0..self.segments, rest)?;
            }
            rest = multiply(aux, segments, rest)?;
            msm.sort(stream, all.slice(..all.len() - rest.len()))
        };
        if repeated.is_some() {
            self.columns.clear(stream)?;
        }
        for (number, chunk) in layout.chunks.iter().enumerate() {
            let ordinary = chunk.segments.start..chunk.segments.end.min(first_repeated);
            let count = boundary.clamp(chunk.points.start, chunk.points.end) - chunk.points.start;
            if count > 0 {
                sort(ordinary)?;
            }
            context.end_stage(stage)?;
            context.with_chunk(layout, number, |points: View<'_, G>| {
                if count > 0 {
                    msm.accumulate(stream, points.slice(..count))?;
                }
                self.columns.add(stream, points.slice(count..), width)
            })?;
            context.end_stage(stage)?;
        }
        if let Some(segment) = repeated {
            sort(segment..segment + 1)?;
            msm.accumulate(stream, self.columns.totals(stream, width)?)?;
        }
        msm.reduce(stream, context.results.windows::<G>(query, 0))?;
        context.end_stage(stage)
    }

    /// Starts an MSM that will be given this many points.
    fn start<G: Curve>(
        &self,
        context: &mut Context<'_>,
        layout: &QueryLayout,
        points: usize,
    ) -> Result<Incremental<G>> {
        let plan = layout.plan(points);
        context.results.expect(&layout.query, Some(plan));
        Incremental::start(context.stream, plan, &self.memory)
    }
}

impl Context<'_> {
    fn with_chunk<G: Curve>(
        &mut self,
        layout: &QueryLayout,
        number: usize,
        enqueue: impl FnOnce(View<'_, G>) -> Result<()>,
    ) -> Result<()> {
        (self.pass).with_chunk(layout, number, self.stopwatch, |points| {
            enqueue(points.cast())
        })
    }

    fn end_stage(&mut self, stage: Stage) -> Result<()> {
        self.stopwatch.end_stage(self.stream, stage)?;
        self.stopwatch.keep_pace()
    }
}
