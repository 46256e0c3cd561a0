//! The queue inside one process.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::watch;

use super::{Appetite, Delivery, Hold, Lane, Publisher, QueueError, Subscriber};
use crate::ids::PartitionId;

/// A queue in memory. Its clones are the same queue.
#[derive(Clone, Default)]
pub struct MemoryQueue {
    state: Arc<watch::Sender<State>>,
}

#[derive(Default)]
struct State {
    ready: BTreeMap<Lane, VecDeque<PartitionId>>,
    /// How many idle workers wait on each lane.
    idle: BTreeMap<Lane, usize>,
}

impl State {
    fn pop(&mut self, lane: &Lane, appetite: Appetite) -> Option<PartitionId> {
        let reserved = match appetite {
            Appetite::Idle => 0,
            Appetite::Busy => self.idle.get(lane).copied().unwrap_or(0),
        };
        let ready = self.ready.get_mut(lane)?;
        (ready.len() > reserved).then(|| ready.pop_front())?
    }
}

#[async_trait]
impl Publisher for MemoryQueue {
    async fn publish(&self, lane: &Lane, partitions: &[PartitionId]) -> Result<(), QueueError> {
        self.state.send_modify(|state| {
            let ready = state.ready.entry(lane.clone()).or_default();
            ready.extend(partitions.iter().cloned());
        });
        Ok(())
    }

    async fn depth(&self, lane: &Lane) -> Result<u64, QueueError> {
        let state = self.state.borrow();
        Ok(state.ready.get(lane).map_or(0, |ready| ready.len() as u64))
    }

    async fn purge(&self, lane: &Lane) -> Result<(), QueueError> {
        self.state
            .send_modify(|state| drop(state.ready.remove(lane)));
        Ok(())
    }
}

#[async_trait]
impl Subscriber for MemoryQueue {
    async fn take(&self, lanes: &[Lane], appetite: Appetite) -> Result<Delivery, QueueError> {
        let _waiting = (appetite == Appetite::Idle).then(|| IdleWait::new(self, lanes));
        let mut changes = self.state.subscribe();
        loop {
            let mut taken = None;
            self.state.send_if_modified(|state| {
                let pop = |lane: &Lane| Some((lane.clone(), state.pop(lane, appetite)?));
                taken = lanes.iter().find_map(pop);
                false
            });
            if let Some((lane, partition)) = taken {
                let hold = Box::new(Held {
                    queue: self.clone(),
                    message: Some((lane.clone(), partition.clone())),
                });
                return Ok(Delivery {
                    lane,
                    partition,
                    hold,
                });
            }
            changes.changed().await.expect("self owns the sender");
        }
    }
}

/// Counts an idle worker as waiting for as long as it lives.
struct IdleWait<'a> {
    queue: &'a MemoryQueue,
    lanes: &'a [Lane],
}

impl<'a> IdleWait<'a> {
    fn new(queue: &'a MemoryQueue, lanes: &'a [Lane]) -> Self {
        let wait = Self { queue, lanes };
        wait.count(1);
        wait
    }

    fn count(&self, change: isize) {
        self.queue.state.send_modify(|state| {
            for lane in self.lanes {
                let waiting = state.idle.entry(lane.clone()).or_default();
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

struct Held {
    queue: MemoryQueue,
    message: Option<(Lane, PartitionId)>,
}

#[async_trait]
impl Hold for Held {
    async fn acknowledge(mut self: Box<Self>) {
        self.message = None;
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some((lane, partition)) = self.message.take() {
            self.queue.state.send_modify(|state| {
                state.ready.entry(lane).or_default().push_front(partition);
            });
        }
    }
}
