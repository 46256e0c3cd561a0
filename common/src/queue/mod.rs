//! The message queues that tell workers that there is work.
//!
//! The coordinator publishes one message for each partition that needs a worker. A message is only
//! a ticket: the worker sends it back in a claim, and the coordinator then chooses which partition
//! to grant. So a message can be lost, duplicated or stale without harm. The coordinator counts the
//! messages, and republishes those that are missing.

mod amqp;
mod memory;
mod poll_order;

use std::fmt;

use async_trait::async_trait;

pub use self::amqp::AmqpQueue;
pub use self::memory::MemoryQueue;
pub use self::poll_order::PollOrder;
pub use crate::compat::queue::*;
use crate::ids::{CircuitId, PartitionId, Priority};

/// Names one queue. There is one for each circuit and priority.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId {
    /// The circuit.
    pub circuit: CircuitId,
    /// The priority.
    pub priority: Priority,
}

impl QueueId {
    /// Every queue of `circuits`, the most urgent first.
    pub fn all(circuits: &[CircuitId]) -> Vec<Self> {
        let at = |priority| {
            let circuits = circuits.iter().cloned();
            circuits.map(move |circuit| Self { circuit, priority })
        };
        Priority::ALL.into_iter().flat_map(at).collect()
    }
}

impl fmt::Display for QueueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.circuit, self.priority)
    }
}

/// The broker cannot be reached, or refused.
#[derive(Debug, thiserror::Error)]
#[error("queue: {0}")]
pub struct QueueError(pub String);

/// The coordinator's end of the queues.
#[async_trait]
pub trait Publisher: Send + Sync {
    /// Appends one message for each partition, and returns once the broker has them all.
    async fn publish(&self, queue: &QueueId, partitions: &[PartitionId]) -> Result<(), QueueError>;

    /// Counts the messages that no worker holds. Creates the queue if it is missing.
    async fn depth(&self, queue: &QueueId) -> Result<u64, QueueError>;

    /// Drops the messages that no worker holds.
    async fn purge(&self, queue: &QueueId) -> Result<(), QueueError>;

    /// Drops up to `most` of the messages that no worker holds, and returns how many. The default
    /// drops none.
    async fn discard(&self, _queue: &QueueId, _most: u64) -> Result<u64, QueueError> {
        Ok(0)
    }

    /// Succeeds if the broker takes messages. It adds none to any queue. The default tries nothing.
    async fn check_writes(&self) -> Result<(), QueueError> {
        Ok(())
    }
}

/// Decides which of several waiting workers gets the next message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsumerPriority {
    /// The worker holds no partition, and is served first.
    Idle,
    /// The worker holds partitions, and wants its next one early.
    Busy,
}

/// A worker's end of the queues.
#[async_trait]
pub trait Subscriber: Send + Sync {
    /// Takes one message from the first of `queues` that has any, or else waits for one.
    ///
    /// Nothing is prefetched, and dropping the future loses no message.
    async fn take(
        &self,
        queues: &[QueueId],
        priority: ConsumerPriority,
    ) -> Result<Delivery, QueueError>;
}

/// A message that a worker holds. Dropping it puts the message back in its queue.
pub struct Delivery {
    /// The queue that the message came from.
    pub lane: QueueId,
    /// The partition that the message was published for. The claim may be granted another one.
    pub partition: PartitionId,
    unacknowledged: Box<dyn Unacknowledged>,
}

impl Delivery {
    /// Removes the message for good. If that fails, it is merely delivered again.
    pub async fn acknowledge(self) {
        self.unacknowledged.acknowledge().await;
    }
}

/// Keeps a message from other workers until it is acknowledged or dropped.
#[async_trait]
trait Unacknowledged: Send + Sync {
    async fn acknowledge(self: Box<Self>);
}
