//! Proving a PoSt, whose call is never held.
//!
//! A late PoSt is worth nothing. So whatever would make a sector's call wait, such as an outage or a
//! full quota, ends this one, while the node or a fallback prover can still do something about it.

use std::time::Duration;

use backon::Retryable;
use tenfold_client::{Client, ClientError};
use tenfold_common::retry::backoff;

use crate::bridge::{Ending, SubmitAgain, poll};
use crate::task::Task;
use crate::{Bridge, Failure, Proved, test_keys};

/// How often a waiting call checks that some worker could still prove it.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// How long the requests about an accepted job are repeated, so that one broken connection does not
/// waste a proof that is under way.
const RECONNECT_FOR: Duration = Duration::from_secs(2);

/// How often a job that was lost or abandoned is submitted again.
const RESUBMISSIONS: usize = 2;

impl Bridge {
    pub(crate) async fn prove_or_fail_at_once(&self, task: &Task) -> Result<Proved, Failure> {
        let attempt = || async { self.try_post(task).await.unwrap_or_else(|it| Ok(Err(it))) };
        let outcome = attempt.retry(backoff().with_max_times(RESUBMISSIONS)).await;
        let lost = || Failure::Unavailable("the cluster keeps losing the job".to_owned());
        outcome.unwrap_or_else(|SubmitAgain| Err(lost()))
    }

    async fn try_post(&self, task: &Task) -> Result<Ending, Failure> {
        self.require_worker(&self.client, task).await?;
        let (caller, job) = self.upload(task).await.map_err(failure)?;
        if !self.may_return(&job, task) {
            return Err(Failure::Unavailable(test_keys::objection(task.circuit)));
        }
        let client = self.client.clone().patient(Some(RECONNECT_FOR));
        let ending = loop {
            match poll(&client, &job.id, CHECK_INTERVAL).await {
                Ok(Some(ending)) => break ending,
                Ok(None) => self.require_worker(&client, task).await?,
                Err(error) if error.is_not_found() => break Err(SubmitAgain),
                Err(error) => return Err(failure(error)),
            }
        };
        caller.job_ended();
        Ok(ending)
    }

    async fn require_worker(&self, client: &Client, task: &Task) -> Result<(), Failure> {
        let queue = client.queue().await.map_err(failure)?;
        (self.coverage.check(&queue, task.circuit)).map_err(Failure::Unavailable)
    }
}

fn failure(error: ClientError) -> Failure {
    match error.is_refusal() {
        true => Failure::Refused(error.to_string()),
        false => Failure::Unavailable(error.to_string()),
    }
}
