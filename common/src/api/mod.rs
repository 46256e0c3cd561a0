//! The bodies of the public HTTP API.

mod queries;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::queries::{JobQuery, ProofFormat, SubmitOptions};
use crate::ids::{Account, CircuitId, JobId, Priority, WorkerId, WorkerName};
use crate::time::Timestamp;

/// Displays a unit variant as it is written in JSON.
macro_rules! display_as_json {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let json = serde_json::to_value(self).map_err(|_| fmt::Error)?;
                f.pad(json.as_str().ok_or(fmt::Error)?)
            }
        }
    )*};
}

display_as_json!(JobState, PartitionState, Outcome, ProofFormat, Standing);

/// Where a job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// No worker has taken any of it.
    Queued,
    /// Work has begun.
    Proving,
    /// The proof is ready.
    Done,
    /// It was given up.
    Failed,
    /// It was cancelled.
    Cancelled,
}

impl JobState {
    /// Whether the state will never change again.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Proving)
    }
}

/// A job.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    /// Its id.
    pub id: JobId,
    /// Where it stands.
    pub state: JobState,
    /// Why it waits, or why it failed.
    pub detail: Option<String>,
    /// Whether it was cancelled only because nobody waited for it, so that anyone who still wants it
    /// should submit it again.
    #[serde(default)]
    pub abandoned: bool,
    /// How urgent it is.
    pub priority: Priority,
    /// Who submitted it.
    pub submitter: Account,
    /// The proof type.
    pub kind: String,
    /// The circuit and key that prove it.
    pub circuit: CircuitId,
    /// Whether that key is a test key, whose proofs the chain rejects.
    pub test_key: bool,
    /// When it was accepted.
    pub submitted_at_ms: Timestamp,
    /// When it fails if it is not done.
    pub deadline_ms: Timestamp,
    /// Where the time went.
    pub timings: JobTimings,
    /// Its partitions, in order.
    pub partitions: Vec<PartitionView>,
}

/// A job's time so far, by the coordinator's clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobTimings {
    /// Checking the input, before the job was accepted.
    pub intake_ms: u64,
    /// From acceptance to the first claim.
    pub queued_ms: u64,
    /// From the first claim to the end.
    pub proving_ms: u64,
    /// From acceptance to the end.
    pub total_ms: u64,
}

/// Where a partition stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartitionState {
    /// It waits for a worker.
    Queued,
    /// A worker holds it.
    Proving,
    /// The coordinator has verified its proof.
    Done,
    /// Its job ended without it.
    Dropped,
}

/// A partition of a job.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PartitionView {
    /// Its place in the proof.
    pub index: usize,
    /// Where it stands.
    pub state: PartitionState,
    /// Its latest attempts, oldest first.
    pub attempts: Vec<AttemptView>,
}

impl PartitionView {
    /// The attempt whose proof was taken.
    pub fn winner(&self) -> Option<&AttemptView> {
        let mut attempts = self.attempts.iter();
        attempts.find(|attempt| attempt.outcome == Some(Outcome::Proved))
    }
}

/// How a worker came by a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    /// With a message from the queue.
    Queue,
    /// By asking for one that had waited too long.
    SafetyNet,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Its proof was taken.
    Proved,
    /// Its proof was missing or did not verify.
    Invalid,
    /// The worker reported an error.
    Failed,
    /// It ran past the limit on an attempt.
    TimedOut,
    /// The heartbeats stopped.
    LeaseLost,
    /// The worker gave it back.
    HandedBack,
    /// Another attempt won, or the job ended.
    Superseded,
}

/// One worker's try at one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AttemptView {
    /// Counts from 1 within the partition.
    pub number: u32,
    /// Who holds or held it.
    pub worker: WorkerId,
    /// What that worker calls itself.
    pub worker_name: WorkerName,
    /// How the worker came by it.
    pub via: Via,
    /// When it was granted.
    pub started_at_ms: Timestamp,
    /// When it ended.
    pub ended_at_ms: Option<Timestamp>,
    /// How it ended.
    pub outcome: Option<Outcome>,
    /// What went wrong.
    pub detail: Option<String>,
    /// Where the time went, by the worker's own account.
    pub stages: Option<Stages>,
}

/// A worker's time in each stage of a partition. It is shown, and decides nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Stages {
    /// Fetching the input.
    pub download_ms: u64,
    /// Making the witness.
    pub witness_ms: u64,
    /// Waiting behind other partitions, for the CPU and then for a device.
    pub wait_ms: u64,
    /// The call to the prover, which on a GPU overlaps another.
    pub prove_ms: u64,
    /// The prover's own count of its time on the device.
    pub device_ms: u64,
    /// Verifying the proof before sending it.
    pub verify_ms: u64,
    /// Storing the proof.
    pub upload_ms: u64,
}

