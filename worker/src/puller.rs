//! Getting work: a message from the queue, then a claim.

use std::sync::Arc;
use std::time::Duration;

use tenfold_common::api::Standing;
use tenfold_common::backoff::Backoff;
use tenfold_common::ids::{CircuitId, PartitionId, Priority};
use tenfold_common::protocol::{CallError, Claim, Grant, Verdict};
use tenfold_common::queue::{Appetite, Delivery, Lane, Rota};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::Instrument;

use crate::Engine;
use crate::pulse::Orders;
use crate::slots::{Slot, Slots};
use crate::worker::Shared;

/// How long the queue gets to show that it works again, once the safety net has had to serve.
const QUEUE_CHANCE: Duration = Duration::from_millis(50);

pub(crate) struct Puller<E> {
    shared: Arc<Shared<E>>,
    slots: Slots,
    orders: watch::Receiver<Option<Orders>>,
    /// The circuits that the rota was made for.
    circuits: Vec<CircuitId>,
    rota: Rota,
    /// For the pause after giving a message back.
    backoff: Backoff,
    /// Whether the last partition came without a message.
    on_safety_net: bool,
}

/// A partition that is ours, with its message if it came with one.
struct Work {
    grant: Grant,
    delivery: Option<Delivery>,
}

impl<E: Engine> Puller<E> {
    pub fn new(shared: Arc<Shared<E>>, slots: Slots) -> Self {
        Self {
            orders: shared.orders.subscribe(),
            shared,
            slots,
            circuits: Vec::new(),
            rota: Rota::new(&[]),
            backoff: Backoff::default(),
            on_safety_net: false,
        }
    }

    /// Keeps every slot busy. Returns when the worker is told to stop and all attempts have ended.
    pub async fn run(mut self) {
        let mut attempts = JoinSet::new();
        while let Some((Work { grant, delivery }, orders, slot)) = self.next().await {
            let priority = delivery.as_ref().map(|delivery| delivery.lane.priority);
            let is_urgent = priority == Some(Priority::Critical);
            let PartitionId { job, index } = &grant.lease.partition;
            let span =
                tracing::error_span!("attempt", %job, partition = index, worker = %orders.id);
            let held = self.shared.leases.hold(&grant.lease);
            let shared = self.shared.clone();
            let attempt = async move {
                shared.attempt(grant, held, slot, is_urgent).await;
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
    async fn next(&mut self) -> Option<(Work, Orders, Slot)> {
        let stop = self.shared.stop.clone();
        while !stop.is_cancelled() {
            let slot = stop.run_until_cancelled(self.slots.take()).await?;
            let Some(orders) = self.active_orders() else {
                stop.run_until_cancelled(self.orders.changed()).await;
                continue;
            };
            if let Some(work) = self.try_next(&orders, &slot).await {
                self.backoff = Backoff::default();
                self.on_safety_net = work.delivery.is_none();
                return Some((work, orders, slot));
            }
        }
        None
    }

    /// The latest orders, if they allow work.
    fn active_orders(&mut self) -> Option<Orders> {
        let latest = self.orders.borrow_and_update();
        let orders = latest.as_ref()?;
        if self.circuits != orders.circuits {
            self.circuits.clone_from(&orders.circuits);
            self.rota = Rota::new(&orders.circuits);
        }
        (orders.standing == Standing::Active).then(|| orders.clone())
    }

    /// Waits for a message and claims it. Gives up when anything that it assumed has changed.
    ///
    /// A claim is never interrupted, because a grant that went unheard would cost a whole lease.
    async fn try_next(&mut self, orders: &Orders, slot: &Slot) -> Option<Work> {
        let shared = self.shared.clone();
        let appetite = shared.leases.appetite();
        let is_busy = appetite == Appetite::Busy;
        let mut changes = self.orders.clone();
        let mut patience = if self.on_safety_net {
            QUEUE_CHANCE
        } else {
            orders.interval
        };

        let mut lanes = self.rota.order();
        lanes.retain(|lane| !slot.is_spare || lane.priority == Priority::Critical);
        let mut message = std::pin::pin!(shared.take(&lanes, appetite));
        let delivery = loop {
            tokio::select! {
                biased;
                () = shared.stop.cancelled() => return None,
                _ = changes.changed() => return None,
                delivery = &mut message => break delivery,
                () = self.slots.vacancy(), if slot.is_spare => return None,
                () = shared.leases.idle(), if is_busy => return None,
                () = sleep(patience), if !is_busy => {}
            }
            if let Verdict::Granted(grant) = shared.claim(None).await {
                tracing::warn!(partition = %grant.lease.partition, "claimed without a message");
                return Some(Work {
                    grant: *grant,
                    delivery: None,
                });
            }
            patience = orders.interval;
        };

        self.rota.took(&delivery.lane);
        match shared.claim(Some(delivery.partition.clone())).await {
            Verdict::Granted(grant) => {
                return Some(Work {
                    grant: *grant,
                    delivery: Some(delivery),
                });
            }
            Verdict::Skip => delivery.acknowledge().await,
            Verdict::Yield => {
                drop(delivery);
                tokio::select! {
                    () = self.backoff.wait() => {}
                    () = shared.leases.idle(), if is_busy => {}
                    () = shared.stop.cancelled() => {}
                }
            }
        }
        None
    }
}

impl<E: Engine> Shared<E> {
    /// The next message, however long the queue is away.
    async fn take(&self, lanes: &[Lane], appetite: Appetite) -> Delivery {
        let mut backoff = Backoff::default();
        let mut reported = false;
        loop {
            match self.queue.take(lanes, appetite).await {
                Ok(delivery) => return delivery,
                Err(error) if !reported => tracing::warn!("cannot take a message for now: {error}"),
                Err(_) => {}
            }
            reported = true;
            backoff.wait().await;
        }
    }

    /// Claims until there is an answer. Without one, the message should go back.
    async fn claim(&self, partition: Option<PartitionId>) -> Verdict {
        let claim = Claim {
            worker: self.options.name.clone(),
            partition,
            nonce: rand::random(),
        };
        let mut backoff = Backoff::default();
        loop {
            match self.dispatcher.claim(&claim).await {
                Ok(verdict) => return verdict,
                Err(CallError::Unavailable(error)) => tracing::debug!("a claim failed: {error}"),
                Err(error) => {
                    tracing::warn!("a claim was refused: {error}");
                    return Verdict::Yield;
                }
            }
            let paused = self.stop.run_until_cancelled(backoff.wait());
            if claim.partition.is_none() || paused.await.is_none() {
                return Verdict::Yield;
            }
        }
    }
}
