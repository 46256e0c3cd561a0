//! Getting work through the broker: a message, which a claim then exchanges for a partition.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use tenfold_common::ids::{CircuitId, Lane, Priority};
use tenfold_common::protocol::Verdict;
use tenfold_common::queue::{ConsumerPriority, Delivery, PollOrder, QueueId, Subscriber};
use tenfold_common::retry::backoff;
use tokio::time::sleep;

use super::{Pauses, Vacancy, Work, yield_after};
use crate::Engine;

/// After a partition came by polling, the queue gets only this long before the worker polls again.
const QUEUE_TIMEOUT_WHILE_POLLING: Duration = Duration::from_millis(50);

pub(crate) struct Broker {
    queue: Arc<dyn Subscriber>,
    /// The circuits that `order` was made for.
    circuits: Vec<CircuitId>,
    order: PollOrder,
    /// The pauses after putting a message back. They grow until the next grant.
    pauses: Pauses,
    /// Whether the last partition came by the polling fallback, without a message.
    is_polling: bool,
}

impl Broker {
    pub(super) fn new(queue: Arc<dyn Subscriber>) -> Self {
        Self {
            queue,
            circuits: Vec::new(),
            order: PollOrder::new(&[]),
            pauses: Pauses::default(),
            is_polling: false,
        }
    }

    pub(super) async fn try_next<E: Engine>(&mut self, vacancy: Vacancy<'_, E>) -> Option<Work> {
        if self.circuits != vacancy.circuits {
            self.circuits = vacancy.circuits.to_vec();
            self.order = PollOrder::new(&self.circuits);
        }
        let work = self.wait_and_claim(vacancy).await?;
        self.pauses = Pauses::default();
        self.is_polling = work.delivery.is_none();
        if self.circuits.contains(&work.grant.circuit) {
            self.order.prefer(&work.grant.circuit);
        }
        Some(work)
    }

    /// Waits for a message and claims a partition with it. It also polls the coordinator, in case
    /// the broker is down or somebody takes its messages.
    ///
    /// It returns nothing as soon as the wait should begin again on other terms: the enrolment has
    /// changed, the worker has become idle, a slot that is not the spare one has become free, or a
    /// WindowPoSt has taken every device from sealing.
    async fn wait_and_claim<E: Engine>(&mut self, mut vacancy: Vacancy<'_, E>) -> Option<Work> {
        let (shared, lane, is_spare) = (vacancy.shared, vacancy.slots.lane, vacancy.slot.is_spare);
        let (priority, poll_every) = match lane {
            // It overtakes whatever the worker holds. So the loop never has to subscribe anew.
            Lane::WinningPost => (ConsumerPriority::Idle, vacancy.heartbeat_interval / 3),
            _ => (
                shared.leases.consumer_priority(),
                vacancy.heartbeat_interval,
            ),
        };
        let is_busy = priority == ConsumerPriority::Busy;
        let mut poll_after = match self.is_polling {
            true => QUEUE_TIMEOUT_WHILE_POLLING,
            false => poll_every,
        };

        let mut queues = self.order.order();
        queues.retain(|queue| !is_spare || queue.priority == Priority::Critical);
        let mut message = std::pin::pin!(take(&*self.queue, &queues, priority));
        let delivery = loop {
            tokio::select! {
                biased;
                () = shared.stop.cancelled() => return None,
                _ = vacancy.changes.changed() => return None,
                () = shared.devices.until_all_reserved(true), if lane == Lane::Sealing => return None,
                delivery = &mut message => break delivery,
                () = vacancy.slots.vacancy(), if is_spare => return None,
                () = shared.leases.idle(), if is_busy => return None,
                () = sleep(poll_after) => {}
            }
            if let Some(work) = vacancy.claim_overdue().await {
                if !self.is_polling {
                    tracing::warn!("no message came for waiting work, so it is claimed by polling");
                }
                return Some(work);
            }
            poll_after = poll_every;
        };

        self.order.took(&delivery.lane);
        let request = vacancy.request(Some(delivery.partition.clone()));
        let answer = vacancy.until_answered(|| shared.dispatcher.send_claim(&request));
        let response = answer.await.unwrap_or_else(yield_after);
        match response.verdict {
            Verdict::Granted(grant) => {
                // A coordinator of release 0.1.0 names no priority, and grants the message's own job.
                let priority = response.priority.unwrap_or(delivery.lane.priority);
                return Some(Work {
                    grant: *grant,
                    delivery: Some(delivery),
                    is_critical: priority == Priority::Critical,
                });
            }
            Verdict::Skip => delivery.acknowledge().await,
            Verdict::Yield => {
                drop(delivery);
                tokio::select! {
                    () = sleep(self.pauses.next(lane)) => {}
                    () = shared.leases.idle(), if is_busy => {}
                    () = shared.stop.cancelled() => {}
                }
            }
        }
        None
    }
}

/// Waits for the next message, through any outage of the broker.
async fn take(broker: &dyn Subscriber, queues: &[QueueId], priority: ConsumerPriority) -> Delivery {
    let mut is_logged = false;
    let take = || broker.take(queues, priority);
    let taken = take.retry(backoff()).notify(|error, _| {
        if !std::mem::replace(&mut is_logged, true) {
            tracing::warn!("cannot take a message for now: {error}");
        }
    });
    taken.await.expect("the retries have no end")
}
