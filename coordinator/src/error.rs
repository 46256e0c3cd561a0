//! Why the coordinator could not do what it was asked.

use tenfold_common::ids::{JobId, WorkerId};
use tenfold_common::objects::ObjectError;

use crate::state::StateError;

/// An operation of the [`Coordinator`](crate::Coordinator) failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The job never existed, was collected, or belongs to someone else.
    #[error("there is no job {0}")]
    NoJob(JobId),
    /// The worker is unknown.
    #[error("there is no worker {0}")]
    NoWorker(WorkerId),
    /// Something else that the request names does not exist.
    #[error("there is no {0}")]
    Missing(String),
    /// The request makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// A limit of the token does not allow the request.
    #[error("{0}")]
    Forbidden(String),
    /// The lease has ended, or is for another partition.
    #[error("the lease has ended")]
    NoLease,
    /// The state of the job, or of a feature, does not allow the request.
    #[error("{0}")]
    Conflict(String),
    /// The token has too many of something.
    #[error("this token has reached its limit of {limit} {what}")]
    Quota {
        /// What it has too many of.
        what: &'static str,
        /// How many it may have.
        limit: u64,
    },
    /// The state store failed. A write may or may not have happened.
    #[error(transparent)]
    State(#[from] StateError),
    /// The object store failed.
    #[error(transparent)]
    Objects(#[from] ObjectError),
    /// This coordinator cannot serve the request now.
    #[error("{0}")]
    Unable(String),
}

impl Error {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Quota { .. } | Self::State(_) | Self::Objects(_) | Self::Unable(_)
        )
    }
}
