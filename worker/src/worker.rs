//! Starting and stopping a worker.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use tenfold_common::api::Price;
use tenfold_common::ids::{Lane, WorkerName};
use tenfold_common::protocol::Dispatcher;
use tenfold_common::queue::Subscriber;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::claims::ClaimLoop;
use crate::devices::Devices;
use crate::heartbeat::Enrolment;
use crate::leases::Leases;
use crate::transfers::Route;
use crate::{Engine, ExitPolicy, WorkerMetrics};

/// How long a stopping worker waits for the coordinator to answer its last heartbeat and reports.
pub(crate) const FINAL_REPORT_TIMEOUT: Duration = Duration::from_secs(3);

/// How a worker behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerOptions {
    /// What it calls itself. No two running workers with one token may share a name.
    pub name: WorkerName,
    /// How many partitions it prepares ahead. By default, as many as it proves at once, and none on
    /// a device that batches. Of a WindowPoSt it is at most one for each device.
    pub lookahead: Option<usize>,
    /// When it is told to stop, how long proofs under way may take before they are handed back.
    pub grace: Duration,
    /// Whether inputs and proofs always go through the coordinator, and never straight to the object
    /// store. A worker without a broker also turns to the coordinator by itself if the store fails it.
    pub relay_objects: bool,
    /// Its Prometheus metrics.
    pub metrics: Arc<WorkerMetrics>,
    /// When it stops by itself.
    pub exit: ExitPolicy,
    /// What its machine costs, which it reports to the coordinator.
    pub price_per_hour: Option<Price>,
}

impl WorkerOptions {
    /// The defaults, with which a worker ends within 15 seconds of being told to.
    pub fn new(name: WorkerName) -> Self {
        Self {
            name,
            lookahead: None,
            grace: Duration::from_secs(12),
            relay_objects: false,
            metrics: Arc::default(),
            exit: ExitPolicy::default(),
            price_per_hour: None,
        }
    }
}

/// Why a worker stopped by itself.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkerError {
    /// Its token is not accepted.
    #[error("the coordinator refuses this worker: {0}")]
    Unauthorized(String),
    /// It will get no more work, and its [`ExitPolicy`] says to stop then.
    #[error("this worker is barred: {0}")]
    Barred(String),
    /// Its last working device keeps failing.
    #[error("{name} keeps failing; last, {detail}")]
    Device {
        /// The device.
        name: String,
        /// Its last error.
        detail: String,
    },
}

/// What the heartbeat loop, the claim loops and the attempts share.
pub(crate) struct Shared<E> {
    pub engine: Arc<E>,
    pub dispatcher: Arc<dyn Dispatcher>,
    /// Without one, work comes by long poll.
    pub queue: Option<Arc<dyn Subscriber>>,
    pub route: Route,
    pub options: WorkerOptions,
    pub enrolment: watch::Sender<Option<Enrolment>>,
    pub leases: Arc<Leases>,
    /// In each lane, witnesses are made one at a time for each device, so that the first is ready
    /// soonest.
    pub cpu: [Arc<Semaphore>; Lane::ALL.len()],
    pub devices: Arc<Devices>,
    /// Cancelled to take no more work, and to hand back what has not reached a device.
    pub stop: CancellationToken,
    /// Cancelled after the grace period, to hand back the rest.
    pub give_up: CancellationToken,
    failure: Mutex<Option<WorkerError>>,
}

impl<E> Shared<E> {
    /// Stops the worker with an error.
    pub fn fail(&self, error: WorkerError) {
        let mut failure = self.failure.lock().expect("storing cannot panic");
        failure.get_or_insert(error);
        self.stop.cancel();
    }
}

/// A worker that has not started.
pub struct Worker<E> {
    shared: Arc<Shared<E>>,
}

impl<E: Engine> Worker<E> {
    /// A worker that proves with `engine`. Neither service needs to be reachable yet.
    pub fn new(
        engine: Arc<E>,
        dispatcher: Arc<dyn Dispatcher>,
        queue: Arc<dyn Subscriber>,
        options: WorkerOptions,
    ) -> Self {
        Self::with(engine, dispatcher, Some(queue), options)
    }

    /// A worker that needs only the coordinator, and asks it for work by long poll.
    pub fn without_broker(
        engine: Arc<E>,
        dispatcher: Arc<dyn Dispatcher>,
        options: WorkerOptions,
    ) -> Self {
        Self::with(engine, dispatcher, None, options)
    }

    fn with(
        engine: Arc<E>,
        dispatcher: Arc<dyn Dispatcher>,
        queue: Option<Arc<dyn Subscriber>>,
        options: WorkerOptions,
    ) -> Self {
        let route = match (options.relay_objects, &queue) {
            (true, _) => Route::Coordinator,
            (false, Some(_)) => Route::Granted,
            (false, None) => Route::Either {
                store_failed_at: Mutex::default(),
            },
        };
        let shared = Shared {
            cpu: Lane::ALL.map(|_| Arc::new(Semaphore::new(engine.devices().len()))),
            devices: Devices::new(&*engine),
            engine,
            dispatcher,
            queue,
            route,
            options,
            enrolment: watch::Sender::new(None),
            leases: Arc::default(),
            stop: CancellationToken::new(),
            give_up: CancellationToken::new(),
            failure: Mutex::new(None),
        };
        Self {
            shared: Arc::new(shared),
        }
    }

    /// Works until `stop` is cancelled or its [`ExitPolicy`] is met, then finishes or hands back what
    /// it holds.
    ///
    /// A proof that was handed back may still be running on its thread, so do not wait for the
    /// runtime's blocking threads afterwards.
    pub async fn run(self, stop: CancellationToken) -> Result<(), WorkerError> {
        let shared = self.shared;
        let metrics = &shared.options.metrics;
        (0..shared.devices.states().len()).for_each(|device| metrics.set_up(device, true));
        metrics.ready.set(1);
        let claiming = join_all(ClaimLoop::all(&shared).into_iter().map(ClaimLoop::run));

        let stopping = async {
            let by_itself = shared.stop.run_until_cancelled(shared.until_exit_is_due());
            stop.run_until_cancelled(by_itself).await;
            shared.stop.cancel();
            metrics.ready.set(0);
            tracing::info!("stopping");
            // Tell the coordinator at once, so that it reserves no partition for this worker. If that
            // fails, the worker counts as gone after one lease.
            let _ = timeout(FINAL_REPORT_TIMEOUT, shared.send_heartbeat()).await;
        };
        let overdue = async {
            shared.stop.cancelled().await;
            sleep(shared.options.grace).await;
            shared.give_up.cancel();
            sleep(FINAL_REPORT_TIMEOUT).await;
        };
        tokio::select! {
            _ = async { tokio::join!(claiming, stopping) } => {}
            () = shared.keep_sending_heartbeats() => {}
            () = overdue => tracing::warn!("stopping without having reported everything"),
        }
        let failure = shared.failure.lock().expect("storing cannot panic").take();
        failure.map_or(Ok(()), Err)
    }
}
