//! Coordinators and services that die and return, and the ways to reach them.

use std::time::Duration;

use tenfold_client::Client;
use tenfold_common::api::{JobView, Via};
use tenfold_common::ids::{JobId, PartitionId};
use tenfold_common::queue::{AmqpQueue, ConsumerPriority, Publisher, QueueId, Subscriber};
use tenfold_testkit::node::{CoordinatorNode, Node, WorkerNode};
use tenfold_testkit::services::{Minio, Rabbit, RabbitVersion, Redis};
use tenfold_testkit::toy::{self, ToyEngine, unique_circuit};
use tenfold_testkit::{Process, eventually, free_port, until};

use crate::checks::{Brake, attempts, refusal, submit};
use crate::deployment::{
    Deployment, assert_no_secrets, command, create_queues, start_coordinator, url,
};

on_each_broker!(
    a_killed_coordinator_is_replaced_by_its_peer_and_by_its_restart,
    the_broker_is_killed_and_restarted,
    redis_is_killed_and_restarted,
    the_store_is_killed_and_restarted,
    every_connection_works_over_tls,
);

/// Waits until `/readyz` names this service, and no other, as missing.
async fn reports_missing(client: &Client, service: &str) {
    let services = ["queue:", "state store:", "object store:"];
    let what = format!("it misses the {service}");
    let detail = eventually(&what, async || {
        let detail = client.ready().await.err()?.to_string();
        let named = services.into_iter().filter(|name| detail.contains(name));
        named.eq([service]).then_some(detail)
    });
    assert_no_secrets(&detail.await);
}

async fn a_killed_coordinator_is_replaced_by_its_peer_and_by_its_restart(version: RabbitVersion) {
    let mut cluster = Deployment::start(Rabbit::shared(version)).await;
    let peer_node = CoordinatorNode {
        port: free_port(),
        ..cluster.node.clone()
    };
    let mut peer = start_coordinator(&peer_node, &cluster.minio);
    let both = format!("{},{}", url(cluster.node.port), url(peer_node.port));
    let (client, brake) = (&Client::new(&both, None).unwrap(), Brake::new());
    let mut node = cluster.worker_node("worker", brake.on(cluster.engine()));
    node.coordinator = both;
    let _worker = cluster.start_worker(node).await;

    let first = submit(client, 1).await;
    first.held_by(client, "worker").await;
    cluster.coordinator.kill();
    drop(brake);
    first.proved(client).await;

    let mut jobs = Vec::new();
    for root in 2..6 {
        jobs.push(submit(client, root).await);
    }
    peer.kill();
    cluster.coordinator.restart();
    for job in jobs {
        job.proved(client).await;
    }
}

async fn the_broker_is_killed_and_restarted(version: RabbitVersion) {
    let mut rabbit = Rabbit::start(version);
    let cluster = Deployment::start(&rabbit).await;
    let (client, brake) = (&cluster.client, Brake::new());
    let worker = cluster.worker("worker", brake.on(cluster.engine())).await;
    let before = submit(client, 1).await;
    before.held_by(client, "worker").await;
    rabbit.process.kill();
    drop(brake);

    reports_missing(client, "queue:").await;
    let during = submit(client, 2).await.proved(client).await;
    assert!(attempts(&during).all(|attempt| attempt.via == Via::SafetyNet));
    before.proved(client).await;

    rabbit.process.restart();
    cluster.ready().await;
    let mut root = 2;
    let is_queued = |job: JobView| attempts(&job).all(|attempt| attempt.via == Via::Queue);
    until("work goes through the broker again", async || {
        root += 1;
        is_queued(submit(client, root).await.proved(client).await)
    })
    .await;
    assert_no_secrets(&(cluster.coordinator.log() + &worker.log()));
}

#[tokio::test]
#[ignore = "slow: starts each broker twice"]
async fn a_queue_made_just_before_the_broker_crashed_works_afterwards() {
    for version in [RabbitVersion::Old, RabbitVersion::Current] {
        let mut rabbit = Rabbit::start(version);
        let queue = AmqpQueue::new(&rabbit.coordinator_url().into()).unwrap();
        let queues = QueueId::all(&[unique_circuit(), unique_circuit()]);
        for id in &queues {
            queue.depth(id).await.unwrap();
        }
        rabbit.process.restart();
        let job = JobId::first(&"a".parse().unwrap(), &queues[0].circuit, &[0; 32]);
        let message = [PartitionId { job, index: 0 }];
        for id in &queues {
            // As the reconciler does.
            until("the queue takes a message", async || {
                queue.depth(id).await.is_ok() && queue.publish(id, &message).await.is_ok()
            })
            .await;
            let delivery = queue
                .take(std::slice::from_ref(id), ConsumerPriority::Idle)
                .await;
            assert_eq!(delivery.unwrap().partition, message[0]);
        }
    }
}

