//! The queue that hands partitions to workers.
//!
//! A message is only a hint that a partition may be owed. It can be lost, doubled or stale without
//! harm, because the worker must still claim the partition, and the coordinator republishes.

mod amqp;
mod memory;
mod rota;

use std::fmt;

use async_trait::async_trait;

pub use self::amqp::AmqpQueue;
pub use self::memory::MemoryQueue;
pub use self::rota::Rota;
use crate::ids::{CircuitId, PartitionId, Priority};

/// The messages of one circuit at one priority, first in, first out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    /// The circuit.
    pub circuit: CircuitId,
    /// The priority.
    pub priority: Priority,
}

impl Lane {
    /// Every lane of `circuits`, the most urgent first.
    pub fn all(circuits: &[CircuitId]) -> Vec<Self> {
        let at = |priority| {
            let circuits = circuits.iter().cloned();
            circuits.map(move |circuit| Self { circuit, priority })
        };
        Priority::ALL.into_iter().flat_map(at).collect()
    }
}

impl fmt::Display for Lane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.circuit, self.priority)
    }
}

/// The queue cannot be reached, or refused.
#[derive(Debug, thiserror::Error)]
#[error("queue: {0}")]
pub struct QueueError(pub String);

/// The coordinator's end of the queue.
#[async_trait]
pub trait Publisher: Send + Sync {
    /// Appends one message for each partition, and returns once the queue has them all.
    async fn publish(&self, lane: &Lane, partitions: &[PartitionId]) -> Result<(), QueueError>;

    /// The messages that no worker holds. Creates the lane if it is missing.
    async fn depth(&self, lane: &Lane) -> Result<u64, QueueError>;

    /// Drops the messages that no worker holds.
    async fn purge(&self, lane: &Lane) -> Result<(), QueueError>;
}

/// Whether a worker that asks for a message already has work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appetite {
    /// It has none, and is served first.
    Idle,
    /// It wants its next partition early.
    Busy,
}

/// A worker's end of the queue.
#[async_trait]
pub trait Subscriber: Send + Sync {
    /// Takes one message from the first of `lanes` that has any, or else waits for one.
    ///
    /// Nothing is prefetched, and dropping the future loses no message.
    async fn take(&self, lanes: &[Lane], appetite: Appetite) -> Result<Delivery, QueueError>;
}

/// A message that a worker holds. Dropping it puts it back.
pub struct Delivery {
    /// The lane that it came from.
    pub lane: Lane,
    /// The partition that it names.
    pub partition: PartitionId,
    hold: Box<dyn Hold>,
}

impl Delivery {
    /// Removes the message for good. If that fails, it is merely delivered again.
    pub async fn acknowledge(self) {
        self.hold.acknowledge().await;
    }
}

/// Keeps a message from other workers until it is acknowledged or dropped.
#[async_trait]
trait Hold: Send + Sync {
    async fn acknowledge(self: Box<Self>);
}
