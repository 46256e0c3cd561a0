//! Bringing a witness's segments to the GPU. A dense witness has gigabytes, so it passes through
//! small staging buffers.

use std::ops::Range;

use blstrs::Scalar;
use rayon::prelude::*;
use tenfold_kernels::{Gpu, Pinned, Plain, Result, Stream, View};
use tenfold_pce::{Pce, Segment, Tile, Witness};

use crate::gpu::circuit::{GpuWitness, tile_wide, tile_words};
use crate::gpu::stopwatch::Stopwatch;
use crate::timings::Stage;

/// The size of a staging buffer, unless the witness is smaller or a segment larger.
const STAGING_BYTES: usize = 64 << 20;
/// The least that is worth a thread. A small witness then stays on the caller's thread, where it
/// cannot wait behind the pool's other work.
const SHARE_BYTES: usize = 8 << 20;

pub(super) struct Loader {
    bits: Staging<u64>,
    wide: Staging<Scalar>,
}

impl Loader {
    pub fn new(gpu: &Gpu, pce: &Pce) -> Result<Loader> {
        Ok(Loader {
            bits: Staging::new(gpu, pce, tile_words)?,
            wide: Staging::new(gpu, pce, tile_wide)?,
        })
    }

    /// Makes `target` hold the header and these blocks, unless it does already.
    pub fn load(
        &mut self,
        stream: &Stream,
        witness: &Witness,
        segments: Range<usize>,
        target: &mut GpuWitness,
        stopwatch: &mut Stopwatch,
    ) -> Result<()> {
        if target.segments == segments {
            return Ok(());
        }
        let (mut bits, mut wide) = (target.bits.view(), target.wide.view());
        for run in [0..1, segments.clone()] {
            let run = &witness.segments()[run];
            bits = self
                .bits
                .send(stream, run, Segment::bits, bits, stopwatch)?;
            wide = self
                .wide
                .send(stream, run, Segment::wide, wide, stopwatch)?;
        }
        target.segments = segments;
        stopwatch.end_stage(stream, Stage::Witness)
    }
}

/// The host fills one of these buffers while the other is being copied.
struct Staging<T> {
    buffers: [Pinned<T>; 2],
    len: usize,
}

impl<T: Plain> Staging<T> {
    fn new(gpu: &Gpu, pce: &Pce, size: fn(&Tile) -> usize) -> Result<Staging<T>> {
        let segment = size(pce.header()).max(size(pce.block()));
        let len = (STAGING_BYTES / size_of::<T>()).clamp(segment, pce.total(size));
        Ok(Staging {
            buffers: [Pinned::new(gpu, len)?, Pinned::new(gpu, len)?],
            len,
        })
    }

    /// Copies one part of each of a tile's segments to the start of `target`, and gives the rest of
    /// that array.
    fn send<'a>(
        &mut self,
        stream: &Stream,
        segments: &[Segment],
        part: fn(&Segment) -> &[T],
        mut target: View<'a, T>,
        stopwatch: &mut Stopwatch,
    ) -> Result<View<'a, T>> {
        let each = part(&segments[0]).len();
        if each == 0 {
            return Ok(target);
        }
        for batch in segments.chunks(self.len / each) {
            self.buffers.swap(0, 1);
            let (buffer, count) = (&mut self.buffers[0], batch.len() * each);
            (buffer.wait()?.par_chunks_mut(each).zip(batch))
                .with_min_len((SHARE_BYTES / size_of::<T>()).div_ceil(each))
                .for_each(|(place, segment)| place.copy_from_slice(part(segment)));
            stream.send(buffer, target.slice(..count))?;
            stopwatch.pcie_bytes += count * size_of::<T>();
            target = target.slice(count..);
        }
        Ok(target)
    }
}
