//! What can go wrong with a request, or with a job.

use std::fmt;
use std::path::PathBuf;

use tenfold_common::api::{JobState, JobView};
use tenfold_common::ids::JobId;
use tenfold_common::protocol::CallError;

/// How the detail ends when an answer has none of its own.
pub(crate) const UNEXPLAINED: &str = " refused the request";

/// A request failed. No variant holds a token or a signed URL.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ClientError {
    /// A coordinator's address is unusable.
    #[error("the coordinator's URL {0}")]
    Address(&'static str),
    /// The file to submit cannot be read.
    #[error("cannot read {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
    /// There was no answer, or none that a coordinator would give.
    #[error("cannot reach {peer}: {detail}")]
    Unreachable {
        /// Who was called.
        peer: String,
        /// What happened.
        detail: String,
    },
    /// The answer was an error.
    #[error("{detail} (HTTP {status})")]
    Answer {
        /// The HTTP status.
        status: u16,
        /// The cause that it gave.
        detail: String,
    },
}

impl ClientError {
    /// The HTTP status, if there was an answer.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Answer { status, .. } => Some(*status),
            _ => None,
        }
    }

    /// Whether the input was refused, as it always will be.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status(), Some(400 | 413 | 422))
    }

    /// Whether the answer was not a coordinator's, but perhaps that of a proxy before it.
    pub fn is_foreign(&self) -> bool {
        matches!(self, Self::Answer { detail, .. } if detail.ends_with(UNEXPLAINED))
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
    /// The end of `job`, which is not done.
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
