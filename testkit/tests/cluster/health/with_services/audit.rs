//! A Redis that has lost some keys, and kept the others.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use tenfold_testkit::node::CoordinatorNode;
use tenfold_testkit::services::{Rabbit, RabbitVersion, Redis};
use tenfold_testkit::{free_port, until};

use super::backlog;
use crate::checks::submit;
use crate::deployment::{Deployment, start_coordinator};
use crate::health::observe::warnings;

const REPAIRED: &str = "were repaired";

/// Every index and tally with its content, but for the history's, which grows by itself, and the count
/// of jobs that were ever done, which no record implies.
pub fn derived(redis: &Redis) -> BTreeMap<String, String> {
    let script = "
        local lines = {}
        for _, key in ipairs(redis.call('KEYS', 'tenfold:v1:index:*')) do
            local entries = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
            table.insert(lines, key .. ' ' .. table.concat(entries, ' '))
        end
        for _, key in ipairs(redis.call('KEYS', 'tenfold:v1:tally:*')) do
            local fields = redis.call('HKEYS', key)
            table.sort(fields)
            local counts = redis.call('HMGET', key, unpack(fields))
            table.insert(lines, key .. ' ' .. table.concat(fields, ' ') .. ' ' .. table.concat(counts, ' '))
        end
        return lines";
    let lines = redis.command(&["EVAL", script, "0"]);
    let pairs = lines.lines().filter_map(|line| line.split_once(' '));
    let pairs = pairs.filter(|(key, _)| !key.ends_with(":samples") && !key.ends_with(":done"));
    pairs
        .map(|(key, content)| (key.to_owned(), content.to_owned()))
        .collect()
}

/// Waits until nothing lists or counts any unfinished work.
pub async fn nothing_is_open(redis: &Redis) {
    let of_work = [
        "due",
        "open",
        "waiting",
        "republish",
        "alone",
        "owed",
        "running",
        "held",
    ];
    until("no index or tally has unfinished work", async || {
        let names = derived(redis).into_keys();
        let mut names = names.map(|key| key.splitn(4, ':').last().unwrap().to_owned());
        !names.any(|name| of_work.iter().any(|start| name.starts_with(start)))
    })
    .await;
}

/// Waits until a whole audit has begun and ended, for each of which Redis is scanned.
async fn an_audit_passes(redis: &Redis) {
    let scans = || {
        let statistics = redis.command(&["INFO", "commandstats"]);
        let (_, calls) = statistics.split_once("cmdstat_scan:calls=")?;
        calls.split(',').next()?.parse::<u64>().ok()
    };
    let before = scans().unwrap_or(0);
    until("the state is audited", async || scans() >= Some(before + 2)).await;
}

