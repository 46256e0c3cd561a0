//! Loading a key with a GPU. It converts and checks a file's points, or makes a test key's.

use std::ops::Range;

use tenfold_kernels::ntt::Order;
use tenfold_kernels::points::{Target, decode};
use tenfold_kernels::rows::NONE;
use tenfold_kernels::{Buffer, Curve, Pinned, Stream, View};

use super::generators::Generators;
use crate::Progress;
use crate::error::{InFile, KeyFault, Result};
use crate::key::{KeyFile, Origin, ProvingKey, Trapdoor, VerifyingKey};
use crate::scheme::{Query, with_group};

/// Receives a key's points, one range of consecutive points at a time.
pub(super) trait Destination {
    /// Whether it still lacks any of these points. If not, they need not be read.
    fn lacks(&self, _: &Query, _points: &Range<usize>) -> bool {
        true
    }

    /// Where in GPU memory to write the range that starts at point `first`.
    fn target<G: Curve>(&self, query: &Query, first: usize) -> Target<'_, G>;

    /// Called once the work that writes `count` points to that target is enqueued on `stream`.
    fn written(&mut self, stream: &Stream, query: &Query, first: usize, count: usize)
    -> Result<()>;
}

/// Gives all of a key's points to `to`.
pub(super) fn load_points(
    stream: &Stream,
    key: &ProvingKey,
    to: &mut impl Destination,
    progress: Progress<'_>,
) -> Result<VerifyingKey> {
    let scheme = key.scheme();
    match key.origin() {
        Origin::File(path) => {
            let (verifying_key, file) = key.open(path, progress)?;
            let mut reader = Reader::new(stream, file, key.bytes())?;
            for query in &scheme.queries {
                with_group!(query.group, G => reader.read::<G>(query, to))?;
            }
            Ok(verifying_key)
        }
        &Origin::TestSeed(seed) => {
            let generators = Generators::new(stream.gpu(), scheme)?;
            Trapdoor::new(seed).expand(key.pce(), scheme, None, progress, |logs| {
                generators.place(&logs, to)?;
                to.written(stream, logs.query, logs.first, logs.scalars.len())
            })
        }
    }
}

/// A whole key in GPU memory, with a buffer for each query.
///
/// A domain query is stored in the order of its scalars, so that no proof has to permute those, and
/// is padded with the identity.
pub(super) struct GpuKey(Vec<Buffer<u8>>);

impl GpuKey {
    pub fn load(
        stream: &Stream,
        key: &ProvingKey,
        progress: Progress<'_>,
    ) -> Result<(VerifyingKey, GpuKey)> {
        let allocate = |query: &Query| -> Result<_> {
            let buffer = Buffer::new(stream.gpu(), query.loaded_bytes())?;
            // In bit-reversed order the padding may lie anywhere. Zeros are the identity.
            if query.loaded_bytes() > query.bytes(query.points()) {
                stream.fill(buffer.view(), 0)?;
            }
            Ok(buffer)
        };
        let buffers = key.scheme().queries.iter().map(allocate);
        let mut points = GpuKey(buffers.collect::<Result<_>>()?);
        // A test key's points are written on another stream.
        stream.wait()?;
        let verifying_key = load_points(stream, key, &mut points, progress)?;
        stream.wait()?;
        Ok((verifying_key, points))
    }

    /// A query's points, as bytes.
    pub fn points(&self, query: &Query) -> View<'_, u8> {
        self.0[query.index].view()
    }
}

impl Destination for GpuKey {
    fn target<G: Curve>(&self, query: &Query, first: usize) -> Target<'_, G> {
        Target {
            points: self.points(query).cast(),
            first,
            reversed: query.order() == Order::BitReversed,
        }
    }

    fn written(&mut self, _: &Stream, _: &Query, _: usize, _: usize) -> Result<()> {
        Ok(())
    }
}

/// Sends a file's bytes to the GPU, which decodes them.
struct Reader<'a> {
    stream: &'a Stream,
    file: KeyFile<'a>,
    /// The host fills one of these while the other is being copied.
    staging: [Pinned<u8>; 2],
    bytes: Buffer<u8>,
}

impl<'a> Reader<'a> {
    fn new(stream: &'a Stream, file: KeyFile<'a>, key_bytes: usize) -> Result<Reader<'a>> {
        let (gpu, size) = (stream.gpu(), KeyFile::READ_BYTES.min(key_bytes));
        Ok(Reader {
            stream,
            file,
            staging: [Pinned::new(gpu, size)?, Pinned::new(gpu, size)?],
            bytes: Buffer::new(gpu, size)?,
        })
    }

    fn read<G: Curve>(&mut self, query: &Query, to: &mut impl Destination) -> Result<()> {
        let ranges = KeyFile::ranges(query).filter(|range| to.lacks(query, range));
        let ranges: Vec<_> = ranges.collect();
        let first_bad = self.stream.upload(&vec![NONE; ranges.len()])?;
        // The GPU reports a bad point by its index in the target, which may hold only one range.
        // These offsets turn that back into its index in the query.
        let mut offsets = Vec::new();
        for (number, range) in ranges.into_iter().enumerate() {
            let staging = &mut self.staging[number % 2];
            let bytes = self.bytes.slice(..query.bytes(range.len()));
            self.file
                .read(query, range.start, &mut staging.wait()?[..bytes.len()])?;
            self.stream.send(staging, bytes)?;
            let target = to.target::<G>(query, range.start);
            offsets.push(range.start - target.first);
            decode(self.stream, bytes, target, first_bad.slice(number..))?;
            to.written(self.stream, query, range.start, range.len())?;
        }
        let mut faults = self.stream.read(first_bad.view())?.into_iter().zip(offsets);
        match faults.find(|&(index, _)| index != NONE) {
            None => Ok(()),
            Some((index, offset)) => Err(KeyFault::BadPoint {
                array: query.name,
                index: offset + index as usize,
            })
            .in_file(self.file.path()),
        }
    }
}
