//! What a bridge has done, as Prometheus scrapes it, and whether it is ready.

use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tenfold_circuit::Kind;
use tokio::time::{sleep, timeout};

use crate::Bridge;
use crate::hold::Hold;

/// How often the coordinator is tried for the readiness probe, and how long it has to answer.
const POLL: Duration = Duration::from_secs(5);

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub(crate) struct Metrics {
    registry: Registry,
    open: Family<Labels<1>, Gauge>,
    held: Gauge,
    ended: Family<Labels<2>, Counter>,
    offered: Family<Labels<1>, Gauge>,
    ready: Gauge,
    faults: Mutex<Faults>,
}

/// Why the bridge could not serve a call now.
struct Faults {
    cluster: Option<String>,
    node: Option<String>,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("tenfold_bridge"),
            open: Family::default(),
            held: Gauge::default(),
            ended: Family::default(),
            offered: Family::default(),
            ready: Gauge::default(),
            faults: Mutex::new(Faults {
                cluster: Some("starting".to_owned()),
                node: None,
            }),
        };
        let registry = &mut metrics.registry;
        let help = "Whether the coordinator takes the token, and a Lotus miner can be joined and its calls saved";
        registry.register("ready", help, metrics.ready.clone());
        let help = "Calls that wait for their proof";
        registry.register("calls_open", help, metrics.open.clone());
        let help = "Calls that wait for an outage, a quota, a key, the disk or the miner";
        registry.register("calls_held", help, metrics.held.clone());
        let help = "Calls, by how they ended";
        registry.register("calls", help, metrics.ended.clone());
        let help = "Whether the bridge offers this kind to its Lotus miner";
        registry.register("offered", help, metrics.offered.clone());
        // A series that first appears with its first event hides that event from `increase`.
        for &kind in Kind::ALL {
            metrics.open.get_or_create(&[("kind", kind.name())]).get();
            metrics.ended(kind, true);
            metrics.ended(kind, false);
        }
        metrics
    }
}

impl Bridge {
    /// The metrics in Prometheus's text format.
    pub fn metrics(&self) -> String {
        self.metrics.ready.set(self.readiness().is_ok().into());
        tenfold_common::metrics::render(&self.metrics.registry)
    }

    /// Says why the bridge could not serve a call now, if it could not. It needs
    /// [`watch_cluster`](Self::watch_cluster) to run.
    pub fn readiness(&self) -> Result<(), String> {
        let faults = self.metrics.faults();
        (faults.cluster.clone().or(faults.node.clone())).map_or(Ok(()), Err)
    }

    /// Keeps checking that the coordinator answers, and takes the token.
    pub async fn watch_cluster(&self) -> Infallible {
        loop {
            let fault = match timeout(POLL, self.client.queue()).await {
                Ok(answer) => answer.err().map(|error| error.to_string()),
                Err(_) => Some("the coordinator does not answer".to_owned()),
            };
            self.metrics.faults().cluster = fault;
            sleep(POLL).await;
        }
    }
}

impl Metrics {
    /// Counts a call as open, until the result is dropped.
    pub fn open_call(&self, kind: Kind) -> Counted {
        Counted::new(&self.open.get_or_create(&[("kind", kind.name())]))
    }

    /// The record of a call that may have to be held.
    pub fn hold(&self) -> Hold {
        Hold::new(self.held.clone())
    }

    /// The count of the calls that ended with a proof, or of those that did not.
    pub fn ended(&self, kind: Kind, is_proved: bool) -> Counter {
        let outcome = if is_proved { "proved" } else { "failed" };
        (self.ended).get_or_create_owned(&[("kind", kind.name()), ("outcome", outcome)])
    }

    pub fn set_offered(&self, kind: Kind, is_offered: bool) {
        let gauge = self.offered.get_or_create(&[("kind", kind.name())]);
        gauge.set(is_offered.into());
    }

    /// Also logs the fault, if it is a new one.
    pub fn set_node_fault(&self, fault: Option<String>) {
        let mut faults = self.faults();
        if let Some(fault) = fault.as_ref().filter(|_| fault != faults.node) {
            tracing::warn!("{fault}");
        }
        faults.node = fault;
    }

    fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().expect("logging does not panic")
    }
}

/// Adds one to a gauge for as long as it lives.
pub(crate) struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
