//! Answers a PoRep call, translating between Curio's messages and the bridge's types.

use std::time::Instant;

use tenfold_circuit::{Claims, Miner, ProofType};
use tenfold_common::api::{JobState, Stages};
use tenfold_common::ids::Priority;
use tenfold_common::text::plain;
use tenfold_common::time::millis;
use tracing::Instrument;

use super::messages::{self, Outcome, Status, Submit};
use crate::{Bridge, Failure, ProofRequest, Proved};

pub(super) async fn prove(bridge: &Bridge, submit: Submit) -> Outcome {
    let started = Instant::now();
    let span = tracing::info_span!("request", id = plain(&submit.request_id, 80));
    let proved = async { bridge.prove(request(submit)?).await };
    let outcome = proved.instrument(span).await.map_or_else(failed, completed);
    Outcome {
        total_ms: millis(started.elapsed()),
        ..outcome
    }
}

fn request(submit: Submit) -> Result<ProofRequest, Failure> {
    // Protobuf cannot tell 0 from a field that was left out.
    let given = |value: u64| (value != 0).then_some(value);
    let proof_type = given(submit.registered_proof).map(ProofType::try_from);
    let unknown = |error| Failure::Refused(format!("registered_proof: {error}"));
    let miner = given(submit.miner_id).map(Miner);
    Ok(ProofRequest {
        claims: Claims {
            miner,
            sector: miner.map(|_| submit.sector_number),
            proof_type: proof_type.transpose().map_err(unknown)?,
        },
        sector_size: given(submit.sector_size),
        priority: match submit.priority() {
            messages::Priority::Unset => None,
            messages::Priority::Low => Some(Priority::Low),
            messages::Priority::Normal => Some(Priority::Normal),
            messages::Priority::High => Some(Priority::High),
            messages::Priority::Critical => Some(Priority::Critical),
        },
        c1: submit.vanilla_proof,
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

fn failed(failure: Failure) -> Outcome {
    let (job_id, status) = match &failure {
        Failure::Refused(_) => (String::new(), Status::Failed),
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
