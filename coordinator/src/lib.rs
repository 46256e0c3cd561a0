//! The coordinator: intake, the job state machine, its storage and the HTTP API.
//!
//! The decisions are pure functions of one record and the time (`job`, `fleet`). The
//! [`Coordinator`] stores their results by compare-and-set, so any number of coordinators can share
//! one state store, and any of them can die between any two steps.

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
mod service;
#[cfg(test)]
mod simulation;
pub mod state;
pub mod tokens;

pub use circuits::{Circuits, ReadError, Submission, VerifyError};
pub use error::Error;
pub use http::{Server, ServerError, ServerOptions, TlsFiles};
pub use intake::{Compression, Limits, UnpackError};
pub use local::LocalDispatcher;
pub use policy::Policy;
pub use service::{Coordinator, Parts};
