//! Where a proof's time went.

use std::time::{Duration, Instant};

/// A part of a proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stage {
    /// Evaluating the constraint rows.
    Rows,
    /// The number-theoretic transforms that give the quotient polynomial.
    Ntt,
    /// Sorting the H query's points by the digits of the quotient's coefficients.
    HSort,
    /// Adding the H query into buckets. On the CPU, the whole of that MSM.
    HAccumulate,
    /// The H query's bucket reduction: summing each bucket times its digit.
    HWeigh,
    /// The L, A and B queries' sums over the witness's bits.
    BitSums,
    /// The L, A and B queries' MSMs over the witness's full-width values.
    WideSums,
    /// Waiting for PCIe, or for the disk, to deliver a chunk of a key that streams.
    Link,
    /// Bringing a dense circuit's witness to a GPU.
    Witness,
    /// A dense circuit's MSMs over the witness in G1: L and A, and B if the proof needs it.
    DenseG1,
    /// A dense circuit's MSM over the witness in G2.
    DenseG2,
}

impl Stage {
    /// A name for tables and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Stage::Rows => "rows",
            Stage::Ntt => "ntt",
            Stage::HSort => "h_sort",
            Stage::HAccumulate => "h_accumulate",
            Stage::HWeigh => "h_weigh",
            Stage::BitSums => "bit_sums",
            Stage::WideSums => "wide_sums",
            Stage::Link => "link_wait",
            Stage::Witness => "witness_load",
            Stage::DenseG1 => "dense_g1",
            Stage::DenseG2 => "dense_g2",
        }
    }
}

/// A period that a proof spent in one stage without a break.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The stage.
    pub stage: Stage,
    /// When it began. For a GPU this is counted back from when the host saw the proof end.
    pub start: Instant,
    /// How long it took. For a GPU this is the time between two CUDA events.
    pub duration: Duration,
}

/// The stages of one proof, in order. A stage may occur more than once.
#[derive(Clone, Debug, Default)]
pub struct Timings {
    spans: Vec<Span>,
    link_bytes: usize,
}

impl Timings {
    /// The spans, in order.
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    /// The time for which the device worked on this proof.
    pub fn total(&self) -> Duration {
        self.spans.iter().map(|span| span.duration).sum()
    }

    /// The time in one stage.
    pub fn of(&self, stage: Stage) -> Duration {
        let own = self.spans.iter().filter(|span| span.stage == stage);
        own.map(|span| span.duration).sum()
    }

    /// The bytes that crossed the PCIe link to a GPU: the witness, and this proof's share of a key
    /// that streams.
    pub fn link_bytes(&self) -> usize {
        self.link_bytes
    }

    /// Runs `work` on the host, and records its time as a span of `stage`.
    pub(crate) fn measure<T>(&mut self, stage: Stage, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.spans.push(Span {
            stage,
            start,
            duration: start.elapsed(),
        });
        result
    }

    /// The timings of stages that ran back to back, and ended at `end`.
    pub(crate) fn ending_at(
        end: Instant,
        stages: &[(Stage, Duration)],
        link_bytes: usize,
    ) -> Timings {
        let mut next = end
            - stages
                .iter()
                .map(|(_, duration)| *duration)
                .sum::<Duration>();
        let span = |&(stage, duration): &(Stage, Duration)| {
            let start = next;
            next += duration;
            Span {
                stage,
                start,
                duration,
            }
        };
        Timings {
            spans: stages.iter().map(span).collect(),
            link_bytes,
        }
    }
}
