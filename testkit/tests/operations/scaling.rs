//! The queue's figures and its history, which every coordinator must report identically.

use std::time::Duration;

use tenfold_common::api::{CircuitQueue, CircuitSample, History, HistorySample};
use tenfold_common::codec;
use tenfold_common::ids::Priority;
use tenfold_common::time::Timestamp;
use tenfold_coordinator::state::{Stored, Write};
use tenfold_testkit::{eventually, until};

use crate::rig::{Node, Rig};

async fn queue(node: &Node) -> CircuitQueue {
    node.client.queue().await.unwrap().circuits.remove(0)
}

async fn history(rig: &Rig, node: &Node, minutes: u64) -> History {
    let path = format!("/v1/history?minutes={minutes}");
    let answer = node.get(&path, Some(&rig.viewer)).await;
    answer.json().await.unwrap()
}

/// Adds a sample to the history, with 1.1 s between proofs. Returns its key.
async fn store_sample(rig: &Rig, at_ms: Timestamp, queued: u64, workers: usize) -> String {
    let circuit = CircuitSample {
        circuit: rig.circuit.clone(),
        queued_by_priority: [(Priority::Normal, queued)].into(),
        running: 0,
        workers,
        pace_ms: Some(1100),
        done: 0,
    };
    let bytes = codec::encode(&HistorySample {
        at_ms,
        circuits: vec![circuit],
    });
    let key = format!("sample/{}", at_ms.0);
    let write = Write {
        key: key.clone(),
        value: Some(Stored { revision: 1, bytes }),
        index: vec![("samples".to_owned(), at_ms.0)],
        ..Write::default()
    };
    rig.state.swap(write).await.unwrap();
    key
}

#[tokio::test]
async fn ten_sectors_that_are_always_waiting_want_more_workers_than_ten_that_have_just_come() {
    const STEP_MS: u64 = 60_000;
    // The backlog in each of the last minutes, from this one back. Two workers were active.
    let standing = [90; 11];
    let mut interrupted = standing;
    interrupted[5] = 0;
    for (backlogs, wanted) in [(&standing[..], 4), (&interrupted, 1), (&standing[..5], 1)] {
        let mut rig = Rig::new();
        rig.policy.history_step = Duration::from_millis(STEP_MS);
        // The next minute has its sample too, since it may begin during the test.
        let next = Timestamp::now().0 / STEP_MS + 1;
        for (age, &queued) in (0..).zip([90].iter().chain(backlogs)) {
            store_sample(&rig, Timestamp((next - age) * STEP_MS), queued, 2).await;
        }
        let node = rig.coordinator().await;
        for root in 2..12 {
            node.submit(root, Priority::Normal).await;
        }
        let view = node.client.queue().await.unwrap();
        let both = [view.wanted_workers, view.circuits[0].wanted_workers];
        assert_eq!(both, [wanted; 2], "{backlogs:?}");
    }
}

#[tokio::test]
async fn a_fleet_is_scaled_from_zero_and_back_and_its_speed_is_remembered() {
    let mut rig = Rig::new();
    // The target is shorter than any proof, so once the time between proofs is known, the coordinator
    // asks for a worker for each partition.
    rig.policy.clear_within = Duration::from_millis(1);
    let node = rig.coordinator().await;
    assert_eq!(queue(&node).await.wanted_workers, 0);

    let job = node.submit(2, Priority::Normal).await;
    let waiting = queue(&node).await;
    assert_eq!((waiting.queued, waiting.wanted_workers), (10, 1));
    assert_eq!((waiting.pace_ms, waiting.clear_ms), (None, None));
    assert!(waiting.oldest_queued_ms.is_some() && waiting.test_key);

    let worker = rig.worker(&node, 0, "worker", rig.engine());
    node.wait_until_done(&job).await;
    until("the time between proofs is in the history", async || {
        let latest = history(&rig, &node, 1).await.samples.pop().unwrap();
        latest.circuits[0].pace_ms.is_some()
    })
    .await;
    assert!(node.client.workers().await.unwrap()[0].pace_ms[&rig.circuit] > 0);
    let idle = queue(&node).await;
    assert_eq!((idle.wanted_workers, idle.clear_ms), (0, Some(0)));
    assert_eq!(idle.oldest_queued_ms, None);
    worker.stop().await;
    node.running.stop().await;

    let node = rig.coordinator().await;
    node.submit(3, Priority::Low).await;
    let waiting = queue(&node).await;
    assert_eq!((waiting.workers, waiting.clear_ms), (0, None));
    assert_eq!(waiting.wanted_workers, 10);
    assert_eq!(node.client.queue().await.unwrap().wanted_workers, 10);

    rig.policy.clear_within = Duration::from_secs(3600);
    assert_eq!(queue(&rig.coordinator().await).await.wanted_workers, 1);
}

