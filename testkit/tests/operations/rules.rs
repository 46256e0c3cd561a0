//! The alert rules and the Grafana dashboard, checked against the metrics that really exist.

use std::collections::BTreeSet;

use serde_json::Value;
use tenfold_bridge::{Bridge, BridgeOptions};
use tenfold_common::ids::Priority;
use tenfold_testkit::until;

use crate::metrics::scrape;
use crate::rig::Rig;

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../helm/tenfold/monitoring");

fn read(name: &str) -> String {
    std::fs::read_to_string(format!("{FOLDER}/{name}")).unwrap()
}

/// Each metric that a text names, with the matchers after it.
fn selectors(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices("tenfold_").map(|(start, _)| {
        let text = &text[start..];
        let end = text.find(|c: char| !c.is_ascii_lowercase() && c != '_');
        let (name, rest) = text.split_at(end.unwrap_or(text.len()));
        let matchers = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        (name, matchers.map_or("", |(matchers, _)| matchers))
    })
}

pub fn grafana_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("grafana.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let query = |target: &Value| {
        target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m")
    };
    targets.map(query).collect()
}

#[test]
fn each_alert_has_a_test_and_a_section_in_the_runbook() {
    let (tests, runbook) = (read("alerts.test.yaml"), read("../../../docs/runbook.md"));
    for rule in read("alerts.yaml").split("- alert: ").skip(1) {
        let alert = rule.lines().next().unwrap();
        assert!(
            tests.contains(alert) && runbook.contains(&format!("# {alert}\n")),
            "{alert}"
        );
    }
}

#[tokio::test]
async fn alerts_grafana_and_the_manual_name_only_series_that_exist() {
    let rig = Rig::new();
    let node = rig.coordinator().await;
    let (_worker, worker_metrics) = rig.metered_worker(&node, 0, "worker", rig.engine());
    node.wait_until_done(&node.submit(2, Priority::Normal).await)
        .await;
    until(
        "the coordinator's list of workers has the time between proofs",
        async || {
            let queue = node.client.queue().await.unwrap();
            queue.circuits[0].pace_ms.is_some()
        },
    )
    .await;
    let bridge = Bridge::new(node.client.clone(), &BridgeOptions::default());
    let scraped = scrape(&rig, &node).await + &worker_metrics.render() + &bridge.metrics();
    let series: BTreeSet<_> = selectors(&scraped).collect();

    let manual = read("../../../docs/monitoring.md");
    let used = [&read("alerts.yaml"), &grafana_queries().join("\n"), &manual];
    for (name, matchers) in used.iter().flat_map(|text| selectors(text)) {
        // Skip matchers with a regular expression, which hold Grafana's variables.
        let exact = matchers
            .split(", ")
            .filter(|matcher| !matcher.contains("=~"));
        let matches = |labels: &str| exact.clone().all(|matcher| labels.contains(matcher));
        let exists = series
            .iter()
            .any(|(known, labels)| *known == name && matches(labels));
        assert!(exists, "{name}{{{matchers}}}");
    }
    for line in scraped
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE "))
    {
        let name = line.split(' ').next().unwrap();
        assert!(
            manual.contains(&format!("`{name}`")),
            "docs/monitoring.md lacks {name}"
        );
    }
}
