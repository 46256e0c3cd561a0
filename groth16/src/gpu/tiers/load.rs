//! Loading each chunk of a key into its tier.
//!
//! Every point passes through one staging buffer on the card, where it is converted and checked. So
//! does a chunk that stays in the file, since the full-width variables' points are in all chunks.

use std::ops::Range;
use std::sync::{Arc, MutexGuard};

use blstrs::G2Affine;
use bytesize::ByteSize;
use tenfold_kernels::points::Target;
use tenfold_kernels::{Buffer, Curve, Gpu, Locked, Stream, View};

use super::read_ahead::ReadAhead;
use super::{Chunk, HostChunks, Tier, Tiers};
use crate::Progress;
use crate::error::Result;
use crate::gpu::key::{Destination, load_points};
use crate::key::{KeyFile, Logarithms, ProvingKey, VerifyingKey, layout};
use crate::memory::require_host_memory;
use crate::scheme::Query;

/// Where a loaded chunk's points are.
pub(super) enum Place {
    Card(Buffer<u8>),
    Host(Arc<Locked<u8>>),
    /// These bytes of the key's file.
    File(Range<u64>),
}

/// A loaded key, as one GPU sees it.
pub(in crate::gpu) struct TieredKey {
    pub verifying_key: VerifyingKey,
    pub(super) chunks: Vec<(Chunk, Place)>,
    /// There is one if any chunk is in the file.
    pub(super) read_ahead: Option<ReadAhead>,
}

impl TieredKey {
    /// Loads the key as planned for these `held` chunks. `inspect` sees every point on the card,
    /// some of them twice, in ranges that it gets with their first index.
    pub fn load(
        gpu: &Gpu,
        key: &ProvingKey,
        tiers: Tiers,
        held: MutexGuard<'_, HostChunks>,
        inspect: impl FnMut(&Stream, &Query, usize, View<'_, u8>) -> tenfold_kernels::Result<()>,
        progress: Progress<'_>,
    ) -> Result<TieredKey> {
        let [card, host, file] =
            [Tier::Card, Tier::Host, Tier::File].map(|it| ByteSize(tiers.bytes_in(it) as u64));
        tracing::info!(
            "of the key, {card} is on the GPU, {host} streams from the host, and {file} from the disk"
        );
        // The budget may be old, and other processes may have taken memory since.
        let is_new = |chunk: &&Chunk| chunk.tier == Tier::Host && held.get(chunk).is_none();
        require_host_memory(tiers.chunks.iter().filter(is_new).map(Chunk::bytes).sum())?;
        let read_ahead = (file.0 > 0).then(|| ReadAhead::new(gpu, key, &tiers));
        let read_ahead = read_ahead.transpose()?;

        let stream = Stream::new(gpu)?;
        let longest_range = KeyFile::READ_BYTES.max(Logarithms::MAX_POINTS * G2Affine::BYTES);
        let chunks = tiers.chunks.into_iter();
        let chunks = chunks.map(|chunk| Filling::new(&stream, chunk, &held));
        let mut loading = Loading {
            staging: Buffer::new(gpu, longest_range.min(key.bytes()))?,
            chunks: chunks.collect::<Result<_>>()?,
            inspect,
        };
        // Other GPUs wait only for one that adds to the host's chunks, since they may need those.
        let mut held = Some(held).filter(|_| loading.chunks.iter().any(|it| it.host.is_some()));
        loading.take_from_host(&stream)?;
        let verifying_key = load_points(&stream, key, &mut loading, progress)?;
        stream.wait()?;

        let finish = |filling: Filling| filling.finish(key, held.as_deref_mut());
        Ok(TieredKey {
            verifying_key,
            chunks: loading.chunks.into_iter().map(finish).collect(),
            read_ahead,
        })
    }
}

/// A chunk that is being loaded, with the memory that is to hold it, if any.
struct Filling {
    chunk: Chunk,
    card: Option<Buffer<u8>>,
    host: Option<Locked<u8>>,
    /// The copy that another GPU has made on the host.
    held: Option<Arc<Locked<u8>>>,
}

impl Filling {
    fn new(stream: &Stream, chunk: Chunk, held: &HostChunks) -> Result<Filling> {
        let (gpu, held, mut card, mut host) = (stream.gpu(), held.get(&chunk), None, None);
        // Zeros are the identity.
        let padding = chunk.query.bytes(chunk.in_file().len())..;
        match (chunk.tier, &held) {
            (Tier::Card, _) => {
                let points = card.insert(Buffer::new(gpu, chunk.bytes())?);
                stream.fill(points.slice(padding), 0)?;
            }
            (Tier::Host, None) => {
                let points = host.insert(Locked::new(gpu, chunk.bytes())?);
                points.items_mut()[padding].fill(0);
            }
            (Tier::Host, Some(_)) | (Tier::File, _) => {}
        }
        Ok(Filling {
            chunk,
            card,
            host,
            held,
        })
    }

