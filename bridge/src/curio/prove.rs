//! Has the cluster prove a call, translating between Curio's messages and the bridge's types.

use std::time::Instant;

use bytes::Bytes;
use tenfold_circuit::{Claims, Kind, Miner, ProofType};
use tenfold_common::api::{JobState, Stages};
use tenfold_common::ids::Priority;
use tenfold_common::time::millis;

use super::messages::{self, Outcome, Status, Submit};
use super::vanilla;
use crate::task::Task;
use crate::{Bridge, Failure, ProofRequest, Proved};

/// `submit` was decoded from `request`.
pub(super) async fn prove(
    bridge: &Bridge,
    kind: Kind,
    submit: Submit,
    request: Bytes,
    deadline: Option<Instant>,
) -> Outcome {
    let started = Instant::now();
    let priority = match submit.priority() {
        messages::Priority::Unset => None,
        messages::Priority::Low => Some(Priority::Low),
        messages::Priority::Normal => Some(Priority::Normal),
        messages::Priority::High => Some(Priority::High),
        messages::Priority::Critical => Some(Priority::Critical),
    };
    let convert = move || {
        let task = match kind {
            Kind::PoRep => c1_task(submit)?,
            _ => vanilla::task(kind, &submit, request)?,
        };
        Ok(Task { deadline, ..task })
    };
    let proved = bridge.prove_task(kind, priority, convert).await;
    Outcome {
        total_ms: millis(started.elapsed()),
        ..proved.map_or_else(failed, completed)
    }
}

/// Protobuf cannot tell 0 from a field that was left out.
pub(super) fn given(value: u64) -> Option<u64> {
    (value != 0).then_some(value)
}

fn c1_task(submit: Submit) -> Result<Task, Failure> {
    let proof_type = given(submit.registered_proof).map(ProofType::try_from);
    let unknown = |error| Failure::Refused(format!("registered_proof: {error}"));
    let miner = given(submit.miner_id).map(Miner);
    Task::of_c1(ProofRequest {
        claims: Claims {
            miner,
            sector: miner.map(|_| submit.sector_number),
            proof_type: proof_type.transpose().map_err(unknown)?,
        },
        sector_size: given(submit.sector_size),
        ..submit.vanilla_proof.into()
    })
}

fn completed(Proved { job, proof }: Proved) -> Outcome {
    let stages = job.partitions.iter().filter_map(|p| p.winner()?.stages);
    // Untrusted workers report these times, so the sum must not overflow.
    let sum = |stage: fn(Stages) -> u64| stages.clone().map(stage).fold(0, u64::saturating_add);
    Outcome {
        job_id: job.id.to_string(),
        status: Status::Completed.into(),
        proof,
        queue_wait_ms: job.timings.queued_ms,
        synthesis_ms: sum(|stages| stages.witness_ms),
        gpu_compute_ms: sum(|stages| stages.device_ms),
        ..Outcome::default()
    }
}

pub(super) fn failed(failure: Failure) -> Outcome {
    let (job_id, status) = match &failure {
        Failure::Refused(_) | Failure::Unavailable(_) => (String::new(), Status::Failed),
        Failure::Ended(end) if end.state == JobState::Cancelled => {
            (end.job.to_string(), Status::Cancelled)
        }
        Failure::Ended(end) => (end.job.to_string(), Status::Failed),
    };
    Outcome {
        job_id,
        status: status.into(),
        error_message: failure.to_string(),
        ..Outcome::default()
    }
}
