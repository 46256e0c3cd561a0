//! Heartbeats. They run on the async runtime, where no proving ever does.

use std::time::Duration;

use tenfold_common::api::Standing;
use tenfold_common::backoff::Backoff;
use tenfold_common::ids::{CircuitId, WorkerId};
use tenfold_common::protocol::{CallError, Heartbeat};
use tokio::time::{Instant, sleep_until};

use crate::devices::State;
use crate::worker::Shared;
use crate::{Engine, WorkerError};

/// What the coordinator last said about this worker.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Orders {
    pub id: WorkerId,
    pub standing: Standing,
    pub circuits: Vec<CircuitId>,
    pub interval: Duration,
}

impl<E: Engine> Shared<E> {
    /// Sends heartbeats until the future is dropped.
    pub(crate) async fn pulse(&self) {
        let mut backoff = Backoff::default();
        let mut failing = false;
        loop {
            let sent_at = Instant::now();
            match self.beat().await {
                Ok(interval) => {
                    if std::mem::take(&mut failing) {
                        tracing::info!("the coordinator answers again");
                    }
                    backoff = Backoff::default();
                    sleep_until(sent_at + interval).await;
                }
                Err(error) => {
                    if let CallError::Unauthorized(detail) = error {
                        self.fail(WorkerError::Unauthorized(detail));
                    } else if !std::mem::replace(&mut failing, true) {
                        tracing::warn!("a heartbeat failed, and will be repeated: {error}");
                    }
                    let interval = self.orders.borrow().as_ref().map(|orders| orders.interval);
                    tokio::time::sleep(backoff.step().min(interval.unwrap_or(Duration::MAX))).await;
                }
            }
        }
    }

    /// Sends one heartbeat, and returns the time to the next.
    pub(crate) async fn beat(&self) -> Result<Duration, CallError> {
        let describe = |device: State| match device.is_up() {
            true => device.name,
            false => device.name + ", failed",
        };
        let heartbeat = Heartbeat {
            worker: self.options.name.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            circuits: self.engine.circuits(),
            devices: self.devices.states().into_iter().map(describe).collect(),
            leases: self.leases.to_renew(),
            leaving: self.stop.is_cancelled(),
        };
        let pulse = self.dispatcher.heartbeat(&heartbeat).await?;
        self.leases.revoke(&pulse.revoked);
        let orders = Orders {
            id: pulse.id,
            standing: pulse.standing,
            circuits: pulse.circuits,
            interval: Duration::from_millis(pulse.interval_ms),
        };
        let interval = orders.interval;
        if !heartbeat.leaving && self.orders.borrow().as_ref() != Some(&orders) {
            announce(&orders, &heartbeat.circuits);
            self.orders.send_replace(Some(orders));
        }
        Ok(interval)
    }
}

fn announce(orders: &Orders, own: &[CircuitId]) {
    let Orders { id, standing, .. } = orders;
    match standing {
        Standing::Active => tracing::info!(worker = %id, "taking work"),
        _ => {
            tracing::warn!(worker = %id, "{standing}: taking no work until an operator releases it")
        }
    }
    for circuit in own.iter().filter(|own| !orders.circuits.contains(own)) {
        tracing::warn!(worker = %id, %circuit, "the coordinator does not have this key");
    }
}
