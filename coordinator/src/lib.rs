//! tenfold's coordinator. It accepts jobs over HTTP, splits each into partitions, hands those to
//! workers, and verifies and assembles their proofs.
//!
//! Its decisions are pure functions of the records and the time: `job` is the job state machine,
//! `schedule` chooses the work, and `fleet` judges workers. The [`Coordinator`] stores their results
//! by compare-and-set, so any number of coordinators can share one state store, and any of them can
//! die between any two steps. It knows the proof system only through the [`Circuits`] trait.
//!
//! # Example
//!
//! A coordinator in one process, for a circuit whose proof is its input written backwards.
//!
//! ```
//! use std::sync::Arc;
//!
//! use tenfold_common::{api::SubmitOptions, ids::CircuitId, objects::Bucket, queue::MemoryQueue};
//! use tenfold_coordinator::state::FileState;
//! use tenfold_coordinator::*;
//!
//! struct Reverse(CircuitId);
//!
//! impl Circuits for Reverse {
//!     fn served(&self) -> Vec<CircuitId> {
//!         vec![self.0.clone()]
//!     }
//!
//!     fn read(&self, body: &[u8], _: &SubmitOptions) -> Result<Submission, ReadError> {
//!         Ok(Submission {
//!             circuit: self.0.clone(),
//!             test_key: true,
//!             kind: "reverse".to_owned(),
//!             digest: blake3::hash(body).into(),
//!             statement: hex::encode(body),
//!             inputs: vec![body.to_vec().into()], // One partition.
//!         })
//!     }
//!
//!     fn verify(&self, _: &CircuitId, statement: &str, _: usize, proof: &[u8]) -> Result<(), VerifyError> {
//!         let input: Vec<u8> = proof.iter().rev().copied().collect();
//!         let is_valid = hex::encode(input) == statement;
//!         is_valid.then_some(()).ok_or(VerifyError::Invalid("it is not reversed".to_owned()))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! let parts = Parts {
//!     state: Arc::new(FileState::open(&folder.path().join("state.redb"))?),
//!     queue: Arc::new(MemoryQueue::default()),
//!     objects: Arc::new(Bucket::folder(&folder.path().join("objects"))?),
//!     circuits: Arc::new(Reverse("reverse".parse()?)),
//! };
//! let coordinator = Arc::new(Coordinator::new(parts, Policy::default())?);
//! let server = Server::bind(coordinator, ServerOptions::new("127.0.0.1:0".parse()?)).await?;
//! let jobs = format!("{}/v1/jobs", server.url());
//! tokio::spawn(server.run(Default::default()));
//!
//! let http = tenfold_common::net::http_client(std::time::Duration::from_secs(60));
//! let answer = http.post(jobs).body("hello").send().await?;
//! assert_eq!(answer.status(), 202); // The job now waits for a worker.
//! # Ok(())
//! # }
//! ```

mod accounts;
mod circuits;
mod demand;
mod error;
mod fleet;
mod http;
mod intake;
mod job;
mod local;
mod metrics;
mod policy;
mod pool;
mod records;
mod schedule;
mod service;
mod sharing;
#[cfg(test)]
mod simulation;
pub mod state;
pub mod tokens;

pub use circuits::{Circuits, Origin, ReadError, Submission, VerifyError};
pub use error::Error;
pub use http::{Server, ServerError, ServerOptions, TlsFiles};
pub use intake::{Compression, Limits, UnpackError};
pub use local::LocalDispatcher;
pub use policy::Policy;
pub use service::{Coordinator, Parts};
