//! What a worker and the coordinator say to each other.
//!
//! A worker sends a [`Heartbeat`] every few seconds. For each partition it sends a [`Claim`], gets a
//! [`Grant`], downloads the input, uploads the proof, and sends a [`Report`]. A worker with a broker
//! claims when it has a message. One without sends its claim as a [long poll](Dispatcher::long_poll).
//!
//! Every call is safe to repeat, because a worker cannot tell a lost request from a lost answer.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::api::{Price, Stages, Startup, WorkerStatus};
pub use crate::compat::protocol::*;
use crate::ids::{CircuitId, Lane, PartitionId, Priority, WorkerId, WorkerName};
use crate::secret::Secret;

/// The most partitions that one worker may hold. A PoSt may take it up to twice as many.
pub const MAX_HELD: usize = 64;

/// The limit on the size of one partition's input.
pub const MAX_INPUT_BYTES: usize = 64 << 20;

/// The limit on the size of one partition's proof.
pub const MAX_PROOF_BYTES: usize = 4096;

/// A worker that is left waiting on probation for this many heartbeats may take itself to be barred.
/// Only the longest pause between trials lasts that long.
#[doc(hidden)]
pub const BARRED_AFTER_HEARTBEATS: u32 = 100;

/// The longest that a long poll waits for work. It is short, because a worker that has vanished can
/// still be granted a partition while its poll is open.
pub const LONGEST_POLL: Duration = Duration::from_secs(3);

/// The right to one attempt at one partition. It expires unless heartbeats renew it.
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
    /// Its version of tenfold.
    pub version: String,
    /// The circuits that it has proving keys for.
    pub circuits: Vec<CircuitId>,
    /// The names of its GPUs, or of its CPU.
    pub devices: Vec<String>,
    /// The leases to renew.
    pub leases: Vec<Lease>,
    /// Whether it is shutting down, and takes no more work.
    pub leaving: bool,
}

/// A [`Heartbeat`] with the fields that were added after release 0.1.0, which ignores them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeartbeatRequest {
    /// The fields that every release knows.
    #[serde(flatten)]
    pub heartbeat: Heartbeat,
    /// The circuits whose keys are in the memory of all the worker's devices. Empty if unknown.
    #[serde(default)]
    pub loaded: Vec<CircuitId>,
    /// The indices in `devices` of those that were disabled for failing.
    #[serde(default)]
    pub failed_devices: Vec<usize>,
    /// What the worker's machine costs, if it was told.
    #[serde(default)]
    pub price_per_hour: Option<Price>,
    /// Its progress, while it is not ready for work. It then names no circuit, so that no release
    /// gives it any.
    #[serde(default)]
    pub starting: Option<Startup>,
}

impl From<Heartbeat> for HeartbeatRequest {
    fn from(heartbeat: Heartbeat) -> Self {
        Self {
            heartbeat,
            loaded: Vec::new(),
            failed_devices: Vec::new(),
            price_per_hour: None,
            starting: None,
        }
    }
}

/// The answer to a heartbeat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeartbeatResponse {
    /// The worker's identity.
    pub id: WorkerId,
    /// Whether the worker may have work. `Gone` asks it to finish what it holds, and exit.
    pub standing: WorkerStatus,
    /// Those of the worker's circuits that the coordinator serves.
    pub circuits: Vec<CircuitId>,
    /// Leases that have ended, whose work should stop.
    pub revoked: Vec<Lease>,
    /// When to send the next heartbeat.
    pub interval_ms: u64,
}

/// A request for a partition. The coordinator chooses which, and the [`Grant`] names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    /// The worker's name.
    pub worker: WorkerName,
    /// The queue message that the worker holds, which is its ticket. Without one, and outside a
    /// long poll, the worker gets only a partition that has waited for a whole lease.
    pub partition: Option<PartitionId>,
    /// Random, and the same when a claim is sent again, so that the repeat gets the same grant.
    pub nonce: u64,
}

/// A [`Claim`] with the fields that were added after release 0.1.0, which ignores them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClaimRequest {
    /// The fields that every release knows.
    #[serde(flatten)]
    pub claim: Claim,
    /// Whether the only sealing work that the worker has room for is that of a critical job.
    #[serde(default)]
    pub critical_only: bool,
    /// The least urgent lane that the worker has room for.
    #[doc(hidden)]
    #[serde(default)]
    pub lane: Lane,
}

