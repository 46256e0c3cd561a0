//! What a worker and the coordinator say to each other.
//!
//! Every call is safe to repeat, because a worker cannot tell a lost request from a lost answer.

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::api::{Stages, Standing};
use crate::ids::{CircuitId, PartitionId, WorkerId, WorkerName};
use crate::secret::Secret;

/// The most partitions that one worker may hold.
pub const MAX_HELD: usize = 64;

/// The largest input of a partition that anyone reads.
pub const MAX_INPUT_BYTES: usize = 64 << 20;

/// The largest proof of a partition that anyone reads.
pub const MAX_PROOF_BYTES: usize = 4096;

/// The right to one attempt at one partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// The partition.
    pub partition: PartitionId,
    /// Random, and known only to the attempt's worker.
    pub token: Secret,
}

/// A worker's sign of life. The first one enrols it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    /// The worker's name.
    pub worker: WorkerName,
    /// Its release.
    pub version: String,
    /// The circuits whose keys it holds.
    pub circuits: Vec<CircuitId>,
    /// What it proves on.
    pub devices: Vec<String>,
    /// The leases to renew.
    pub leases: Vec<Lease>,
    /// Whether it is shutting down, and takes no more work.
    pub leaving: bool,
}

/// The answer to a heartbeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pulse {
    /// The worker's identity.
    pub id: WorkerId,
    /// Whether it may have work.
    pub standing: Standing,
    /// Those of its circuits that the coordinator serves.
    pub circuits: Vec<CircuitId>,
    /// Leases that have ended, whose work should stop.
    pub revoked: Vec<Lease>,
    /// When to send the next heartbeat.
    pub interval_ms: u64,
}

/// A request for a partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    /// The worker's name.
    pub worker: WorkerName,
    /// The partition that a message named, or none for any that has waited too long.
    pub partition: Option<PartitionId>,
    /// The same in each repeat, so that a repeated claim of a partition gets the same grant.
    pub nonce: u64,
}

/// The answer to a claim.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    /// The partition is the worker's.
    Granted(Box<Grant>),
    /// Another worker should have it: put the message back.
    Yield,
    /// There is nothing to do: acknowledge the message.
    Skip,
}

/// All that a worker needs for an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// The lease to renew and to report under.
    pub lease: Lease,
    /// The circuit to prove.
    pub circuit: CircuitId,
    /// Where to GET the input.
    pub input: Link,
    /// Where to PUT the proof.
    pub output: Link,
}

/// Short-lived access to one object.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Link {
    /// Straight to the object store.
    Presigned {
        /// The signed URL.
        url: Secret,
        /// Headers that the request must carry.
        headers: Vec<(String, String)>,
    },
    /// Through the coordinator, for a store that cannot sign.
    Coordinator(Lease),
}

/// The header that carries a lease's token on a [`Link::Coordinator`].
pub const LEASE_HEADER: &str = "tenfold-lease";

/// The end of an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The attempt.
    pub lease: Lease,
    /// How it went.
    pub ending: Ending,
}

/// How an attempt went, says its worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The proof is uploaded.
    Proved(Stages),
    /// It could not be proved, for this reason.
    Failed(String),
    /// It was not tried to the end, for this reason.
    HandedBack(String),
}

/// The answer to a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "receipt", rename_all = "snake_case")]
pub enum Receipt {
    /// The report is on record.
    Recorded,
    /// The proof was refused.
    Invalid {
        /// Why.
        detail: String,
    },
    /// The attempt no longer matters.
    Stale,
}

/// A call that had no answer but an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// It may work if repeated.
    #[error("{0}")]
    Unavailable(String),
    /// It will not.
    #[error("{0}")]
    Refused(String),
    /// The coordinator does not accept the worker's token.
    #[error("{0}")]
    Unauthorized(String),
}

/// The coordinator and the object store as a worker sees them, over HTTP or in the same process.
#[async_trait]
pub trait Dispatcher: Send + Sync {
    /// Enrols the worker, and renews its leases.
    async fn heartbeat(&self, heartbeat: &Heartbeat) -> Result<Pulse, CallError>;

    /// Asks for a partition.
    async fn claim(&self, claim: &Claim) -> Result<Verdict, CallError>;

    /// Fetches an attempt's input.
    async fn download(&self, input: &Link) -> Result<Bytes, CallError>;

    /// Stores an attempt's proof.
    async fn upload(&self, output: &Link, proof: Bytes) -> Result<(), CallError>;

    /// Ends an attempt.
    async fn report(&self, report: &Report) -> Result<Receipt, CallError>;
}
