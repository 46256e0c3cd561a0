//! Linear algebra on an array of points of G1, from which a key is derived.

mod recoding;

use blstrs::{G1Affine, Scalar};

pub use self::recoding::Recoding;
use crate::compile::Module;
use crate::curve::Curve;
use crate::driver::{Allocator, Argument, Buffer, Event, Gpu, Grid, Spare, Stream};
use crate::error::Result;
use crate::rows::NONE;

// These must match `derive.cu`.
const THREADS: usize = 128;
const ENCODE_BATCH: usize = 32;
/// The most terms of one sum.
pub const MAX_TERMS: usize = 8;
/// Marks a term that is subtracted.
pub const SUBTRACTED: u32 = 1 << 31;

/// The most points, scalars or lists that are copied at once.
const STAGED: usize = 1 << 20;

/// A point as a key file holds it.
pub type Encoded = [u8; G1Affine::BYTES];

/// The indices of a sum's points, each perhaps [`SUBTRACTED`]. [`NONE`] ends a short list.
pub type Terms = [u32; MAX_TERMS];

/// A point in XYZZ coordinates.
type Xyzz = [u64; 24];

/// An array of points on a GPU, with a stream of its own.
///
/// Every operation first waits for the one before. So use two arrays, on two threads, to keep a GPU
/// busy.
pub struct Points {
    stream: Stream,
    idle: Event,
    points: Buffer<Xyzz>,
    /// What an operation copies from or to the host.
    staging: Buffer<Encoded>,
    recodings: Buffer<recoding::Words>,
    first_bad: Buffer<u32>,
}

impl Points {
    /// An array of `len` points, which must be written before they are read.
    pub fn new(gpu: &Gpu, len: usize) -> Result<Points> {
        let stream = Stream::new(gpu)?;
        Ok(Points {
            idle: Event::new(gpu)?,
            points: gpu.buffer(len)?,
            staging: gpu.buffer(Points::staging_len(len))?,
            recodings: stream.upload(&Recoding::ALL.map(Recoding::words))?,
            first_bad: gpu.buffer(1)?,
            stream,
        })
    }

    /// The GPU memory that [`new`](Self::new) takes.
    pub fn bytes(len: usize) -> usize {
        len * size_of::<Xyzz>() + Points::staging_len(len) * size_of::<Encoded>()
    }

    /// It leaves room to align two arrays.
    fn staging_len(len: usize) -> usize {
        len.min(STAGED) + 2 * Spare::ALIGNMENT / size_of::<Encoded>()
    }

    /// Writes points from `first` on. Returns whether each is on the curve, or is the identity.
    pub fn load(&self, first: usize, points: &[Encoded]) -> Result<bool> {
        self.stream.fill(self.first_bad.view(), 0xff)?;
        for (first, points) in (first..).step_by(STAGED).zip(points.chunks(STAGED)) {
            let (count, target) = (points.len(), self.points.slice(first..first + points.len()));
            self.wait()?;
            self.stream.write(points, self.staging.slice(..count))?;
            let arguments: [&dyn Argument; _] = [&self.staging, &count, &target, &self.first_bad];
            self.launch("decode", count, &arguments)?;
        }
        self.wait()?;
        Ok(self.stream.read(self.first_bad.view())? == [NONE])
    }

    /// Reads points from `first` on.
    pub fn store(&self, first: usize, points: &mut [Encoded]) -> Result<()> {
        for (first, points) in (first..).step_by(STAGED).zip(points.chunks_mut(STAGED)) {
            let (count, source) = (points.len(), self.points.slice(first..first + points.len()));
            let stride = count.div_ceil(ENCODE_BATCH);
            self.launch("encode", stride, &[&source, &count, &stride, &self.staging])?;
            self.wait()?;
            self.stream.read_into(self.staging.slice(..count), points)?;
        }
        Ok(())
    }

    /// Takes the array as rows of `lanes` points, and multiplies each of `rows` by its scalar.
    pub fn multiply(
        &self,
        rows: &[u32],
        scalars: &[Scalar],
        lanes: usize,
        recoding: Recoding,
    ) -> Result<()> {
        assert_eq!(rows.len(), scalars.len());
        let recoding = self.recodings.slice(recoding as usize..);
        for (rows, scalars) in rows.chunks(STAGED).zip(scalars.chunks(STAGED)) {
            let staging = self.staging.spare();
            let (listed, factors) = (staging.buffer(rows.len())?, staging.buffer(rows.len())?);
            self.wait()?;
            self.stream.write(rows, listed.view())?;
            self.stream.write(scalars, factors.view())?;
            let count = rows.len() * lanes;
            let arguments: [&dyn Argument; _] =
                [&self.points, &listed, &factors, &count, &lanes, &recoding];
            self.launch("multiply", count, &arguments)?;
        }
        Ok(())
    }

    /// Takes the first `len` points as runs of `distance`. Each even run and the next one are
    /// replaced by their sum and their difference.
    pub fn butterflies(&self, len: usize, distance: usize) -> Result<()> {
        assert!(len.is_multiple_of(2 * distance));
        let (points, pairs) = (self.points.slice(..len), len / 2);
        self.launch("butterflies", pairs, &[&points, &pairs, &distance])
    }

    /// Writes the sum of each list, from `first` on. No list may name the place of another's sum.
    pub fn sum(&self, first: usize, lists: &[Terms]) -> Result<()> {
        for (first, lists) in (first..).step_by(STAGED).zip(lists.chunks(STAGED)) {
            let (count, sums) = (lists.len(), self.points.slice(first..first + lists.len()));
            let staged = self.staging.view().cast().slice(..count);
            self.wait()?;
            self.stream.write(lists, staged)?;
            self.launch("sum", count, &[&self.points, &staged, &count, &sums])?;
        }
        Ok(())
    }

    fn launch(&self, kernel: &str, threads: usize, arguments: &[&dyn Argument]) -> Result<()> {
        let grid = Grid::threads(threads, THREADS);
        self.stream.launch(Module::Derive, kernel, grid, arguments)
    }

    /// Sleeps until the stream is idle. A copy of pageable memory would wait too, but would spin.
    fn wait(&self) -> Result<()> {
        self.stream.record(&self.idle)?;
        self.idle.wait()
    }
}
