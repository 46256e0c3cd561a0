//! Getting work: a message from the queue, which is then exchanged for a partition by a claim.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use tenfold_common::api::WorkerStatus;
use tenfold_common::ids::{CircuitId, Lane, PartitionId, Priority};
use tenfold_common::protocol::{CallError, Claim, ClaimRequest, ClaimResponse, Grant, Verdict};
use tenfold_common::queue::{ConsumerPriority, Delivery, PollOrder, QueueId};
use tenfold_common::retry::backoff;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::Instrument;

use crate::Engine;
use crate::devices::Turn;
use crate::heartbeat::Enrolment;
use crate::slots::{Slot, Slots};
use crate::worker::Shared;

/// After a partition came by polling, the queue gets only this long before the worker polls again.
const QUEUE_TIMEOUT_WHILE_POLLING: Duration = Duration::from_millis(50);

/// The longest that the WinningPoSt's loop rests after it has put a message back.
const LONGEST_URGENT_PAUSE: Duration = Duration::from_millis(100);

/// Claims a partition whenever a slot of its lane is free, and starts an attempt at it. The
/// coordinator may answer with a partition of a more urgent lane.
pub(crate) struct ClaimLoop<E> {
    shared: Arc<Shared<E>>,
    slots: Slots,
    enrolment: watch::Receiver<Option<Enrolment>>,
    /// The lane's circuits, which `order` was made for.
    circuits: Vec<CircuitId>,
    order: PollOrder,
    /// The pauses after putting a message back. They grow until the next grant.
    pauses: <ExponentialBuilder as BackoffBuilder>::Backoff,
    /// Whether the last partition came by the polling fallback, without a message.
    is_polling: bool,
}

/// A granted partition, with the message that was exchanged for it if there was one.
struct Work {
    grant: Grant,
    delivery: Option<Delivery>,
    is_critical: bool,
}

impl<E: Engine> ClaimLoop<E> {
    pub fn new(shared: Arc<Shared<E>>, slots: Slots) -> Self {
        Self {
            enrolment: shared.enrolment.subscribe(),
            shared,
            slots,
            circuits: Vec::new(),
            order: PollOrder::new(&[]),
            pauses: backoff().build(),
            is_polling: false,
        }
    }

    /// Keeps every slot busy. Returns when the worker is told to stop and all attempts have ended.
    pub async fn run(mut self) {
        let mut attempts = JoinSet::new();
        while let Some((work, enrolment, slot)) = self.next().await {
            let Work {
                grant,
                delivery,
                is_critical,
            } = work;
            let PartitionId { job, index } = &grant.lease.partition;
            let span =
                tracing::error_span!("attempt", %job, partition = index, worker = %enrolment.id);
            let held = self.shared.leases.hold(&grant.lease);
            let shared = self.shared.clone();
            let turn = match grant.circuit.lane() {
                Lane::Sealing => Turn::Sealing { is_critical },
                Lane::WindowPost => {
                    let has_key = |device| shared.engine.loaded(device).contains(&grant.circuit);
                    Turn::WindowPost(shared.devices.reserve(has_key))
                }
                Lane::WinningPost => Turn::WinningPost,
            };
            let attempt = async move {
                shared.attempt(grant, held, slot, turn).await;
                if let Some(delivery) = delivery {
                    delivery.acknowledge().await;
                }
            };
            attempts.spawn(attempt.instrument(span));
            while attempts.try_join_next().is_some() {}
        }
        while attempts.join_next().await.is_some() {}
    }

    /// The next partition, or none if the worker is told to stop.
    async fn next(&mut self) -> Option<(Work, Enrolment, Slot)> {
        let stop = self.shared.stop.clone();
        while !stop.is_cancelled() {
            let slot = stop.run_until_cancelled(self.slots.take()).await?;
            if self.slots.lane == Lane::Sealing {
                // Sealing that no device would start is better left to other workers.
                let unreserved = self.shared.devices.until_all_reserved(false);
                stop.run_until_cancelled(unreserved).await?;
            }
            let Some(enrolment) = self.active_enrolment() else {
                stop.run_until_cancelled(self.enrolment.changed()).await;
                continue;
            };
            if let Some(work) = self.try_next(&enrolment, &slot).await {
                self.pauses = backoff().build();
                self.is_polling = work.delivery.is_none();
                if self.circuits.contains(&work.grant.circuit) {
                    self.order.prefer(&work.grant.circuit);
                }
                return Some((work, enrolment, slot));
            }
        }
        None
    }

    /// The latest enrolment, if it allows work in this lane.
    fn active_enrolment(&mut self) -> Option<Enrolment> {
        let latest = self.enrolment.borrow_and_update();
        let enrolment = latest.as_ref()?;
        let mut circuits = enrolment.circuits.clone();
        circuits.retain(|circuit| circuit.lane() == self.slots.lane);
        if self.circuits != circuits {
            self.order = PollOrder::new(&circuits);
            self.circuits = circuits;
        }
        let is_active = enrolment.status == WorkerStatus::Active && !self.circuits.is_empty();
        is_active.then(|| enrolment.clone())
    }

