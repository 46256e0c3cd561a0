//! Who has work in the cluster, and how much.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::Account;

/// One submitter's business at this moment.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SubmitterView {
    /// The name of its token.
    pub name: Account,
    /// Its weight.
    pub weight: u32,
    /// Its weight as a fraction of the weights of all that wait. None if it has nothing queued, or
    /// if the cluster is hidden from the caller.
    pub share: Option<f64>,
    /// Its unfinished jobs.
    pub open_jobs: u64,
    /// Its partitions that wait for their first worker.
    pub queued: u64,
    /// Its partitions that workers hold.
    pub running: u64,
    /// How long the oldest queued one has waited.
    pub oldest_queued_ms: Option<u64>,
}

impl SubmitterView {
    /// A submitter that has no work.
    pub fn idle(name: Account, weight: u32) -> Self {
        Self {
            name,
            weight,
            share: None,
            open_jobs: 0,
            queued: 0,
            running: 0,
            oldest_queued_ms: None,
        }
    }
}

/// The submitters.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SubmitterList {
    /// Those that have a submitter's token or an unfinished job, by name.
    pub submitters: Vec<SubmitterView>,
}
