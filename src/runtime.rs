//! The async runtime and the signal handling of the commands that run or call a service.

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The limit on open files that a command asks for. It gets less if the hard limit is lower.
const OPEN_FILES: u64 = 64 << 10;

/// Runs `work` on a new runtime. It does not wait for a proof or a key load that `work` leaves running.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    // The usual soft limit of 1,024 protects programs that call `select`, and this is not one.
    if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES) {
        tracing::debug!("the limit on open files stays as it is: {error}");
    }
    let runtime = tokio::runtime::Runtime::new().context("cannot start the async runtime")?;
    let outcome = runtime.block_on(work);
    // The runtime lasts until the process exits. The AMQP library drives it from a thread of its own,
    // which would panic if it were shut down while a connection is being made.
    std::mem::forget(runtime);
    outcome
}

/// A token that the first SIGTERM or SIGINT cancels. The second ends the process.
pub fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for SIGINT")?;
    let stop = CancellationToken::new();
    let signalled = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if signalled.is_cancelled() {
                std::process::exit(1);
            }
            signalled.cancel();
        }
    });
    Ok(stop)
}
