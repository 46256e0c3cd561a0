//! What tests and benchmarks of the cluster share. Everything here listens on loopback alone, and
//! panics when it cannot do its job.

mod cluster;
pub mod node;
mod process;
mod relay;
mod replay;
pub mod services;
pub mod toy;

use std::time::Duration;

pub use cluster::{Cluster, LocalWorker};
pub use process::{Process, free_port};
pub use relay::Relay;
pub use replay::Replay;

/// How long anything may take before a test gives up. Tests do not measure speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Calls `probe` until it finds something.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let found = tokio::time::timeout(PATIENCE, async {
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    });
    found
        .await
        .unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

/// Waits until `holds`.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}
