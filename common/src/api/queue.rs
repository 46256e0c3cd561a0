//! The backlog, now and over time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::{CircuitId, Priority, ProofKind};
use crate::time::Timestamp;

/// The backlog.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueView {
    /// One entry for each circuit served.
    pub circuits: Vec<CircuitQueue>,
    /// The workers wanted in all, if each has every key.
    #[serde(default)]
    pub wanted_workers: u64,
    /// The time in which the wanted workers would clear the backlog.
    #[serde(default)]
    pub clear_within_ms: u64,
    /// The coordinator's clock.
    #[serde(default)]
    pub at_ms: Timestamp,
}

impl QueueView {
    /// The circuits of one kind: one for each sector size whose verifying key the coordinator has.
    pub fn of_kind(&self, kind: ProofKind) -> impl Iterator<Item = &CircuitQueue> {
        (self.circuits.iter()).filter(move |queue| queue.circuit.kind() == kind)
    }
}

/// The backlog of one circuit.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CircuitQueue {
    /// The circuit.
    pub circuit: CircuitId,
    /// Partitions that wait for a worker.
    pub queued: u64,
    /// The same, by priority.
    pub queued_by_priority: BTreeMap<Priority, u64>,
    /// Partitions that workers hold.
    pub running: u64,
    /// Active workers that have the circuit's key.
    pub workers: usize,
    /// The fleet's usual time from a claim to its verified proof.
    pub usual_partition_ms: Option<u64>,
    /// Whether its key is a test key, whose proofs the chain rejects.
    #[serde(default)]
    pub test_key: bool,
    /// The time from one proof to the next on a typical busy worker, as last measured.
    pub pace_ms: Option<u64>,
    /// The workers that would clear the backlog in time: at least one, unless there is no backlog.
    #[serde(default)]
    pub wanted_workers: u64,
    /// How long the active workers need for the backlog, if there are any and their speed is known.
    pub clear_ms: Option<u64>,
    /// The age of the oldest queued partition.
    pub oldest_queued_ms: Option<u64>,
    /// Jobs done in the last fifteen minutes, as a rate.
    #[serde(default)]
    pub sectors_per_hour: f64,
}

/// The queue over time.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// The time between samples. One is missing where no coordinator ran.
    pub step_ms: u64,
    /// The samples, oldest first.
    pub samples: Vec<HistorySample>,
}

/// The queue at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HistorySample {
    /// When it was taken.
    pub at_ms: Timestamp,
    /// One entry for each circuit that was served.
    pub circuits: Vec<CircuitSample>,
}

/// One circuit's queue at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CircuitSample {
    /// The circuit.
    pub circuit: CircuitId,
    /// Partitions that waited for a worker, by priority.
    pub queued_by_priority: BTreeMap<Priority, u64>,
    /// Partitions that workers held.
    pub running: u64,
    /// Active workers that had the circuit's key.
    pub workers: usize,
    /// The time from one proof to the next on a typical busy worker, as it is remembered for when all
    /// have left. A lone worker does not raise it.
    pub pace_ms: Option<u64>,
    /// The number of jobs that had ever been done by then.
    pub done: u64,
}
