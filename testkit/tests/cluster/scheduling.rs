//! Who gets which partition when, and the worker's pipeline.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tenfold_common::api::{JobState, JobView, Outcome, SubmitOptions, WorkerStatus};
use tenfold_common::ids::Priority;
use tenfold_coordinator::tokens::Role;
use tenfold_testkit::toy::{Conduct, PARTITIONS, ToyEngine};
use tenfold_testkit::{TIMEOUT, until};
use tenfold_worker::WorkerError;

use crate::checks::{Brake, attempts, outcomes, submit, submit_with, worker};
use crate::embedded::Embedded;

#[tokio::test]
async fn witnesses_are_made_ahead_of_the_device_across_jobs_and_within_a_bound() {
    let server = Embedded::start_untimed().await;
    let (client, brake) = (&server.client, Brake::new());
    let jobs = [submit(client, 1).await, submit(client, 2).await];
    let engine = ToyEngine {
        concurrency: 6,
        ..brake.on(server.engine())
    };
    let _worker = server.worker("worker", engine.clone());
    let counts = || [&engine.witnesses, &engine.proofs].map(|count| count.load(Ordering::SeqCst));
    until("six are on the device and six are ready", async || {
        counts() == [12, 6]
    })
    .await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(counts(), [12, 6]);
    assert_eq!(attempts(&jobs[1].view(client).await).count(), 2);
    drop(brake);
    for job in jobs {
        job.proved(client).await;
    }
    assert_eq!(counts(), [2 * PARTITIONS; 2]);
}

#[tokio::test]
async fn idle_workers_are_served_before_any_gets_a_second_partition() {
    let server = Embedded::start_untimed().await;
    let (client, brake) = (&server.client, Brake::new());
    let names: Vec<_> = (0..PARTITIONS).map(|n| format!("worker-{n}")).collect();
    let mut workers = Vec::new();
    for name in &names {
        workers.push(server.worker(name, brake.on(server.engine())));
        worker(client, name, WorkerStatus::Active).await;
    }
    let job = submit(client, 1).await;
    let all_held = job
        .when(client, "all are held", |job| {
            attempts(job).count() == PARTITIONS
        })
        .await;
    assert!(names.iter().all(|name| outcomes(&all_held, name) == [None]));
}

#[tokio::test]
async fn an_urgent_job_overtakes_a_backlog_at_the_next_partition() {
    let server = Embedded::start_untimed().await;
    let (client, brake) = (&server.client, Brake::new());
    let backlog = [submit(client, 1).await, submit(client, 2).await];
    let _worker = server.worker("worker", brake.on(server.engine()));
    backlog[0]
        .when(client, "the worker is full", |job| {
            attempts(job).count() == 2
        })
        .await;
    let options = SubmitOptions {
        priority: Some(Priority::High),
        ..SubmitOptions::default()
    };
    let urgent = submit_with(client, 3, &options).await;
    drop(brake);

    let urgent = urgent.proved(client).await;
    let last_urgent = attempts(&urgent).map(|a| a.started_at_ms).max().unwrap();
    let mut earlier = 0;
    for job in backlog {
        let job = job.proved(client).await;
        earlier += attempts(&job)
            .filter(|a| a.started_at_ms < last_urgent)
            .count();
    }
    assert_eq!(earlier, 2);
}

#[tokio::test]
async fn a_retry_goes_first_within_its_priority_but_not_before_more_urgent_work() {
    let server = Embedded::start_untimed().await;
    let (client, brake) = (&server.client, Brake::new());
    let (retried, backlog) = (submit(client, 1).await, submit(client, 2).await);
    let leaver = server.worker_with(client, "leaver", brake.on(server.engine()), |options| {
        (options.lookahead, options.grace) = (Some(0), Duration::ZERO);
    });
    retried.held_by(client, "leaver").await;
    leaver.stop.cancel();
    leaver.task.await.unwrap().unwrap();
    let options = SubmitOptions {
        priority: Some(Priority::High),
        ..SubmitOptions::default()
    };
    let urgent = submit_with(client, 3, &options).await;

    let _worker = server.worker("worker", server.engine());
    let starts = |job: &JobView, number| {
        let own =
            attempts(job).filter(|a| a.number == number && a.worker_name.as_str() == "worker");
        own.map(|attempt| attempt.started_at_ms).collect::<Vec<_>>()
    };
    let retried = retried.proved(client).await;
    let [retry] = starts(&retried, 2)[..] else {
        panic!("{retried:#?}");
    };
    let (urgent, backlog) = (urgent.proved(client).await, backlog.proved(client).await);
    assert!(starts(&urgent, 1).iter().all(|&start| start <= retry));
    let others = [starts(&retried, 1), starts(&backlog, 1)].concat();
    assert!(others.iter().all(|&start| start >= retry));
}

