//! A WindowPoSt's statement lists thousands of sectors, and each heartbeat rewrites a job's record.
//! So that statement is kept beside the job's inputs, and the record holds only its digest.

use tenfold_common::api::Outcome;
use tenfold_common::ids::Lane;
use tenfold_common::objects::ObjectError;
use tenfold_common::protocol::{Lease, MAX_INPUT_BYTES};

use super::Coordinator;
use crate::job::{Job, statement_digest, statement_key};
use crate::{Error, Submission};

impl Coordinator {
    /// Stores the statement in the job's `folder`, if it is one that the record does not hold.
    pub(super) async fn store_statement(
        &self,
        folder: &str,
        submission: &Submission,
    ) -> Result<(), Error> {
        if submission.circuit.lane() != Lane::WindowPost {
            return Ok(());
        }
        let (key, statement) = (statement_key(folder), submission.statement.clone());
        let size = statement.len() as u64;
        let stored = self.objects.put(&key, statement.into()).await;
        Ok(stored.inspect_err(|_| self.health.objects.refused(size))?)
    }

    /// The job's statement, unless the object store has lost or damaged it.
    pub(super) async fn statement(&self, job: &Job) -> Result<Option<String>, Error> {
        if job.lane() != Lane::WindowPost {
            return Ok(Some(job.statement.clone()));
        }
        match self
            .objects
            .get(&statement_key(&job.folder), MAX_INPUT_BYTES)
            .await
        {
            Ok(bytes) => {
                let text = String::from_utf8(bytes.into()).ok();
                Ok(text.filter(|text| statement_digest(text) == job.statement))
            }
            Err(ObjectError::Missing | ObjectError::TooLarge { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Ends an attempt whose proof cannot be verified for want of the statement, without blame. Its
    /// partition then waits for the job to be submitted again, as if its input were lost.
    pub(super) async fn park_unverified(&self, lease: &Lease) -> Result<(), Error> {
        let park = |job: &mut Job, now| {
            let detail = "the object store has lost or damaged the job's statement";
            if job.end_attempt(lease, Outcome::HandedBack, detail, now, &self.policy) {
                job.park(&[lease.partition.index], now, &self.policy);
            }
        };
        self.transition(&lease.partition.job, park).await.map(drop)
    }
}
