//! The fleet of workers.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Price;
use crate::ids::{Account, CircuitId, WorkerId, WorkerName};
use crate::text::plain;
use crate::time::Timestamp;

/// Whether a worker may have work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Standing)]
pub enum WorkerStatus {
    /// It may have work.
    Active,
    /// An operator told it to finish what it holds and take no more.
    Drained,
    /// It kept failing, and is on probation. It gets only trial work, until it has proved some.
    Quarantined,
    /// It has left, or its heartbeats have stopped.
    Gone,
}

/// A worker.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerView {
    /// Its id.
    pub id: WorkerId,
    /// What it calls itself.
    pub name: WorkerName,
    /// The name of its token.
    pub account: Account,
    /// Whether it may have work.
    pub standing: WorkerStatus,
    /// Why it is quarantined.
    pub detail: Option<String>,
    /// The served circuits that it has keys for.
    pub circuits: Vec<CircuitId>,
    /// Its GPUs or CPU, as it names them.
    pub devices: Vec<String>,
    /// The version that it reports.
    pub version: String,
    /// Partitions that it holds now.
    pub running: u64,
    /// How many of its proofs were accepted.
    pub proved: u64,
    /// Partitions that it failed and another worker then proved.
    pub failed: u64,
    /// Its last heartbeat.
    pub last_seen_ms: Timestamp,
    /// For each circuit that it has proved, its mean time between proofs while it is busy.
    #[serde(default)]
    pub pace_ms: BTreeMap<CircuitId, u64>,
}

/// The fleet.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerList {
    /// Every worker seen lately.
    pub workers: Vec<WorkerView>,
}

/// A worker, with the fields that were added after release 0.1.0.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct WorkerDetails {
    /// The fields that every release has.
    #[serde(flatten)]
    pub worker: WorkerView,
    /// The indices in `devices` of those that the worker has disabled for failing.
    #[serde(default)]
    pub failed_devices: Vec<usize>,
    /// Whether an admin has asked it to exit at the end of its drain.
    #[serde(default)]
    pub exiting: bool,
    /// What its machine costs, by its own account.
    #[serde(default)]
    pub price_per_hour: Option<Price>,
    /// How far it has come, if it is not ready for work yet. It has no `circuits` until then.
    #[serde(default)]
    pub starting: Option<Startup>,
}

impl WorkerDetails {
    /// Its status as people see it. On the wire a worker that is `starting` is active, since release
    /// 0.1.0 knows no such status.
    pub fn status(&self) -> String {
        match (self.worker.standing, &self.starting) {
            (WorkerStatus::Active, Some(_)) => "starting".to_owned(),
            (status, _) => status.to_string(),
        }
    }
}

/// What a worker that is starting says of its progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Startup {
    /// What it is doing, such as `loading the 32GiB key`.
    pub step: String,
    /// How much of that is done, if it can tell.
    #[serde(default)]
    pub percent: Option<u8>,
}

impl Startup {
    /// A step, whose text is made fit to store and show.
    pub fn new(step: &str, percent: Option<u8>) -> Self {
        Self {
            step: plain(step, 128),
            percent: percent.map(|percent| percent.min(100)),
        }
    }
}

impl fmt::Display for Startup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.percent {
            Some(percent) => write!(f, "{}, {percent}%", self.step),
            None => f.write_str(&self.step),
        }
    }
}

impl From<WorkerView> for WorkerDetails {
    fn from(worker: WorkerView) -> Self {
        Self {
            worker,
            failed_devices: Vec::new(),
            exiting: false,
            price_per_hour: None,
            starting: None,
        }
    }
}

/// A [`WorkerList`] whose workers have the fields that were added after release 0.1.0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct WorkerDetailsList {
    /// Every worker seen lately.
    pub workers: Vec<WorkerDetails>,
}
