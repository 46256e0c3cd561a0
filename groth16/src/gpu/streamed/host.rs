//! A key in the host's page-locked memory, from which any number of cards stream.

use tenfold_kernels::points::Target;
use tenfold_kernels::rows::NONE;
use tenfold_kernels::{Buffer, Curve, Gpu, Locked, Stream, View};

use crate::Progress;
use crate::error::Result;
use crate::gpu::key::{Destination, make_points};
use crate::key::{KeyFile, ProvingKey, Query, Run, VerifyingKey};

/// The points as the kernels take them, in the file's order. H ends with the identity.
pub(crate) struct HostKey {
    pub verifying_key: VerifyingKey,
    queries: Vec<Locked<u8>>,
}

impl HostKey {
    pub fn load(gpu: &Gpu, key: &ProvingKey, progress: Progress<'_>) -> Result<HostKey> {
        let layout = key.layout();
        let longest_run = KeyFile::PIECE_BYTES.max(Run::MAX_POINTS * Query::B2.point_bytes());
        let queries = Query::ALL.map(|query| Locked::new(gpu, layout.query_bytes(query)));
        let mut filling = Filling {
            run: Buffer::new(gpu, longest_run.min(layout.memory_bytes()))?,
            queries: queries
                .into_iter()
                .collect::<tenfold_kernels::Result<_>>()?,
        };
        let h = filling.queries[Query::H as usize].items_mut();
        h[layout.points(Query::H) * Query::H.point_bytes()..].fill(0);
        Ok(HostKey {
            verifying_key: make_points(&Stream::new(gpu)?, key, &mut filling, progress)?,
            queries: filling.queries,
        })
    }

    /// Starts to fill `target` with a query's points from `first` on.
    pub(super) fn fetch(
        &self,
        stream: &Stream,
        query: Query,
        first: usize,
        target: View<'_, u8>,
    ) -> tenfold_kernels::Result<()> {
        let points = &self.queries[query as usize];
        stream.fetch(points, first * query.point_bytes(), target)
    }

    /// The listed points, and the identity for [`NONE`].
    pub(super) fn gather(&self, query: Query, positions: &[u32]) -> Vec<u8> {
        let (points, size) = (self.queries[query as usize].items(), query.point_bytes());
        let mut gathered = vec![0; positions.len() * size];
        for (point, &position) in gathered.chunks_mut(size).zip(positions) {
            if position != NONE {
                point.copy_from_slice(&points[position as usize * size..][..size]);
            }
        }
        gathered
    }
}

/// Each run is made in one buffer on the card, and copied back.
struct Filling {
    run: Buffer<u8>,
    queries: Vec<Locked<u8>>,
}

impl Destination for Filling {
    fn target<G: Curve>(&self, _: Query, _: usize) -> Target<'_, G> {
        Target::start_of(self.run.view().cast())
    }

    fn made(&mut self, stream: &Stream, query: Query, first: usize, count: usize) -> Result<()> {
        let size = query.point_bytes();
        let points = &mut self.queries[query as usize].items_mut()[first * size..][..count * size];
        Ok(stream.read_into(self.run.slice(..points.len()), points)?)
    }
}