impl From<Claim> for ClaimRequest {
    fn from(claim: Claim) -> Self {
        Self {
            claim,
            critical_only: false,
            lane: Lane::Sealing,
        }
    }
}

/// A [`Verdict`] with the fields that were added after release 0.1.0.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClaimResponse {
    /// The fields that every release has.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// The priority of the granted job, which may differ from that of the message's queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
}

impl From<Verdict> for ClaimResponse {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            priority: None,
        }
    }
}

/// The answer to a claim.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "snake_case")]
pub enum Verdict {
    /// The worker has been given a partition.
    Granted(Box<Grant>),
    /// Another worker should have the work: put the message back.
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
    pub input: ObjectLocation,
    /// Where to PUT the proof.
    pub output: ObjectLocation,
}

/// Where a worker reads or writes one object, with its short-lived permission to do so.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ObjectLocation {
    /// In the object store, by a presigned URL.
    Presigned {
        /// The signed URL.
        url: Secret,
        /// Headers that the request must carry.
        headers: Vec<(String, String)>,
    },
    /// Through the coordinator, which is open to every lease. A grant names this only if the store
    /// cannot presign URLs.
    Coordinator(Lease),
}

/// The header that carries a lease's token on a [`ObjectLocation::Coordinator`].
pub const LEASE_HEADER: &str = "tenfold-lease";

/// The end of an attempt.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The attempt.
    pub lease: Lease,
    /// How it went.
    pub ending: Ending,
}

/// How an attempt went, according to its worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The proof is uploaded.
    Proved(Stages),
    /// The partition could not be proved, for this reason.
    Failed(String),
    /// The worker gave the partition back unfinished, for this reason.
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
    /// The attempt no longer matters: its lease or its job has ended, or another attempt won.
    Stale,
}

/// A call to the coordinator or the object store failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The call may succeed if it is repeated.
    #[error("{0}")]
    Unavailable(String),
    /// Repeating the call will not help.
    #[error("{0}")]
    Refused(String),
    /// The coordinator does not accept the worker's token.
    #[error("{0}")]
    Unauthorized(String),
    /// The coordinator's release does not have this call.
    #[error("{0}")]
    Unsupported(String),
}

/// The coordinator and the object store as a worker sees them, over HTTP or in the same process.
#[async_trait]
pub trait Dispatcher: Send + Sync {
    /// Enrols the worker, and renews its leases.
    async fn heartbeat(&self, heartbeat: &Heartbeat) -> Result<HeartbeatResponse, CallError>;

    /// Like [`heartbeat`](Self::heartbeat), with the newer fields. By default they are left out.
    async fn send_heartbeat(
        &self,
        request: &HeartbeatRequest,
    ) -> Result<HeartbeatResponse, CallError> {
        self.heartbeat(&request.heartbeat).await
    }

    /// Asks for a partition.
    async fn claim(&self, claim: &Claim) -> Result<Verdict, CallError>;

    /// Like [`claim`](Self::claim), with the newer fields. By default they are left out.
    async fn send_claim(&self, request: &ClaimRequest) -> Result<ClaimResponse, CallError> {
        Ok(self.claim(&request.claim).await?.into())
    }

    /// Asks for a partition without a message, and waits up to [`LONGEST_POLL`] for one. After
    /// [`Verdict::Skip`] the worker may ask again at once, and after [`Verdict::Yield`] it should pause.
    async fn long_poll(&self, _request: &ClaimRequest) -> Result<ClaimResponse, CallError> {
        let detail = "this dispatcher has no long poll";
        Err(CallError::Unsupported(detail.to_owned()))
    }

    /// Fetches an attempt's input.
    async fn download(&self, input: &ObjectLocation) -> Result<Bytes, CallError>;

    /// Stores an attempt's proof.
    async fn upload(&self, output: &ObjectLocation, proof: Bytes) -> Result<(), CallError>;

    /// Ends an attempt.
    async fn report(&self, report: &Report) -> Result<Receipt, CallError>;
}
