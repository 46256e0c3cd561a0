//! Noticing that the object store has lost or damaged a job's inputs, and storing them again.

use futures_util::future::join_all;
use tenfold_common::api::Outcome;
use tenfold_common::objects::ObjectError;
use tenfold_common::protocol::{Lease, MAX_INPUT_BYTES};
use tokio::time::timeout;

use super::{Coordinator, PROBE_TIMEOUT};
use crate::job::{Job, input_key};
use crate::{Error, Submission};

impl Coordinator {
    /// The partitions that have no sound input, if that is why a running attempt ends with `outcome`.
    /// The worker's report waits for this, so it gives up on a store that is slow or down.
    pub(super) async fn lost_inputs(&self, lease: &Lease, outcome: Outcome) -> Vec<usize> {
        let look = timeout(PROBE_TIMEOUT, self.look_for_lost_inputs(lease, outcome));
        look.await.ok().flatten().unwrap_or_default()
    }

    async fn look_for_lost_inputs(&self, lease: &Lease, outcome: Outcome) -> Option<Vec<usize>> {
        let job = &self.load(&lease.partition.job).await.ok()?;
        job.attempt(lease).filter(|attempt| attempt.is_running())?;
        let index = lease.partition.index;
        let mut lost = vec![index];
        match outcome {
            Outcome::Failed if self.is_damaged(job, index).await => {}
            // A store whose bucket or folder is gone for now has lost nothing.
            Outcome::HandedBack
                if self.is_missing(job, index).await && !self.health.objects.is_down().await =>
            {
                let look = async |other| self.is_missing(job, other).await.then_some(other);
                let missing = join_all(job.pending().map(|(other, _)| other).map(&look)).await;
                lost.extend(missing.into_iter().flatten());
            }
            _ => return None,
        }
        Some(lost)
    }

    async fn is_missing(&self, job: &Job, index: usize) -> bool {
        // With a limit of zero, the store sends no content.
        let found = self.objects.get(&input_key(&job.folder, index), 0).await;
        matches!(found, Err(ObjectError::Missing))
    }

    async fn is_damaged(&self, job: &Job, index: usize) -> bool {
        let key = input_key(&job.folder, index);
        let Ok(input) = self.objects.get(&key, MAX_INPUT_BYTES).await else {
            return false;
        };
        let (circuits, circuit) = (self.circuits.clone(), job.circuit.clone());
        let check = move || circuits.is_damaged(&circuit, &input);
        self.verifiers.run(check).await == Some(true)
    }

    /// Stores the inputs that an open job still needs again, since they may be lost or damaged.
    /// Returns the job as it is afterwards.
    pub(super) async fn restore_inputs(
        &self,
        job: Job,
        submission: &Submission,
    ) -> Result<Job, Error> {
        if job.end.is_some() {
            return Ok(job);
        }
        let mut needed: Vec<_> = submission.inputs.iter().cloned().enumerate().collect();
        needed.retain(|(index, _)| job.partitions[*index].proof.is_none());
        let stored = self.upload_inputs(job.lane(), &job.folder, needed).await;
        let stored = stored.and(self.store_statement(&job.folder, submission).await);
        if !job.has_lost_inputs() {
            // As far as anybody knows, the job needed nothing. So an outage must not hide it.
            return Ok(job);
        }
        stored?;
        tracing::info!(job = %job.id, "inputs restored");
        let resume = |job: &mut Job, now| job.resume(now, &self.policy);
        let resumed = self.transition(&job.id, resume).await?;
        Ok(resumed.map_or(job, |(job, ())| job))
    }
}
