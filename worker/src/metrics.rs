//! A worker's metrics.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use tenfold_common::api::Stages;
use tenfold_common::metrics::render;
use tenfold_common::protocol::Ending;
use tokio::net::TcpListener;

type Label<T> = [(&'static str, T); 1];

/// What one worker has done. It can be served before the worker exists, while its keys load.
#[derive(Debug)]
pub struct WorkerMetrics {
    registry: Registry,
    pub(crate) ready: Gauge,
    pub(crate) held: Gauge,
    attempts: Family<Label<&'static str>, Counter>,
    stages: Family<Label<&'static str>, Histogram, fn() -> Histogram>,
    busy: Family<Label<usize>, Counter<f64, AtomicU64>>,
    up: Family<Label<usize>, Gauge>,
}

impl Default for WorkerMetrics {
    fn default() -> Self {
        // From 10 ms to 11 minutes.
        let histogram = || Histogram::new(exponential_buckets(0.01, 2.0, 17));
        let mut metrics = Self {
            registry: Registry::with_prefix("tenfold_worker"),
            ready: Gauge::default(),
            held: Gauge::default(),
            attempts: Family::default(),
            stages: Family::new_with_constructor(histogram),
            busy: Family::default(),
            up: Family::default(),
        };
        let registry = &mut metrics.registry;
        let help = "Whether the keys are loaded and every device has passed its self-test";
        registry.register("ready", help, metrics.ready.clone());
        let help = "Partitions that are claimed and not yet reported";
        registry.register("partitions_held", help, metrics.held.clone());
        let help = "Attempts, by how they ended";
        registry.register("attempts", help, metrics.attempts.clone());
        let help = "A proved partition's time in each stage";
        registry.register_with_unit(
            "stage_duration",
            help,
            Unit::Seconds,
            metrics.stages.clone(),
        );
        let help = "The time for which each device has worked on proofs";
        registry.register_with_unit("device_busy", help, Unit::Seconds, metrics.busy.clone());
        let help = "Whether each device is in use, and has not been disabled for failing";
        registry.register("device_up", help, metrics.up.clone());
        // A series that first appears with its first event hides that event from `increase`.
        for outcome in ["proved", "failed", "handed_back"] {
            metrics
                .attempts
                .get_or_create(&[("outcome", outcome)])
                .get();
        }
        metrics
    }
}

impl WorkerMetrics {
    /// The metrics in Prometheus's text format.
    pub fn render(&self) -> String {
        render(&self.registry)
    }

    /// Answers `/metrics`, `/healthz` and `/readyz` until the future is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> std::io::Result<()> {
        let this = self.clone();
        let readiness = move || match this.ready.get() {
            0 => Err("starting or stopping".to_owned()),
            _ => Ok(()),
        };
        crate::serve_probes(listener, move || self.render(), readiness).await
    }

    pub(crate) fn count(&self, ending: &Ending) {
        let outcome = match ending {
            Ending::Proved(stages) => {
                self.observe(stages);
                "proved"
            }
            Ending::Failed(_) => "failed",
            Ending::HandedBack(_) => "handed_back",
        };
        self.attempts.get_or_create(&[("outcome", outcome)]).inc();
    }

    fn observe(&self, stages: &Stages) {
        for (stage, millis) in [
            ("download", stages.download_ms),
            ("witness", stages.witness_ms),
            ("wait", stages.wait_ms),
            ("prove", stages.prove_ms),
            ("device", stages.device_ms),
            ("verify", stages.verify_ms),
            ("upload", stages.upload_ms),
        ] {
            let histogram = self.stages.get_or_create(&[("stage", stage)]);
            histogram.observe(millis as f64 / 1000.0);
        }
    }

    pub(crate) fn add_busy(&self, device: usize, time: Duration) {
        let busy = self.busy.get_or_create(&[("device", device)]);
        busy.inc_by(time.as_secs_f64());
    }

    pub(crate) fn set_up(&self, device: usize, is_up: bool) {
        self.up
            .get_or_create(&[("device", device)])
            .set(is_up.into());
        self.add_busy(device, Duration::ZERO);
    }
}
