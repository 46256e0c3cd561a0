//! Timing a proof's stages on a GPU, with an event at the end of each.

use std::time::Instant;

use tenfold_kernels::{Event, Gpu, Result, Stream};

use crate::timings::{Stage, Timings};

/// How many stages the host may enqueue ahead of the GPU. They have a few hundred kernels.
const STAGES_AHEAD: usize = 16;

pub(super) struct Stopwatch {
    /// An event for the proof's start, and then one for the end of each of `stages`.
    marks: Vec<Event>,
    stages: Vec<Stage>,
    /// The end of the results' download. In a batch, that follows the last proof's turn.
    stopped: Event,
    /// What has crossed PCIe for this proof so far.
    pub pcie_bytes: usize,
}

impl Stopwatch {
    pub fn new(gpu: &Gpu) -> Result<Stopwatch> {
        Ok(Stopwatch {
            marks: vec![Event::new(gpu)?],
            stages: Vec::new(),
            stopped: Event::new(gpu)?,
            pcie_bytes: 0,
        })
    }

    /// Marks the start of a proof's work on the stream.
    pub fn start(&mut self, stream: &Stream) -> Result<()> {
        self.stages.clear();
        stream.record(&self.marks[0])
    }

    /// Counts the stream's work since the last mark as `stage`.
    pub fn end_stage(&mut self, stream: &Stream, stage: Stage) -> Result<()> {
        self.stages.push(stage);
        if self.marks.len() == self.stages.len() {
            self.marks.push(Event::new(stream.gpu())?);
        }
        stream.record(&self.marks[self.stages.len()])
    }

    /// Waits until the GPU has finished all but the last few stages.
    ///
    /// A proof in chunks has thousands of kernels. Enqueued at once they would fill the driver's
    /// queue, and a launch that waits for room there also holds up an urgent proof's launches.
    pub fn keep_pace(&self) -> Result<()> {
        let mark = self.stages.len().checked_sub(STAGES_AHEAD);
        mark.map_or(Ok(()), |mark| self.marks[mark].wait())
    }

    /// Marks the end of the proof's work on the stream.
    pub fn stop(&self, stream: &Stream) -> Result<()> {
        stream.record(&self.stopped)
    }

    /// Waits for that end.
    pub fn timings(&self) -> Result<Timings> {
        self.stopped.wait()?;
        let end = Instant::now() - self.stopped.since(&self.marks[self.stages.len()])?;
        let stages = (self.stages.iter().zip(self.marks.windows(2)))
            .map(|(&stage, marks)| Ok((stage, marks[1].since(&marks[0])?)))
            .collect::<Result<Vec<_>>>()?;
        Ok(Timings::ending_at(end, &stages, self.pcie_bytes))
    }
}
