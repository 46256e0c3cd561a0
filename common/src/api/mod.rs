//! The bodies and query strings of the public HTTP API.

mod features;
mod jobs;
mod price;
mod queries;
mod queue;
mod submitters;
mod tokens;
mod usage;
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
pub use self::submitters::{SubmitterList, SubmitterView};
pub use self::tokens::{
    IssuedToken, NewToken, Role, SecretAge, TokenLimits, TokenList, TokenSource, TokenView,
};
pub use self::usage::{Usage, UsageBy, UsageFormat, UsageQuery, UsageRow};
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
display_as_json!(Role, SecretAge, TokenSource, UsageBy);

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

/// The caller, with the fields that were added after release 0.1.0.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct CallerDetails {
    /// The fields that every release has.
    #[serde(flatten)]
    pub caller: CallerView,
    /// What its token is limited to.
    #[serde(default)]
    pub limits: TokenLimits,
    /// Whether it is shown only its own business, and nothing of the cluster's.
    #[serde(default)]
    pub cluster_hidden: bool,
}

impl From<CallerView> for CallerDetails {
    fn from(caller: CallerView) -> Self {
        Self {
            caller,
            limits: TokenLimits::default(),
            cluster_hidden: false,
        }
    }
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
