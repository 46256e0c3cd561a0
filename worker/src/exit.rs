//! When a worker stops by itself, so that a machine that does no work stops costing money.

use std::future::pending;
use std::time::Duration;

use tenfold_common::api::WorkerStatus;
use tenfold_common::protocol::BARRED_AFTER_HEARTBEATS;

use crate::WorkerError;
use crate::heartbeat::Enrolment;
use crate::worker::Shared;

/// The occasions on which a worker stops without a signal. By default there are none.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ExitPolicy {
    /// Once it has held no partition for this long.
    pub when_idle: Option<Duration>,
    /// Once it has finished what it holds, if an admin has drained it and asked for an exit.
    pub when_asked: bool,
    /// With [`WorkerError::Barred`], once it is clear that the coordinator will give it no work.
    pub when_barred: bool,
}

impl ExitPolicy {
    /// The error for a token that the coordinator refuses.
    pub fn refusal(&self, detail: String) -> WorkerError {
        match self.when_barred {
            true => WorkerError::Barred(detail),
            false => WorkerError::Unauthorized(detail),
        }
    }
}

/// Why a worker gets no work, if the cause is not an admin's drain or an empty queue.
fn bar(enrolment: &Enrolment) -> Option<&'static str> {
    match enrolment.status {
        WorkerStatus::Quarantined => Some("it is on probation, and keeps failing its trials"),
        _ if enrolment.circuits.is_empty() => Some("the coordinator has none of its keys"),
        _ => None,
    }
}

impl<E> Shared<E> {
    /// Returns when the worker's [`ExitPolicy`] says that it should stop.
    pub(crate) async fn until_exit_is_due(&self) {
        let idle = async {
            let Some(time) = self.options.exit.when_idle else {
                return pending().await;
            };
            self.leases.idle_for(time).await;
            tracing::info!("exiting after {time:?} without work");
        };
        tokio::select! {
            () = idle => {}
            () = self.until_asked_or_barred() => {}
        }
    }

    async fn until_asked_or_barred(&self) {
        let policy = self.options.exit;
        let mut enrolment = self.enrolment.subscribe();
        loop {
            let latest = enrolment.borrow_and_update().clone();
            let due = async {
                let Some(latest) = latest else {
                    return pending().await;
                };
                if policy.when_asked && latest.status == WorkerStatus::Gone {
                    self.leases.idle().await;
                    tracing::info!("exiting, as an admin asked");
                } else if let Some(cause) = bar(&latest).filter(|_| policy.when_barred) {
                    let time = latest.heartbeat_interval * BARRED_AFTER_HEARTBEATS;
                    self.leases.idle_for(time).await;
                    self.fail(WorkerError::Barred(cause.to_owned()));
                } else {
                    pending().await
                }
            };
            tokio::select! {
                () = due => return,
                _ = enrolment.changed() => {}
            }
        }
    }
}
