//! The metrics, the alert rules and Grafana's queries, checked by Prometheus's own `promtool`.

use std::fs::File;
use std::process::Command;
use std::sync::Arc;

use serde_json::json;
use tempfile::NamedTempFile;
use tenfold_common::ids::Priority;
use tenfold_coordinator::state::RedisState;
use tenfold_testkit::free_port;
use tenfold_testkit::services::programs;
use tenfold_testkit::toy::{Conduct, ToyEngine};

use crate::metrics::scrape;
use crate::rig::Rig;
use crate::rules::{FOLDER, grafana_queries};

/// Runs `promtool` with `input` on its standard input, and asserts that it succeeds.
fn promtool(args: &[&str], input: &str) {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let mut command = Command::new(programs("promtool").join("promtool"));
    command.current_dir(FOLDER).args(args);
    let output = command.stdin(File::open(&file).unwrap()).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
}

#[test]
#[ignore = "needs promtool, which comes from Debian"]
fn each_alert_fires_on_its_condition() {
    promtool(&["check", "rules", "alerts.yaml"], "");
    promtool(&["test", "rules", "alerts.test.yaml"], "");
}

#[test]
#[ignore = "needs promtool, which comes from Debian"]
fn grafanas_queries_parse() {
    let rules = grafana_queries().into_iter().enumerate();
    let rule = |(index, query)| json!({ "record": format!("query{index}"), "expr": query });
    let groups = json!({ "groups": [{ "name": "all", "rules": Vec::from_iter(rules.map(rule)) }] });
    promtool(&["check", "rules", "/dev/stdin"], &groups.to_string());
}

#[tokio::test]
#[ignore = "needs promtool, which comes from Debian"]
async fn metrics_follow_prometheus_conventions_before_work_after_it_and_in_an_outage() {
    let check = |metrics: String| promtool(&["check", "metrics"], &metrics);
    let mut rig = Rig::new();
    let node = rig.coordinator().await;
    let job = node.submit(2, Priority::Normal).await;
    check(scrape(&rig, &node).await);

    let engine = ToyEngine {
        conduct: Conduct::JunkOnce,
        ..rig.engine()
    };
    let (_worker, worker_metrics) = rig.metered_worker(&node, 0, "worker", engine);
    node.wait_until_done(&job).await;
    check(scrape(&rig, &node).await);
    check(worker_metrics.render());

    let absent = format!("redis://127.0.0.1:{}", free_port());
    rig.state = Arc::new(RedisState::new(&absent.into()).unwrap());
    check(scrape(&rig, &rig.coordinator().await).await);
}
