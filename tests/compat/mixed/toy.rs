//! Backlogs and failures in a cluster of both versions.

use std::collections::BTreeMap;

use tempfile::NamedTempFile;
use tenfold_common::api::{AttemptView, JobView, Outcome, Via, WorkerStatus};
use tenfold_common::ids::Priority;

use super::toy_cluster::ToyCluster;
use crate::support::answers::differences;
use crate::support::http::Api;
use crate::support::version::Version::{Released, Today};

fn attempts<'a>(jobs: impl IntoIterator<Item = &'a JobView>) -> Vec<&'a AttemptView> {
    let partitions = jobs.into_iter().flat_map(|job| &job.partitions);
    partitions.flat_map(|p| &p.attempts).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the released binary: run scripts/check-compat"]
async fn released_binary_shares_a_backlog_with_todays_nodes() {
    const JOBS_PER_PRIORITY: usize = 8;
    const LEAST_URGENT_FIRST: [Priority; 4] = [
        Priority::Low,
        Priority::Normal,
        Priority::High,
        Priority::Critical,
    ];
    // As in an upgrade, the state is the release's before today's coordinator joins.
    let cluster = ToyCluster::start();
    let released = cluster.coordinator(Released).await;
    let mut jobs = vec![released.submit(0, Priority::Low).await];
    let today = cluster.coordinator(Today).await;
    let coordinators = [(Released, &released), (Today, &today)];
    for root in 1..4 * JOBS_PER_PRIORITY {
        let (priority, to) = (LEAST_URGENT_FIRST[root / JOBS_PER_PRIORITY], root % 2);
        jobs.push(coordinators[to].1.submit(root as u32, priority).await);
    }

    // Each worker knows one coordinator, so its proofs show which two versions worked together.
    let (brake, mut workers) = (NamedTempFile::new().unwrap(), BTreeMap::new());
    for version in [Released, Today] {
        for (peer, coordinator) in coordinators {
            let (name, url) = (format!("{version} on {peer}"), &coordinator.url);
            let worker = cluster.worker(version, &name, url, "Honest", Some(brake.path()));
            coordinator.wait_until_working(&name).await;
            workers.insert(name, worker);
        }
    }
    drop(brake);
    let mut views = Vec::new();
    for job in &jobs {
        views.push(today.proved(job).await);
        released.proved(job).await;
    }

    let (all, partitions) = (attempts(&views), views.len() * views[0].partitions.len());
    let count = |holds: &dyn Fn(&AttemptView) -> bool| all.iter().filter(|a| holds(a)).count();
    let extra = all.len() - partitions;
    assert!(extra <= partitions / 50, "{extra} attempts were wasted");
    let polled = count(&|attempt| attempt.via != Via::Queue);
    assert!(polled <= partitions / 10, "{polled} came without a message");
    for name in workers.keys() {
        let won = |a: &AttemptView| a.outcome == Some(Outcome::Proved);
        let proved = count(&|a| won(a) && a.worker_name.as_str() == name);
        println!("{name} proved {proved} of {partitions}");
        assert!(proved >= partitions / 20, "{name} proved only {proved}");
    }
    println!("{extra} attempts were wasted, and {polled} came without a message");

    let median_start = |priority| {
        let mut attempts = attempts(views.iter().filter(|job| job.priority == priority));
        attempts.sort_by_key(|attempt| attempt.started_at_ms);
        attempts[attempts.len() / 2].started_at_ms
    };
    let starts = LEAST_URGENT_FIRST.map(median_start);
    assert!(starts.is_sorted_by(|a, b| a > b), "{starts:?}");

    let [old, new] = [&released, &today].map(|coordinator| Api::new(&coordinator.url, "unused"));
    let (old, new) = (old.get("/v1/jobs").await, new.get("/v1/jobs").await);
    assert_eq!(differences("jobs", &old, &new), [""; 0]);
    let queue = &today.client.queue().await.unwrap().circuits[0];
    assert_eq!((queue.queued, queue.running), (0, 0));
}

