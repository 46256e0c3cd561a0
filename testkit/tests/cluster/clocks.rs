//! Coordinators that are away for a while, and coordinators whose clocks are wrong.

use std::time::Duration;

use tenfold_client::Client;
use tenfold_common::api::Outcome;
use tenfold_common::net::http_client;
use tenfold_common::time::Timestamp;
use tenfold_testkit::node::{CoordinatorNode, Node};
use tenfold_testkit::services::{Rabbit, RabbitVersion};
use tenfold_testkit::toy::{PARTITIONS, ToyEngine};
use tenfold_testkit::{Clock, Process, TIMEOUT, free_port, until};

use crate::checks::{Brake, attempts, outcomes, submit};
use crate::deployment::{Deployment, command, start_coordinator, url};

const LEASE: Duration = Duration::from_secs(4);
const HOURS_25: Duration = Duration::from_secs(25 * 3600);

/// A worker holds every partition of a job during `event`, and then proves each at the first attempt.
/// An earlier job keeps its proof.
async fn leases_outlive(event: impl AsyncFnOnce(&mut Deployment)) {
    let rabbit = Rabbit::shared(RabbitVersion::Current);
    let mut cluster = Deployment::start_with(rabbit, |node| node.lease = LEASE).await;
    let (client, brake) = (&cluster.client.clone(), Brake::new());
    let earlier = submit(client, 2).await;
    let mut leaver = cluster.worker("leaver", cluster.engine()).await;
    earlier.proved(client).await;
    leaver.kill();
    let engine = ToyEngine {
        concurrency: PARTITIONS,
        ..brake.on(cluster.engine())
    };
    let _worker = cluster.worker("worker", engine).await;
    let job = submit(client, 1).await;
    let all_held = |job: &_| attempts(job).count() == PARTITIONS;
    job.when(client, "all are held", all_held).await;

    event(&mut cluster).await;
    drop(brake);
    let job = job.proved(client).await;
    let outcomes: Vec<_> = attempts(&job).map(|it| it.outcome).collect();
    assert_eq!(outcomes, [Some(Outcome::Proved); PARTITIONS]);
    earlier.proved(client).await;
    let metrics = metrics_of(cluster.node.port).await;
    let lost = metrics.lines().find(|it| it.contains("lease_lost"));
    assert!(lost.unwrap().ends_with(" 0"), "{metrics}");
}

async fn metrics_of(port: u16) -> String {
    let http = http_client(TIMEOUT);
    let answer = http.get(format!("{}/metrics", url(port))).send().await;
    answer.unwrap().text().await.unwrap()
}

/// Waits until the coordinator has run for longer than a lease, and so has had its chance to end one.
async fn outlast_a_lease(cluster: &Deployment) {
    cluster.ready().await;
    tokio::time::sleep(LEASE * 5 / 4).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn leases_in_redis_outlive_the_only_coordinator() {
    leases_outlive(async |cluster| {
        cluster.coordinator.kill();
        tokio::time::sleep(LEASE * 5 / 4).await;
        cluster.coordinator.restart();
        outlast_a_lease(cluster).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_short_lease_in_redis_outlives_one_of_two_coordinators_freezing() {
    let rabbit = Rabbit::shared(RabbitVersion::Current);
    let cluster = Deployment::start_with(rabbit, |node| node.lease = LEASE).await;
    let peer_node = CoordinatorNode {
        port: free_port(),
        ..cluster.node.clone()
    };
    let peer = start_coordinator(&peer_node, &cluster.minio);
    let peer_client = Client::new(&url(peer_node.port), None).unwrap();
    until("the peer is ready", async || {
        peer_client.ready().await.is_ok()
    })
    .await;
    let (client, brake) = (&cluster.client, Brake::new());
    let mut node = cluster.worker_node("worker", brake.on(cluster.engine()));
    node.coordinator = format!("{},{}", url(peer_node.port), url(cluster.node.port));
    let _worker = cluster.start_worker(node).await;
    // Leases wait if no worker at all is heard.
    let _heard = cluster.worker("heard", brake.on(cluster.engine())).await;
    let job = submit(client, 1).await;
    job.held_by(client, "worker").await;
    outlast_a_lease(&cluster).await;

    peer.signal("STOP");
    tokio::time::sleep(LEASE * 3 / 2).await;
    drop(brake);
    let job = job.proved(client).await;
    assert!(!outcomes(&job, "worker").contains(&Some(Outcome::LeaseLost)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn leases_outlive_an_outage_of_redis() {
    leases_outlive(async |cluster| {
        cluster.redis.process.kill();
        tokio::time::sleep(LEASE * 5 / 4).await;
        cluster.redis.process.restart();
        outlast_a_lease(cluster).await;
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_wrong_clock_is_named_and_harms_no_lease_and_no_proof_in_redis() {
    leases_outlive(async |cluster| {
        let now = Timestamp::now();
        let mut peers = Vec::new();
        for (time, side) in [(now + HOURS_25, "ahead of"), (now - HOURS_25, "behind")] {
            let node = CoordinatorNode {
                port: free_port(),
                ..cluster.node.clone()
            };
            let (clock, port) = (Clock::at(time.0), node.port);
            let mut command = command(&Node::Coordinator(node));
            command.envs(cluster.minio.settings());
            clock.apply_to(&mut command);
            let peer = Process::start("skewed", command);
            let warning = format!(" s {side} the state store's");
            until("it names its clock", async || peer.log().contains(&warning)).await;
            peers.push((peer, clock, port));
        }
        outlast_a_lease(cluster).await;
        let metrics = metrics_of(peers[0].2).await;
        let mut lines = metrics.lines();
        let skew = lines.find_map(|it| it.strip_prefix("tenfold_clock_skew_seconds "));
        // The peer's clock stands still, so it has lost a little since it started.
        let hours = skew.unwrap().parse::<f64>().unwrap() / 3600.0;
        assert_eq!(hours.round(), 25.0);
    })
    .await;
}
