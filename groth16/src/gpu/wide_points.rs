//! Copying the points of the full-width variables out of a key.

use std::collections::HashMap;

use tenfold_kernels::{Buffer, Gpu, Result, Stream, View, rows};

use super::wide::WideLayout;
use crate::scheme::{Query, Scheme, with_group};

/// Those points for each witness query, in the order of the [`WideLayout`], with room for any
/// multiples after them.
pub(super) struct WidePoints<'a> {
    pub layout: &'a WideLayout,
    by_query: HashMap<usize, Buffer<u8>>,
    /// The positions of the points that are being copied.
    listed: Buffer<u32>,
}

impl<'a> WidePoints<'a> {
    /// Room for the points. All of the key must then go through [`gather`](Self::gather).
    pub fn new(gpu: &Gpu, scheme: &Scheme, layout: &'a WideLayout) -> Result<WidePoints<'a>> {
        let (mut by_query, mut longest) = (HashMap::new(), 0);
        for (query, _) in scheme.witness_queries() {
            let bytes = query.bytes(layout.plan(query).points());
            by_query.insert(query.index, Buffer::new(gpu, bytes)?);
            longest = longest.max(layout.positions(query).len());
        }
        Ok(WidePoints {
            layout,
            by_query,
            listed: Buffer::new(gpu, longest)?,
        })
    }

    /// Copies those among some consecutive `points` of a query, from its point `first` on, and waits.
    pub fn gather(
        &self,
        stream: &Stream,
        query: &Query,
        first: usize,
        points: View<'_, u8>,
    ) -> Result<()> {
        let Some(gathered) = self.by_query.get(&query.index) else {
            return Ok(());
        };
        let positions = self.layout.positions(query);
        let rank = |index| positions.partition_point(|&position| (position as usize) < index);
        let ranks = rank(first)..rank(first + points.len() / query.group.point_bytes());
        let target = gathered.slice(query.bytes(ranks.start)..query.bytes(ranks.end));
        let among_points: Vec<_> = (positions[ranks].iter().map(|it| it - first as u32)).collect();
        let listed = self.listed.slice(..among_points.len());
        stream.write(&among_points, listed)?;
        with_group!(query.group, G => rows::gather::<G>(stream, points.cast(), listed, target.cast()))?;
        stream.wait()
    }

    pub fn take(&mut self, query: &Query) -> Buffer<u8> {
        let points = self.by_query.remove(&query.index);
        points.expect("each witness query's are taken once")
    }
}
