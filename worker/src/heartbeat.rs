//! Heartbeats, which enrol the worker and renew its leases. They run on the async runtime, where no
//! proving ever does, so a long proof cannot delay them.

use std::time::Duration;

use backon::Retryable;
use tenfold_common::api::WorkerStatus;
use tenfold_common::ids::{CircuitId, WorkerId};
use tenfold_common::protocol::{CallError, Heartbeat, HeartbeatRequest};
use tenfold_common::retry::backoff;
use tokio::time::{Instant, sleep_until};

use crate::devices::State;
use crate::worker::Shared;
use crate::{Engine, WorkerOptions};

/// What the coordinator last said about this worker.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Enrolment {
    pub id: WorkerId,
    pub status: WorkerStatus,
    /// Those of the worker's circuits that the coordinator serves.
    pub circuits: Vec<CircuitId>,
    pub heartbeat_interval: Duration,
}

impl WorkerOptions {
    /// The heartbeat of this worker while it has no engine.
    pub(crate) fn heartbeat(&self, leaving: bool) -> HeartbeatRequest {
        let mut request = HeartbeatRequest::from(Heartbeat {
            worker: self.name.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            circuits: Vec::new(),
            devices: Vec::new(),
            leases: Vec::new(),
            leaving,
        });
        request.price_per_hour = self.price_per_hour;
        request
    }
}

impl<E: Engine> Shared<E> {
    /// Sends heartbeats until the future is dropped.
    pub(crate) async fn keep_sending_heartbeats(&self) {
        let send = || async {
            let sent_at = Instant::now();
            Ok(sent_at + self.send_heartbeat().await?)
        };
        // A retry must come before the leases expire, however long the outage has lasted.
        let within_interval = |_: &CallError, pause: Option<Duration>| {
            let enrolment = self.enrolment.borrow();
            let interval = enrolment.as_ref().map(|it| it.heartbeat_interval);
            pause.into_iter().chain(interval).min()
        };
        loop {
            let mut has_failed = false;
            let retried = send.retry(backoff()).adjust(within_interval);
            let retried = retried.notify(|error, _| match error {
                CallError::Unauthorized(detail) => {
                    self.fail(self.options.exit.refusal(detail.clone()));
                }
                _ if std::mem::replace(&mut has_failed, true) => {}
                _ => tracing::warn!("a heartbeat failed, and will be repeated: {error}"),
            });
            let next_at = retried.await.expect("the retries have no end");
            if has_failed {
                tracing::info!("the coordinator answers again");
            }
            sleep_until(next_at).await;
        }
    }

    /// Sends one heartbeat, and returns the time to the next.
    pub(crate) async fn send_heartbeat(&self) -> Result<Duration, CallError> {
        let devices = self.devices.states();
        let loaded = self.loaded_on_all(&devices);
        let failed = (0..devices.len()).filter(|&index| !devices[index].is_up());
        let failed_devices = failed.collect();
        let describe = |device: State| match device.is_up() {
            true => device.name,
            false => device.name + ", failed",
        };
        let mut request = self.options.heartbeat(self.stop.is_cancelled());
        request.heartbeat.circuits = self.engine.circuits();
        request.heartbeat.devices = devices.into_iter().map(describe).collect();
        request.heartbeat.leases = self.leases.to_renew();
        (request.loaded, request.failed_devices) = (loaded, failed_devices);
        let response = self.dispatcher.send_heartbeat(&request).await?;
        self.leases.revoke(&response.revoked);
        let interval = Duration::from_millis(response.interval_ms);
        let enrolment = Enrolment {
            id: response.id,
            status: response.standing,
            circuits: response.circuits,
            heartbeat_interval: interval,
        };
        if !request.heartbeat.leaving && self.enrolment.borrow().as_ref() != Some(&enrolment) {
            log_enrolment(&enrolment, &request.heartbeat.circuits);
            self.enrolment.send_replace(Some(enrolment));
        }
        Ok(interval)
    }

    /// The circuits whose keys are on every working device, since a partition may go to any of them.
    fn loaded_on_all(&self, devices: &[State]) -> Vec<CircuitId> {
        let working = (0..devices.len()).filter(|&index| devices[index].is_up());
        let loaded = working.map(|index| self.engine.loaded(index));
        let shared = loaded.reduce(|mut shared, more| {
            shared.retain(|circuit| more.contains(circuit));
            shared
        });
        shared.unwrap_or_default()
    }
}

fn log_enrolment(enrolment: &Enrolment, own_circuits: &[CircuitId]) {
    let Enrolment { id, status, .. } = enrolment;
    match status {
        WorkerStatus::Active => tracing::info!(worker = %id, "taking work"),
        WorkerStatus::Quarantined => {
            tracing::warn!(worker = %id, "on probation, because it kept failing: waiting for a trial");
        }
        WorkerStatus::Gone => tracing::info!(worker = %id, "drained, and asked to exit"),
        _ => tracing::warn!(worker = %id, "{status}: taking no work until an operator releases it"),
    }
    let is_unserved = |circuit: &&CircuitId| !enrolment.circuits.contains(circuit);
    for circuit in own_circuits.iter().filter(is_unserved) {
        tracing::warn!(worker = %id, %circuit, "the coordinator does not have this key");
    }
}
