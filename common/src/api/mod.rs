//! The bodies and query strings of the public HTTP API.

mod features;
mod jobs;
mod price;
mod queries;
mod queue;
mod workers;

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::features::{Feature, FeatureList, FeatureView};
pub use self::jobs::{
    AttemptView, JobDetails, JobDetailsPage, JobPage, JobState, JobTimings, JobView, Outcome,
    PartitionState, PartitionView, Stages, Via,
};
pub use self::price::{InvalidPrice, Price};
pub use self::queries::{
    DrainQuery, JobQuery, ProofFormat, QueueQuery, SubmitOptions, SubmitQuery,
};
pub use self::queue::{CircuitQueue, CircuitSample, History, HistorySample, QueueView};
pub use self::workers::{
    Startup, WorkerDetails, WorkerDetailsList, WorkerList, WorkerStatus, WorkerView,
};
pub use crate::compat::api::*;
use crate::ids::Account;

/// Displays a unit variant as it is written in JSON.
macro_rules! display_as_json {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let json = serde_json::to_value(self).map_err(|_| fmt::Error)?;
                f.pad(json.as_str().ok_or(fmt::Error)?)
            }
        }
    )*};
}

display_as_json!(JobState, PartitionState, Outcome, ProofFormat, WorkerStatus);

/// Who the caller is, according to its token.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CallerView {
    /// The token's name, or none if the coordinator runs without tokens.
    pub account: Option<Account>,
    /// `submitter`, `worker`, `viewer` or `admin`.
    pub role: String,
    /// The coordinator's version.
    pub version: String,
}

/// The body of every error: `application/problem+json`, as in RFC 9457.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The HTTP status.
    pub status: u16,
    /// That status in words.
    pub title: String,
    /// The cause, and where in the input it lies.
    pub detail: String,
}
