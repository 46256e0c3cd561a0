//! What belongs to one proof in flight: its witness, its results, and the events that time it.

use std::time::Instant;

use blstrs::{G1Affine, G2Affine, Scalar};
use group::Group;
use tenfold_kernels::msm::Plan;
use tenfold_kernels::{Buffer, Curve, Event, Gpu, Pinned, Plain, Stream, View};
use tenfold_pce::{Segment, Witness};

use super::Plans;
use super::circuit::{CardWitness, Circuit};
use crate::error::Result;
use crate::proof::Sums;
use crate::timings::{Stage, Timings};

/// The results of one query: the total of each window, and then the sum over the bits.
pub(super) struct Totals<G: Curve> {
    plan: Plan,
    on_card: Buffer<G::Curve>,
    on_host: Pinned<G::Curve>,
}

impl<G: Curve> Totals<G> {
    fn new(stream: &Stream, plan: Plan) -> Result<Totals<G>> {
        Ok(Totals {
            plan,
            // H has no bits, and leaves the identity there.
            on_card: stream.upload(&vec![G::Curve::identity(); plan.windows() + 1])?,
            on_host: Pinned::new(stream.gpu(), plan.windows() + 1)?,
        })
    }

    pub fn windows(&self) -> View<'_, G::Curve> {
        self.on_card.slice(..self.plan.windows())
    }

    pub fn bits(&self) -> View<'_, G::Curve> {
        self.on_card.slice(self.plan.windows()..)
    }

    fn download(&mut self, stream: &Stream) -> Result<()> {
        Ok(stream.receive(self.on_card.view(), &mut self.on_host)?)
    }

    fn sum(&mut self) -> Result<G::Curve> {
        let (windows, bits) = self.on_host.wait()?.split_at(self.plan.windows());
        Ok(self.plan.combine(windows) + bits[0])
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
}

impl Slot {
    pub fn new(gpu: &Gpu, circuit: &Circuit, plans: Plans) -> Result<Slot> {
        let uploads = Stream::new(gpu)?;
        Ok(Slot {
            uploaded: Event::new(gpu)?,
            host_bits: Pinned::new(gpu, circuit.words())?,
            host_wide: Pinned::new(gpu, circuit.wide_values())?,
            witness: CardWitness {
                bits: Buffer::new(gpu, circuit.words())?,
                wide: Buffer::new(gpu, circuit.wide_values())?,
            },
            h: Totals::new(&uploads, plans.h)?,
            l: Totals::new(&uploads, plans.wide)?,
            a: Totals::new(&uploads, plans.wide)?,
            b_g1: Totals::new(&uploads, plans.b)?,
            b_g2: Totals::new(&uploads, plans.b)?,
            marks: vec![Event::new(gpu)?],
            stages: Vec::new(),
            uploads,
        })
    }

    /// Starts copying a witness whose shape has been checked.
    pub fn upload(&mut self, witness: &Witness) -> Result<()> {
        join(witness, Segment::bits, self.host_bits.wait()?);
        self.uploads
            .send(&mut self.host_bits, self.witness.bits.view())?;
        join(witness, Segment::wide, self.host_wide.wait()?);
        self.uploads
            .send(&mut self.host_wide, self.witness.wide.view())?;
        Ok(self.uploads.record(&self.uploaded)?)
    }

    pub fn begin(&mut self, stream: &Stream) -> Result<()> {
        self.stages.clear();
        stream.follow(&self.uploaded)?;
        Ok(stream.record(&self.marks[0])?)
    }

    /// Counts the stream's work since the last mark as `stage`.
    pub fn end_stage(&mut self, stream: &Stream, stage: Stage) -> Result<()> {
        self.stages.push(stage);
        if self.marks.len() == self.stages.len() {
            self.marks.push(Event::new(stream.gpu())?);
        }
        Ok(stream.record(&self.marks[self.stages.len()])?)
    }

    pub fn download(&mut self, stream: &Stream) -> Result<()> {
        for totals in [&mut self.h, &mut self.l, &mut self.a, &mut self.b_g1] {
            totals.download(stream)?;
        }
        self.b_g2.download(stream)
    }

    /// Waits for the card.
    pub fn finish(&mut self) -> Result<(Sums, Timings)> {
        self.marks[self.stages.len()].wait()?;
        let end = Instant::now();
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
        Ok((sums, Timings::ending_at(end, &stages)))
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
