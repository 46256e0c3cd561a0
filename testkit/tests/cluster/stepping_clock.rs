//! A state store whose clock steps, as after a failover to a replica with another time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use async_trait::async_trait;
use tenfold_common::api::{Outcome, WorkerStatus};
use tenfold_common::time::Timestamp;
use tenfold_coordinator::state::{FileState, Range, StateError, StateStore, Stored, Swap, Write};
use tenfold_testkit::toy::PARTITIONS;
use tokio::sync::broadcast;

use crate::checks::{Brake, outcomes, submit, worker};
use crate::embedded::Embedded;

struct Stepping {
    state: FileState,
    hours_ahead: Arc<AtomicI64>,
}

#[async_trait]
impl StateStore for Stepping {
    async fn get(&self, keys: &[String]) -> Result<Vec<Option<Stored>>, StateError> {
        self.state.get(keys).await
    }

    async fn swap(&self, write: Write) -> Result<Swap, StateError> {
        self.state.swap(write).await
    }

    async fn range(&self, index: &str, range: Range) -> Result<Vec<(u64, String)>, StateError> {
        self.state.range(index, range).await
    }

    async fn tally(&self, tally: &str) -> Result<BTreeMap<String, i64>, StateError> {
        self.state.tally(tally).await
    }

    async fn time(&self) -> Result<Option<Timestamp>, StateError> {
        let ahead = self.hours_ahead.load(SeqCst) * 3_600_000;
        Ok(Some(Timestamp(Timestamp::now().0.strict_add_signed(ahead))))
    }

    fn announcements(&self) -> broadcast::Receiver<String> {
        self.state.announcements()
    }
}

/// A server, and how many hours its state store's clock is ahead.
async fn start() -> (Embedded, Arc<AtomicI64>) {
    let step = Arc::<AtomicI64>::default();
    let hours_ahead = step.clone();
    let wrap = |state| Arc::new(Stepping { state, hours_ahead }) as _;
    let server = Embedded::start_on(tempfile::tempdir().unwrap(), wrap, |_, _| {}).await;
    (server, step)
}

#[tokio::test]
async fn a_step_forward_past_the_limit_on_an_attempt_ends_none() {
    let (server, hours_ahead) = start().await;
    let (client, brake) = (&server.client, Brake::new());
    let _worker = server.worker("worker", brake.on(server.engine()));
    let job = submit(client, 1).await;
    job.held_by(client, "worker").await;
    hours_ahead.store(1, SeqCst);

    // The leases of a worker that dies after the step show when the coordinator has caught up.
    let victim = server.worker("victim", brake.on(server.engine()));
    job.held_by(client, "victim").await;
    drop(victim);
    let has_lost = |job: &_| outcomes(job, "victim").contains(&Some(Outcome::LeaseLost));
    job.when(client, "a lease ends", has_lost).await;
    drop(brake);
    let outcomes = outcomes(&job.proved(client).await, "worker");
    assert_eq!(outcomes, [Some(Outcome::Proved); PARTITIONS]);
}

#[tokio::test]
async fn a_dead_workers_leases_end_although_the_clock_has_stepped_back() {
    let (server, hours_ahead) = start().await;
    let (client, brake) = (&server.client, Brake::new());
    let victim = server.worker("victim", brake.on(server.engine()));
    let job = submit(client, 1).await;
    job.held_by(client, "victim").await;
    drop(victim);
    hours_ahead.store(-1, SeqCst);

    let _successor = server.worker("successor", server.engine());
    let job = job.proved(client).await;
    assert!(outcomes(&job, "victim").contains(&Some(Outcome::LeaseLost)));
    worker(client, "victim", WorkerStatus::Gone).await;
}
