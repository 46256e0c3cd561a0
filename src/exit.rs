//! Exit codes, by which a script can tell whether to try again.

use std::process::ExitCode;

use tenfold_circuit::C1Error;
use tenfold_client::{ClientError, NoProof};
use tenfold_coordinator::UnpackError;
use tenfold_worker::WorkerError;

pub const HELP: &str = "\
Exit codes:
  0  success
  1  any other error
  2  wrong flags
  3  the input was refused
  4  the cluster is unreachable or busy; try again
  5  the job failed or was cancelled
  6  the worker is barred, and has --exit-when-barred";

/// The flags contradict each other, in a way that clap cannot check.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WrongFlags(pub &'static str);

pub fn code(error: &anyhow::Error) -> ExitCode {
    let client = error.downcast_ref::<ClientError>();
    ExitCode::from(if error.is::<WrongFlags>() {
        2
    } else if error.is::<C1Error>()
        || error.is::<UnpackError>()
        || client.is_some_and(ClientError::is_refusal)
    {
        3
    } else if client.is_some_and(ClientError::is_transient) {
        4
    } else if error.is::<NoProof>() {
        5
    } else if matches!(error.downcast_ref(), Some(WorkerError::Barred(_))) {
        6
    } else {
        1
    })
}