/// An upgrade and then a rollback, each by `kill -9` in the middle of a job.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the released binary: run scripts/check-compat"]
async fn released_binary_and_todays_take_over_from_each_other_after_a_crash() {
    let cluster = ToyCluster::start();
    let mut leaving = cluster.coordinator(Released).await;
    for (root, from, to) in [(1, Released, Today), (2, Today, Released)] {
        let job = leaving.submit(root, Priority::Normal).await;
        let arriving = cluster.coordinator(to).await;
        let urls = format!("{},{}", leaving.url, arriving.url);
        let brake = NamedTempFile::new().unwrap();
        let names = ["crashing", "surviving"].map(|role| format!("{role}, {from}"));
        let [crashing, _surviving] = (names.each_ref())
            .map(|name| cluster.worker(from, name, &urls, "Honest", Some(brake.path())));
        for name in &names {
            leaving.wait_until_working(name).await;
        }
        leaving.process.kill();
        drop((crashing, brake));

        // The survivor's leases are honoured, and the other worker's run out.
        let view = arriving.proved(&job).await;
        for attempt in attempts([&view]) {
            let expected = match attempt.worker_name.as_str() == names[0] {
                true => Outcome::LeaseLost,
                false => Outcome::Proved,
            };
            assert_eq!(attempt.outcome, Some(expected), "{view:#?}");
        }
        assert!(attempts([&view]).len() > view.partitions.len());
        leaving = arriving;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the released binary: run scripts/check-compat"]
async fn released_binary_and_todays_agree_on_retries_and_quarantines() {
    let cluster = ToyCluster::start();
    let released = cluster.coordinator(Released).await;
    let mut job = released.submit(0, Priority::Low).await;
    let today = cluster.coordinator(Today).await;
    let mut more = 10;
    // One coordinator refuses the proofs, and the other grants the retries and blames the worker.
    for (root, version, refusing, retrying) in [
        (1, Released, &today, &released),
        (2, Today, &released, &today),
    ] {
        let name = format!("junk, {version}");
        let _junk = cluster.worker(version, &name, &refusing.url, "Junk", None);
        let failed_partitions = async || {
            let view = refusing.client.job(&job.id, Default::default()).await;
            let partitions = view.unwrap().partitions.into_iter();
            let is_invalid = |a: &AttemptView| a.outcome == Some(Outcome::Invalid);
            (partitions.filter(|p| p.attempts.iter().any(is_invalid))).count()
        };
        tenfold_testkit::until("five partitions have failed", async || {
            failed_partitions().await >= 5
        })
        .await;

        let honest = cluster.worker(version, "honest", &retrying.url, "Honest", None);
        retrying.proved(&job).await;
        // Today's coordinator counts failures that overlap in time as one, so it may need more.
        tenfold_testkit::until("both coordinators suspect the worker", async || {
            more += 1;
            retrying
                .proved(&retrying.submit(more, Priority::Low).await)
                .await;
            let mut workers = refusing.client.workers().await.unwrap().into_iter();
            workers.any(|it| it.name.as_str() == name && it.standing == WorkerStatus::Quarantined)
        })
        .await;
        retrying
            .wait_for_status(&name, WorkerStatus::Quarantined)
            .await;
        drop(honest);
        job = retrying.submit(root, Priority::Low).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs the released binary: run scripts/check-compat"]
async fn released_binary_has_no_long_poll_so_a_worker_says_so_and_takes_overdue_work() {
    let cluster = ToyCluster::start();
    let released = cluster.coordinator(Released).await;
    let worker = cluster.polling_worker("rented", &released.url);
    let job = released.submit(1, Priority::Normal).await;
    let view = released.proved(&job).await;
    assert!(attempts([&view]).iter().all(|it| it.via == Via::SafetyNet));
    let log = worker.log();
    let warnings = log.matches("release 0.1.0, which has no long poll").count();
    assert!(warnings == 1 && log.contains("--amqp-url"), "{log}");
}
