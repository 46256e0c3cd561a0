//! The gauges by submitter. Only the busiest have series of their own, however many there are.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use prometheus_client::registry::Registry;
use tenfold_common::api::UsageQuery;
use tenfold_common::time::Day;

use super::gauges::gauge;
use super::labels;
use crate::service::Scope;
use crate::{Coordinator, Error};

const NAMED: usize = 20;

/// Stands for all the rest. No token can have this name.
const OTHERS: &str = "(others)";

#[derive(Clone, Copy, Default)]
pub(super) struct Figures {
    time_today_ms: u64,
    open_jobs: u64,
    queued: u64,
    oldest_ms: u64,
}

/// Each submitter's figures. It fails while the feature `accounts` is off.
pub(super) async fn read(coordinator: &Coordinator) -> Result<Vec<(String, Figures)>, Error> {
    let (mut today, day) = (UsageQuery::default(), Day::of(coordinator.now()));
    (today.from, today.to) = (Some(day), Some(day.plus(1)));
    let (usage, list) = tokio::try_join!(
        coordinator.usage(&today, Scope::All),
        coordinator.submitters(Scope::All),
    )?;
    let mut all = BTreeMap::<_, Figures>::new();
    for row in usage.rows {
        all.entry(row.account.to_string())
            .or_default()
            .time_today_ms += row.time_ms;
    }
    for view in list.submitters {
        let figures = all.entry(view.name.to_string()).or_default();
        (figures.open_jobs, figures.queued) = (view.open_jobs, view.queued);
        figures.oldest_ms = view.oldest_queued_ms.unwrap_or(0);
    }
    Ok(all.into_iter().collect())
}

pub(super) fn register(registry: &mut Registry, mut all: Vec<(String, Figures)>) {
    all.sort_by_key(|(_, it)| Reverse((it.time_today_ms, it.queued)));
    let rest = all.split_off(all.len().min(NAMED)).into_iter();
    let others = rest.map(|(_, figures)| figures).reduce(|a, b| Figures {
        time_today_ms: a.time_today_ms + b.time_today_ms,
        open_jobs: a.open_jobs + b.open_jobs,
        queued: a.queued + b.queued,
        oldest_ms: a.oldest_ms.max(b.oldest_ms),
    });
    all.extend(others.map(|figures| (OTHERS.to_owned(), figures)));
    let mut each = |name, help, value: fn(&Figures) -> f64| {
        let series = all
            .iter()
            .map(|(name, it)| (labels([("submitter", name)]), value(it)));
        gauge(registry, name, help, series);
    };
    each(
        "submitter_jobs_open",
        "A submitter's unfinished jobs",
        |it| it.open_jobs as f64,
    );
    each(
        "submitter_partitions_queued",
        "Its partitions that wait for their first worker",
        |it| it.queued as f64,
    );
    each(
        "submitter_oldest_partition_age_seconds",
        "How long the oldest of those has waited",
        |it| it.oldest_ms as f64 / 1000.0,
    );
    each(
        "submitter_time_today_seconds",
        "The workers' time for its proofs since midnight in UTC",
        |it| it.time_today_ms as f64 / 1000.0,
    );
}
