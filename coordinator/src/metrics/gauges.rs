//! The cluster as it is now.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tenfold_common::api::{CircuitQueue, QueueView, WorkerDetailsList, WorkerStatus};
use tenfold_common::ids::ProofKind;
use tenfold_common::queue::QueueId;

use super::{Labels, labels, submitters};
use crate::Coordinator;
use crate::service::{PROBE_TIMEOUT, Waits};

pub(super) fn gauge(
    registry: &mut Registry,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels, f64)>,
) {
    let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
    for (labels, value) in series {
        family.get_or_create(&labels).set(value);
    }
    registry.register(name, help, family);
}

fn seconds(millis: u64) -> f64 {
    millis as f64 / 1000.0
}

pub(super) async fn register(coordinator: &Coordinator, registry: &mut Registry) {
    let state =
        async { tokio::try_join!(coordinator.queue(ProofKind::ALL), coordinator.workers()) };
    let state = tokio::time::timeout(PROBE_TIMEOUT, state);
    let accounts = tokio::time::timeout(PROBE_TIMEOUT, submitters::read(coordinator));
    let (outages, state, accounts) = tokio::join!(coordinator.outages(), state, accounts);

    let release = labels([("version", &env!("CARGO_PKG_VERSION"))]);
    gauge(registry, "build_info", "The release", [(release, 1.0)]);
    let [services @ .., (_, disk)] = outages;
    gauge(
        registry,
        "service_up",
        "Whether the state store, the queue and the object store take this coordinator's writes",
        services.map(|(name, outage)| (labels([("backend", &name)]), outage.is_none().into())),
    );
    let help = "Whether this coordinator can keep uploads on its disk";
    gauge(
        registry,
        "disk_up",
        help,
        [(Labels::new(), disk.is_none().into())],
    );
    let help = "How far this coordinator's clock is ahead of the state store's";
    let skew = ConstGauge::new(coordinator.clock_skew());
    registry.register("clock_skew_seconds", help, skew);
    // During an outage these series are left out, since a zero would say that the queue is empty.
    if let Ok(Ok(((queue, waits), fleet))) = state {
        queues(registry, &queue, &waits);
        circuits(registry, &queue);
        workers(registry, &fleet);
        kinds(registry, &fleet, &coordinator.policy.expected_kinds);
    }
    if let Ok(Ok(accounts)) = accounts {
        submitters::register(registry, accounts);
    }
}

fn queues(registry: &mut Registry, queue: &QueueView, waits: &Waits) {
    let (mut depths, mut ages) = (Vec::new(), Vec::new());
    for view in &queue.circuits {
        for (&priority, &count) in &view.queued_by_priority {
            let circuit = view.circuit.clone();
            let labels = labels([("circuit", &circuit), ("priority", &priority)]);
            let wait = waits.get(&QueueId { circuit, priority });
            depths.push((labels.clone(), count as f64));
            ages.push((labels, wait.map_or(0.0, |wait| wait.as_secs_f64())));
        }
    }
    let help = "Partitions that wait for a worker";
    gauge(registry, "partitions_queued", help, depths);
    let help = "How long the oldest queued partition has waited";
    gauge(registry, "oldest_partition_age_seconds", help, ages);
}

fn circuits(registry: &mut Registry, queue: &QueueView) {
    let kinds = queue.circuits.iter().map(|CircuitQueue { circuit, .. }| {
        (
            labels([("circuit", circuit), ("proof_kind", &circuit.kind())]),
            1.0,
        )
    });
    gauge(
        registry,
        "circuit_info",
        "The kind of each circuit that is served",
        kinds,
    );
    let mut each = |name, help, value: fn(&CircuitQueue) -> Option<f64>| {
        let series =
            |view: &CircuitQueue| Some((labels([("circuit", &view.circuit)]), value(view)?));
        gauge(
            registry,
            name,
            help,
            queue.circuits.iter().filter_map(series),
        );
    };
    each("partitions_running", "Partitions that workers hold", |c| {
        Some(c.running as f64)
    });
    each("workers_active", "Active workers that hold the key", |c| {
        Some(c.workers as f64)
    });
    each(
        "workers_wanted",
        "Workers that would clear the backlog in time",
        |c| Some(c.wanted_workers as f64),
    );
    each(
        "pace_seconds",
        "The time between the proofs of a typical busy worker",
        |c| c.pace_ms.map(seconds),
    );
    each(
        "backlog_clear_seconds",
        "How long the active workers need for the backlog",
        |c| c.clear_ms.map(seconds),
    );
    each("test_key", "Whether the key is a test key", |c| {
        Some(c.test_key.into())
    });
}

fn workers(registry: &mut Registry, fleet: &WorkerDetailsList) {
    let statuses: Vec<_> = fleet.workers.iter().map(|it| it.status()).collect();
    let series = ["starting", "active", "drained", "quarantined", "gone"].map(|status| {
        let count = statuses.iter().filter(|it| *it == status);
        (labels([("standing", &status)]), count.count() as f64)
    });
    gauge(
        registry,
        "workers",
        "Workers seen lately, by status",
        series,
    );
    let present = (fleet.workers.iter()).filter(|it| it.worker.standing != WorkerStatus::Gone);
    let prices = present.filter_map(|it| it.price_per_hour);
    let total = prices.fold(0.0, |total, price| total + price.amount());
    let help = "What the workers that have named a price cost together";
    gauge(
        registry,
        "fleet_price_per_hour",
        help,
        [(Labels::new(), total)],
    );
}

fn kinds(registry: &mut Registry, fleet: &WorkerDetailsList, expected: &[ProofKind]) {
    let series = expected.iter().map(|kind| {
        let workers = fleet.workers.iter().map(|it| &it.worker);
        let active = workers.filter(|it| it.standing == WorkerStatus::Active);
        let able = active.filter(|it| it.circuits.iter().any(|it| it.kind() == *kind));
        (labels([("proof_kind", kind)]), able.count() as f64)
    });
    let help = "Active workers that hold a key of each kind that the fleet is meant to prove";
    gauge(registry, "kind_workers_active", help, series);
}
