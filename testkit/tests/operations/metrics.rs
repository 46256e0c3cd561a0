//! `/metrics`: who may read it, and that it counts what happened.

use std::sync::Arc;

use serde_json::{Value, json};
use tenfold_client::Client;
use tenfold_common::api::{NewToken, Role};
use tenfold_common::ids::{Priority, ProofKind};
use tenfold_common::protocol::Dispatcher;
use tenfold_coordinator::state::RedisState;
use tenfold_testkit::services::Redis;
use tenfold_testkit::toy::{self, Conduct, ToyEngine, unique_circuit_of};
use tenfold_testkit::until;

use crate::rig::{Node, Rig};

/// Fetches a coordinator's metrics.
pub async fn scrape(rig: &Rig, node: &Node) -> String {
    let answer = node.get("/metrics", Some(&rig.viewer)).await;
    assert_eq!(answer.status(), 200);
    answer.text().await.unwrap()
}

/// The sum of the series called `tenfold_NAME` whose labels include `label`, if there are any.
fn total(scrape: &str, name: &str, label: &str) -> Option<f64> {
    let start = format!("tenfold_{name}{{");
    let lines = scrape.lines();
    let series = lines.filter(|line| line.starts_with(&start) && line.contains(label));
    let values = series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    values.reduce(|sum, value| sum + value)
}

