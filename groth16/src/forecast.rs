//! Timing a machine's parts in a few seconds, and estimating a proof's time from them, with no key.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use blstrs::{G1Affine, Scalar};
use rand::Rng;
use rayon::prelude::*;
use tenfold_kernels::msm::{Buckets, Plan};
use tenfold_kernels::{Buffer, Curve, Gpu, Locked, Stream};

use crate::error::Result;
use crate::gpu::streamed::domain_chunk_points;
use crate::key::{DirectFile, ProvingKey};
use crate::placement::Placement;
use crate::scheme::{Group, Query};

/// The sizes of the MSMs to time. The last is that of a large key's chunk. A slow card stops at the
/// first that takes [`LONG_ENOUGH`].
const SAMPLE_POINTS: [usize; 5] = [1 << 2, 1 << 10, 1 << 16, 1 << 20, 1 << 22];
const LONG_ENOUGH: Duration = Duration::from_millis(100);

/// An addition in G2, and an NTT's butterfly, in additions in G1. Both fit an H100's stage times.
const G2_ADDITION: f64 = 3.0;
const BUTTERFLY: f64 = 0.05;
/// The share of the domain's points that a derived key adds for random data.
const DERIVED_SHARE: f64 = 0.69;

/// How fast a GPU computes, and is fed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct GpuSpeed {
    /// The additions in G1 a second, within an MSM.
    pub additions: f64,
    /// The bytes a second that cross PCIe from page-locked memory.
    pub pcie: f64,
}

impl GpuSpeed {
    /// Times an MSM and the copy of its points. It takes about 1 GiB of the GPU for a moment.
    pub fn measure(gpu: &Gpu) -> Result<GpuSpeed> {
        let (stream, mut speed) = (Stream::new(gpu)?, None);
        for points in SAMPLE_POINTS {
            let (copy, msm) = time_msm(&stream, points)?;
            speed = Some(GpuSpeed {
                additions: Plan::new(points).additions() as f64 / msm.as_secs_f64(),
                pcie: (points * G1Affine::BYTES) as f64 / copy.as_secs_f64(),
            });
            if msm > LONG_ENOUGH {
                break;
            }
        }
        Ok(speed.expect("there is a size"))
    }
}

/// The times of copying this many points to the GPU, and of an MSM over them.
fn time_msm(stream: &Stream, points: usize) -> Result<(Duration, Duration)> {
    let (gpu, plan) = (stream.gpu(), Plan::new(points));
    // An addition takes as long for any field elements as for a point's. With each word's top bits
    // clear, the same words also serve as scalars.
    let mut words = Locked::<u64>::new(gpu, points * G1Affine::BYTES / size_of::<u64>())?;
    (words.items_mut().par_iter_mut()).for_each_init(rand::thread_rng, |rng, word| {
        *word = rng.r#gen::<u64>() >> 4;
    });
    let (on_card, words) = (Buffer::new(gpu, words.items().len())?, Arc::new(words));
    let buckets = Buckets::new::<G1Affine>(gpu, plan)?;
    let totals = Buffer::new(gpu, plan.windows())?;
    let time = || -> Result<_> {
        let start = Instant::now();
        stream.send_shared(&words, 0, on_card.view())?;
        stream.wait()?;
        let copied = Instant::now();
        buckets.sort(stream, on_card.view().cast::<Scalar>().slice(..points))?;
        buckets.accumulate::<G1Affine>(stream, on_card.view().cast())?;
        buckets.reduce::<G1Affine>(stream, totals.view())?;
        stream.wait()?;
        Ok((copied - start, copied.elapsed()))
    };
    // The first run also loads the kernels, and raises the card's clocks.
    time()?;
    time()
}

/// The bytes a second at which the first `bytes` of a file are read, in the way that a key is.
pub fn disk_speed(file: File, bytes: u64) -> io::Result<f64> {
    const PIECE: u64 = 256 << 20;
    // With no zeros in it, the buffer has its pages before the timing starts.
    let mut buffer = vec![1; bytes.min(PIECE) as usize + DirectFile::SLACK];
    let (file, start) = (DirectFile::new(file, &mut buffer)?, Instant::now());
    for offset in (0..bytes).step_by(PIECE as usize) {
        file.read(&(offset..bytes.min(offset + PIECE)), &mut buffer)?;
    }
    Ok(bytes as f64 / start.elapsed().as_secs_f64())
}

/// How long each part of a machine would take for one proof under a backlog, if it never had to wait
/// for another. They work at the same time, so the slowest sets the pace.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Forecast {
    /// The GPU's kernels.
    pub gpu: Duration,
    /// The copies over PCIe, and the transforms, which no copy can overlap.
    pub pcie: Duration,
    /// The reads from the disk.
    pub disk: Duration,
}

impl Forecast {
    /// For a key that is placed like this, on a GPU and a disk of these speeds.
    pub fn new(key: &ProvingKey, placement: &Placement, gpu: GpuSpeed, disk: f64) -> Forecast {
        let scheme = key.scheme();
        let butterflies = scheme.domain() / 2 * scheme.log_domain as usize;
        let transforms = (scheme.transforms().count() * butterflies) as f64 * BUTTERFLY;
        let sums = (scheme.queries.iter()).map(|query| additions(key, placement, query));
        let pcie = placement.pcie_per_proof as f64 / gpu.pcie + transforms / gpu.additions;
        Forecast {
            gpu: Duration::from_secs_f64((transforms + sums.sum::<f64>()) / gpu.additions),
            pcie: Duration::from_secs_f64(pcie),
            disk: Duration::from_secs_f64(placement.disk_per_proof as f64 / disk),
        }
    }

    /// The time of one proof.
    pub fn total(&self) -> Duration {
        self.gpu.max(self.pcie).max(self.disk)
    }
}

/// The cost of one proof's MSM over a query, in additions in G1.
fn additions(key: &ProvingKey, placement: &Placement, query: &Query) -> f64 {
    let scheme = key.scheme();
    let whole = |points| Plan::new(points).additions() as f64;
    let additions = match (scheme.is_dense, query.variables()) {
        (true, _) if query.only_blinds() => 0.0,
        (true, _) => whole(query.points()),
        (false, None) => {
            let chunk = match placement.streams {
                true => domain_chunk_points(scheme),
                false => scheme.domain(),
            };
            let share = if key.is_derived() { DERIVED_SHARE } else { 1.0 };
            share * (scheme.domain() / chunk) as f64 * whole(chunk)
        }
        (false, Some(_)) => {
            // Half of the bits are set, and sharing among a batch halves the additions again.
            let share = if placement.batch > 1 { 0.25 } else { 0.5 };
            share * query.points() as f64 + key.wide_layout().plan(query).additions() as f64
        }
    };
    match query.group {
        Group::G1 => additions,
        Group::G2 => additions * G2_ADDITION,
    }
}
