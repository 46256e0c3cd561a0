//! The witness queries' MSMs over the full-width ("wide") variables.
//!
//! The circuit fixes which variables are full-width, so their points are copied out of the key
//! once, at load. That suits a witness that is mostly bits, where the copy is about 1% of the key.
//! The [dense](super::dense) prover takes the other circuits.
//!
//! A GPU that has room also keeps [precomputed multiples](Plan::precomputed) of those points.
//!
//! Queries with the same variables share a sort. Each sort has a stream of its own, because a small
//! MSM leaves much of the GPU idle during its sort and its bucket reduction.

use std::cmp::Reverse;
use std::sync::Arc;

use blstrs::Scalar;
use tenfold_kernels::msm::{Buckets, Plan, precompute};
use tenfold_kernels::{Allocator, Buffer, Event, Result, Stream, rows};
use tenfold_pce::{Density, Pce};

use super::slot::Slot;
use super::wide_points::WidePoints;
use crate::scheme::{Group, Query, Scheme, with_group};

/// Which queries share a sort, and where their points are. It depends on no GPU.
pub(crate) struct WideLayout(Vec<SortLayout>);

#[derive(Clone)]
struct SortLayout {
    plan: Plan,
    /// Those in G2 come first.
    queries: Vec<Query>,
    /// The indices of the full-width values that are sorted.
    values: Arc<[u32]>,
    /// The position of each value's point in those queries, in ascending order.
    positions: Arc<[u32]>,
}

/// Every full-width variable in the witness's order, with its segment.
fn wide_variables(pce: &Pce) -> impl Iterator<Item = (usize, tenfold_pce::Slot)> + '_ {
    (0..pce.segments())
        .flat_map(|segment| pce.tile(segment).wide().map(move |slot| (segment, slot)))
}

impl WideLayout {
    pub fn new(pce: &Pce, scheme: &Scheme) -> WideLayout {
        let sort = |(queries, variables): (&[Query], &Arc<Density>)| {
            let with_point =
                (0..)
                    .zip(wide_variables(pce))
                    .filter_map(|(value, (segment, slot))| {
                        Some((value, variables.position(segment, slot)? as u32))
                    });
            let mut with_point: Vec<(u32, u32)> = with_point.collect();
            with_point.sort_by_key(|&(_, position)| position);
            let (values, positions): (Vec<_>, Vec<_>) = with_point.into_iter().unzip();
            let mut queries = queries.to_vec();
            queries.sort_by_key(|query| Reverse(query.group));
            SortLayout {
                plan: Plan::new(values.len()).beside_others(),
                queries,
                values: values.into(),
                positions: positions.into(),
            }
        };
        let mut sorts: Vec<_> = scheme.by_variables().map(sort).collect();
        // The longest MSM starts first.
        sorts.sort_by_key(|sort| Reverse(sort.group()));
        WideLayout(sorts)
    }

    /// The same MSMs, with precomputed multiples of their points.
    pub fn precomputed(&self) -> WideLayout {
        let sort = |sort: &SortLayout| SortLayout {
            plan: Plan::precomputed(sort.values.len()).beside_others(),
            ..sort.clone()
        };
        WideLayout(self.0.iter().map(sort).collect())
    }

    /// The GPU memory that [`WideSums`] keeps to itself.
    pub(super) fn kept_bytes(&self) -> usize {
        self.0.iter().map(SortLayout::kept_bytes).sum()
    }

    /// The GPU memory that it needs only while its MSMs run.
    pub(super) fn working_bytes(&self) -> usize {
        self.0.iter().map(SortLayout::working_bytes).sum()
    }

    /// The plan of a witness query's MSM.
    pub(crate) fn plan(&self, query: &Query) -> Plan {
        self.sort_of(query).plan
    }

    /// Where a witness query has the points of full-width variables, in ascending order.
    pub(super) fn positions(&self, query: &Query) -> &[u32] {
        &self.sort_of(query).positions
    }

