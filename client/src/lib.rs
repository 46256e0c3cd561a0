//! The coordinator's HTTP API from the outside: for submitters, operators and workers.

mod error;
mod jobs;
mod transport;
mod work;

pub use error::{ClientError, NoProof};
pub use jobs::{Input, Submitted};
pub use transport::Client;