    /// Waits for a message and claims a partition with it. It also polls the coordinator, in case
    /// the broker is down or somebody takes its messages.
    ///
    /// It returns nothing as soon as the wait should begin again on other terms: the enrolment has
    /// changed, the worker has become idle, a slot that is not the spare one has become free, or a
    /// WindowPoSt has taken every device from sealing. A claim is never interrupted, because a grant
    /// that nobody reads would cost a whole lease.
    async fn try_next(&mut self, enrolment: &Enrolment, slot: &Slot) -> Option<Work> {
        let (shared, lane) = (self.shared.clone(), self.slots.lane);
        let (priority, poll_every, longest_pause) = match lane {
            // It overtakes whatever the worker holds. So the loop never has to subscribe anew.
            Lane::WinningPost => (
                ConsumerPriority::Idle,
                enrolment.heartbeat_interval / 3,
                LONGEST_URGENT_PAUSE,
            ),
            _ => (
                shared.leases.consumer_priority(),
                enrolment.heartbeat_interval,
                Duration::MAX,
            ),
        };
        let is_busy = priority == ConsumerPriority::Busy;
        let mut changes = self.enrolment.clone();
        let mut poll_after = match self.is_polling {
            true => QUEUE_TIMEOUT_WHILE_POLLING,
            false => poll_every,
        };

        let mut queues = self.order.order();
        queues.retain(|queue| !slot.is_spare || queue.priority == Priority::Critical);
        let mut message = std::pin::pin!(shared.take(&queues, priority));
        let delivery = loop {
            tokio::select! {
                biased;
                () = shared.stop.cancelled() => return None,
                _ = changes.changed() => return None,
                () = shared.devices.until_all_reserved(true), if lane == Lane::Sealing => return None,
                delivery = &mut message => break delivery,
                () = self.slots.vacancy(), if slot.is_spare => return None,
                () = shared.leases.idle(), if is_busy => return None,
                () = sleep(poll_after) => {}
            }
            let response = shared.claim(None, lane, slot).await;
            if let Verdict::Granted(grant) = response.verdict {
                if !self.is_polling {
                    tracing::warn!("no message came for waiting work, so it is claimed by polling");
                }
                return Some(Work {
                    grant: *grant,
                    delivery: None,
                    is_critical: response.priority == Some(Priority::Critical),
                });
            }
            poll_after = poll_every;
        };

        self.order.took(&delivery.lane);
        let response = shared
            .claim(Some(delivery.partition.clone()), lane, slot)
            .await;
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
                let pause = self.pauses.next().expect("the schedule has no end");
                tokio::select! {
                    () = sleep(pause.min(longest_pause)) => {}
                    () = shared.leases.idle(), if is_busy => {}
                    () = shared.stop.cancelled() => {}
                }
            }
        }
        None
    }
}

impl<E: Engine> Shared<E> {
    /// Waits for the next message, through any outage of the broker.
    async fn take(&self, queues: &[QueueId], priority: ConsumerPriority) -> Delivery {
        let mut is_logged = false;
        let take = || self.queue.take(queues, priority);
        let taken = take.retry(backoff()).notify(|error, _| {
            if !std::mem::replace(&mut is_logged, true) {
                tracing::warn!("cannot take a message for now: {error}");
            }
        });
        taken.await.expect("the retries have no end")
    }

    /// Sends a claim. One with a message is repeated until it is answered or the worker stops, since
    /// it may have been granted. If there is no answer, the verdict is to put the message back.
    async fn claim(&self, ticket: Option<PartitionId>, lane: Lane, slot: &Slot) -> ClaimResponse {
        let mut request = ClaimRequest::from(Claim {
            worker: self.options.name.clone(),
            partition: ticket,
            nonce: rand::random(),
        });
        (request.lane, request.critical_only) = (lane, slot.is_spare);
        let stop = self.stop.clone();
        let sleep_unless_stopped = move |pause| {
            let slept = stop.clone().run_until_cancelled_owned(sleep(pause));
            async { _ = slept.await }
        };
        let send = || self.dispatcher.send_claim(&request);
        let answer = send
            .retry(backoff())
            .sleep(sleep_unless_stopped)
            .when(|error| {
                let may_repeat = request.claim.partition.is_some() && !self.stop.is_cancelled();
                may_repeat && matches!(error, CallError::Unavailable(_))
            })
            .notify(|error, _| tracing::debug!("a claim failed: {error}"));
        answer.await.unwrap_or_else(|error| {
            match error {
                CallError::Unavailable(error) => tracing::debug!("a claim failed: {error}"),
                error => tracing::warn!("a claim was refused: {error}"),
            }
            Verdict::Yield.into()
        })
    }
}
