//! Exit codes, by which a script can tell whether to try again.

use std::process::ExitCode;

use tenfold_circuit::C1Error;
use tenfold_client::ClientError;
use tenfold_common::api::JobView;

pub const HELP: &str = "\
Exit codes:
  0  success
  1  any other error
  2  wrong flags
  3  the input was refused
  4  the cluster is unreachable or busy; try again
  5  the job failed or was cancelled";

/// A job ended without a proof.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoProof(String);

impl NoProof {
    pub fn of(job: &JobView) -> Self {
        let (id, state) = (&job.id, job.state);
        Self(match &job.detail {
            Some(detail) => format!("job {id} {state}: {detail}"),
            None => format!("job {id} was {state}"),
        })
    }
}

pub fn code(error: &anyhow::Error) -> ExitCode {
    let client = error.downcast_ref::<ClientError>();
    let status = client.and_then(ClientError::status);
    ExitCode::from(
        if error.is::<C1Error>() || matches!(status, Some(400 | 413 | 422)) {
            3
        } else if client.is_some_and(ClientError::is_transient) {
            4
        } else if error.is::<NoProof>() {
            5
        } else {
            1
        },
    )
}
