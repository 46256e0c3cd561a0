//! What belongs to one proof in flight: its witness, its results, and the events that time it.

use std::time::Instant;

use blstrs::{G1Affine, G2Affine, Scalar};
use ff::Field;
use tenfold_kernels::msm::Plan;
use tenfold_kernels::{Buffer, Curve, Event, Gpu, Pinned, Plain, Result, Stream, View};
use tenfold_pce::{Segment, Witness};

use super::circuit::CardWitness;
use super::shape::Shape;
use crate::key::Query;
use crate::proof::Sums;
use crate::timings::{Stage, Timings};

/// The runs in which the queries are summed.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    /// The plan for each run of H.
    pub h_plan: Plan,
    /// For each query, how many. Apart from H, only the sums over bits come in runs.
    pub counts: [usize; 5],
}

/// How many results one query has: the windows of each MSM, and then each sum over bits.
#[derive(Clone, Copy)]
struct Counts {
    plan: Plan,
    msms: usize,
    bit_sums: usize,
}

impl Counts {
    fn new(query: Query, shape: &Shape, runs: Runs) -> Counts {
        let count = runs.counts[query as usize];
        let (plan, msms, bit_sums) = match query {
            Query::H => (runs.h_plan, count, 0),
            _ => (shape.plan(query), 1, count),
        };
        Counts {
            plan,
            msms,
            bit_sums,
        }
    }

    fn windows(self) -> usize {
        self.msms * self.plan.windows()
    }

    fn all(self) -> usize {
        self.windows() + self.bit_sums
    }
}

/// The results of one query.
pub(super) struct Totals<G: Curve> {
    counts: Counts,
    on_card: Buffer<G::Curve>,
    on_host: Pinned<G::Curve>,
}

impl<G: Curve> Totals<G> {
    fn new(gpu: &Gpu, counts: Counts) -> Result<Totals<G>> {
        Ok(Totals {
            counts,
            on_card: Buffer::new(gpu, counts.all())?,
            on_host: Pinned::new(gpu, counts.all())?,
        })
    }

    pub fn windows(&self, run: usize) -> View<'_, G::Curve> {
        let windows = self.counts.plan.windows();
        self.on_card.slice(run * windows..).slice(..windows)
    }

    pub fn bits(&self, run: usize) -> View<'_, G::Curve> {
        self.on_card.slice(self.counts.windows() + run..).slice(..1)
    }

    fn download(&mut self, stream: &Stream) -> Result<()> {
        stream.receive(self.on_card.view(), &mut self.on_host)
    }

    fn sum(&mut self) -> Result<G::Curve> {
        let plan = self.counts.plan;
        let (windows, bits) = self.on_host.wait()?.split_at(self.counts.windows());
        let msms = windows.chunks(plan.windows()).map(|run| plan.combine(run));
        Ok(msms.chain(bits.iter().copied()).sum())
    }
}

pub(super) struct Slot {
    /// Uploads run here, beside the previous proof's kernels.
    uploads: Stream,
    uploaded: Event,
    host_bits: Pinned<u64>,
    host_wide: Pinned<Scalar>,
    pub witness: CardWitness,
    pub h: Totals<G1Affine>,
    pub l: Totals<G1Affine>,
    pub a: Totals<G1Affine>,
    pub b_g1: Totals<G1Affine>,
    pub b_g2: Totals<G2Affine>,
    /// The start, and then the end of each of `stages`.
    marks: Vec<Event>,
    stages: Vec<Stage>,
    /// In a batch, this comes only after the turns of the other proofs.
    downloaded: Event,
    link_bytes: usize,
}

