//! Bringing a witness's segments to the GPU.

use std::ops::Range;

use tenfold_kernels::{Gpu, Result, Stream};
use tenfold_pce::{Pce, Segment, Witness};

use super::expander::Expander;
use crate::gpu::circuit::GpuWitness;
use crate::gpu::stopwatch::Stopwatch;
use crate::timings::Stage;

pub(super) struct Loader {
    wide: Expander,
}

impl Loader {
    pub fn new(gpu: &Gpu, pce: &Pce) -> Result<Loader> {
        Expander::new(gpu, pce).map(|wide| Loader { wide })
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(pce: &Pce) -> usize {
        Expander::bytes(pce)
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
        let (header, blocks) = (witness.segment(0), &witness.segments()[segments.clone()]);
        let loaded = std::iter::once(header).chain(blocks);
        let bits = Vec::from_iter(loaded.clone().map(Segment::bits)).concat();
        stream.write(&bits, target.bits.slice(..bits.len()))?;
        stopwatch.pcie_bytes += size_of_val(&bits[..]);
        stopwatch.pcie_bytes += self.wide.expand(stream, loaded, target.wide.view())?;
        target.segments = segments;
        stopwatch.end_stage(stream, Stage::Witness)
    }
}
