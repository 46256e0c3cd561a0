//! What belongs to one proof in flight: its witness, its results, and the events that time it.

use std::time::Instant;

use blstrs::Scalar;
use ff::Field;
use tenfold_kernels::{Buffer, Event, Gpu, Pinned, Plain, Result, Stream};
use tenfold_pce::{Pce, Segment, Witness};

use super::circuit::{GpuWitness, bit_words, wide_count};
use super::results::{ResultLayout, Results};
use crate::scheme::Sum;
use crate::timings::{Stage, Timings};

/// The memory of one proof in flight. Proofs reuse a few slots.
pub(super) struct Slot {
    /// The witness is copied on this stream, so that it overlaps the previous proof's kernels.
    uploads: Stream,
    uploaded: Event,
    host_bits: Pinned<u64>,
    host_wide: Pinned<Scalar>,
    pub witness: GpuWitness,
    pub results: Results,
    /// An event for the proof's start, and then one for the end of each of `stages`.
    marks: Vec<Event>,
    stages: Vec<Stage>,
    /// The end of the results' download. In a batch, that follows the last proof's turn.
    downloaded: Event,
    pcie_bytes: usize,
}

impl Slot {
    pub fn new(gpu: &Gpu, pce: &Pce, results: &ResultLayout) -> Result<Slot> {
        Ok(Slot {
            uploads: Stream::new(gpu)?,
            uploaded: Event::new(gpu)?,
            host_bits: Pinned::new(gpu, bit_words(pce))?,
            host_wide: Pinned::new(gpu, wide_count(pce))?,
            witness: GpuWitness {
                bits: Buffer::new(gpu, bit_words(pce))?,
                wide: Buffer::new(gpu, wide_count(pce))?,
            },
            results: Results::new(gpu, results)?,
            marks: vec![Event::new(gpu)?],
            stages: Vec::new(),
            downloaded: Event::new(gpu)?,
            pcie_bytes: 0,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(pce: &Pce, results: &ResultLayout) -> usize {
        bit_words(pce) * size_of::<u64>() + wide_count(pce) * size_of::<Scalar>() + results.bytes()
    }

    /// Starts copying a witness whose shape has been checked.
    pub fn upload(&mut self, witness: &Witness) -> Result<()> {
        join(witness, Segment::bits, self.host_bits.wait()?);
        join(witness, Segment::wide, self.host_wide.wait()?);
        self.send()
    }

    /// Starts copying a random witness. It satisfies no circuit, but takes as long to prove.
    pub fn upload_random(&mut self) -> Result<()> {
        let mut rng = rand::thread_rng();
        self.host_bits.wait()?.fill_with(rand::random);
        self.host_wide
            .wait()?
            .fill_with(|| Scalar::random(&mut rng));
        self.send()
    }

    fn send(&mut self) -> Result<()> {
        let (bits, wide) = (self.witness.bits.view(), self.witness.wide.view());
        self.uploads.send(&mut self.host_bits, bits)?;
        self.uploads.send(&mut self.host_wide, wide)?;
        self.pcie_bytes = bits.cast::<u8>().len() + wide.cast::<u8>().len();
        self.uploads.record(&self.uploaded)
    }

    /// Makes the stream's later work wait until the witness is on the GPU.
    pub fn await_upload(&self, stream: &Stream) -> Result<()> {
        stream.follow(&self.uploaded)
    }

    /// Marks the start of this proof's work on the stream.
    pub fn begin(&mut self, stream: &Stream) -> Result<()> {
        self.stages.clear();
        self.await_upload(stream)?;
        stream.record(&self.marks[0])
    }

    /// Counts the time since the last mark as a wait for PCIe to deliver this many bytes of the
    /// key.
    pub fn end_pcie_wait(&mut self, stream: &Stream, bytes: usize) -> Result<()> {
        self.pcie_bytes += bytes;
        self.end_stage(stream, Stage::Link)
    }

    /// Counts the stream's work since the last mark as `stage`.
    pub fn end_stage(&mut self, stream: &Stream, stage: Stage) -> Result<()> {
        self.stages.push(stage);
        if self.marks.len() == self.stages.len() {
            self.marks.push(Event::new(stream.gpu())?);
        }
        stream.record(&self.marks[self.stages.len()])
    }

    pub fn download(&mut self, stream: &Stream) -> Result<()> {
        self.results.download(stream)?;
        stream.record(&self.downloaded)
    }

    /// Waits for the download, and gives each query's MSM in the table's order.
    pub fn finish(&mut self) -> Result<(Vec<Sum>, Timings)> {
        self.downloaded.wait()?;
        let end = Instant::now() - self.downloaded.since(&self.marks[self.stages.len()])?;
        let stages = (self.stages.iter().zip(self.marks.windows(2)))
            .map(|(&stage, marks)| Ok((stage, marks[1].since(&marks[0])?)))
            .collect::<Result<Vec<_>>>()?;
        let sums = self.results.sums()?;
        Ok((sums, Timings::ending_at(end, &stages, self.pcie_bytes)))
    }
}

/// Concatenates one part of every segment into `target`.
fn join<T: Plain>(witness: &Witness, part: fn(&Segment) -> &[T], mut target: &mut [T]) {
    for items in witness.padded_segments().map(part) {
        let (here, rest) = target.split_at_mut(items.len());
        here.copy_from_slice(items);
        target = rest;
    }
}