async fn deploy() -> Deployment {
    Deployment::start(Rabbit::shared(RabbitVersion::Current)).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn lost_indexes_tallies_and_features_come_back_as_they_were() {
    // With so long a lease, no partition is republished, and nothing else changes a record.
    let rabbit = Rabbit::shared(RabbitVersion::Current);
    let mut cluster = Deployment::start_with(rabbit, |node| node.lease *= 1000).await;
    let mut open = Vec::new();
    for root in 1..=3 {
        open.push(submit(&cluster.client, root).await);
    }
    let cancelled = submit(&cluster.client, 4).await;
    cluster.client.cancel(&cancelled.id).await.unwrap();
    let (redis, features) = (&cluster.redis, "tenfold:v1:record:features/enabled");
    let read_features = || redis.command(&["HGET", features, "bytes"]);
    let (before, features_before) = (derived(redis), read_features());
    assert!(
        before.len() >= 12 && features_before.contains("labels"),
        "{before:#?}"
    );

    redis.command(&["DEL", features]);
    until("the features are on again", async || {
        read_features() == features_before
    })
    .await;

    for key in before.keys() {
        redis.command(&["DEL", key]);
    }
    // What a restore of one old key would leave: an entry and a count that no record implies.
    let stale = format!("job/{}", cancelled.id);
    redis.command(&["ZADD", "tenfold:v1:index:due", "5", &stale]);
    redis.command(&["HSET", "tenfold:v1:tally:held", "someone", "3"]);
    cluster.coordinator.restart();
    until("all is as it was", async || derived(redis) == before).await;

    // Until the next audit, a job whose entry is lost is still found by submitting it again.
    let family = before
        .keys()
        .find(|key| key.contains(":family") && !before[*key].contains(&stale));
    redis.command(&["DEL", family.unwrap()]);
    for (root, job) in (1..).zip(&open) {
        assert_eq!(submit(&cluster.client, root).await.id, job.id);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn lost_records_keep_no_lease_from_ending_and_no_quota_used() {
    let cluster = deploy().await;
    let (client, redis) = (&cluster.client, &cluster.redis);
    let (jobs, mut worker, _brake) = backlog(&cluster, 3).await;
    // More lost jobs than the reconciler takes on in a pass, all overdue, and a whole quota of them.
    let lose = "
        local submitter = redis.call('HKEYS', 'tenfold:v1:tally:open-jobs')[1]
        redis.call('HINCRBY', 'tenfold:v1:tally:open-jobs', submitter, 1100)
        for n = 1, 1100 do
            redis.call('ZADD', 'tenfold:v1:index:due', math.floor(n / 1000), string.format('job/%024x-1', n))
        end
        redis.call('DEL', 'tenfold:v1:record:job/' .. ARGV[1])
        redis.call('HSET', 'tenfold:v1:record:job/' .. ARGV[2], 'bytes', 'damaged')";
    redis.command(&[
        "EVAL",
        lose,
        "0",
        &jobs[1].id.to_string(),
        &jobs[2].id.to_string(),
    ]);
    worker.kill();

    let _worker = cluster.worker("other", cluster.engine()).await;
    jobs[0].proved(client).await;
    nothing_is_open(redis).await;
    submit(client, 2).await.proved(client).await;
    let again = submit(client, 3).await;
    assert_eq!(again.id, jobs[2].id, "the damaged job is made again");
    again.proved(client).await;
    let log = cluster.coordinator.log();
    assert!(!warnings(&log, &[REPAIRED]).is_empty(), "{log}");
    assert!(log.contains(&format!("record job/{}: it is damaged", jobs[2].id)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "slow: proves jobs through many audits"]
async fn audits_beside_busy_coordinators_repair_what_is_lost_and_nothing_else() {
    let cluster = deploy().await;
    let (client, redis) = (&cluster.client, &cluster.redis);
    let peer = CoordinatorNode {
        port: free_port(),
        ..cluster.node.clone()
    };
    let peer = start_coordinator(&peer, &cluster.minio);
    let _workers = (
        cluster.worker("one", cluster.engine()).await,
        cluster.worker("two", cluster.engine()).await,
    );
    let (mut jobs, mut random) = (Vec::new(), StdRng::seed_from_u64(13));

    let keep_busy = async {
        loop {
            let job = submit(client, random.gen_range(1000..u32::MAX)).await;
            job.proved(client).await;
        }
    };
    let audits = async {
        for _ in 0..4 {
            an_audit_passes(redis).await;
        }
    };
    tokio::select! {
        () = keep_busy => {}
        () = audits => {}
    }
    let logs = cluster.coordinator.log() + &peer.log();
    assert_eq!(warnings(&logs, &[REPAIRED]), [""; 0]);

    for root in 1..=12 {
        jobs.push(submit(client, root).await);
        for key in derived(redis).into_keys().choose_multiple(&mut random, 8) {
            redis.command(&["DEL", &key]);
        }
        tokio::time::sleep(Duration::from_millis(random.gen_range(0..500))).await;
    }
    for job in &jobs {
        job.proved(client).await;
    }
    nothing_is_open(redis).await;
    // Without tokens, each worker has an account of its own.
    until("each worker counts once", async || {
        derived(redis)
            .get("tenfold:v1:tally:workers")
            .is_some_and(|it| it.ends_with(" 1 1"))
    })
    .await;
}
