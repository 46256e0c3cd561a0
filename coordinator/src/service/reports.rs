//! A running attempt: its input and proof objects, and its worker's report.

use bytes::Bytes;
use tenfold_common::api::{Outcome, Stages};
use tenfold_common::ids::Lane;
use tenfold_common::objects::ObjectError;
use tenfold_common::protocol::{Ending, Lease, MAX_INPUT_BYTES, MAX_PROOF_BYTES, Receipt, Report};
use tenfold_common::time::Timestamp;

use super::Coordinator;
use crate::fleet::Worker;
use crate::job::{Job, input_key};
use crate::{Error, VerifyError};

impl Coordinator {
    /// Reads an attempt's input for a worker that does not reach the store itself.
    pub(crate) async fn read_input(&self, lease: &Lease) -> Result<Bytes, Error> {
        let job = self.records.get::<Job>(&lease.partition.job).await?;
        let job = job.filter(|job| job.wants(lease)).ok_or(Error::NoLease)?;
        let key = input_key(&job.folder, lease.partition.index);
        match self.objects.get(&key, MAX_INPUT_BYTES).await {
            // Asking again would not help, and would hold the worker's slot.
            Err(ObjectError::Missing) => {
                Err(Error::Conflict("the object store has lost it".into()))
            }
            input => Ok(input?),
        }
    }

    /// Stores an attempt's proof for a worker that does not reach the store itself.
    pub(crate) async fn write_output(&self, lease: &Lease, proof: Bytes) -> Result<(), Error> {
        let job = self.records.get::<Job>(&lease.partition.job).await?;
        let job = job
            .filter(|job| job.awaits_proof(lease) || job.overtaken(lease).is_some())
            .ok_or(Error::NoLease)?;
        let attempt = job.attempt(lease).ok_or(Error::NoLease)?;
        let key = job.output_key(lease.partition.index, attempt);
        Ok(self.put(job.lane(), &key, proof).await?)
    }

    pub(crate) async fn report(&self, report: &Report) -> Result<Receipt, Error> {
        let lease = &report.lease;
        match &report.ending {
            Ending::Proved(stages) => self.check_proof(lease, *stages).await,
            Ending::Failed(detail) => self.end_attempt(lease, Outcome::Failed, detail).await,
            Ending::HandedBack(detail) => {
                self.end_attempt(lease, Outcome::HandedBack, detail).await
            }
        }
    }

    async fn end_attempt(
        &self,
        lease: &Lease,
        outcome: Outcome,
        detail: &str,
    ) -> Result<Receipt, Error> {
        // Parking in the same write keeps a retry from being granted in between.
        let lost = self.lost_inputs(lease, outcome).await;
        let end = |job: &mut Job, now| {
            if job.end_attempt(lease, outcome, detail, now, &self.policy) {
                job.park(&lost, now, &self.policy);
            }
        };
        let ended = self.transition(&lease.partition.job, end).await?;
        Ok(ended.map_or(Receipt::Stale, |(job, ())| receipt(&job, lease)))
    }

    /// Fetches and verifies an attempt's proof. The bytes that were verified are the bytes kept,
    /// so nothing is gained by replacing the object afterwards.
    async fn check_proof(&self, lease: &Lease, stages: Stages) -> Result<Receipt, Error> {
        let index = lease.partition.index;
        let Some(job) = self.records.get::<Job>(&lease.partition.job).await? else {
            return Ok(Receipt::Stale);
        };
        let attempt = job.attempt(lease).filter(|_| job.awaits_proof(lease));
        let Some(attempt) = attempt.or(job.overtaken(lease)) else {
            return Ok(receipt(&job, lease));
        };
        let key = job.output_key(index, attempt);
        let proof = match self.objects.get(&key, MAX_PROOF_BYTES).await {
            Ok(proof) => match self.statement(&job).await? {
                Some(statement) => self.verify(&job, statement, index, proof).await?,
                None => return self.park_unverified(lease).await.map(|()| Receipt::Stale),
            },
            Err(error @ (ObjectError::Missing | ObjectError::TooLarge { .. })) => {
                Err(error.to_string())
            }
            Err(error) => return Err(error.into()),
        };
        let proof = match proof {
            Ok(proof) => proof,
            Err(fault) => {
                self.events.invalid_proof(&job.circuit);
                let detail = format!("its proof was refused: {fault}");
                return self.end_attempt(lease, Outcome::Invalid, &detail).await;
            }
        };

        let prover = self.records.get::<Worker>(&attempt.worker.id).await?;
        let settle = |job: &mut Job, now: Timestamp| {
            let took = now.since(job.attempt(lease)?.started_at);
            let bill = prover.as_ref().map(|it| it.bill(&job.circuit, took, now));
            job.accept_proof(lease, &proof, (stages, bill), now, &self.policy)
        };
        let Some((job, accepted)) = self.transition(&job.id, settle).await? else {
            return Ok(Receipt::Stale);
        };
        let worker = &attempt.worker.id;
        let scored = match (accepted, job.overtaken(lease)) {
            (Some(accepted), _) => {
                tracing::debug!(job = %job.id, partition = index, %worker, "proof verified");
                self.score_workers(&job.circuit, &accepted).await
            }
            (None, Some(late)) => {
                let credit = |worker: &mut Worker| worker.note_late_proof(late, self.now());
                self.judge(worker, credit).await
            }
            (None, None) => Ok(()),
        };
        // The job is up to date, so this is no reason to fail. A worker's counts just miss the proof.
        if let Err(error) = scored {
            tracing::warn!(job = %job.id, partition = index, %worker, "workers not scored: {error}");
        }
        Ok(receipt(&job, lease))
    }

    /// The proof if it is valid, or else what is wrong with it.
    async fn verify(
        &self,
        job: &Job,
        statement: String,
        index: usize,
        proof: Bytes,
    ) -> Result<Result<Bytes, String>, Error> {
        let (circuits, circuit) = (self.circuits.clone(), job.circuit.clone());
        let verify = move || {
            circuits
                .verify(&circuit, &statement, index, &proof)
                .map(|()| proof)
        };
        let pool = match job.lane() {
            Lane::WinningPost => &self.urgent_verifiers,
            _ => &self.verifiers,
        };
        match pool.run(verify).await {
            Some(Ok(proof)) => Ok(Ok(proof)),
            Some(Err(VerifyError::Invalid(fault))) => Ok(Err(fault)),
            Some(Err(VerifyError::Unable(cause))) => Err(Error::Unable(cause)),
            None => Ok(Err("the verifier panicked on it".to_owned())),
        }
    }
}

/// What the record says of a reported attempt, so that a repeated report gets the same answer.
fn receipt(job: &Job, lease: &Lease) -> Receipt {
    let Some(attempt) = job.attempt(lease) else {
        return Receipt::Stale;
    };
    match attempt.outcome() {
        Some(Outcome::Proved | Outcome::Failed | Outcome::HandedBack) => Receipt::Recorded,
        Some(Outcome::Invalid) => Receipt::Invalid {
            detail: attempt.detail().unwrap_or_default().to_owned(),
        },
        _ => Receipt::Stale,
    }
}