    fn sort_of(&self, query: &Query) -> &SortLayout {
        let has_query = |sort: &&SortLayout| sort.queries.iter().any(|it| it.index == query.index);
        let sort = self.0.iter().find(has_query);
        sort.expect("every witness query is in a sort")
    }
}

impl SortLayout {
    /// The group that the buckets must be large enough for.
    fn group(&self) -> Group {
        self.queries[0].group
    }

    fn kept_bytes(&self) -> usize {
        let points = (self.queries.iter()).map(|query| query.bytes(self.plan.points()));
        points.sum::<usize>() + size_of_val(&self.values[..])
    }

    fn working_bytes(&self) -> usize {
        self.values.len() * size_of::<Scalar>()
            + with_group!(self.group(), G => Buckets::bytes::<G>(self.plan))
    }
}

/// The points and the working memory of the MSMs, on one GPU.
pub(super) struct WideSums {
    sorts: Vec<Sort>,
    /// Lets the sorts' streams start once the main stream's earlier work has ended.
    fork: Event,
}

struct Sort {
    stream: Stream,
    added: Event,
    finished: Event,
    indices: Buffer<u32>,
    values: Buffer<Scalar>,
    buckets: Buckets,
    queries: Vec<(Query, Buffer<u8>)>,
}

impl WideSums {
    pub fn new(
        stream: &Stream,
        working_memory: &impl Allocator,
        mut points: WidePoints<'_>,
    ) -> Result<WideSums> {
        let (gpu, layout) = (stream.gpu(), points.layout);
        let sort = |layout: &SortLayout| {
            let queries = layout.queries.iter().map(|query| {
                let points = points.take(query);
                with_group!(query.group, G => precompute::<G>(stream, layout.plan, points.view().cast()))?;
                Ok((query.clone(), points))
            });
            Ok(Sort {
                stream: Stream::new(gpu)?,
                added: Event::new(gpu)?,
                finished: Event::new(gpu)?,
                indices: stream.upload(&layout.values)?,
                values: working_memory.buffer(layout.values.len())?,
                buckets: with_group!(layout.group(), G => {
                    Buckets::new::<G>(working_memory, layout.plan)
                })?,
                queries: queries.collect::<Result<_>>()?,
            })
        };
        Ok(WideSums {
            sorts: layout.0.iter().map(sort).collect::<Result<_>>()?,
            fork: Event::new(gpu)?,
        })
    }

    /// Enqueues all the MSMs, to start once `main`'s work so far has ended. Its later work runs beside them.
    pub fn start(&self, main: &Stream, slot: &Slot) -> Result<()> {
        main.record(&self.fork)?;
        self.sorts.iter().try_for_each(|sort| {
            sort.stream.follow(&self.fork)?;
            sort.enqueue(slot)
        })
    }

    /// Makes `stream` wait until only merges and bucket reductions are left.
    pub fn await_additions(&self, stream: &Stream) -> Result<()> {
        self.sorts
            .iter()
            .try_for_each(|sort| stream.follow(&sort.added))
    }

    /// Makes `stream` wait for the results.
    pub fn await_results(&self, stream: &Stream) -> Result<()> {
        self.sorts
            .iter()
            .try_for_each(|sort| stream.follow(&sort.finished))
    }
}

impl Sort {
    fn enqueue(&self, slot: &Slot) -> Result<()> {
        let (stream, values) = (&self.stream, self.values.view());
        rows::gather(
            stream,
            slot.witness.wide.view(),
            self.indices.view(),
            values,
        )?;
        self.buckets.sort(stream, values)?;
        for (query, points) in &self.queries {
            with_group!(query.group, G => {
                self.buckets.accumulate_marked::<G>(stream, points.view().cast(), &self.added)?;
                self.buckets.reduce::<G>(stream, slot.results.windows::<G>(query, 0))?;
            });
        }
        stream.record(&self.finished)
    }
}