#[tokio::test]
async fn an_expected_kind_has_a_count_of_workers_before_any_has_come() {
    let (mut rig, post) = (Rig::new(), unique_circuit_of(ProofKind::WinningPost));
    rig.other_circuits = vec![post.clone(), unique_circuit_of(ProofKind::WindowPost)];
    rig.policy.expected_kinds = vec![ProofKind::WinningPost];
    let node = rig.coordinator().await;
    let workers = async |kind| total(&scrape(&rig, &node).await, "kind_workers_active", kind);
    assert_eq!(
        (workers("winning-post").await, workers("window-post").await),
        (Some(0.0), None)
    );
    let labels = format!(r#"circuit="{post}",proof_kind="winning-post""#);
    assert_eq!(
        total(&scrape(&rig, &node).await, "circuit_info", &labels),
        Some(1.0)
    );

    let _sealer = rig.worker(&node, 0, "sealer", rig.engine());
    let _post = rig.worker(&node, 0, "post", ToyEngine::new(&post));
    until("both are there", async || {
        node.client.workers().await.unwrap().len() == 2
    })
    .await;
    assert_eq!(workers("winning-post").await, Some(1.0));
}

#[tokio::test]
async fn the_workers_that_are_there_are_priced_and_counted_while_they_start() {
    let rig = Rig::new();
    let node = rig.coordinator().await;
    let fetching = json!({"step": "fetching"});
    for (name, price, starting, leaving) in [
        ("ready", 0.25, &Value::Null, false),
        ("new", 0.5, &fetching, false),
        ("gone", 8.0, &fetching, true),
    ] {
        let heartbeat = json!({
            "worker": name, "version": "", "circuits": [], "devices": [], "leases": [],
            "leaving": leaving, "starting": starting, "price_per_hour": price,
        });
        let heartbeat = serde_json::from_value(heartbeat).unwrap();
        node.client.send_heartbeat(&heartbeat).await.unwrap();
    }
    let text = scrape(&rig, &node).await;
    assert_eq!(total(&text, "workers", "starting"), Some(1.0));
    assert!(text.contains("\ntenfold_fleet_price_per_hour 0.75\n"));
}

#[tokio::test]
async fn gauges_agree_and_counters_add_up_over_coordinators() {
    let rig = Rig::new();
    let (one, other) = (rig.coordinator().await, rig.coordinator().await);
    let job = one.submit(2, Priority::High).await;
    for node in [&one, &other] {
        let text = scrape(&rig, node).await;
        assert_eq!(total(&text, "partitions_queued", "high"), Some(10.0));
        assert_eq!(total(&text, "partitions_queued", "low"), Some(0.0));
        assert!(total(&text, "oldest_partition_age_seconds", "high") > Some(0.0));
        assert_eq!(total(&text, "workers_wanted", ""), Some(1.0));
        assert_eq!(total(&text, "service_up", ""), Some(3.0));
        assert_eq!(total(&text, "invalid_proofs_total", ""), Some(0.0));
    }

    let engine = ToyEngine {
        conduct: Conduct::JunkOnce,
        ..rig.engine()
    };
    let _worker = rig.worker(&other, 0, "a-chosen-name", engine);
    one.wait_until_done(&job).await;
    let cancelled = other.submit(3, Priority::Low).await;
    one.client.cancel(&cancelled).await.unwrap();

    let text = scrape(&rig, &one).await + &scrape(&rig, &other).await;
    for (name, label, expected) in [
        ("jobs_accepted_total", "", 2.0),
        ("jobs_finished_total", "done", 1.0),
        ("jobs_finished_total", "cancelled", 1.0),
        ("jobs_finished_total", "failed", 0.0),
        ("job_duration_seconds_count", "", 1.0),
        ("invalid_proofs_total", "", 1.0),
        ("retries_total", "invalid", 1.0),
        ("retries_total", "straggler", 0.0),
        ("stage_duration_seconds_count", "intake", 2.0),
        ("http_responses_total", "202", 2.0),
    ] {
        assert_eq!(total(&text, name, label), Some(expected), "{name} {label}");
    }
    let proved = total(&text, "partitions_proved_total", "");
    assert!(proved >= Some(10.0));
    assert_eq!(
        total(&text, "stage_duration_seconds_count", "witness"),
        proved
    );
    assert!(total(&text, "device_busy_seconds_total", "") > Some(0.0));
    assert!(!text.contains("a-chosen-name") && !text.contains(job.family()));
}

#[tokio::test]
async fn only_the_twenty_busiest_submitters_have_series_of_their_own() {
    let rig = Rig::new();
    let node = rig.coordinator().await;
    for number in 0..25 {
        let token = NewToken::new(format!("s{number}").parse().unwrap(), Role::Submitter);
        let secret = node.client.create_token(&token).await.unwrap();
        let client = Client::new(&node.url, Some(secret)).unwrap();
        for root in 0..=u32::from(number == 24) {
            client
                .submit(&toy::input(root), &Default::default())
                .await
                .unwrap();
        }
    }
    let text = scrape(&rig, &node).await;
    assert_eq!(text.matches("tenfold_submitter_jobs_open{").count(), 21);
    for (label, queued) in [("", 260.0), ("\"s24\"", 20.0), ("(others)", 50.0)] {
        assert_eq!(
            total(&text, "submitter_partitions_queued", label),
            Some(queued)
        );
    }
}

#[tokio::test]
async fn only_viewers_and_admins_may_scrape() {
    let rig = Rig::new();
    let node = rig.coordinator().await;
    for (token, status) in [
        (None, 401),
        (Some(&rig.workers[0]), 403),
        (Some(&rig.submitter), 403),
        (Some(&rig.admin), 200),
    ] {
        assert_eq!(node.get("/metrics", token).await.status(), status);
    }
}

#[tokio::test]
async fn without_redis_a_scrape_says_so_and_does_not_call_the_queue_empty() {
    let (mut redis, mut rig) = (Redis::start(), Rig::new());
    rig.state = Arc::new(RedisState::new(&redis.url.clone().into()).unwrap());
    let node = rig.coordinator().await;
    until("it is ready", async || node.client.ready().await.is_ok()).await;
    node.submit(2, Priority::Normal).await;
    let text = scrape(&rig, &node).await;
    assert_eq!(total(&text, "partitions_queued", ""), Some(10.0));

    redis.process.kill();
    let text = scrape(&rig, &node).await;
    assert_eq!(total(&text, "service_up", "state"), Some(0.0));
    assert_eq!(total(&text, "partitions_queued", ""), None);
    assert_eq!(total(&text, "jobs_accepted_total", ""), Some(1.0));
}
