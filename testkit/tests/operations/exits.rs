//! Workers that stop by themselves.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tenfold_common::api::{Outcome, WorkerStatus, WorkerView};
use tenfold_common::ids::Priority;
use tenfold_testkit::toy::{Conduct, ToyEngine, unique_circuit};
use tenfold_testkit::{TIMEOUT, eventually, until};
use tenfold_worker::{ExitPolicy, WorkerError, WorkerOptions};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::rig::{Node, Rig};

const NAME: &str = "rented";

type Ending = AbortOnDropHandle<Result<(), WorkerError>>;

fn start(rig: &Rig, node: &Node, engine: ToyEngine, set: impl FnOnce(&mut ExitPolicy)) -> Ending {
    let mut options = WorkerOptions::new(NAME.parse().unwrap());
    // A worker that stopped too soon would hand its partitions back at once.
    options.grace = Duration::ZERO;
    set(&mut options.exit);
    let worker = rig.unstarted_worker(node, 1, options, engine);
    AbortOnDropHandle::new(tokio::spawn(worker.run(CancellationToken::new())))
}

async fn end_of(worker: Ending) -> Result<(), WorkerError> {
    timeout(TIMEOUT, worker).await.unwrap().unwrap()
}

async fn once(node: &Node, what: &str, holds: impl Fn(&WorkerView) -> bool) -> WorkerView {
    eventually(what, async || {
        let mut workers = node.client.workers().await.unwrap().into_iter();
        workers.find(|it| it.name.as_str() == NAME && holds(it))
    })
    .await
}

/// An engine that proves nothing until the folder is dropped.
fn braked(rig: &Rig) -> (ToyEngine, TempDir) {
    let (mut engine, brake) = (rig.engine(), TempDir::new().unwrap());
    engine.brake = Some(brake.path().to_owned());
    (engine, brake)
}

#[tokio::test]
async fn the_idle_time_counts_from_the_last_partition() {
    let (rig, idle) = (Rig::new(), Duration::from_secs(3));
    let node = rig.coordinator().await;
    let job = node.submit(2, Priority::Normal).await;
    let (engine, brake) = braked(&rig);
    let worker = start(&rig, &node, engine, |exit| exit.when_idle = Some(idle));
    let busy = once(&node, "it works", |it| it.running > 0).await;
    let has_outlasted = |it: &WorkerView| it.last_seen_ms > busy.last_seen_ms + idle;
    once(&node, "it has been busy for the idle time", has_outlasted).await;
    let released_at = Instant::now();
    drop(brake);
    end_of(worker).await.unwrap();
    assert!(released_at.elapsed() >= idle);
    node.wait_until_done(&job).await;
}

#[tokio::test]
async fn a_drain_ends_in_an_exit_once_all_is_proved_and_the_name_can_work_again() {
    let mut rig = Rig::new();
    rig.policy.lease = Duration::from_secs(4);
    let node = rig.coordinator().await;
    let job = node.submit(2, Priority::Normal).await;
    let (engine, brake) = braked(&rig);
    let worker = start(&rig, &node, engine, |exit| exit.when_asked = true);
    let id = once(&node, "its slots are full", |it| it.running == 2)
        .await
        .id;
    let asked = node.client.drain_and_exit(&id).await.unwrap();
    assert!(asked.exiting && asked.worker.standing == WorkerStatus::Drained);
    let has_heard = |it: &WorkerView| it.last_seen_ms > asked.worker.last_seen_ms;
    once(&node, "it has heard", has_heard).await;
    drop(brake);
    end_of(worker).await.unwrap();
    let gone = once(&node, "it is gone", |it| it.standing == WorkerStatus::Gone).await;
    assert_eq!(gone.proved, 2);

    // A repeated request must not stop the next process.
    assert!(!node.client.drain_and_exit(&id).await.unwrap().exiting);
    let _again = start(&rig, &node, rig.engine(), |exit| exit.when_asked = true);
    node.wait_until_done(&job).await;
    let partitions = node.client.job(&job, TIMEOUT).await.unwrap().partitions;
    let mut attempts = partitions.iter().flat_map(|it| &it.attempts);
    assert!(attempts.all(|it| it.outcome == Some(Outcome::Proved)));
}

#[tokio::test]
async fn a_worker_with_other_keys_is_barred() {
    let mut rig = Rig::new();
    rig.policy.lease = Duration::from_millis(200);
    let node = rig.coordinator().await;
    let engine = ToyEngine::new(&unique_circuit());
    let worker = start(&rig, &node, engine, |exit| exit.when_barred = true);
    let error = end_of(worker).await.unwrap_err();
    assert!(matches!(&error, WorkerError::Barred(cause) if cause.contains("none of its keys")));
}

#[tokio::test]
#[ignore = "waits through six trials, which takes a minute"]
async fn a_worker_that_keeps_failing_its_trials_is_barred() {
    let mut rig = Rig::new();
    (rig.policy.quarantine_after, rig.policy.accounts_to_fail) = (1, 100);
    rig.policy.lease = Duration::from_secs(1);
    let node = rig.coordinator().await;
    let mut engine = rig.engine();
    engine.conduct = Conduct::Junk;
    let proofs = engine.proofs.clone();
    let worker = start(&rig, &node, engine, |exit| exit.when_barred = true);
    let job = node.submit(2, Priority::Normal).await;
    until("it has failed", async || proofs.load(SeqCst) > 2).await;
    let honest = rig.worker(&node, 0, "honest", rig.engine());
    node.wait_until_done(&job).await;
    honest.stop().await;

    let before = proofs.load(SeqCst);
    node.submit(3, Priority::Normal).await;
    let error = end_of(worker).await.unwrap_err();
    assert!(matches!(&error, WorkerError::Barred(cause) if cause.contains("probation")));
    assert!(proofs.load(SeqCst) > before);
}
