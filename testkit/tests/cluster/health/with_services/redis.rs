//! A Redis that answers, but does not do all that a coordinator asks.

use tenfold_common::api::JobState;
use tenfold_testkit::services::{PASSWORD, Rabbit, RabbitVersion, Redis};
use tenfold_testkit::{free_port, until};

use super::backlog;
use crate::checks::submit;
use crate::deployment::Deployment;
use crate::health::example;
use crate::health::observe::{Outside, STATE, warnings};

fn words(command: &str) -> Vec<&str> {
    command.split_whitespace().collect()
}

async fn deploy_on(redis_url: &str) -> Deployment {
    let rabbit = Rabbit::shared(RabbitVersion::Current);
    Deployment::start_with(rabbit, |node| node.redis_url = redis_url.to_owned()).await
}

/// Has `redis` refuse writes in one way after another, under a backlog.
async fn refusals_show_and_pass(redis: Redis) {
    let cluster = deploy_on(&redis.url).await;
    let outside = Outside::of(cluster.node.port);
    let (jobs, _worker, brake) = backlog(&cluster, 2).await;
    let demote = format!("REPLICAOF 127.0.0.1 {}", free_port());
    for (begin, end, cause) in [
        (
            "CONFIG SET maxmemory 1",
            "CONFIG SET maxmemory 0",
            "maxmemory",
        ),
        (&demote, "REPLICAOF NO ONE", "replica"),
        (
            "CONFIG SET min-replicas-to-write 1",
            "CONFIG SET min-replicas-to-write 0",
            "NOREPLICAS",
        ),
    ] {
        let before = cluster.coordinator.log().len();
        redis.command(&words(begin));
        outside.shows(cause, STATE).await;
        for _ in 0..3 {
            outside.refuses(3, cause).await;
        }
        assert_eq!(
            cluster.minio.folders(),
            jobs.len(),
            "inputs were stored in vain"
        );
        let log = cluster.coordinator.log();
        let warned = warnings(&log[before..], &["state store", "Redis"]);
        assert!(
            matches!(warned[..], [line] if line.contains(cause)),
            "{warned:#?}"
        );
        redis.command(&words(end));
        outside.shows_health().await;
    }
    drop(brake);
    for job in jobs.iter().chain([&submit(&cluster.client, 3).await]) {
        job.proved(&cluster.client).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_refusal_of_writes_shows_with_its_cause_and_passes() {
    refusals_show_and_pass(Redis::start()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Valkey, which only the slow checks install"]
async fn each_refusal_of_writes_shows_on_valkey_too() {
    refusals_show_and_pass(Redis::valkey(&[])).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn jobs_are_proved_and_the_state_is_audited_in_cluster_mode() {
    let bus = free_port().to_string();
    let redis = Redis::with(&["--cluster-enabled", "yes", "--cluster-port", &bus], None);
    redis.command(&words("CLUSTER ADDSLOTSRANGE 0 16383"));
    let cluster = deploy_on(&redis.url).await;
    let job = submit(&cluster.client, 1).await;
    // Without this tally, no worker would be given anything.
    assert_eq!(redis.command(&words("DEL {tenfold}:v1:tally:owed")), "1");
    let _worker = cluster.worker("worker", cluster.engine()).await;
    job.proved(&cluster.client).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_user_in_the_manual_may_do_all_that_is_needed_and_channels_are_optional() {
    let redis = Redis::start();
    let rule = example("docs/cluster.md", "ACL SETUSER").replace("PASSWORD", PASSWORD);
    let rule = rule.replace(['\'', '\\'], "").replace("redis-cli", "");
    redis.command(&words(&rule));
    let cluster = deploy_on(&redis.url.replace("://", "://tenfold")).await;
    let client = &cluster.client;
    let job = submit(client, 1).await;
    redis.command(&words("DEL tenfold:v1:tally:owed"));
    let mut worker = cluster.worker("worker", cluster.engine()).await;
    job.proved(client).await;
    worker.kill();
    // The library names itself to the server, and does not mind a refusal.
    let denials = redis.command(&words("ACL LOG"));
    let lines: Vec<_> = denials.lines().collect();
    let is_needed = |pair: &[&str]| pair[0] == "object" && pair[1] != "client|setinfo";
    assert!(!lines.windows(2).any(is_needed), "{denials}");

    redis.command(&words("ACL SETUSER tenfold resetchannels"));
    let cancelled = client.cancel(&submit(client, 2).await.id).await.unwrap();
    assert_eq!(cancelled.state, JobState::Cancelled);
    until("the missing channel is named", async || {
        warnings(&cluster.coordinator.log(), &["may not subscribe"]).len() == 1
    })
    .await;
    let (outside, _worker) = (
        Outside::of(cluster.node.port),
        cluster.worker("other", cluster.engine()).await,
    );
    submit(client, 3).await.proved(client).await;
    outside.shows_health().await;

    for denied in ["zrevrangebyscore", "hgetall", "zrem"] {
        redis.command(&["ACL", "SETUSER", "tenfold", &format!("-{denied}")]);
        outside.shows(denied, STATE).await;
        redis.command(&["ACL", "SETUSER", "tenfold", &format!("+{denied}")]);
    }
}
