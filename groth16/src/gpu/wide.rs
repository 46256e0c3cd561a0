//! The witness queries' MSMs over the full-width ("wide") variables.
//!
//! The circuit fixes which variables are full-width, so their points are copied out of the key
//! once, at load. That suits a witness that is mostly bits, where the copy is about 1% of the key.
//!
//! Sorting an MSM's scalars is a large part of a small MSM, so queries share sorts. Most full-width
//! variables have a point in each G1 query, so those queries use one sort of all the values, with
//! the identity for a missing point. G2 additions cost too much to waste like that. So a query in
//! G2 gets a sort of only its own variables, which G1 queries with the same variables share.

use std::cmp::Reverse;

use blstrs::Scalar;
use tenfold_kernels::msm::{Buckets, Plan};
use tenfold_kernels::rows::{self, NONE};
use tenfold_kernels::{Buffer, Event, Result, Stream, View};
use tenfold_pce::Pce;

use super::circuit::wide_variables;
use super::slot::Slot;
use crate::scheme::{Group, Query, Scheme, with_group};

/// Which queries share a sort, and where their points are. It depends on no GPU.
pub(crate) struct WideLayout(Vec<SortLayout>);

struct SortLayout {
    /// The indices of the full-width values that are sorted, or `None` for all of them.
    values: Option<Vec<u32>>,
    /// Each query, with the position of its point for each sorted value, or [`NONE`].
    queries: Vec<(Query, Vec<u32>)>,
}

impl WideLayout {
    pub fn new(pce: &Pce, scheme: &Scheme) -> WideLayout {
        let (mut sorts, mut over_all_values) = (Vec::new(), Vec::new());
        for (queries, variables) in scheme.by_variables() {
            let positions = wide_variables(pce)
                .map(|(segment, slot)| variables.position(segment, slot))
                .map(|position| position.map_or(NONE, |at| at as u32));
            let paired = |positions: Vec<u32>| -> Vec<_> {
                let pair = |query: &Query| (query.clone(), positions.clone());
                queries.iter().map(pair).collect()
            };
            if queries.iter().all(|query| query.group == Group::G1) {
                over_all_values.extend(paired(positions.collect()));
                continue;
            }
            let (values, positions) = (0..).zip(positions).filter(|&(_, at)| at != NONE).unzip();
            let (values, mut queries) = (Some(values), paired(positions));
            // The longest MSM starts first.
            queries.sort_by_key(|(query, _)| Reverse(query.group));
            sorts.push(SortLayout { values, queries });
        }
        if !over_all_values.is_empty() {
            let (values, queries) = (None, over_all_values);
            sorts.push(SortLayout { values, queries });
        }
        WideLayout(sorts)
    }

    /// The plan of a witness query's MSM.
    pub(super) fn plan(&self, query: &Query) -> Plan {
        let has_query =
            |sort: &&SortLayout| sort.queries.iter().any(|(it, _)| it.index == query.index);
        let sort = self.0.iter().find(has_query);
        sort.expect("every witness query is in a sort").plan()
    }
}

impl SortLayout {
    fn plan(&self) -> Plan {
        Plan::new(self.queries[0].1.len())
    }

    /// The group that the buckets must be large enough for.
    fn group(&self) -> Group {
        self.queries[0].0.group
    }

    fn bytes(&self) -> usize {
        let points = (self.queries.iter()).map(|(query, positions)| query.bytes(positions.len()));
        let gathered_values = self.values.as_ref().map_or(0, Vec::len);
        points.sum::<usize>()
            + gathered_values * (size_of::<u32>() + size_of::<Scalar>())
            + with_group!(self.group(), G => Buckets::bytes::<G>(self.plan()))
    }
}

/// The points and the working memory of the MSMs, on one GPU.
pub(super) struct WideSums {
    sorts: Vec<Sort>,
    /// Lets the side streams start once the main stream's earlier work has ended.
    fork: Event,
}

struct Sort {
    buckets: Buckets,
    queries: Vec<(Query, Buffer<u8>)>,
    side: Option<SideStream>,
}

/// A sort of only some values runs on a stream of its own, at the same time as the main one. A
/// small MSM leaves much of the GPU idle during its sort and its bucket reduction.
struct SideStream {
    stream: Stream,
    finished: Event,
    indices: Buffer<u32>,
    values: Buffer<Scalar>,
}

impl WideSums {
    /// `gather` copies a query's listed points to a new buffer, with the identity for [`NONE`].
    pub fn new(
        stream: &Stream,
        layout: &WideLayout,
        gather: impl Fn(&Query, &[u32]) -> Result<Buffer<u8>>,
    ) -> Result<WideSums> {
        let gpu = stream.gpu();
        let side_stream = |indices: &Vec<u32>| {
            Ok(SideStream {
                stream: Stream::new(gpu)?,
                finished: Event::new(gpu)?,
                indices: stream.upload(indices)?,
                values: Buffer::new(gpu, indices.len())?,
            })
        };
        let sort = |layout: &SortLayout| {
            let queries = (layout.queries.iter())
                .map(|(query, positions)| Ok((query.clone(), gather(query, positions)?)));
            Ok(Sort {
                queries: queries.collect::<Result<_>>()?,
                buckets: with_group!(layout.group(), G => Buckets::new::<G>(gpu, layout.plan()))?,
                side: layout.values.as_ref().map(side_stream).transpose()?,
            })
        };
        Ok(WideSums {
            sorts: layout.0.iter().map(sort).collect::<Result<_>>()?,
            fork: Event::new(gpu)?,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(layout: &WideLayout) -> usize {
        layout.0.iter().map(SortLayout::bytes).sum()
    }

    /// Enqueues all the MSMs. Later work on `main` waits for them.
    pub fn enqueue(&self, main: &Stream, slot: &Slot) -> Result<()> {
        let all_values = slot.witness.wide.view();
        main.record(&self.fork)?;
        for sort in &self.sorts {
            let Some(side) = &sort.side else {
                sort.enqueue(main, all_values, slot)?;
                continue;
            };
            let (stream, values) = (&side.stream, side.values.view());
            stream.follow(&self.fork)?;
            rows::gather(stream, all_values, side.indices.view(), values)?;
            sort.enqueue(stream, values, slot)?;
            stream.record(&side.finished)?;
        }
        let mut sides = self.sorts.iter().filter_map(|sort| sort.side.as_ref());
        sides.try_for_each(|side| main.follow(&side.finished))
    }
}

impl Sort {
    fn enqueue(&self, stream: &Stream, values: View<'_, Scalar>, slot: &Slot) -> Result<()> {
        self.buckets.sort(stream, values)?;
        for (query, points) in &self.queries {
            with_group!(query.group, G => {
                self.buckets.accumulate::<G>(stream, points.view().cast())?;
                self.buckets.reduce::<G>(stream, slot.results.windows::<G>(query, 0))?;
            });
        }
        Ok(())
    }
}