#[tokio::test]
async fn coordinators_share_one_history_and_count_each_job_once() {
    let mut rig = Rig::new();
    rig.policy.retention = Duration::from_secs(2);
    let (one, other) = (rig.coordinator().await, rig.coordinator().await);
    let jobs = [
        one.submit(2, Priority::High).await,
        other.submit(3, Priority::Low).await,
    ];
    let cancelled = one.submit(4, Priority::Low).await;
    let depths = async || {
        let latest = history(&rig, &other, 1).await.samples.pop()?;
        let depths = &latest.circuits[0].queued_by_priority;
        Some((depths[&Priority::High], depths[&Priority::Low]))
    };
    until("the backlog shows", async || {
        depths().await == Some((10, 20))
    })
    .await;
    other.client.cancel(&cancelled).await.unwrap();

    let _workers = [
        rig.worker(&one, 0, "worker", rig.engine()),
        rig.worker(&other, 1, "worker", rig.engine()),
    ];
    // Neither the count nor the rate depends on the jobs' records.
    for job in &jobs {
        let read = async || one.client.job(job, Duration::ZERO).await;
        until("the job is collected", async || read().await.is_err()).await;
    }
    let seen = eventually("both jobs are counted", async || {
        let seen = history(&rig, &one, 1).await;
        (seen.samples.last()?.circuits[0].done == 2).then_some(seen)
    })
    .await;
    let by_other = history(&rig, &other, 1).await;
    let last = seen.samples.last().unwrap();
    assert!(by_other.samples.contains(last));
    assert_eq!(seen.step_ms, 200);
    assert!(seen.samples.is_sorted_by(|a, b| a.at_ms < b.at_ms));
    for node in [&one, &other] {
        // Two jobs, in a time that counts as at least a minute.
        let rate = queue(node).await.sectors_per_hour;
        assert!((8.0..=120.0).contains(&rate), "{rate}");
    }
    assert_eq!(history(&rig, &one, 1440).await.step_ms, 240_000);
}

#[tokio::test]
async fn an_old_sample_is_deleted_and_its_time_between_proofs_is_kept() {
    let rig = Rig::new();
    let at_ms = Timestamp::now() - Duration::from_secs(25 * 3600);
    let keys = [store_sample(&rig, at_ms, 0, 0).await];

    let node = rig.coordinator().await;
    let is_gone = async || rig.state.get(&keys).await.unwrap() == [None];
    until("the sample is deleted", is_gone).await;
    assert_eq!(queue(&node).await.pace_ms, Some(1100));
}

#[tokio::test]
async fn the_history_refuses_a_wrong_span_and_a_workers_token() {
    let rig = Rig::new();
    let node = rig.coordinator().await;
    for (query, token, status) in [
        ("", &rig.submitter, 200),
        ("", &rig.workers[0], 403),
        ("?minutes=0", &rig.viewer, 400),
        ("?minutes=1441", &rig.viewer, 400),
        ("?hours=1", &rig.viewer, 400),
    ] {
        let answer = node.get(&format!("/v1/history{query}"), Some(token)).await;
        assert_eq!(answer.status(), status, "{query}");
    }
}