    /// Those of a query's `points` that are in this chunk, if any are.
    fn overlap(&self, query: &Query, points: &Range<usize>) -> Option<Range<usize>> {
        let own = &self.chunk.points;
        let both = own.start.max(points.start)..own.end.min(points.end);
        (self.chunk.query.index == query.index && !both.is_empty()).then_some(both)
    }

    fn finish(self, key: &ProvingKey, held: Option<&mut HostChunks>) -> (Chunk, Place) {
        let (chunk, new) = (self.chunk, self.host.map(Arc::new));
        if let (Some(points), Some(held)) = (&new, held) {
            held.insert(&chunk, points);
        }
        let offset = |index| layout::point_offset(key.scheme(), &chunk.query, index);
        let place = match (self.card, new.or(self.held)) {
            (Some(points), _) => Place::Card(points),
            (None, Some(points)) => Place::Host(points),
            (None, None) => Place::File(offset(chunk.points.start)..offset(chunk.in_file().end)),
        };
        (chunk, place)
    }
}

struct Loading<F> {
    staging: Buffer<u8>,
    chunks: Vec<Filling>,
    inspect: F,
}

impl<F> Loading<F>
where
    F: FnMut(&Stream, &Query, usize, View<'_, u8>) -> tenfold_kernels::Result<()>,
{
    /// Takes the points that the host has already from there, which is faster than from the file.
    fn take_from_host(&mut self, stream: &Stream) -> Result<()> {
        let held = (self.chunks.iter()).filter_map(|it| Some((it.chunk.clone(), it.held.clone()?)));
        for (Chunk { query, points, .. }, held) in held.collect::<Vec<_>>() {
            let step = self.staging.view().len() / query.group.point_bytes();
            for first in points.clone().step_by(step) {
                let count = step.min(points.end - first);
                let target = self.staging.slice(..query.bytes(count));
                stream.send_shared(&held, query.bytes(first - points.start), target)?;
                self.written(stream, &query, first, count)?;
            }
        }
        // A test key's points are written to the staging buffer on another stream.
        Ok(stream.wait()?)
    }
}

impl<F> Destination for Loading<F>
where
    F: FnMut(&Stream, &Query, usize, View<'_, u8>) -> tenfold_kernels::Result<()>,
{
    fn lacks(&self, query: &Query, points: &Range<usize>) -> bool {
        // A query's inputs may be in no chunk, so it is not enough to look for a chunk that is missing.
        let held = self.chunks.iter().filter(|it| it.held.is_some());
        let taken = held.filter_map(|it| it.overlap(query, points));
        taken.map(|both| both.len()).sum::<usize>() < points.len()
    }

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
        let staged = self.staging.slice(..query.bytes(count));
        (self.inspect)(stream, query, first, staged)?;
        for filling in &mut self.chunks {
            let Some(both) = filling.overlap(query, &(first..first + count)) else {
                continue;
            };
            let from = |start| query.bytes(both.start - start)..query.bytes(both.end - start);
            let (source, target) = (staged.slice(from(first)), from(filling.chunk.points.start));
            if let Some(card) = &filling.card {
                stream.copy(source, card.slice(target))?;
            } else if let Some(host) = &mut filling.host {
                stream.read_into(source, &mut host.items_mut()[target])?;
            }
        }
        Ok(stream.wait()?)
    }
}