/// A page of jobs, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobPage {
    /// The jobs.
    pub jobs: Vec<JobView>,
    /// The `after` of the next page, if there is one. With a filter, that page may be empty.
    pub next: Option<String>,
}

/// The work that is owed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueView {
    /// One entry for each circuit served.
    pub circuits: Vec<CircuitQueue>,
    /// The workers wanted in all, if each holds every key.
    #[serde(default)]
    pub wanted_workers: u64,
    /// The time in which the wanted workers would clear the backlog.
    #[serde(default)]
    pub clear_within_ms: u64,
    /// The coordinator's clock.
    #[serde(default)]
    pub at_ms: Timestamp,
}

/// The work that is owed for one circuit.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CircuitQueue {
    /// The circuit.
    pub circuit: CircuitId,
    /// Partitions that wait for a worker.
    pub queued: u64,
    /// The same, by priority.
    pub queued_by_priority: BTreeMap<Priority, u64>,
    /// Partitions that workers hold.
    pub running: u64,
    /// Active workers that hold the key.
    pub workers: usize,
    /// The fleet's usual time from a claim to its verified proof.
    pub usual_partition_ms: Option<u64>,
    /// Whether its key is a test key, whose proofs the chain rejects.
    #[serde(default)]
    pub test_key: bool,
    /// The time from one proof to the next on a typical busy worker, as last measured.
    pub pace_ms: Option<u64>,
    /// The workers that would clear the backlog in time: none without one, and otherwise at least one.
    #[serde(default)]
    pub wanted_workers: u64,
    /// How long the active workers need for the backlog, if there are any and their pace is known.
    pub clear_ms: Option<u64>,
    /// How long the partition that has waited longest has waited.
    pub oldest_queued_ms: Option<u64>,
    /// Jobs done in the last fifteen minutes, as a rate.
    #[serde(default)]
    pub sectors_per_hour: f64,
}

/// The queue over time.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    /// The time between samples. One is missing where no coordinator ran.
    pub step_ms: u64,
    /// The samples, oldest first.
    pub samples: Vec<HistorySample>,
}

/// The queue at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HistorySample {
    /// When it was taken.
    pub at_ms: Timestamp,
    /// One entry for each circuit that was served.
    pub circuits: Vec<CircuitSample>,
}

/// One circuit's queue at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CircuitSample {
    /// The circuit.
    pub circuit: CircuitId,
    /// Partitions that waited for a worker, by priority.
    pub queued_by_priority: BTreeMap<Priority, u64>,
    /// Partitions that workers held.
    pub running: u64,
    /// Active workers that held the key.
    pub workers: usize,
    /// The time from one proof to the next on a typical busy worker.
    pub pace_ms: Option<u64>,
    /// All jobs done until then.
    pub done: u64,
}

/// Whom the coordinator takes the caller for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CallerView {
    /// The name of its token, or none where the API is open to all.
    pub account: Option<Account>,
    /// `submitter`, `worker`, `viewer` or `admin`.
    pub role: String,
    /// The coordinator's release.
    pub version: String,
}

/// Whether a worker may have work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It may.
    Active,
    /// An operator told it to finish what it holds and take no more.
    Drained,
    /// It kept failing, or it is new and shares a token with one that did.
    Quarantined,
    /// It has left, or its heartbeats have stopped.
    Gone,
}

/// A worker.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerView {
    /// Its id.
    pub id: WorkerId,
    /// What it calls itself.
    pub name: WorkerName,
    /// The name of its token.
    pub account: Account,
    /// Whether it may have work.
    pub standing: Standing,
    /// Why it is quarantined.
    pub detail: Option<String>,
    /// The served circuits whose keys it holds.
    pub circuits: Vec<CircuitId>,
    /// What it says it proves on.
    pub devices: Vec<String>,
    /// The release that it says it runs.
    pub version: String,
    /// Partitions that it holds now.
    pub running: u64,
    /// Its proofs that were taken.
    pub proved: u64,
    /// Partitions that it failed and another worker then proved.
    pub failed: u64,
    /// Its last heartbeat.
    pub last_seen_ms: Timestamp,
    /// For each circuit that it has proved, its time from one proof to the next while it is busy.
    #[serde(default)]
    pub pace_ms: BTreeMap<CircuitId, u64>,
}

/// The fleet.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkerList {
    /// Every worker seen lately, and every quarantined one.
    pub workers: Vec<WorkerView>,
}

/// The body of every error: `application/problem+json`, as in RFC 9457.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The HTTP status.
    pub status: u16,
    /// That status in words.
    pub title: String,
    /// The cause and the place.
    pub detail: String,
}