impl Slot {
    pub fn new(gpu: &Gpu, shape: &Shape, runs: Runs) -> Result<Slot> {
        let counts = |query| Counts::new(query, shape, runs);
        Ok(Slot {
            uploads: Stream::new(gpu)?,
            uploaded: Event::new(gpu)?,
            host_bits: Pinned::new(gpu, shape.words)?,
            host_wide: Pinned::new(gpu, shape.wide_values())?,
            witness: CardWitness {
                bits: Buffer::new(gpu, shape.words)?,
                wide: Buffer::new(gpu, shape.wide_values())?,
            },
            h: Totals::new(gpu, counts(Query::H))?,
            l: Totals::new(gpu, counts(Query::L))?,
            a: Totals::new(gpu, counts(Query::A))?,
            b_g1: Totals::new(gpu, counts(Query::B1))?,
            b_g2: Totals::new(gpu, counts(Query::B2))?,
            marks: vec![Event::new(gpu)?],
            stages: Vec::new(),
            downloaded: Event::new(gpu)?,
            link_bytes: 0,
        })
    }

    /// The bytes of the card that [`new`](Self::new) takes.
    pub fn bytes(shape: &Shape, runs: Runs) -> usize {
        // A projective point has three coordinates.
        let totals =
            |query: Query| Counts::new(query, shape, runs).all() * query.point_bytes() / 2 * 3;
        shape.words * size_of::<u64>()
            + shape.wide_values() * size_of::<Scalar>()
            + Query::ALL.into_iter().map(totals).sum::<usize>()
    }

    /// The results of a query in G1.
    pub fn g1(&self, query: Query) -> &Totals<G1Affine> {
        [&self.h, &self.l, &self.a, &self.b_g1][query as usize]
    }

    /// Starts copying a witness whose shape has been checked.
    pub fn upload(&mut self, witness: &Witness) -> Result<()> {
        join(witness, Segment::bits, self.host_bits.wait()?);
        join(witness, Segment::wide, self.host_wide.wait()?);
        self.send()
    }

    /// The same for random values, which satisfy no circuit but take as long to prove.
    pub fn upload_noise(&mut self) -> Result<()> {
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
        self.link_bytes = bits.cast::<u8>().len() + wide.cast::<u8>().len();
        self.uploads.record(&self.uploaded)
    }

    /// Holds the stream's later work back until the witness is on the card.
    pub fn arrive(&self, stream: &Stream) -> Result<()> {
        stream.follow(&self.uploaded)
    }

    pub fn begin(&mut self, stream: &Stream) -> Result<()> {
        self.stages.clear();
        self.arrive(stream)?;
        stream.record(&self.marks[0])
    }

    /// Counts the time since the last mark as waiting for this many bytes of the key.
    pub fn end_wait_for_link(&mut self, stream: &Stream, bytes: usize) -> Result<()> {
        self.link_bytes += bytes;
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
        for totals in [&mut self.h, &mut self.l, &mut self.a, &mut self.b_g1] {
            totals.download(stream)?;
        }
        self.b_g2.download(stream)?;
        stream.record(&self.downloaded)
    }

    /// Waits for the card.
    pub fn finish(&mut self) -> Result<(Sums, Timings)> {
        self.downloaded.wait()?;
        let end = Instant::now() - self.downloaded.since(&self.marks[self.stages.len()])?;
        let stages = (self.stages.iter().zip(self.marks.windows(2)))
            .map(|(&stage, marks)| Ok((stage, marks[1].since(&marks[0])?)))
            .collect::<Result<Vec<_>>>()?;
        let sums = Sums {
            h: self.h.sum()?,
            l: self.l.sum()?,
            a: self.a.sum()?,
            b_g1: self.b_g1.sum()?,
            b_g2: self.b_g2.sum()?,
        };
        Ok((sums, Timings::ending_at(end, &stages, self.link_bytes)))
    }
}

/// Writes one part of each segment, one after another.
fn join<T: Plain>(witness: &Witness, part: fn(&Segment) -> &[T], mut target: &mut [T]) {
    for items in witness.segments().iter().map(part) {
        let (here, rest) = target.split_at_mut(items.len());
        here.copy_from_slice(items);
        target = rest;
    }
}
