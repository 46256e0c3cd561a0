//! Workers that die, stall and lie, and consumers that steal messages.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use tenfold_common::api::{
    AttemptView, JobState, JobView, Outcome, SubmitOptions, Via, WorkerStatus,
};
use tenfold_common::ids::{Priority, ProofKind};
use tenfold_common::queue::{AmqpQueue, ConsumerPriority, Publisher, QueueId, Subscriber};
use tenfold_testkit::node::CoordinatorNode;
use tenfold_testkit::services::{Rabbit, RabbitVersion};
use tenfold_testkit::toy::{Conduct, PARTITIONS, ToyEngine, unique_circuit_of};
use tenfold_testkit::{Relay, eventually, until};
use tokio_util::task::AbortOnDropHandle;

use crate::checks::{Brake, attempts, outcomes, refusal, submit, submit_with, worker};
use crate::deployment::{Deployment, assert_no_secrets, url};

on_each_broker!(
    without_faults_every_partition_arrives_through_the_broker,
    a_winning_post_reaches_two_workers_and_a_frozen_one_does_not_delay_it,
    a_killed_worker_loses_only_its_leases,
    a_worker_paused_past_its_lease_disturbs_nothing_when_it_wakes,
    a_worker_cut_off_from_the_network_is_replaced_and_returns,
    a_terminated_worker_hands_its_work_back,
    a_consumer_that_purges_in_a_loop_stops_no_job,
    a_consumer_that_hoards_every_message_stops_no_job,
    junk_is_refused,
    a_truncated_proof_is_refused,
    the_proof_of_another_partition_is_refused,
    cancelling_races_completion_to_one_final_state,
    two_inputs_for_one_sector_are_two_jobs,
);

fn has(job: &JobView, worker: &str, outcome: Outcome) -> bool {
    outcomes(job, worker).contains(&Some(outcome))
}

async fn without_faults_every_partition_arrives_through_the_broker(version: RabbitVersion) {
    // With so long a lease, neither republishing nor the polling fallback can make up for a lost message.
    let long_lease = |node: &mut CoordinatorNode| node.lease = Duration::from_secs(900);
    let cluster = Deployment::start_with(Rabbit::shared(version), long_lease).await;
    let (client, brake) = (&cluster.client, Brake::new());
    let early = submit(client, 1).await;
    let first = cluster.worker("first", brake.on(cluster.engine())).await;
    let second = cluster.worker("second", brake.on(cluster.engine())).await;
    early.held_by(client, "first").await;
    early.held_by(client, "second").await;
    drop(brake);

    let mut jobs = vec![early.proved(client).await];
    for root in 2..6 {
        jobs.push(submit(client, root).await.proved(client).await);
    }
    for job in &jobs {
        assert_eq!(attempts(job).count(), PARTITIONS);
        assert!(attempts(job).all(|attempt| attempt.via == Via::Queue));
    }
    assert_no_secrets(&[cluster.coordinator.log(), first.log(), second.log()].concat());
}

async fn a_winning_post_reaches_two_workers_and_a_frozen_one_does_not_delay_it(
    version: RabbitVersion,
) {
    // With so long a lease, the job would pass its deadline before any message was republished.
    let winning = |node: &mut CoordinatorNode| {
        node.lease = Duration::from_secs(900);
        node.circuit = unique_circuit_of(ProofKind::WinningPost);
    };
    let cluster = Deployment::start_with(Rabbit::shared(version), winning).await;
    let (client, brake) = (&cluster.client, Brake::new());
    let first = cluster.worker("first", brake.on(cluster.engine())).await;
    let _second = cluster.worker("second", brake.on(cluster.engine())).await;
    let raced = submit(client, 1).await;
    raced.held_by(client, "first").await;
    raced.held_by(client, "second").await;
    drop(brake);
    raced.proved(client).await;

    first.signal("STOP");
    assert!(has(
        &submit(client, 2).await.proved(client).await,
        "second",
        Outcome::Proved
    ));
}

async fn a_killed_worker_loses_only_its_leases(version: RabbitVersion) {
    let cluster = Deployment::start(Rabbit::shared(version)).await;
    let (client, brake) = (&cluster.client, Brake::new());
    let mut victim = cluster.worker("victim", brake.on(cluster.engine())).await;
    let job = submit(client, 1).await;
    job.held_by(client, "victim").await;
    victim.kill();

    let _successor = cluster.worker("successor", cluster.engine()).await;
    assert!(has(&job.proved(client).await, "victim", Outcome::LeaseLost));
    assert_eq!(worker(client, "victim", WorkerStatus::Gone).await.failed, 0);
}