/// Kills a service under two unfinished jobs, and starts the coordinator again before the service.
async fn outage(
    version: RabbitVersion,
    service: &str,
    process: fn(&mut Deployment) -> &mut Process,
) {
    let mut cluster = Deployment::start(Rabbit::shared(version)).await;
    let (client, brake) = (&cluster.client.clone(), Brake::new());
    let done = submit(client, 1).await;
    let mut first = cluster.worker("first", cluster.engine()).await;
    done.proved(client).await;
    first.kill();
    let worker = cluster.worker("second", brake.on(cluster.engine())).await;
    let unfinished = [submit(client, 2).await, submit(client, 3).await];
    unfinished[0].held_by(client, "second").await;

    process(&mut cluster).kill();
    drop(brake);
    reports_missing(client, service).await;
    let (status, detail) = refusal(client.submit(&toy::input(4), &Default::default()).await);
    assert!(status == 503 && detail.contains(service), "{detail}");
    process(&mut cluster).restart();
    for job in unfinished.iter().chain([&done]) {
        job.proved(client).await;
    }

    process(&mut cluster).kill();
    cluster.coordinator.restart();
    reports_missing(client, service).await;
    process(&mut cluster).restart();
    submit(client, 4).await.proved(client).await;
    assert_no_secrets(&[detail, cluster.coordinator.log(), worker.log()].concat());
}

async fn redis_is_killed_and_restarted(version: RabbitVersion) {
    outage(version, "state store:", |cluster| {
        &mut cluster.redis.process
    })
    .await;
}

async fn the_store_is_killed_and_restarted(version: RabbitVersion) {
    outage(version, "object store:", |cluster| {
        &mut cluster.minio.process
    })
    .await;
}

async fn every_connection_works_over_tls(version: RabbitVersion) {
    let rabbit = Rabbit::shared(version);
    let tls = &rabbit.certificates;
    let (redis, minio) = (Redis::with(&[], Some(tls)), Minio::start(Some(tls)));
    let node = CoordinatorNode {
        port: free_port(),
        circuit: unique_circuit(),
        amqp_url: rabbit.url("coordinator", rabbit.tls_port),
        redis_url: redis.url.clone(),
        store_url: Minio::BUCKET.to_owned(),
        lease: Duration::from_secs(900),
        tls: Some((tls.certificate(), tls.key())),
    };
    // Its peer speaks plain HTTP to this test, whose process does not trust the authority.
    let plain = CoordinatorNode {
        port: free_port(),
        tls: None,
        ..node.clone()
    };
    let client = &Client::new(&url(plain.port), None).unwrap();
    let https = format!("https://127.0.0.1:{}", node.port);
    let worker = WorkerNode {
        name: "worker".to_owned(),
        coordinator: https.clone(),
        amqp_url: rabbit.url("worker", rabbit.tls_port),
        engine: ToyEngine::new(&node.circuit),
    };

    create_queues(rabbit, &node.circuit).await;
    let distrustful = start_coordinator(&plain, &minio);
    until("it refuses all three certificates", async || {
        let detail = client.ready().await.err().map(|error| error.to_string());
        detail.is_some_and(|detail| detail.matches("certificate").count() >= 3)
    })
    .await;
    drop(distrustful);

    let nodes = [
        Node::Coordinator(node),
        Node::Coordinator(plain),
        Node::Worker(worker),
    ];
    let _processes = nodes.map(|node| {
        let mut command = command(&node);
        command.env("SSL_CERT_FILE", tls.authority());
        if matches!(node, Node::Coordinator(_)) {
            command.envs(minio.settings());
        }
        Process::start("node", command)
    });
    until("it is ready", async || client.ready().await.is_ok()).await;
    let job = submit(client, 1).await.proved(client).await;
    assert!(attempts(&job).all(|attempt| attempt.via == Via::Queue));
    let untrusted = Client::new(&https, None)
        .unwrap()
        .ready()
        .await
        .unwrap_err();
    assert!(untrusted.to_string().contains("certificate"), "{untrusted}");
}

#[tokio::test]
async fn redis_settings_that_can_lose_jobs_are_reported() {
    let rabbit = Rabbit::shared(RabbitVersion::Current);
    let evicting = ["--appendonly", "no", "--maxmemory-policy", "allkeys-lru"];
    let cases: [(&[&str], &[&str]); 3] = [
        (&[], &[]),
        (&["--appendfsync", "everysec"], &["appendfsync is everysec"]),
        (
            &evicting,
            &["maxmemory-policy is allkeys-lru", "appendonly is off"],
        ),
    ];
    for (settings, warnings) in cases {
        let redis = Redis::with(settings, None);
        let cluster =
            Deployment::start_with(rabbit, |node| node.redis_url = redis.url.clone()).await;
        let log = cluster.coordinator.log();
        assert_eq!(
            log.matches("Redis can lose jobs").count(),
            warnings.len(),
            "{log}"
        );
        assert!(
            warnings.iter().all(|warning| log.contains(warning)),
            "{log}"
        );
    }
}
