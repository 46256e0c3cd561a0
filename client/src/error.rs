//! What can go wrong with a request, or with a job.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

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
    /// The token is unusable, so nothing was sent.
    #[error("{0}")]
    Token(String),
    /// The response came from a proxy or another server, so it says nothing about the request.
    #[error("cannot reach {peer}: {detail} (HTTP {status})")]
    Foreign {
        /// The coordinator's URL, or the name of the service that was called.
        peer: String,
        /// The HTTP status.
        status: u16,
        /// What answered, and the likely remedy.
        detail: String,
    },
    /// The coordinator answered with an error status.
    #[error("{detail} (HTTP {status})")]
    Answer {
        /// The HTTP status.
        status: u16,
        /// The reason that the coordinator gave.
        detail: String,
    },
}

impl ClientError {
    /// The HTTP status, if there was a response, whoever sent it.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Answer { status, .. } | Self::Foreign { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the response was not a coordinator's, but perhaps that of a proxy in front of it.
    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::Foreign { .. })
    }

    /// Whether the coordinator rejected the request itself, so that sending it again cannot help.
    pub fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Answer {
                status: 400 | 413 | 422,
                ..
            }
        )
    }

    /// Whether the coordinator said that there is no such job, worker or route.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Answer { status: 404, .. })
    }

    /// Whether the coordinator refused the token: it is missing, unknown or expired, or its
    /// role or limits do not allow the request.
    pub fn is_unauthorized(&self) -> bool {
        matches!(
            self,
            Self::Answer {
                status: 401 | 403,
                ..
            }
        )
    }

    /// Whether the same request may succeed later.
    ///
    /// A proxy's answer always counts, since some answer 403 or 404 while their coordinator restarts.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Foreign { .. } => true,
            Self::Answer { status, .. } => matches!(status, 408 | 429 | 500..),
            _ => false,
        }
    }
}

impl From<ClientError> for CallError {
    fn from(error: ClientError) -> Self {
        match error {
            _ if error.is_unauthorized() => Self::Unauthorized(error.to_string()),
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
    /// Whether the response was not a coordinator's, as [`ClientError::is_foreign`] says.
    pub is_from_proxy: bool,
    /// The least time to wait before repeating the request, or `None` if waiting will not help.
    pub(crate) retry_after: Option<Duration>,
}

impl From<ClientError> for RequestError {
    fn from(error: ClientError) -> Self {
        Self {
            is_from_proxy: error.is_foreign(),
            retry_after: error.is_transient().then_some(Duration::ZERO),
            error,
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
        match failed.retry_after {
            Some(_) => Self::Unavailable(failed.to_string()),
            None => failed.error.into(),
        }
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