async fn a_worker_paused_past_its_lease_disturbs_nothing_when_it_wakes(version: RabbitVersion) {
    let cluster = Deployment::start(Rabbit::shared(version)).await;
    let (client, brake) = (&cluster.client, Brake::new());
    let sleeper = cluster.worker("sleeper", brake.on(cluster.engine())).await;
    let job = submit(client, 1).await;
    job.held_by(client, "sleeper").await;
    sleeper.signal("STOP");

    let mut successor = cluster.worker("successor", cluster.engine()).await;
    assert!(has(
        &job.proved(client).await,
        "sleeper",
        Outcome::LeaseLost
    ));
    let proof = client.proof(&job.id).await.unwrap();
    successor.kill();
    drop(brake);
    sleeper.signal("CONT");

    assert!(has(
        &submit(client, 2).await.proved(client).await,
        "sleeper",
        Outcome::Proved
    ));
    assert_eq!(client.proof(&job.id).await.unwrap(), proof);
}

async fn a_worker_cut_off_from_the_network_is_replaced_and_returns(version: RabbitVersion) {
    // With the folder store, all of the worker's traffic passes the two relays.
    let (rabbit, folder) = (Rabbit::shared(version), tempfile::tempdir().unwrap());
    let store = folder.path().display().to_string();
    let cluster = Deployment::start_with(rabbit, |node| node.store_url = store).await;
    let (client, brake) = (&cluster.client, Brake::new());
    let relays = [
        Relay::to(cluster.node.port).await,
        Relay::to(rabbit.port).await,
    ];
    let mut node = cluster.worker_node("remote", brake.on(cluster.engine()));
    node.coordinator = url(relays[0].port);
    node.amqp_url = rabbit.url("worker", relays[1].port);
    let _remote = cluster.start_worker(node).await;
    let job = submit(client, 1).await;
    job.held_by(client, "remote").await;
    relays.iter().for_each(|relay| relay.set_cut(true));

    let mut successor = cluster.worker("successor", cluster.engine()).await;
    assert!(has(&job.proved(client).await, "remote", Outcome::LeaseLost));
    successor.kill();
    drop(brake);
    relays.iter().for_each(|relay| relay.set_cut(false));
    assert!(has(
        &submit(client, 2).await.proved(client).await,
        "remote",
        Outcome::Proved
    ));
}

async fn a_terminated_worker_hands_its_work_back(version: RabbitVersion) {
    let rabbit = Rabbit::shared(version);
    let cluster =
        Deployment::start_with(rabbit, |node| node.lease = Duration::from_secs(900)).await;
    let (client, brake) = (&cluster.client, Brake::new());
    let mut leaver = cluster.worker("leaver", brake.on(cluster.engine())).await;
    let job = submit(client, 1).await;
    job.when(client, "it proves one and has one ready", |job| {
        attempts(job).count() == 2
    })
    .await;

    leaver.signal("TERM");
    assert!(
        eventually("it exits", async || leaver.exit_status())
            .await
            .success()
    );
    let handed_back = [Some(Outcome::HandedBack); 2];
    assert_eq!(outcomes(&job.view(client).await, "leaver"), handed_back);
    worker(client, "leaver", WorkerStatus::Gone).await;
    let _successor = cluster.worker("successor", cluster.engine()).await;
    job.proved(client).await;
}

async fn a_consumer_that_purges_in_a_loop_stops_no_job(version: RabbitVersion) {
    let rabbit = Rabbit::shared(version);
    let cluster = Deployment::start(rabbit).await;
    let client = &cluster.client;
    let purger = AmqpQueue::new(&rabbit.worker_url().into()).unwrap();
    let queues = QueueId::all(std::slice::from_ref(&cluster.node.circuit));
    let _purging = AbortOnDropHandle::new(tokio::spawn(async move {
        for queue in queues.iter().cycle() {
            // It fails only until the coordinator has made the queue.
            let _ = purger.purge(queue).await;
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }));

    let jobs = [submit(client, 1).await, submit(client, 2).await];
    let log = || cluster.coordinator.log();
    until("the purged messages are missed", async || {
        log().contains("republished")
    })
    .await;
    let _worker = cluster.worker("worker", cluster.engine()).await;
    for job in jobs {
        job.proved(client).await;
    }
}

async fn a_consumer_that_hoards_every_message_stops_no_job(version: RabbitVersion) {
    let rabbit = Rabbit::shared(version);
    let cluster = Deployment::start(rabbit).await;
    let client = &cluster.client;
    let hoarder = AmqpQueue::new(&rabbit.worker_url().into()).unwrap();
    let queues = [QueueId {
        circuit: cluster.node.circuit.clone(),
        priority: Priority::Normal,
    }];
    let hoarded = Arc::new(AtomicUsize::new(0));
    let count = hoarded.clone();
    let _hoarding = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut hoard = Vec::new();
        loop {
            hoard.extend(hoarder.take(&queues, ConsumerPriority::Idle).await);
            count.store(hoard.len(), Ordering::SeqCst);
        }
    }));

    // After three rounds, the partitions are overdue well before the next.
    let job = submit(client, 1).await;
    let rounds = || hoarded.load(Ordering::SeqCst) / PARTITIONS;
    until("it has three rounds of messages", async || rounds() >= 3).await;
    let _worker = cluster.worker("worker", cluster.engine()).await;
    let job = job.proved(client).await;
    assert!(attempts(&job).any(|attempt| attempt.via == Via::SafetyNet));
}

