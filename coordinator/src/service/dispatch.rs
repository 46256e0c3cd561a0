//! An attempt from its claim to its report.

use bytes::Bytes;
use tenfold_common::api::{Outcome, Stages, Standing};
use tenfold_common::ids::{JobId, PartitionId};
use tenfold_common::objects::{Access, ObjectError};
use tenfold_common::protocol::{
    Claim, Ending, Grant, Lease, Link, MAX_INPUT_BYTES, MAX_PROOF_BYTES, Receipt, Report, Verdict,
};
use tenfold_common::queue::Lane;

use super::Coordinator;
use crate::fleet::{Identity, Worker};
use crate::job::{Attempt, Bid, Decision, Job, input_key};
use crate::records::{Counts, Index, Tally};
use crate::state::Range;
use crate::{Error, VerifyError};

/// How many jobs of each lane the safety net looks at.
const OVERDUE_JOBS: usize = 16;

impl Coordinator {
    pub(crate) async fn claim(&self, who: &Identity, claim: &Claim) -> Result<Verdict, Error> {
        let (worker, doubts, held) = tokio::try_join!(
            biased;
            self.records.get::<Worker>(&who.id),
            self.records.counts(Tally::Doubt),
            self.records.counts(Tally::Held),
        )?;
        let is_active =
            |w: &Worker| w.standing(&doubts, self.now(), &self.policy) == Standing::Active;
        let Some(worker) = worker.filter(is_active) else {
            return Ok(Verdict::Yield);
        };
        if let Some(PartitionId { job, index }) = &claim.partition {
            return self.bid(job, Some(*index), &worker, &held, claim).await;
        }
        if held.of(&who.id) > 0 {
            return Ok(Verdict::Skip);
        }
        let owed = self.records.counts(Tally::Owed).await?;
        let overdue = Range::up_to((self.now() - self.policy.safety_net()).0, OVERDUE_JOBS);
        for lane in Lane::all(&worker.circuits) {
            if owed.of(&lane) == 0 {
                continue;
            }
            for job in self.records.ids(Index::Waiting(&lane), overdue).await? {
                let verdict = self.bid(&job, None, &worker, &held, claim).await?;
                if matches!(verdict, Verdict::Granted(_)) {
                    return Ok(verdict);
                }
            }
        }
        Ok(Verdict::Skip)
    }

    /// Bids for partition `index` of a job, or for any overdue one.
    async fn bid(
        &self,
        job: &JobId,
        index: Option<usize>,
        worker: &Worker,
        held: &Counts,
        claim: &Claim,
    ) -> Result<Verdict, Error> {
        let fleet = self.fleet().await?;
        let who = &worker.identity;
        let decide = |job: &mut Job, now| {
            if !worker.circuits.contains(&job.circuit) {
                return Decision::Skip;
            }
            let bid = Bid {
                worker: who,
                held: held.of(&who.id),
                nonce: claim.nonce,
                token: format!("{:032x}", self.records.random()).into(),
                rivals: &fleet.rivals(&job.circuit, &who.id, held),
            };
            match index {
                Some(index) => job.claim(index, &bid, now, &self.policy),
                None => job.claim_overdue(&bid, now, &self.policy),
            }
        };
        Ok(match self.transition(job, decide).await? {
            Some((job, Decision::Granted(index, attempt))) => {
                let (worker, via) = (&who.id, attempt.via);
                tracing::debug!(job = %job.id, partition = index, %worker, ?via, "granted");
                Verdict::Granted(Box::new(self.grant(&job, index, &attempt).await?))
            }
            Some((_, Decision::Yield)) => Verdict::Yield,
            Some((_, Decision::Skip)) | None => Verdict::Skip,
        })
    }

    async fn grant(&self, job: &Job, index: usize, attempt: &Attempt) -> Result<Grant, Error> {
        let lease = Lease {
            partition: PartitionId {
                job: job.id.clone(),
                index,
            },
            token: attempt.token.clone(),
        };
        let (input, output) = (
            input_key(&job.folder, index),
            job.output_key(index, attempt),
        );
        let lifetime = self.policy.attempt_limit;
        let input = self.objects.presign(&input, Access::Read, lifetime).await?;
        let output = self
            .objects
            .presign(&output, Access::Write, lifetime)
            .await?;
        let unsigned = || Link::Coordinator(lease.clone());
        Ok(Grant {
            circuit: job.circuit.clone(),
            input: input.unwrap_or_else(unsigned),
            output: output.unwrap_or_else(unsigned),
            lease,
        })
    }

