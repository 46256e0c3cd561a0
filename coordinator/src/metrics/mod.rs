//! Prometheus metrics. No label holds anything that a submitter or a worker chose.
//!
//! Counters and histograms are of this process, and add up over coordinators. Gauges are read from
//! the state store at each scrape, and are the same on every coordinator.

mod events;
mod gauges;
mod submitters;

use prometheus_client::registry::Registry;

pub(crate) use self::events::Events;
use crate::Coordinator;

type Labels = Vec<(&'static str, String)>;

/// The labels of one series.
fn labels<const N: usize>(pairs: [(&'static str, &dyn ToString); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_string())).into()
}

/// All metrics in Prometheus's text format. During an outage, those that cannot be read are left out.
pub(crate) async fn scrape(coordinator: &Coordinator) -> String {
    let mut registry = Registry::with_prefix("tenfold");
    gauges::register(coordinator, &mut registry).await;
    coordinator.events.register(&mut registry);
    tenfold_common::metrics::render(&registry)
}
