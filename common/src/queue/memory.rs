//! The queues inside one process, for `tenfold serve`.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

use super::{
    ConsumerPriority, Delivery, Publisher, QueueError, QueueId, Subscriber, Unacknowledged,
};
use crate::ids::PartitionId;

/// A broker in memory. Its clones share their messages.
#[derive(Clone, Default)]
pub struct MemoryQueue {
    state: Arc<watch::Sender<State>>,
}

#[derive(Default)]
struct State {
    ready: BTreeMap<QueueId, VecDeque<PartitionId>>,
    /// How many idle workers wait on each queue.
    idle: BTreeMap<QueueId, usize>,
}

impl State {
    /// Takes a message. A busy worker must leave one for each idle worker that is waiting.
    fn pop(&mut self, queue: &QueueId, priority: ConsumerPriority) -> Option<PartitionId> {
        let reserved = match priority {
            ConsumerPriority::Idle => 0,
            ConsumerPriority::Busy => self.idle.get(queue).copied().unwrap_or(0),
        };
        let ready = self.ready.get_mut(queue)?;
        (ready.len() > reserved).then(|| ready.pop_front())?
    }
}

#[async_trait]
impl Publisher for MemoryQueue {
    async fn publish(&self, queue: &QueueId, partitions: &[PartitionId]) -> Result<(), QueueError> {
        self.state.send_modify(|state| {
            let ready = state.ready.entry(queue.clone()).or_default();
            ready.extend(partitions.iter().cloned());
        });
        Ok(())
    }

    async fn depth(&self, queue: &QueueId) -> Result<u64, QueueError> {
        let state = self.state.borrow();
        Ok(state.ready.get(queue).map_or(0, |ready| ready.len() as u64))
    }

    async fn purge(&self, queue: &QueueId) -> Result<(), QueueError> {
        self.state
            .send_modify(|state| drop(state.ready.remove(queue)));
        Ok(())
    }

    async fn discard(&self, queue: &QueueId, most: u64) -> Result<u64, QueueError> {
        let mut count = 0;
        self.state.send_modify(|state| {
            let ready = state.ready.entry(queue.clone()).or_default();
            count = ready.drain(..ready.len().min(most as usize)).count();
        });
        Ok(count as u64)
    }
}

#[async_trait]
impl Subscriber for MemoryQueue {
    async fn take(
        &self,
        queues: &[QueueId],
        priority: ConsumerPriority,
    ) -> Result<Delivery, QueueError> {
        let _waiting = (priority == ConsumerPriority::Idle).then(|| IdleWait::new(self, queues));
        let mut changes = self.state.subscribe();
        loop {
            let mut taken = None;
            self.state.send_if_modified(|state| {
                let pop = |queue: &QueueId| Some((queue.clone(), state.pop(queue, priority)?));
                taken = queues.iter().find_map(pop);
                false
            });
            if let Some((queue, partition)) = taken {
                let unacknowledged = Box::new(Held {
                    broker: self.clone(),
                    message: Some((queue.clone(), partition.clone())),
                });
                return Ok(Delivery {
                    lane: queue,
                    partition,
                    unacknowledged,
                });
            }
            changes.changed().await.expect("self owns the sender");
        }
    }
}

/// Counts an idle worker as waiting on its queues, until this is dropped.
struct IdleWait<'a> {
    broker: &'a MemoryQueue,
    queues: &'a [QueueId],
}

impl<'a> IdleWait<'a> {
    fn new(broker: &'a MemoryQueue, queues: &'a [QueueId]) -> Self {
        let wait = Self { broker, queues };
        wait.count(1);
        wait
    }

    fn count(&self, change: isize) {
        self.broker.state.send_modify(|state| {
            for queue in self.queues {
                let waiting = state.idle.entry(queue.clone()).or_default();
                *waiting = waiting.saturating_add_signed(change);
            }
        });
    }
}

impl Drop for IdleWait<'_> {
    fn drop(&mut self) {
        self.count(-1);
    }
}

/// A delivered message, which goes back to the front of its queue unless it is acknowledged.
struct Held {
    broker: MemoryQueue,
    message: Option<(QueueId, PartitionId)>,
}

#[async_trait]
impl Unacknowledged for Held {
    async fn acknowledge(mut self: Box<Self>) {
        self.message = None;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some((queue, partition)) = self.message.take() {
            self.broker.state.send_modify(|state| {
                state.ready.entry(queue).or_default().push_front(partition);
            });
        }
    }
}
