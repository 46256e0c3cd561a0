//! A key in page-locked host memory, from which any number of GPUs can stream.

use std::ops::Range;
use std::sync::Arc;

use blstrs::G2Affine;
use tenfold_kernels::points::Target;
use tenfold_kernels::{Buffer, Curve, Gpu, Locked, Stream, View};

use crate::Progress;
use crate::error::Result;
use crate::gpu::key::{Destination, load_points};
use crate::key::{KeyFile, Logarithms, ProvingKey, VerifyingKey};
use crate::scheme::Query;

/// The points in the form that the kernels take, but in the file's order. A domain query is padded
/// with the identity.
pub(crate) struct HostKey {
    pub verifying_key: VerifyingKey,
    queries: Vec<Arc<Locked<u8>>>,
}

impl HostKey {
    pub fn load(gpu: &Gpu, key: &ProvingKey, progress: Progress<'_>) -> Result<HostKey> {
        let allocate = |query: &Query| -> Result<_> {
            let mut points = Locked::new(gpu, query.loaded_bytes())?;
            points.items_mut()[query.bytes(query.points())..].fill(0);
            Ok(points)
        };
        let longest_range = KeyFile::READ_BYTES.max(Logarithms::MAX_POINTS * G2Affine::BYTES);
        let queries = key.scheme().queries.iter().map(allocate);
        let mut loading = Loading {
            staging: Buffer::new(gpu, longest_range.min(key.bytes()))?,
            queries: queries.collect::<Result<_>>()?,
        };
        Ok(HostKey {
            verifying_key: load_points(&Stream::new(gpu)?, key, &mut loading, progress)?,
            queries: loading.queries.into_iter().map(Arc::new).collect(),
        })
    }

    /// Enqueues a copy that fills `target` with a query's points, starting at point `first`.
    pub(super) fn send(
        &self,
        stream: &Stream,
        query: &Query,
        first: usize,
        target: View<'_, u8>,
    ) -> tenfold_kernels::Result<()> {
        stream.send_shared(&self.queries[query.index], query.bytes(first), target)
    }

    /// Enqueues a copy of a range of a query's points to a new buffer.
    pub(in crate::gpu) fn upload(
        &self,
        stream: &Stream,
        query: &Query,
        points: &Range<usize>,
    ) -> tenfold_kernels::Result<Buffer<u8>> {
        let buffer = Buffer::new(stream.gpu(), query.bytes(points.len()))?;
        self.send(stream, query, points.start, buffer.view())?;
        Ok(buffer)
    }

    /// The listed points of a query.
    pub(super) fn gather(&self, query: &Query, positions: &[u32]) -> Vec<u8> {
        let (points, size) = (self.queries[query.index].items(), query.group.point_bytes());
        let point = |&position: &u32| &points[position as usize * size..][..size];
        positions.iter().map(point).collect::<Vec<_>>().concat()
    }
}

/// A key that is being loaded. The GPU writes each range of points to one staging buffer, from
/// which it is copied to the host.
struct Loading {
    staging: Buffer<u8>,
    queries: Vec<Locked<u8>>,
}

impl Destination for Loading {
    fn target<G: Curve>(&self, _: &Query, _: usize) -> Target<'_, G> {
        Target::start_of(self.staging.view().cast())
    }

    fn written(
        &mut self,
        stream: &Stream,
        query: &Query,
        first: usize,
        count: usize,
    ) -> Result<()> {
        let bytes = query.bytes(first)..query.bytes(first + count);
        let points = &mut self.queries[query.index].items_mut()[bytes];
        Ok(stream.read_into(self.staging.slice(..points.len()), points)?)
    }
}