#[tokio::test]
async fn a_worker_gets_only_the_circuits_whose_keys_it_holds() {
    let server = Embedded::start().await;
    let client = &server.client;
    let _other = server.worker("other", ToyEngine::new(&server.circuits[1]));
    let job = submit(client, 1).await;
    let own = Vec::from(r#"{"root":1,"circuit":1}"#).into();
    let own = client.submit(&own, &Default::default()).await.unwrap().job;
    assert_eq!(
        client.job(&own.id, TIMEOUT).await.unwrap().state,
        JobState::Done
    );
    // Long enough for the polling fallback too.
    let overdue = job
        .when(client, "it is overdue", |job| job.timings.queued_ms > 6000)
        .await;
    assert_eq!(overdue.state, JobState::Queued);
}

#[tokio::test]
async fn cancelling_stops_the_partitions_that_a_worker_holds() {
    let server = Embedded::start().await;
    let (client, brake) = (&server.client, Brake::new());
    let engine = brake.on(server.engine());
    let _worker = server.worker("worker", engine.clone());
    let (doomed, next) = (submit(client, 1).await, submit(client, 2).await);
    until("one waits for the device", async || {
        engine.witnesses.load(Ordering::SeqCst) == 2
    })
    .await;
    client.cancel(&doomed.id).await.unwrap();

    // The slot of the one that waited is free again, while the device is still stuck.
    next.held_by(client, "worker").await;
    drop(brake);
    next.proved(client).await;
    assert_eq!(engine.proofs.load(Ordering::SeqCst), 1 + PARTITIONS);
    assert_eq!(
        outcomes(&doomed.view(client).await, "worker"),
        [Some(Outcome::Superseded); 2]
    );
}

#[tokio::test]
async fn a_straggler_is_run_twice_and_the_first_proof_wins() {
    let server = Embedded::start_with(|policy, _| policy.straggler_factor = 3).await;
    let (client, brake) = (&server.client, Brake::new());
    let _slow = server.worker("slow", brake.on(server.engine()));
    let job = submit(client, 1).await;
    job.when(client, "it is full", |job| attempts(job).count() == 2)
        .await;
    let _fast = server.worker("fast", server.engine());
    assert_eq!(
        outcomes(&job.proved(client).await, "slow"),
        [Some(Outcome::Superseded); 2]
    );
    assert_eq!(worker(client, "slow", WorkerStatus::Active).await.failed, 0);
}

#[tokio::test]
async fn heartbeats_keep_a_lease_but_not_past_the_limit_on_an_attempt() {
    let server =
        Embedded::start_with(|policy, _| policy.attempt_limit = policy.lease * 3 / 2).await;
    let (client, brake) = (&server.client, Brake::new());
    let _stuck = server.worker("stuck", brake.on(server.engine()));
    let job = submit(client, 1).await;
    job.held_by(client, "stuck").await;
    let _sound = server.worker("sound", server.engine());
    let stuck = outcomes(&job.proved(client).await, "stuck");
    assert!(stuck.contains(&Some(Outcome::TimedOut)) && !stuck.contains(&Some(Outcome::LeaseLost)));
}

#[tokio::test]
async fn one_bad_proof_costs_one_partition_which_goes_to_another_worker() {
    let server = Embedded::start_untimed().await;
    let (client, brake, other_brake) = (&server.client, Brake::new(), Brake::new());
    let conduct = Conduct::JunkOnce;
    let _flaky = server.worker(
        "flaky",
        ToyEngine {
            conduct,
            ..brake.on(server.engine())
        },
    );
    let _sound = server.worker("sound", other_brake.on(server.engine()));
    let job = submit(client, 1).await;
    job.held_by(client, "flaky").await;
    job.held_by(client, "sound").await;
    drop((brake, other_brake));

    let job = job.proved(client).await;
    assert_eq!(attempts(&job).count(), PARTITIONS + 1);
    let retried = job
        .partitions
        .iter()
        .find(|p| p.attempts.len() == 2)
        .unwrap();
    assert_eq!(retried.attempts[0].outcome, Some(Outcome::Invalid));
    assert_eq!(retried.winner().unwrap().worker_name.as_str(), "sound");
    until("it is counted", async || {
        worker(client, "flaky", WorkerStatus::Active).await.failed == 1
    })
    .await;
}

#[tokio::test]
async fn it_takes_two_tokens_to_fail_a_job_and_then_neither_is_blamed() {
    let server = Embedded::start_with(|policy, _| policy.lease = Duration::from_secs(2)).await;
    let client = &server.client;
    let [one, two] = server
        .clients([("one", Role::Worker), ("two", Role::Worker)])
        .await;
    let conduct = Conduct::NoWitness(format!("no\n\u{1b}[2Jmemory{}", "!".repeat(100_000)));
    let broken = ToyEngine {
        conduct,
        ..server.engine()
    };
    let _names = ["a", "b", "c"].map(|name| server.worker_as(&one, name, broken.clone()));
    let job = submit(client, 1).await;
    let failed_often = |job: &JobView| attempts(job).any(|attempt| attempt.number > 7);
    assert_eq!(
        job.when(client, "one token fails often", failed_often)
            .await
            .state,
        JobState::Proving
    );

    let _second = server.worker_as(&two, "d", broken);
    let failed = job.ended(client).await;
    assert_eq!(failed.state, JobState::Failed);
    let detail = failed.detail.unwrap();
    assert!(
        detail.contains("failed too often") && detail.contains("no  [2Jmemory"),
        "{detail}"
    );
    assert!(detail.len() < 500);
    assert!(
        client
            .workers()
            .await
            .unwrap()
            .iter()
            .all(|worker| worker.failed == 0)
    );
}

#[tokio::test]
async fn a_worker_whose_device_keeps_failing_stops_with_the_error() {
    let server = Embedded::start_untimed().await;
    let job = submit(&server.client, 1).await;
    let conduct = Conduct::DeadDevice;
    let dead = server.worker(
        "dead",
        ToyEngine {
            conduct,
            ..server.engine()
        },
    );
    let stopped = tokio::time::timeout(TIMEOUT, dead.task)
        .await
        .unwrap()
        .unwrap();
    assert!(
        matches!(stopped, Err(WorkerError::Device { detail, .. }) if detail.contains("illegal"))
    );
    let _sound = server.worker("sound", server.engine());
    job.proved(&server.client).await;
}

#[tokio::test]
async fn a_stopping_worker_finishes_what_is_on_the_device_and_hands_back_the_rest() {
    let server = Embedded::start_untimed().await;
    let (client, brake) = (&server.client, Brake::new());
    let engine = brake.on(server.engine());
    let leaver = server.worker("leaver", engine.clone());
    let job = submit(client, 1).await;
    until("it is full", async || {
        engine.witnesses.load(Ordering::SeqCst) == 2
    })
    .await;
    leaver.stop.cancel();
    let has = |job: &JobView, outcome| outcomes(job, "leaver").contains(&Some(outcome));
    job.when(client, "one is handed back", |job| {
        has(job, Outcome::HandedBack)
    })
    .await;
    drop(brake);
    leaver.task.await.unwrap().unwrap();
    let job = job.view(client).await;
    assert!(has(&job, Outcome::Proved) && attempts(&job).count() == 2);
}

#[tokio::test]
async fn a_drained_worker_finishes_its_work_and_takes_no_more_until_released() {
    let server = Embedded::start().await;
    let (client, brake) = (&server.client, Brake::new());
    let _worker = server.worker("worker", brake.on(server.engine()));
    let job = submit(client, 1).await;
    job.when(client, "it is full", |job| attempts(job).count() == 2)
        .await;
    let id = worker(client, "worker", WorkerStatus::Active).await.id;
    assert_eq!(
        client.drain(&id).await.unwrap().standing,
        WorkerStatus::Drained
    );
    drop(brake);

    let finished = |job: &JobView| outcomes(job, "worker") == [Some(Outcome::Proved); 2];
    job.when(client, "it has finished both", finished).await;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    assert!(finished(&job.view(client).await));
    client.release(&id).await.unwrap();
    job.proved(client).await;
}
