//! A worker before it has an engine. It sends heartbeats from its first moment, so that nobody rents
//! another machine for work that this one is about to take.

use std::time::Duration;

use tenfold_common::api::{Startup, WorkerStatus};
use tenfold_common::protocol::Dispatcher;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::WorkerOptions;
use crate::worker::FINAL_REPORT_TIMEOUT;

/// The time between heartbeats, until a coordinator has named one.
const FIRST_INTERVAL: Duration = Duration::from_secs(1);

/// Runs `start`, which makes an engine, and meanwhile tells the coordinator of its `progress`.
///
/// It returns nothing if `stop` is cancelled first, or if an admin asks the worker to exit and its
/// options allow that. Unless `start` succeeds, the coordinator is told that the worker has left.
pub async fn while_starting<T, E>(
    dispatcher: &dyn Dispatcher,
    options: &WorkerOptions,
    progress: impl Fn() -> Startup,
    stop: &CancellationToken,
    start: impl Future<Output = Result<T, E>>,
) -> Result<Option<T>, E> {
    let send = async |leaving| {
        let mut request = options.heartbeat(leaving);
        request.starting = Some(progress());
        dispatcher.send_heartbeat(&request).await
    };
    let ended = stop.child_token();
    let starting = async {
        let _ended = ended.drop_guard_ref();
        ended.run_until_cancelled(start).await.transpose()
    };
    // A heartbeat is not broken off, since it might then arrive after the first of the ready worker.
    let announcing = async {
        let (mut interval, mut is_enrolled) = (FIRST_INTERVAL, false);
        while !ended.is_cancelled() {
            match send(false).await {
                Ok(response) => {
                    (interval, is_enrolled) = (Duration::from_millis(response.interval_ms), true);
                    if options.exit.when_asked && response.standing == WorkerStatus::Gone {
                        tracing::info!("exiting, as an admin asked");
                        ended.cancel();
                    }
                }
                Err(error) => tracing::debug!("a heartbeat failed: {error}"),
            }
            ended.run_until_cancelled(sleep(interval)).await;
        }
        is_enrolled
    };
    let (outcome, is_enrolled) = tokio::join!(starting, announcing);
    if is_enrolled && !matches!(outcome, Ok(Some(_))) {
        // If this fails, the worker counts as gone after one lease.
        let _ = timeout(FINAL_REPORT_TIMEOUT, send(true)).await;
    }
    outcome
}
