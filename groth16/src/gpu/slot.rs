//! What belongs to one proof in flight: its witness, its results, and the events that time it.

use std::sync::Mutex;
use std::{iter, thread};

use blstrs::Scalar;
use ff::Field;
use tenfold_kernels::{Event, Gpu, Pinned, Plain, Result, Stream};
use tenfold_pce::{Pce, Segment, Witness};

use super::circuit::{GpuWitness, bit_words, wide_count};
use super::lock;
use super::results::{ResultLayout, Results};
use super::stopwatch::Stopwatch;
use crate::scheme::Sum;
use crate::timings::Timings;

const JOINING_THREADS: usize = 8;

/// The memory of one proof in flight. Proofs reuse a few slots.
pub(super) struct Slot {
    /// The witness is copied on this stream, so that it overlaps the previous proof's kernels.
    uploads: Stream,
    uploaded: Event,
    host_bits: Pinned<u64>,
    host_wide: Pinned<Scalar>,
    pub witness: GpuWitness,
    pub results: Results,
    pub stopwatch: Stopwatch,
}

impl Slot {
    pub fn new(gpu: &Gpu, pce: &Pce, results: &ResultLayout) -> Result<Slot> {
        Ok(Slot {
            uploads: Stream::new(gpu)?,
            uploaded: Event::new(gpu)?,
            host_bits: Pinned::new(gpu, bit_words(pce))?,
            host_wide: Pinned::new(gpu, wide_count(pce))?,
            witness: GpuWitness::new(gpu, pce, pce.copies())?,
            results: Results::new(gpu, results)?,
            stopwatch: Stopwatch::new(gpu)?,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(pce: &Pce, results: &ResultLayout) -> usize {
        GpuWitness::bytes(pce, pce.copies()) + results.bytes()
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
        self.stopwatch.pcie_bytes = bits.cast::<u8>().len() + wide.cast::<u8>().len();
        self.uploads.record(&self.uploaded)
    }

    /// Makes the stream's later work wait until the witness is on the GPU.
    pub fn await_upload(&self, stream: &Stream) -> Result<()> {
        stream.follow(&self.uploaded)
    }

    /// Marks the start of this proof's work on the stream.
    pub fn begin(&mut self, stream: &Stream) -> Result<()> {
        self.await_upload(stream)?;
        self.stopwatch.start(stream)
    }

    pub fn download(&mut self, stream: &Stream) -> Result<()> {
        self.results.download(stream)?;
        self.stopwatch.stop(stream)
    }

    /// Waits for the download, and gives each query's MSM in the table's order.
    pub fn finish(&mut self) -> Result<(Vec<Sum>, Timings)> {
        let timings = self.stopwatch.timings()?;
        Ok((self.results.sums()?, timings))
    }
}

/// Concatenates one part of every segment into `target`.
///
/// One core would take several times as long as PCIe does. The threads are not rayon's, whose pool may be
/// busy with other proofs' inputs.
fn join<T: Plain>(witness: &Witness, part: fn(&Segment) -> &[T], mut target: &mut [T]) {
    let with_place = |items| {
        let place = target.split_off_mut(..<[T]>::len(items));
        (items, place.expect("the shape was checked"))
    };
    let copies = Mutex::new(witness.padded_segments().map(part).map(with_place));
    let next = || lock(&copies).next();
    let copy = || iter::from_fn(next).for_each(|(items, place)| place.copy_from_slice(items));
    thread::scope(|scope| {
        for _ in 1..JOINING_THREADS {
            // If the system refuses a thread, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, copy);
        }
        copy();
    });
}
