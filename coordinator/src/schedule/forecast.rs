//! When a waiting job should be done, if no more work arrived and the fleet stayed as it is.

use std::collections::BTreeMap;
use std::time::Duration;

use tenfold_common::ids::{Account, CircuitId};
use tenfold_common::queue::QueueId;
use tenfold_common::time::Timestamp;

use super::{Lines, Weights, level};
use crate::fleet::Fleet;

/// A job counts as late unless it could take this many times its estimate, since others may yet arrive.
const CAUTION: f64 = 1.5;

/// What lies in the way of one submitter's line in one queue. All times are the whole fleet's, in ms.
pub(crate) struct Forecast {
    /// The partitions in the line.
    length: u64,
    /// The time of each.
    partition: f64,
    /// The time of all that is more urgent.
    urgent: f64,
    /// For each other line of this level, its time, and its weight divided by this submitter's.
    beside: Vec<(f64, f64)>,
    /// The time of the submitter's own other lines of this level, which go by age together with this one.
    own_elsewhere: f64,
    /// From a partition's claim to its proof.
    last_proof: Duration,
}

/// The time between the proofs of all workers with the key together, unless there is no such worker.
fn fleet_pace(fleet: &Fleet, circuit: &CircuitId) -> Option<f64> {
    let (typical, intervals) = (fleet.pace_ms(circuit), fleet.proof_intervals(circuit));
    let rate: f64 = intervals
        .iter()
        .map(|it| 1.0 / it.unwrap_or(typical) as f64)
        .sum();
    (rate > 0.0).then(|| 1.0 / rate)
}

impl Forecast {
    /// None if no worker could prove the line's jobs.
    pub fn new(
        queue: &QueueId,
        submitter: &Account,
        lines: &Lines,
        weights: &Weights,
        fleet: &Fleet,
    ) -> Option<Self> {
        let partition = fleet_pace(fleet, &queue.circuit)?;
        let (mut urgent, mut of_level) = (0.0, BTreeMap::<_, f64>::new());
        for (other, lines) in lines.by_queue().filter(|(it, _)| level(it) >= level(queue)) {
            let is_shared = fleet
                .with_key(&queue.circuit)
                .any(|it| it.circuits.contains(&other.circuit));
            let pace = fleet_pace(fleet, &other.circuit)
                .filter(|_| is_shared)
                .unwrap_or(0.0);
            for (name, length) in lines
                .iter()
                .filter(|(it, _)| (other, it) != (queue, submitter))
            {
                match level(other) == level(queue) {
                    true => *of_level.entry(name).or_default() += *length as f64 * pace,
                    false => urgent += *length as f64 * pace,
                }
            }
        }
        let own_elsewhere = of_level.remove(submitter).unwrap_or(0.0);
        let weight = f64::from(weights.of(submitter));
        let beside = of_level
            .into_iter()
            .map(|(name, time)| (time, f64::from(weights.of(name)) / weight));
        Some(Self {
            length: lines.length(queue, submitter).max(1),
            partition,
            urgent,
            beside: beside.collect(),
            own_elsewhere,
            last_proof: fleet.usual_time(&queue.circuit).unwrap_or_default(),
        })
    }

    /// The time until the first `partitions` of the line are proved.
    pub fn time_for(&self, partitions: u64) -> Duration {
        let partitions = partitions.min(self.length) as f64;
        let own = partitions * (self.partition + self.own_elsewhere / self.length as f64);
        let others: f64 = self
            .beside
            .iter()
            .map(|(time, ratio)| time.min(own * ratio))
            .sum();
        Duration::from_secs_f64((self.urgent + own + others) / 1000.0) + self.last_proof
    }

    /// Whether a job that ends with the first `partitions` of the line might miss `wanted_by`.
    pub fn is_late(&self, partitions: u64, wanted_by: Timestamp, now: Timestamp) -> bool {
        now + self.time_for(partitions).mul_f64(CAUTION) >= wanted_by
    }
}
