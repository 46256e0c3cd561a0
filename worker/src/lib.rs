//! tenfold's worker. It claims partitions from a coordinator, holds their leases and proves them.
//!
//! Three things run side by side. One loop sends heartbeats. Another claims a partition whenever one
//! of a fixed number of *slots* is free. Each claim starts an *attempt*, which keeps its slot from the
//! download to the end of proving. There are more slots than the devices can prove at once, so the
//! next witnesses are ready before a device needs them, and verifying, uploading and reporting hold
//! up nothing. The worker knows the prover only through the [`Engine`] trait.
//!
//! WindowPoSt and WinningPoSt each have a claim loop, slots and places of their own, so that neither
//! waits behind the sealing work that the worker holds.
//!
//! # Example
//!
//! A worker for a circuit whose proof is its input written backwards.
//!
//! ```
//! use std::{sync::Arc, time::Duration};
//!
//! use tenfold_common::{ids::CircuitId, queue::MemoryQueue};
//! use tenfold_worker::{Device, Engine, EngineError, Proved, Worker, WorkerOptions};
//! use tokio_util::sync::CancellationToken;
//!
//! struct Reverse(CircuitId);
//!
//! impl Engine for Reverse {
//!     type Witness = Vec<u8>;
//!     type Check = Vec<u8>;
//!
//!     fn circuits(&self) -> Vec<CircuitId> {
//!         vec![self.0.clone()]
//!     }
//!
//!     fn devices(&self) -> Vec<Device> {
//!         vec![Device { name: "CPU".to_owned(), concurrency: 1 }]
//!     }
//!
//!     fn prepare(&self, _: &CircuitId, input: &[u8]) -> Result<(Vec<u8>, Vec<u8>), EngineError> {
//!         Ok((input.to_vec(), input.to_vec()))
//!     }
//!
//!     fn prove(&self, _device: usize, mut witness: Vec<u8>) -> Result<Proved, EngineError> {
//!         witness.reverse();
//!         Ok(Proved { proof: witness, device_time: Duration::ZERO })
//!     }
//!
//!     fn verify(&self, input: &Vec<u8>, proof: &[u8]) -> Result<(), EngineError> {
//!         let is_valid = input.iter().rev().eq(proof);
//!         is_valid.then_some(()).ok_or(EngineError("it is not reversed".to_owned()))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // No service has to be up yet: a worker keeps trying. In a cluster the queue is an `AmqpQueue`,
//! // and `Worker::without_broker` needs none.
//! let coordinator = tenfold_client::Client::new("http://127.0.0.1:1", None)?;
//! let worker = Worker::new(
//!     Arc::new(Reverse("reverse".parse()?)),
//!     Arc::new(coordinator),
//!     Arc::new(MemoryQueue::default()),
//!     WorkerOptions::new("example".parse()?),
//! );
//!
//! let stop = CancellationToken::new();
//! let running = tokio::spawn(worker.run(stop.clone()));
//! stop.cancel(); // It finishes or hands back what it holds, and returns.
//! running.await??;
//! # Ok(())
//! # }
//! ```

mod attempt;
mod claims;
mod devices;
mod engine;
mod exit;
mod heartbeat;
mod leases;
mod metrics;
mod probes;
mod self_test;
mod slots;
mod source;
mod starting;
mod transfers;
mod worker;

pub use engine::{Device, Engine, EngineError, Proved};
pub use exit::ExitPolicy;
pub use metrics::WorkerMetrics;
#[doc(hidden)]
pub use probes::serve_probes;
pub use starting::while_starting;
pub use worker::{Worker, WorkerError, WorkerOptions};
