//! Today's `tenfold coordinator` and worker on the release's Redis dump, queue messages and objects.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tenfold_client::Client;
use tenfold_common::queue::{AmqpQueue, ConsumerPriority, QueueId, Subscriber};
use tenfold_testkit::services::{Redis, programs};
use tenfold_testkit::{Clock, TIMEOUT};
use tenfold_worker::{Worker, WorkerOptions};
use tokio_util::sync::CancellationToken;

use super::upgrade::Upgrade;
use crate::e2e::succeeds;
use crate::support::broker::{Broker, Message};
use crate::support::fixture::{Coordinator, Fixture};
use crate::support::simulator::Simulator;
use crate::support::version::Version::Today;

#[tokio::test]
async fn the_dump_opens_whole_and_its_jobs_finish() {
    let upgrade = Upgrade::of("cluster");
    let (fixture, clock) = (&upgrade.fixture, &upgrade.clock);
    let broker = Broker::with_empty_queues(&upgrade.simulator.circuit).await;
    let messages: Vec<Message> = fixture.read_json("messages.json");
    broker.publish(&messages).await;
    assert_workers_read(&upgrade, &broker, &messages).await;

    let redis = fixture.redis();
    let coordinator = fixture.coordinator(Today.tenfold(), clock, &redis, &broker);
    upgrade.assert_opens_whole(&coordinator).await;
    upgrade.assert_finds_open_jobs(&coordinator).await;

    let uploading = upgrade.worker(&coordinator, "uploading");
    let lease = &upgrade.recording.unreported_lease;
    assert_eq!(uploading.heartbeat(&[lease]).await["revoked"], json!([]));
    upgrade.report_uploaded_proof(&coordinator).await;

    upgrade.enable_features(&coordinator).await;

    // The worker that holds the other lease never returns, so time must pass.
    clock.run_during(work(fixture, &coordinator, &broker)).await;
    upgrade.assert_finished(&coordinator).await;
    assert_eq!(negative_tallies(&redis), "");
    let jobs = coordinator.api("admin").jobs().await;
    clock
        .run_during(upgrade.assert_usage_of(&jobs, &coordinator))
        .await;
    upgrade.assert_collected_later(&coordinator).await;
    upgrade.assert_usage_of(&jobs, &coordinator).await;
    assert_eq!(negative_tallies(&redis), "");
}

/// A worker drops a message that it cannot read, and the job still finishes. So finishing the jobs
/// does not show this.
async fn assert_workers_read(upgrade: &Upgrade, broker: &Broker, messages: &[Message]) {
    let queue = AmqpQueue::new(&broker.rabbit.worker_url().into()).unwrap();
    let queues = QueueId::all(std::slice::from_ref(&upgrade.simulator.circuit));
    // They go back to their queues when they are dropped.
    let mut held = Vec::new();
    for message in messages {
        let taken =
            tokio::time::timeout(TIMEOUT, queue.take(&queues, ConsumerPriority::Idle)).await;
        let delivery = taken.expect("a message was not understood").unwrap();
        let (sent, got) = (message.body.parse::<Value>().unwrap(), &delivery.partition);
        assert_eq!(sent["body"], json!({ "job": got.job, "index": got.index }));
        assert!(message.queue.ends_with(&delivery.lane.priority.to_string()));
        held.push(delivery);
    }
}

/// Runs today's worker, with simulated proofs, until no job is open.
async fn work(fixture: &Fixture, coordinator: &Coordinator, broker: &Broker) {
    let token = coordinator.secrets["fleet"].clone().into();
    let worker = Worker::new(
        Arc::new(Simulator::new(&fixture.path("keys"))),
        Arc::new(Client::new(&coordinator.url, Some(token)).unwrap()),
        Arc::new(AmqpQueue::new(&broker.rabbit.worker_url().into()).unwrap()),
        WorkerOptions::new("today".parse().unwrap()),
    );
    let stop = CancellationToken::new();
    let waiting = async {
        coordinator.api("admin").wait_for_all_jobs(TIMEOUT).await;
        stop.cancel();
    };
    let (worked, ()) = tokio::join!(worker.run(stop.clone()), waiting);
    worked.unwrap();
}

/// The counters that are below zero, which the API would show as zero. That happens if today's code
/// takes back from a counter what the release never added to it.
fn negative_tallies(redis: &Redis) -> String {
    let script = "
        local found = {}
        for _, tally in ipairs(redis.call('KEYS', 'tenfold:v1:tally:*')) do
            for _, field in ipairs(redis.call('HKEYS', tally)) do
                if tonumber(redis.call('HGET', tally, field)) < 0 then
                    table.insert(found, tally .. ' ' .. field)
                end
            end
        end
        return found";
    let mut cli = Command::new(programs("services").join("redis-cli"));
    // This program takes an empty user name for a name, where other clients take it for the default.
    let url = redis.url.replace("://:", "://default:");
    let printed = succeeds(cli.args(["-e", "-u", &url, "EVAL", script, "0"]));
    printed.trim().to_owned()
}

#[tokio::test]
async fn new_jobs_get_the_ids_messages_and_objects_that_the_release_gave_them() {
    let upgrade = Upgrade::of("cluster");
    let (fixture, recording) = (&upgrade.fixture, &upgrade.recording);
    fs::remove_dir_all(fixture.path("data")).unwrap();
    fs::create_dir(fixture.path("data")).unwrap();
    let broker = Broker::with_empty_queues(&upgrade.simulator.circuit).await;
    let (clock, redis) = (Clock::at(recording.submitted_at_ms), fixture.redis());
    let coordinator = fixture.coordinator(Today.tenfold(), &clock, &redis, &broker);
    upgrade.assert_finds_open_jobs(&coordinator).await;

    let is_open = |path: &str| (recording.open_jobs.iter()).any(|open| path.contains(&open.job));
    let mut inputs = upgrade.objects.clone();
    inputs.retain(|path, _| is_open(path) && path.contains("/input-"));
    let [released, today] = [inputs, fixture.objects()].map(|objects| {
        let describe = |(path, bytes): (String, Vec<u8>)| (masked(&path), blake3::hash(&bytes));
        objects.into_iter().map(describe).collect::<Vec<_>>()
    });
    assert_eq!(today, released);

    // The release went on to publish a retry too.
    let published = BTreeSet::from_iter(broker.take_all().await);
    let expected: BTreeSet<Message> = fixture.read_json("messages.json");
    assert_eq!(published.difference(&expected).next(), None);
    assert_eq!(published.len(), released.len());
}

/// An object's path, with each digit of its folder's random suffix as `x`.
fn masked(path: &str) -> String {
    let Some((start, (random, name))) =
        (path.rsplit_once('.')).and_then(|(start, rest)| Some((start, rest.split_once('/')?)))
    else {
        return path.to_owned();
    };
    let mask = random.replace(|c: char| c.is_ascii_hexdigit(), "x");
    format!("{start}.{mask}/{name}")
}