async fn lies_are_refused(version: RabbitVersion, conduct: Conduct) {
    let cluster = Deployment::start(Rabbit::shared(version)).await;
    let client = &cluster.client;
    let _liar = cluster
        .worker(
            "liar",
            ToyEngine {
                conduct,
                ..cluster.engine()
            },
        )
        .await;
    let job = submit(client, 1).await;
    let lied_often = |job: &JobView| {
        let invalid = |a: &AttemptView| a.outcome == Some(Outcome::Invalid);
        job.partitions
            .iter()
            .all(|p| p.attempts.iter().any(invalid))
    };
    job.when(client, "it has lied about every partition", lied_often)
        .await;
    // So far, the partitions themselves may be at fault.
    assert_eq!(worker(client, "liar", WorkerStatus::Active).await.failed, 0);

    let _honest = cluster.worker("honest", cluster.engine()).await;
    assert!(!has(&job.proved(client).await, "liar", Outcome::Proved));
    until("it is blamed for every partition", async || {
        let workers = client.workers().await.unwrap();
        workers
            .iter()
            .map(|it| it.failed)
            .eq([0, PARTITIONS as u64])
    })
    .await;
}

async fn junk_is_refused(version: RabbitVersion) {
    lies_are_refused(version, Conduct::Junk).await;
}

async fn a_truncated_proof_is_refused(version: RabbitVersion) {
    lies_are_refused(version, Conduct::Truncated).await;
}

async fn the_proof_of_another_partition_is_refused(version: RabbitVersion) {
    lies_are_refused(version, Conduct::OtherPartition).await;
}

async fn cancelling_races_completion_to_one_final_state(version: RabbitVersion) {
    let cluster = Deployment::start(Rabbit::shared(version)).await;
    let client = &cluster.client;
    let _worker = cluster.worker("worker", cluster.engine()).await;
    for root in 0..12 {
        // Aim at the last three partitions, and then at the moment after.
        let target = PARTITIONS - 3 + root as usize % 4;
        let job = submit(client, root).await;
        loop {
            let view = job.view(client).await;
            if view
                .partitions
                .iter()
                .filter(|p| p.winner().is_some())
                .count()
                >= target
            {
                break;
            }
        }
        match client.cancel(&job.id).await {
            Ok(cancelled) => {
                assert_eq!(cancelled.state, JobState::Cancelled);
                let again = submit(client, root).await;
                assert_eq!(again.id, job.id.next());
                again.proved(client).await;
                assert_eq!(job.view(client).await.state, JobState::Cancelled);
                assert_eq!(refusal(client.proof(&job.id).await).0, 409);
            }
            late => {
                assert_eq!(refusal(late).0, 409);
                job.proved(client).await;
            }
        }
    }
}

async fn two_inputs_for_one_sector_are_two_jobs(version: RabbitVersion) {
    let cluster = Deployment::start(Rabbit::shared(version)).await;
    let client = &cluster.client;
    let _first = cluster.worker("first", cluster.engine()).await;
    let _second = cluster.worker("second", cluster.engine()).await;
    let sector = SubmitOptions {
        miner: Some("f01000".to_owned()),
        sector: Some(7),
        ..SubmitOptions::default()
    };
    let jobs = join_all([1, 2, 1, 2].map(|root| submit_with(client, root, &sector))).await;
    assert_ne!(jobs[0].id, jobs[1].id);
    assert_eq!((&jobs[0].id, &jobs[1].id), (&jobs[2].id, &jobs[3].id));
    for job in jobs {
        job.proved(client).await;
    }
}
