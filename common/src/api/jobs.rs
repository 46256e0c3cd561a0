//! Jobs, their partitions and the attempts at them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::ids::{
    Account, CircuitId, JobId, Label, MinerId, Priority, ProofKind, WorkerId, WorkerName,
};
use crate::time::Timestamp;

/// The state of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// No worker has taken any of its partitions.
    Queued,
    /// Work has begun.
    Proving,
    /// The proof is ready.
    Done,
    /// The job was given up. Its `detail` says why.
    Failed,
    /// The job was cancelled.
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
    /// Its state.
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
    /// The proof type, such as `StackedDrg32GiBV1_1`.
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

/// A job, with the fields that were added after release 0.1.0.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct JobDetails {
    /// The fields that every release has.
    #[serde(flatten)]
    pub job: JobView,
    /// What it proves.
    #[serde(default)]
    pub proof_kind: ProofKind,
    /// How many active workers have the key of its circuit. Release 0.1.0 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workers: Option<usize>,
    /// The label that the job was submitted with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
    /// Whether the object store has lost inputs that the job still needs. Submitting the same input
    /// again restores them, and the job goes on under its id.
    #[serde(default)]
    pub inputs_lost: bool,
    /// The storage provider, if the input or the submission named one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub miner: Option<MinerId>,
    /// The sector's number, likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sector: Option<u64>,
    /// When its submitter wants the proof. It only orders that submitter's work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted_by_ms: Option<Timestamp>,
    /// While it waits, its place among its submitter's jobs of this circuit and priority. The next
    /// one has 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<u64>,
    /// While it waits, when it should be done, if any worker could prove it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimated_end_ms: Option<Timestamp>,
}

impl From<JobView> for JobDetails {
    fn from(job: JobView) -> Self {
        Self {
            proof_kind: job.circuit.kind(),
            job,
            workers: None,
            label: None,
            inputs_lost: false,
            miner: None,
            sector: None,
            wanted_by_ms: None,
            place: None,
            estimated_end_ms: None,
        }
    }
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

/// The state of a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PartitionState {
    /// It waits for a worker.
    Queued,
    /// A worker holds it.
    Proving,
    /// The coordinator has verified its proof.
    Done,
    /// Its job ended before it was proved.
    Dropped,
}

/// A partition of a job.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PartitionView {
    /// Its place in the job's proof, from 0.
    pub index: usize,
    /// Its state.
    pub state: PartitionState,
    /// Its latest attempts, oldest first.
    pub attempts: Vec<AttemptView>,
}

impl PartitionView {
    /// The attempt whose proof was accepted.
    pub fn winner(&self) -> Option<&AttemptView> {
        let mut attempts = self.attempts.iter();
        attempts.find(|attempt| attempt.outcome == Some(Outcome::Proved))
    }
}

/// How a worker got a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    /// With a message from the queue, or by long poll.
    Queue,
    /// By the polling fallback: an idle worker asked over HTTP, since no message had reached it.
    SafetyNet,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Its proof was accepted.
    Proved,
    /// Its proof was missing or did not verify.
    Invalid,
    /// The worker reported an error.
    Failed,
    /// It ran past the time limit on an attempt.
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
    /// The worker.
    pub worker: WorkerId,
    /// What that worker calls itself.
    pub worker_name: WorkerName,
    /// How the worker got the partition.
    pub via: Via,
    /// When it was granted.
    pub started_at_ms: Timestamp,
    /// When it ended.
    pub ended_at_ms: Option<Timestamp>,
    /// How it ended.
    pub outcome: Option<Outcome>,
    /// What went wrong.
    pub detail: Option<String>,
    /// Where the time went, as the worker reports it.
    pub stages: Option<Stages>,
}

/// A worker's time in each stage of a partition. It is only displayed: no decision depends on it.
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

/// A [`JobPage`] whose jobs have the fields that were added after release 0.1.0.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct JobDetailsPage {
    /// The jobs, newest first.
    pub jobs: Vec<JobDetails>,
    /// The `after` of the next page, if there is one. With a filter, that page may be empty.
    pub next: Option<String>,
}
