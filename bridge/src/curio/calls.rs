//! The calls under way: warning when they fill Curio's limit, and ending them in order.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::Status;

/// Curio's default `Cuzk.MaxPending`, which limits a process's calls of all kinds together.
const CURIOS_LIMIT: usize = 10;

/// The least time between two warnings about that limit.
const WARNING_INTERVAL: Duration = Duration::from_secs(3600);

/// How long the last answers get to reach Curio. A caller that then keeps its connection is cut off.
const LINGER: Duration = Duration::from_secs(3);

pub(super) struct Calls {
    /// PoRep and SnapDeals calls that wait for the cluster.
    held: TaskTracker,
    /// PoSt calls, and any that are forwarded.
    urgent: TaskTracker,
    /// The urgent calls that began before `stop`.
    urgent_before_stop: TaskTracker,
    stop: CancellationToken,
    /// Cancelled when the bridge stops listening.
    closing: CancellationToken,
    last_warning: Mutex<Option<Instant>>,
}

impl Calls {
    pub fn new(stop: CancellationToken) -> Self {
        Self {
            held: TaskTracker::new(),
            urgent: TaskTracker::new(),
            urgent_before_stop: TaskTracker::new(),
            stop,
            closing: CancellationToken::new(),
            last_warning: Mutex::default(),
        }
    }

    /// Runs a sector's call. It is never failed to make room, because Curio counts that against the sector.
    pub async fn held<T>(&self, call: impl Future<Output = T>) -> Result<T, Status> {
        let _held = self.held.token();
        self.warn_at_the_limit();
        let outcome = self.closing.run_until_cancelled(call).await;
        outcome
            .ok_or_else(|| Status::unavailable("the bridge is stopping, and the job keeps running"))
    }

    fn warn_at_the_limit(&self) {
        if self.held.len() + self.urgent.len() < CURIOS_LIMIT {
            return;
        }
        let mut last = self.last_warning.lock().expect("logging does not panic");
        if last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!(
                "{CURIOS_LIMIT} calls are waiting, which is Curio's default Cuzk.MaxPending. A \
                 Curio process at that limit starts no WindowPoSt or WinningPoSt, and nothing else: \
                 set MaxPending = 1000, and run PoSt in a process of its own"
            );
        }
    }

    /// Runs a PoSt or a forwarded call, which a stop waits for, because Curio tries a WinningPoSt only once.
    pub async fn urgent<T>(&self, call: impl Future<Output = T>) -> T {
        let _early = (!self.stop.is_cancelled()).then(|| self.urgent_before_stop.token());
        let _urgent = self.urgent.token();
        self.warn_at_the_limit();
        call.await
    }

    /// Returns after the stop, once the urgent calls that were under way then have ended.
    pub async fn until_closing(&self) {
        self.stop.cancelled().await;
        let awaited = &self.urgent_before_stop;
        if !awaited.is_empty() {
            let calls = awaited.len();
            tracing::info!(
                calls,
                "stopping once the PoSt and forwarded calls end; a second signal stops at once"
            );
        }
        awaited.close();
        awaited.wait().await;
        self.closing.cancel();
    }

    /// Returns once the bridge has stopped listening, and has had no urgent call for a moment.
    pub async fn until_all_answered(&self) {
        self.closing.cancelled().await;
        self.urgent.close();
        loop {
            self.urgent.wait().await;
            sleep(LINGER).await;
            // A call that was still arriving may have begun since.
            if self.urgent.is_empty() {
                return;
            }
        }
    }
}
