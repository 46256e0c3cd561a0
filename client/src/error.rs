//! What can go wrong with a request, or with a job.

use std::fmt;
use std::path::PathBuf;

use tenfold_common::api::{JobState, JobView};
use tenfold_common::ids::JobId;
use tenfold_common::protocol::CallError;

/// A request failed. No variant holds a token or a presigned URL.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// A coordinator's address is unusable.
    #[error("the coordinator's URL {0}")]
    Address(&'static str),
    /// The file to submit cannot be read.
    #[error("cannot read {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
    /// There was no response, or a successful one whose body could not be read.
    #[error("cannot reach {peer}: {detail}")]
    Unreachable {
        /// The coordinator's URL, or the name of the service that was called.
        peer: String,
        /// What happened.
        detail: String,
    },
    /// The response had an error status.
    #[error("{detail} (HTTP {status})")]
    Answer {
        /// The HTTP status.
        status: u16,
        /// The reason that the coordinator gave.
        detail: String,
    },
}

impl ClientError {
    /// The HTTP status, if there was a response.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Answer { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the request itself was rejected, so that sending it again cannot help.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status(), Some(400 | 413 | 422))
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. }) || matches!(self.status(), Some(408 | 429 | 500..))
    }
}

impl From<ClientError> for CallError {
    fn from(error: ClientError) -> Self {
        match error.status() {
            Some(401 | 403) => Self::Unauthorized(error.to_string()),
            _ if error.is_transient() => Self::Unavailable(error.to_string()),
            _ => Self::Refused(error.to_string()),
        }
    }
}

/// A [`ClientError`], and whether it came from a proxy in front of the coordinator.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct RequestError {
    /// What went wrong.
    pub error: ClientError,
    /// Whether an error status came without the problem document that a coordinator always sends.
    pub is_from_proxy: bool,
}

impl From<ClientError> for RequestError {
    fn from(error: ClientError) -> Self {
        Self {
            error,
            is_from_proxy: false,
        }
    }
}

impl From<RequestError> for ClientError {
    fn from(failed: RequestError) -> Self {
        failed.error
    }
}

impl From<RequestError> for CallError {
    fn from(failed: RequestError) -> Self {
        failed.error.into()
    }
}

/// A job ended without a proof.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct NoProof {
    /// The job.
    pub job: JobId,
    /// Failed or cancelled.
    pub state: JobState,
    detail: Option<String>,
}

impl NoProof {
    /// The error for `job`, which has failed or was cancelled.
    pub fn of(job: &JobView) -> Self {
        Self {
            job: job.id.clone(),
            state: job.state,
            detail: job.detail.clone(),
        }
    }
}

impl fmt::Display for NoProof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { job, state, .. } = self;
        match &self.detail {
            Some(detail) => write!(f, "job {job} {state}: {detail}"),
            None => write!(f, "job {job} was {state}"),
        }
    }
}