    /// Serves the GET of a [`Link::Coordinator`].
    pub(crate) async fn read_input(&self, lease: &Lease) -> Result<Bytes, Error> {
        let job = self.records.get::<Job>(&lease.partition.job).await?;
        let is_running = |job: &Job| job.attempt(lease).is_some_and(Attempt::is_running);
        let job = job.filter(is_running).ok_or(Error::NoLease)?;
        let key = input_key(&job.folder, lease.partition.index);
        Ok(self.objects.get(&key, MAX_INPUT_BYTES).await?)
    }

    /// Serves the PUT of a [`Link::Coordinator`].
    pub(crate) async fn write_output(&self, lease: &Lease, proof: Bytes) -> Result<(), Error> {
        let job = self.records.get::<Job>(&lease.partition.job).await?;
        let job = job
            .filter(|job| job.awaits_proof(lease))
            .ok_or(Error::NoLease)?;
        let attempt = job.attempt(lease).ok_or(Error::NoLease)?;
        let key = job.output_key(lease.partition.index, attempt);
        Ok(self.objects.put(&key, proof).await?)
    }

    pub(crate) async fn report(&self, report: &Report) -> Result<Receipt, Error> {
        let lease = &report.lease;
        match &report.ending {
            Ending::Proved(stages) => self.judge(lease, *stages).await,
            Ending::Failed(detail) => self.abandon(lease, Outcome::Failed, detail).await,
            Ending::HandedBack(detail) => self.abandon(lease, Outcome::HandedBack, detail).await,
        }
    }

    async fn abandon(
        &self,
        lease: &Lease,
        outcome: Outcome,
        detail: &str,
    ) -> Result<Receipt, Error> {
        let end = |job: &mut Job, now| job.abandon(lease, outcome, detail, now, &self.policy);
        let job = self.transition(&lease.partition.job, end).await?;
        Ok(job.map_or(Receipt::Stale, |(job, _)| receipt(&job, lease)))
    }

    /// Fetches and verifies an attempt's proof. The bytes that were verified are the bytes kept,
    /// so nothing is gained by replacing the object afterwards.
    async fn judge(&self, lease: &Lease, stages: Stages) -> Result<Receipt, Error> {
        let index = lease.partition.index;
        let Some(job) = self.records.get::<Job>(&lease.partition.job).await? else {
            return Ok(Receipt::Stale);
        };
        let Some(attempt) = job.attempt(lease).filter(|_| job.awaits_proof(lease)) else {
            return Ok(receipt(&job, lease));
        };
        let key = job.output_key(index, attempt);
        let proof = match self.objects.get(&key, MAX_PROOF_BYTES).await {
            Ok(proof) => self.verify(&job, index, proof).await?,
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
                return self.abandon(lease, Outcome::Invalid, &detail).await;
            }
        };

        let settle = |job: &mut Job, now| job.settle(lease, &proof, stages, now, &self.policy);
        let Some((job, settlement)) = self.transition(&job.id, settle).await? else {
            return Ok(Receipt::Stale);
        };
        if let Some(settlement) = settlement {
            let worker = &settlement.winner.worker.id;
            tracing::debug!(job = %job.id, partition = index, %worker, "proof verified");
            // The proof is safe. At worst, a worker's account misses one entry.
            if let Err(error) = self.keep_score(&job.circuit, &settlement).await {
                tracing::warn!(job = %job.id, partition = index, %worker, "workers not scored: {error}");
            }
        }
        Ok(receipt(&job, lease))
    }

    /// The proof if it is valid, or else what is wrong with it.
    async fn verify(
        &self,
        job: &Job,
        index: usize,
        proof: Bytes,
    ) -> Result<Result<Bytes, String>, Error> {
        let circuits = self.circuits.clone();
        let (circuit, statement) = (job.circuit.clone(), job.statement.clone());
        let verify = move || {
            circuits
                .verify(&circuit, &statement, index, &proof)
                .map(|()| proof)
        };
        match self.verifiers.run(verify).await {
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
