//! The Helm chart, as far as Helm can check it without a cluster.

use crate::{helm, run};

pub const CHART: &str = "helm/tenfold";

pub const VALUES: [(&str, &str); 3] = [
    ("defaults", "--values=helm/tenfold/values.yaml"),
    ("minimal", "--values=helm/tenfold/examples/minimal.yaml"),
    ("full", "--values=helm/tenfold/examples/full.yaml"),
];

#[test]
fn helm_lints_each_set_of_values_and_refuses_wrong_ones() {
    for (_, values) in VALUES {
        run(helm().args(["lint", "--strict", CHART, values])).unwrap();
    }
    for (values, fault) in [
        ("worker.gpu=1", "'gpu' not allowed"),
        ("sectorSizes={16GiB}", "/sectorSizes/0"),
        (
            "autoscaling.holdSeconds=600",
            "must exceed worker.coldStartSeconds",
        ),
        ("autoscaling.minReplicas=11", "must not exceed"),
        ("worker.kinds={post}", "/worker/kinds/0"),
        ("pools.a.worker.gpu=1", "'gpu' not allowed"),
        ("pools.a.autoscaling.clearWithin=1m", "cannot be set"),
        ("pools.a.autoscaling.targetWait=1m", "cannot be set"),
        (
            "pools.a.worker.kinds={winning-post}",
            "in pools.a, workers that prove a PoSt need",
        ),
        ("ingress.enabled=true", "needs ingress.host"),
        (
            "anonymous=true,coordinator.service.type=NodePort",
            "an admin",
        ),
        ("httpRoute.enabled=true", "needs httpRoute.parentRefs"),
        ("anonymous=true,httpRoute.enabled=true", "an admin"),
        (
            "keys.from=present,worker.cache.accessMode=PerPod",
            "PerPod starts empty",
        ),
        ("bridges.a.node=damocles", "/bridges/a/node"),
        ("bridges.a.node=curio", "needs allowFrom"),
        ("bridges.a.node=lotus-worker", "needs minerApiInfo"),
        ("keys.from=generate", "the chain rejects"),
        ("keys.from=present", "needs coordinator.keysVolume"),
    ] {
        let refusal = run(helm().args(["template", CHART, "--set", values])).unwrap_err();
        assert!(refusal.contains(fault), "{refusal}");
    }
}

#[test]
fn the_workers_image_looks_for_the_driver_where_gke_mounts_it() {
    let stages = include_str!("../../docker/Dockerfile").split_once(" AS worker\n");
    let mut words = stages.unwrap().1.split_whitespace();
    let path = words.find_map(|word| word.strip_prefix("LD_LIBRARY_PATH="));
    assert!(path.unwrap().starts_with("/usr/local/nvidia/lib64"));
}

#[test]
fn the_chart_and_compose_name_this_release() {
    let version = env!("CARGO_PKG_VERSION");
    let chart = run(helm().args(["show", "chart", CHART])).unwrap();
    assert!(
        chart.contains(&format!("appVersion: {version}\n")),
        "{chart}"
    );
    let compose = include_str!("../../docker/compose.yaml");
    assert!(
        compose
            .split("${TAG:-")
            .skip(1)
            .all(|rest| rest.starts_with(version))
    );
}
