//! Helpers for the tests and benchmarks of the cluster: real servers, child processes and a toy
//! circuit. Everything here listens only on loopback, and panics when it fails.

mod clock;
mod cluster;
mod compat;
mod disk;
pub mod lotus;
pub mod node;
mod process;
mod relay;
mod replay;
pub mod services;
mod test_key;
pub mod toy;

use std::process::Command;
use std::time::Duration;

pub use clock::Clock;
pub use cluster::{Cluster, LocalWorker};
#[allow(deprecated)]
pub use compat::PATIENCE;
pub use disk::Disk;
pub use process::{Process, free_port};
pub use relay::Relay;
pub use replay::Replay;
pub use test_key::shared_test_key;

/// How long a test waits for any one event. It is generous, because tests do not measure speed.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// Calls `probe` until it returns a value. After [`TIMEOUT`], panics with a message that names `what`.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let found = tokio::time::timeout(TIMEOUT, async {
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

/// Calls `holds` until it returns true, like [`eventually`].
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
